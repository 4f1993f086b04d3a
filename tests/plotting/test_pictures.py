"""Maps land where they belong: left on the left, in every space and storage order."""

import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec

import tlsdl
from tlsdl.inputs.spaces import Bare, Cifti, Gifti, Grid, Volume
from tlsdl.plotting.scenes import scene_of
from tlsdl.plotting.views import compose, relative

SPOT = np.array([-42, 21, 33])  # Left, front and top.
STORAGE = ["RAS", "LAS", "LPI", "PSL"]


def head(storage="RAS", code=4, shift=0, radii=(70, 88, 68), step=6.0):
    """An ellipsoid's mask as an image, stored in the given order."""
    shape, affine = np.round(np.array([180, 216, 180]) / step).astype(int) + 1, np.diag([step, step, step, 1])
    affine[:3, 3] = -90, -126, -72
    places = apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))
    inside = (((places - (0, -18, 10)) / radii) ** 2).sum(-1) < 1
    affine[:3, 3] += shift
    turn = nib.orientations.ornt_transform(*map(nib.orientations.axcodes2ornt, ("RAS", storage)))
    image = nib.Nifti1Image(inside.astype(np.uint8), affine).as_reoriented(turn)
    image.set_sform(image.affine, code)
    return image


def blob(mask, centre):
    places = apply_affine(mask.affine, np.argwhere(np.asarray(mask.dataobj)))
    return np.exp(-((places - centre) ** 2).sum(1) / 200)


def volume(mask, **more):
    return Volume(np.asarray(mask.dataobj), mask.affine, int(mask.header["sform_code"]), **more)


def warm(pixels):
    return pixels[..., 0].astype(int) - pixels[..., 2] > 100


def best_views(space, values):
    row = relative(values)[0]
    return compose(scene_of(space).best_views(row), row)


def nearer_sides(pixels, labels):
    """For each pair of side labels (text, x), the one nearer to the warm pixels between them."""
    found, xs = [], np.nonzero(warm(pixels))[1]
    for (first, start), (second, stop) in zip(labels[::2], labels[1::2]):
        between = xs[(xs > start) & (xs < stop)]
        found.append(first if between.mean() < (start + stop) / 2 else second)
    return found


def sides(picture):
    return [(label.text, label.x) for label in picture.labels if label.place != "caption"]


@pytest.mark.parametrize("code", [1, 4])
@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize(("flip", "side"), [(1, "L"), (-1, "R")])
def test_a_one_sided_map_lies_by_its_letter(storage, code, flip, side):
    mask, centre = head(storage, code), SPOT * (flip, 1, 1)
    space = volume(mask)
    picture = best_views(space, blob(mask, centre))
    assert [text for text, _ in sides(picture)] == list("PALRLR")
    assert nearer_sides(picture.pixels, sides(picture)) == ["A", side, side]
    assert np.nonzero(warm(picture.pixels))[0].mean() < len(picture.pixels) / 2
    assert abs(scene_of(space).peak(blob(mask, centre)) - centre).max() <= 3
    assert f"x = {centre[0]}".replace("-", "−") in [label.text for label in picture.labels]


@pytest.mark.parametrize("storage", ["RAS", "LAS"])
def test_left_is_left_from_the_file_to_the_figure(storage, tmp_path):
    mask, rng = head(storage, step=10), np.random.default_rng(0)
    inside = np.asarray(mask.dataobj, bool)
    run = np.zeros((*inside.shape, 60), np.float32)
    run[inside] = 100 + 5 * np.outer(blob(mask, SPOT), rng.standard_normal(60)) + rng.normal(0, 0.3, (inside.sum(), 60))
    nib.Nifti1Image(run, mask.affine).to_filename(tmp_path / "run.nii")
    ax = tlsdl.plotting.plot_map(tlsdl.fit([tmp_path / "run.nii"], K1=1, mask=mask, t_r=2), 0)
    letters = [(text.get_text(), text.get_position()[0]) for text in ax.texts if len(text.get_text()) == 1]
    assert nearer_sides(np.asarray(ax.images[0].get_array()), letters) == ["A", "L", "L"]
    assert ax.get_xlim()[0] < ax.get_xlim()[1]


