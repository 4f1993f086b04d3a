"""CIFTI and GIFTI, in and out."""

import json

import nibabel as nib
import numpy as np
import pytest
from nibabel.cifti2 import BrainModelAxis, LabelAxis, ScalarAxis, SeriesAxis
from scipy.spatial import Delaunay
from scipy.spatial.distance import cdist

from tlsdl.errors import InputError
from tlsdl.inputs.spaces import Gifti, load_space
from tlsdl.inputs.subjects import open_run


def sheet(side):
    """A flat mesh of equilateral triangles with edges of 2 mm."""
    rows, columns = np.indices((side, side)).reshape(2, -1)
    points = np.c_[2 * columns + rows, np.sqrt(3) * rows]
    faces = Delaunay(points).simplices
    faces = faces[np.linalg.norm(points[faces] - points[np.roll(faces, 1, 1)], axis=2).max(1) < 2.1]
    return np.c_[points, 0 * rows].astype(np.float32), faces.astype(np.int32)


MESH = sheet(5)
CORTEX = BrainModelAxis.from_surface(np.arange(3, 25), 25, "CortexLeft") + BrainModelAxis.from_surface(
    np.arange(20), 25, "CortexRight"
)
AXIS = CORTEX + BrainModelAxis.from_mask(np.ones((2, 2, 2)), "ThalamusLeft", np.diag([2.0, 2, 2, 1]))
Y = np.random.default_rng(0).normal(100, 5, size=(36, 50)).astype(np.float32)
UNFILTERED = {"high_pass": None, "low_pass_fwhm": None}


def dtseries(values=Y, axis=AXIS):
    return nib.Cifti2Image(values, (SeriesAxis(0, 0.72, len(values)), axis))


def gifti(rows, **meta):
    arrays = [nib.gifti.GiftiDataArray(np.ascontiguousarray(row)) for row in rows]
    return nib.GiftiImage(darrays=arrays, meta=nib.gifti.GiftiMetaData(meta))


def test_cifti_in_and_out(save, prepare, tmp_path):
    path = save(dtseries(), "sub-01_bold.dtseries.nii")
    found = prepare([path, dtseries()], **UNFILTERED)
    np.testing.assert_allclose(found.data, [Y - Y.mean(0)] * 2, atol=1e-4)
    assert found.people[0].scan.t_r == 0.72 and found.space.neighbours() is None
    (written,) = found.space.write_maps(Y[:2], tmp_path / "maps", ["<ä>", "b & c"])
    image = nib.load(written)
    assert written.name == "maps.dscalar.nii" and image.nifti_header["intent_code"] == 3006
    assert image.header.get_axis(1) == AXIS and list(image.header.get_axis(0).name) == ["<ä>", "b & c"]
    np.testing.assert_array_equal(image.get_fdata(), Y[:2])
    np.testing.assert_array_equal(found.space.on_surface(Y[0])["CortexLeft"], np.r_[0, 0, 0, Y[0, :22]])
    run = open_run(path)
    again = nib.load(run.write(run.read(found.space), found.space, tmp_path / "again", None)[0])
    assert again.nifti_header["intent_code"] == 3002 and again.header.get_axis(0).step == 0.72
    np.testing.assert_array_equal(again.get_fdata(), Y)


def test_scaled_integer_cifti(save, prepare):
    image = dtseries()
    image.set_data_dtype(np.int16)
    np.testing.assert_allclose(prepare(save(image, "a.dtseries.nii"), **UNFILTERED).data[0], Y - Y.mean(0), atol=2e-3)


def test_cifti_that_cannot_serve(save, prepare):
    other = BrainModelAxis.from_surface(np.arange(22), 25, "CortexLeft") + AXIS[22:]
    with pytest.raises(InputError, match=r"b\.dtseries.*a\.dtseries"):
        prepare([save(dtseries(), "a.dtseries.nii"), save(dtseries(axis=other), "b.dtseries.nii")])
    with pytest.raises(InputError, match="not a time series"):
        prepare(nib.Cifti2Image(Y[:1], (ScalarAxis(["a"]), AXIS)))
    with pytest.raises(InputError, match="36 vertices"):
        prepare(dtseries(), mesh=[sheet(6), sheet(6)])
    with pytest.raises(InputError, match="Give mesh"):
        prepare(dtseries(), smoothing_fwhm=4)
    cut = save(dtseries(), "cut.dtseries.nii")
    for length in -100, 900, 100:
        cut.write_bytes(cut.read_bytes()[:length])
        with pytest.raises(InputError, match="truncated"):
            prepare(cut)


