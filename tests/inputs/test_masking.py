import nibabel as nib
import numpy as np
import pytest

from tlsdl.errors import InputError


@pytest.mark.parametrize("filler", [np.nan, np.inf])
def test_voxels_that_are_not_finite_are_left_out_and_counted(filler, head, prepare):
    found = prepare(head.image(np.where(head.inside[..., None], head.volumes, filler)))
    np.testing.assert_array_equal(found.space.mask, head.inside)
    assert f"{(~head.inside).sum()} voxels hold NaN" in " ".join(found.study.notes)


@pytest.mark.parametrize("smoothing_fwhm", [None, 4])
def test_unusable_voxels_in_a_given_mask_are_zero_in_that_subject_alone(smoothing_fwhm, head, prepare):
    flawed, values = head.volumes.copy(), head.volumes[head.inside]
    values[0, 30], values[1, 0], values[2, 5], values[3], values[4] = np.nan, np.nan, -np.inf, 0, 77.7
    flawed[head.inside] = values
    found = prepare([[head.image(flawed), head.image()], [head.image()]], mask=head.mask, smoothing_fwhm=smoothing_fwhm)
    np.testing.assert_array_equal(found.space.mask, head.inside)
    for name in "Y", "scale":
        assert not found.caches[0][name][..., :5].any()
        assert np.isfinite(found.caches[0][name]).all()
    assert found.caches[0]["scale"][5:].all() and found.caches[1]["scale"].all()
    notes = " ".join(found.study.notes)
    assert "NaN or infinity (at most 3 of" in notes and "constant (at most 2 of" in notes


def test_a_run_with_no_signal_is_named(head, save, prepare):
    for mask in None, head.mask:
        with pytest.raises(InputError, match=r"flat\.nii"):
            prepare(save(head.image(np.ones_like(head.volumes)), "flat.nii"), mask=mask)


@pytest.mark.parametrize("z_scored", [False, True])
def test_centred_data_keep_every_voxel_that_varies(z_scored, head, prepare):
    drifting = head.volumes + np.linspace(0, 500, 40) * np.random.default_rng(1).normal(size=(9, 11, 7, 1))
    centred = (drifting - drifting.mean(3, keepdims=True)) / (drifting.std(3, keepdims=True) if z_scored else 1)
    np.testing.assert_array_equal(prepare(head.image(centred * head.inside[..., None])).space.mask, head.inside)
    unmasked = prepare(head.image(centred))
    assert unmasked.space.mask.all() and "every voxel that varies" in unmasked.study.notes[0]


def test_bright_first_frames_and_dark_nuclei_do_not_upset_the_mask(head, prepare):
    volumes = head.volumes.copy()
    volumes[3, 5, 3] -= 850
    volumes[..., :3] *= [2.5, 1.6, 1.2]
    np.testing.assert_array_equal(prepare(head.image(volumes)).space.mask, head.inside)


def test_the_mask_of_real_scans_ignores_order_gain_and_offset(shared, prepare):
    images = [nib.load(path) for path in sorted(shared("data/rest").glob("sub-0[1-6]*"))]
    mask = prepare(images, t_r=2).space.mask
    brain = nib.load(shared("data/rest/mask.nii.gz")).get_fdata() > 0
    assert mask[brain].mean() > 0.99 and mask.sum() < 1.4 * brain.sum()
    changed = [nib.Nifti1Image(image.get_fdata() * 8.0**m - 4096 * m, image.affine) for m, image in enumerate(images)]
    np.testing.assert_array_equal(prepare(changed[::-1], t_r=2).space.mask, mask)


@pytest.mark.parametrize(("folder", "frames", "t_r"), [("haxby", 12 * 121, None), ("audiovisual", 64, 3)])
def test_real_runs_are_one_subject_with_a_mask_like_nilearns(folder, frames, t_r, shared, prepare):
    from nilearn.masking import compute_epi_mask

    paths = sorted(shared(f"data/{folder}").rglob("*bold.nii.gz"))
    found = prepare(paths, t_r=t_r)
    assert [len(data) for data in found.data] == [frames]
    theirs = compute_epi_mask(paths[0], opening=0, exclude_zeros=folder == "audiovisual").get_fdata() > 0
    assert 2 * (theirs & found.space.mask).sum() / (theirs.sum() + found.space.size) > 0.85


def test_a_default_header_does_not_give_t_r(shared, prepare):
    with pytest.raises(InputError, match="Give t_r"):
        prepare(shared("data/audiovisual/bold.nii.gz"))


def test_a_mask_on_another_grid_is_resampled(head, prepare):
    finer = head.affine @ nib.affines.from_matvec(np.eye(3) / 3, [-1 / 3] * 3)
    mask = nib.Nifti1Image(np.kron(head.inside, np.ones((3, 3, 3))), finer)
    found = prepare(head.image(), mask=mask)
    np.testing.assert_array_equal(found.space.mask, head.inside)
    np.testing.assert_array_equal(found.space.affine, head.affine)


def test_masks_as_users_save_them(head, prepare):
    fringe = np.where(head.inside, 0.9, 1e-4)
    for mask in head.inside, head.inside * 255, np.where(head.inside, 1, np.nan), fringe:
        np.testing.assert_array_equal(prepare(head.image(), mask=mask).space.mask, head.inside)
        np.testing.assert_array_equal(
            prepare(head.image(), mask=head.image(mask[..., None] * 1.0)).space.mask, head.inside
        )


def test_masks_that_cannot_serve(head, prepare):
    elsewhere = head.image(head.inside * 1.0, head.affine + 500 * np.eye(4, k=3))
    for message, mask in {
        "overlap": elsewhere,
        "40 volumes": head.image(),
        "shape": head.inside[1:],
        "empty": head.inside * 0,
    }.items():
        with pytest.raises(InputError, match=message):
            prepare(head.image(), mask=mask)