def test_the_anatomy_turns_with_the_map():
    pictures = []
    for storage in STORAGE:
        mask = head(storage, code=1, radii=(50, 60, 40))
        background = np.zeros(mask.shape, np.float32)
        background[np.asarray(mask.dataobj, bool)] = 1 + 5 * blob(mask, (30, -18, 10))
        pictures.append(best_views(volume(mask, background=background), blob(mask, (-30, -18, 10))).pixels.astype(int))
    assert all(abs(picture - pictures[0]).max() <= 2 for picture in pictures)
    axial = pictures[0][:, 2 * pictures[0].shape[1] // 3 :]
    bright = (axial[..., :3] > 180).all(-1) & (axial[..., 0] == axial[..., 2])
    assert np.nonzero(warm(axial))[1].max() < np.nonzero(bright)[1].min()


def test_the_template_is_used_only_for_brains_in_its_space(shared):
    mask = nib.load(shared("data/rest/mask.nii.gz"))
    inside = np.asarray(mask.dataobj)
    assert "MNI" in scene_of(Volume(inside, mask.affine, 2)).legend
    assert "MNI" in scene_of(Volume(inside | np.roll(inside, 1, 0) | np.roll(inside, -1, 0), mask.affine, 1)).legend
    assert "MNI" not in scene_of(Volume(inside, from_matvec(np.eye(3), [0, 15, 10]) @ mask.affine, 2)).legend
    assert "MNI" not in scene_of(Volume(inside, np.diag([0.1, 0.1, 0.1, 1]) @ mask.affine, 4)).legend


def test_no_side_is_claimed_without_an_orientation():
    mask = head()
    for space in Volume(np.asarray(mask.dataobj), mask.affine, 0), Grid(np.asarray(mask.dataobj)):
        assert best_views(space, blob(mask, SPOT)).labels == []
        assert "left and right are unknown" in scene_of(space).legend


@pytest.mark.parametrize(("axis", "letters"), [(0, "PA"), (1, "LR"), (2, "LR")])
def test_a_single_slice_is_shown_face_on(axis, letters):
    shape = np.insert([12, 12], axis, 1)
    space = Volume(np.ones(shape, bool), np.diag([-3.0, 3, 3, 1]), 1)
    picture = best_views(space, 1.0 * (np.argwhere(space.mask)[:, 1 if axis == 0 else 0] >= 9))
    assert [text for text, _ in sides(picture)] == list(letters)
    assert nearer_sides(picture.pixels, sides(picture)) == ["A" if axis == 0 else "L"]
    assert scene_of(space).axial_views() == []


@pytest.mark.parametrize("space", [Grid(np.ones((10, 10), bool)), Bare(100)])
def test_flat_data_are_drawn_as_the_array_is_printed(space):
    rows, columns = np.nonzero(warm(best_views(space, 1.0 * (np.arange(100) == 8)).pixels))
    assert rows.max() < 50 < 240 < columns.min()


def test_one_stray_voxel_does_not_dim_a_map():
    values = np.r_[np.ones(2000), np.zeros(500), 1000]
    assert relative(values)[1] == 1
    assert relative(np.r_[np.zeros(50_000), -3e20])[0].min() == -1


def test_a_patch_of_cortex_shows_on_its_own_side_only(cortex):
    left = cortex["CortexLeft"][0]
    patch = (left[:, 0] < left[:, 0].mean() - 15) & (left[:, 1] > 20) & (abs(left[:, 2]) < 20)
    space = Gifti(dict.fromkeys(cortex, len(left)), meshes=cortex)
    row = np.r_[patch, 0 * patch].astype(np.float32)
    views = {view.caption: view for views in scene_of(space).best_views(row) for view in views}
    assert [caption for caption, view in views.items() if warm(view.paint(row)).any()] == ["Left lateral"]
    lateral = views["Left lateral"]
    assert lateral.sides[0] == "A"
    assert np.nonzero(warm(lateral.paint(row)))[1].mean() < lateral.ground.shape[1] / 2


def test_the_subcortex_of_a_cifti_is_sliced():
    mask = head("LAS", radii=(30, 30, 20))
    axis = nib.cifti2.BrainModelAxis.from_surface(np.arange(5, 50), 64, "cortex_left")
    axis += nib.cifti2.BrainModelAxis.from_mask(np.asarray(mask.dataobj), "other", mask.affine)
    space, row = Cifti(axis), np.r_[np.zeros(45), blob(mask, (-18, -18, 10))].astype(np.float32)
    strip, slices = scene_of(space).best_views(row)
    assert not warm(strip[0].paint(row)).any()
    picture = compose([slices], row)
    assert nearer_sides(picture.pixels, sides(picture))[1:] == ["L", "L"]