def test_neighbours_follow_mesh_edges_and_stay_in_their_structure(prepare):
    space = prepare(dtseries(), mesh=[MESH, MESH]).space
    places = np.vstack([MESH[0][3:], MESH[0][:20] + 100, 2 * AXIS.voxel[42:] - 100])
    np.testing.assert_array_equal(space.neighbours().toarray(), np.isclose(cdist(places, places), 2, atol=1e-3))
    assert space.spacing == pytest.approx(2, abs=1e-3)


def test_smoothing_on_a_mesh_has_the_width_asked_for():
    mesh = sheet(31)
    blurred = Gifti({"CortexLeft": 961}, meshes={"CortexLeft": mesh}).smoother(8)(np.eye(961, dtype=np.float32)[[480]])[
        0
    ]
    variances = blurred @ (mesh[0] - mesh[0][480])[:, :2] ** 2
    np.testing.assert_allclose(np.sqrt(8 * np.log(2) * variances), 8, rtol=0.01)
    assert blurred.min() >= 0


def test_a_cortical_atlas_is_matched_to_the_grayordinates(prepare):
    whole = BrainModelAxis.from_surface(np.arange(25), 25, "CortexRight") + BrainModelAxis.from_surface(
        np.arange(25), 25, "CortexLeft"
    )
    table = {key: (name, (0, 0, 0, 1)) for key, name in enumerate(["???", "right", "left"])}
    atlas = nib.Cifti2Image(np.repeat([[1.0, 2]], 25, axis=1), (LabelAxis(["atlas"], table), whole))
    maps, names = prepare(dtseries()).space.sample(atlas)
    assert names == ["right", "left"]
    np.testing.assert_array_equal(maps, [AXIS.name == f"CIFTI_STRUCTURE_CORTEX_{side}" for side in ("RIGHT", "LEFT")])


@pytest.mark.parametrize(
    "sides", [("sub-01_hemi-L_bold", "sub-01_hemi-R_bold"), ("lh.rest", "rh.rest"), ("a.L", "a.R")]
)
def test_gifti_pairs_in_and_out(sides, save, prepare, tmp_path):
    left, right = (
        save(gifti(half, TimeStep="720.000000"), f"{side}.func.gii") for side, half in zip(sides, np.hsplit(Y, 2))
    )
    for runs in [left, right], [right, left], [(left, right)], {"ann": [[right, left]]}:
        found = prepare(runs, **UNFILTERED)
        np.testing.assert_allclose(found.data, [Y - Y.mean(0)], atol=1e-4)
    assert found.people[0].scan.t_r == 0.72
    paths = found.space.write_maps(Y[:2], tmp_path / "sub-01_desc-raw_components", ["a", "b"])
    assert [path.name for path in paths] == [f"sub-01_hemi-{side}_desc-raw_components.func.gii" for side in "LR"]
    assert nib.load(paths[1]).meta["AnatomicalStructurePrimary"] == "CortexRight"
    np.testing.assert_array_equal(nib.load(paths[1]).agg_data(), Y[:2, 25:])
    maps, names = found.space.sample(paths[::-1])
    np.testing.assert_array_equal(maps, Y[:2])
    assert names == ["a", "b"]
    again = open_run([left, right]).write(Y, found.space, tmp_path / "again_bold", 0.72)
    np.testing.assert_array_equal(open_run(again).read(found.space), Y)


