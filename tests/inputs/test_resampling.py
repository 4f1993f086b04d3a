import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec

from tlsdl.errors import InputError
from tlsdl.inputs.geometry import interpolation


def finer(head):
    """The same head in slices half as thick, stored with its axes in another order."""
    affine = head.affine @ from_matvec(np.diag([1, 1, 0.5]), [0, 0, -0.25])
    return head.image(head.volumes.repeat(2, 2), affine).as_reoriented(np.array([[2, 1], [0, -1], [1, 1]]))


@pytest.mark.parametrize("sizes", [(1, 1, 1), (-3, 2.5, 4)])
def test_a_linear_field_keeps_its_values(sizes):
    axes, shape, slope = np.diag([2.0, 2, -2])[[1, 2, 0]], (21, 21, 21), np.array([1.0, -2, 3])
    source, target = from_matvec(axes, -axes @ [10, 10, 10]), from_matvec(np.diag(sizes) * 1.0, [0.3] * 3)
    values = apply_affine(source, np.indices(shape).reshape(3, -1, order="F").T) @ slope
    mask = np.ones((3, 2, 3), bool)
    expected = apply_affine(target, np.argwhere(mask)) @ slope
    np.testing.assert_allclose(
        interpolation(shape, source, mask, target) @ values, expected, atol=0.01 if sizes[0] == 1 else 0.5
    )


def test_sites_meet_on_the_masks_grid(head, prepare):
    found = prepare([finer(head), head.image()], mask=head.mask, t_r=2)
    np.testing.assert_array_equal(found.space.affine, head.affine)
    assert np.corrcoef(found.data[0].ravel(), found.data[1].ravel())[0, 1] > 0.95
    assert "1 of 2 runs" in str(found.study.notes)
    applied = prepare(finer(head), space=found.space, t_r=2)
    np.testing.assert_array_equal(applied.data[0], found.data[0])
    with pytest.raises(InputError, match="give a mask"):
        prepare([finer(head), head.image()], t_r=2)


def test_voxels_beyond_a_smaller_field_of_view_are_missing(head, prepare):
    found = prepare([head.image(), head.image(head.volumes[:, :, :5])], mask=head.mask)
    np.testing.assert_array_equal(found.caches[1]["scale"] > 0, found.space.voxels[:, 2] < 5)


@pytest.mark.parametrize("whole_grid", [False, True])
def test_scans_that_lie_elsewhere_are_refused(head, prepare, save, whole_grid):
    mask = head.image(np.ones(head.inside.shape)) if whole_grid else head.mask
    tilted = from_matvec(nib.eulerangles.euler2mat(x=0.2)) @ head.affine
    for affine in head.affine + 5 * np.eye(4, k=3), tilted:
        with pytest.raises(InputError, match="Register the runs"):
            prepare([head.image(), head.image(affine=affine)], mask=mask)
    paths = [save(head.image(), "sub-1_space-T1w_bold.nii"), save(finer(head), "sub-2_space-MNI_bold.nii")]
    with pytest.raises(InputError, match="spaces MNI, T1w"):
        prepare(paths, mask=mask, t_r=2)