def test_gifti_files_pair_by_name_and_never_across_people(save, prepare):
    files = {
        (name, side): save(gifti(Y[:, :25] * gain), f"sub-{name}_hemi-{side}_bold.func.gii")
        for side in "LR"
        for name, gain in (("a", 1), ("b", 3))
    }
    found = prepare(list(files.values()), t_r=2)
    assert found.study.names == ["a", "b"]
    np.testing.assert_allclose(found.data[1], 3 * found.data[0], atol=1e-3)
    for runs in list(files.values())[:3], [files["a", "L"], files["b", "R"]]:
        with pytest.raises(InputError, match="no partner"):
            prepare(runs, t_r=2)
    with pytest.raises(InputError, match="other hemisphere has 20"):
        prepare([files["a", "L"], save(gifti(Y[:20, :25]), "sub-a_hemi-R_bold.func.gii")], t_r=2)


def test_gifti_in_memory_as_one_matrix_or_one_hemisphere(save, prepare):
    halves = [
        gifti([half.T], AnatomicalStructurePrimary=side)
        for side, half in zip(("CortexLeft", "CortexRight"), np.hsplit(Y, 2))
    ]
    for runs in halves[::-1], [save(half, name) for half, name in zip(halves, ("x.gii", "y.gii"))], gifti(Y):
        np.testing.assert_allclose(prepare(runs, **UNFILTERED).data, [Y - Y.mean(0)], atol=1e-4)


def test_a_list_of_vertices_is_not_taken_for_a_frame(save, prepare):
    sparse = gifti(Y)
    sparse.darrays.insert(0, nib.gifti.GiftiDataArray(np.arange(50, dtype=np.int32), "node index"))
    with pytest.raises(InputError, match=r"sparse\.gii.*only some vertices"):
        prepare(save(sparse, "sparse.gii"), t_r=2)


def test_a_gifti_atlas_keeps_its_label_names(save):
    atlas = gifti([np.repeat([0, 1, 2, 2, 2], 5).astype(np.int32)])
    for key, name in enumerate(["wall", "front", "back"]):
        atlas.labeltable.labels.append(nib.gifti.GiftiLabel(key))
        atlas.labeltable.labels[-1].label = name
    maps, names = Gifti({"CortexLeft": 25, "CortexRight": 25}).sample(
        [save(atlas, f"{side}h.label.gii") for side in "lr"]
    )
    assert (names, maps.sum(1).tolist()) == (["front", "back"], [10, 30])


def test_surface_spaces_come_back_with_their_masks_and_meshes(save, prepare, tmp_path):
    pair = [save(gifti(half), f"{side}h.func.gii") for side, half in zip("lr", np.hsplit(Y, 2))]
    mask = np.arange(50) % 9 > 0
    for runs in dtseries(), pair:
        found = prepare(runs, mask=mask, mesh={"left": MESH, "right": (2 * MESH[0], MESH[1])}, **UNFILTERED)
        np.testing.assert_allclose(found.data[0], (Y - Y.mean(0))[:, mask], atol=1e-4)
        description = json.loads(json.dumps(found.space.save(tmp_path)))
        loaded = load_space(tmp_path, description)
        found.space.write_maps(Y[:1, mask], tmp_path / "maps")
        np.testing.assert_array_equal(loaded.read_maps(tmp_path / "maps"), Y[:1, mask])
        np.testing.assert_array_equal(prepare(runs, space=loaded, **UNFILTERED).data, found.data)
        from_files = prepare(
            runs, mask=mask, mesh=[tmp_path / name for name in description["meshes"].values()][::-1], t_r=2
        )
        for space in loaded, from_files.space:
            np.testing.assert_array_equal(space.meshes["CortexRight"][0], 2 * MESH[0])
            assert (space.neighbours() != found.space.neighbours()).nnz == 0


def test_workbenchs_plain_maps_are_no_atlas():
    image = gifti(Y[:3, :25])
    image.labeltable.labels.append(nib.gifti.GiftiLabel(0))
    np.testing.assert_array_equal(Gifti({"CortexLeft": 25}).sample(image)[0], Y[:3, :25])


def test_a_surface_stored_as_a_volume_is_refused(save):
    with pytest.raises(InputError, match="FreeSurfer surface"):
        open_run(save(nib.MGHImage(np.ones((642, 1, 1, 9), np.float32), np.eye(4)), "lh.rest.mgh"))
