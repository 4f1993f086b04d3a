"""The report's viewer, in a browser."""

import re

import nibabel as nib
import numpy as np
import pytest

from tlsdl.inputs.spaces import Bare, Cifti, Gifti, Grid, Volume
from tlsdl.report import content

SAGITTAL, CORONAL, AXIAL = (f"#group-layer .pane:nth-child({number})" for number in (1, 2, 3))
SHAPE, ORIGIN = (13, 15, 11), (-18, -24, -12)
ORIENTATIONS = {
    "RAS": [[0, 1], [1, 1], [2, 1]],
    "LAS": [[0, -1], [1, 1], [2, 1]],
    "permuted": [[2, -1], [0, 1], [1, -1]],
}


def stored_as(orientation):
    image = nib.Nifti1Image(np.ones(SHAPE), nib.affines.from_matvec(3 * np.eye(3), ORIGIN))
    image = image.as_reoriented(ORIENTATIONS[orientation])
    space = Volume(np.ones(image.shape, bool), image.affine, 1)
    return space, nib.affines.apply_affine(space.affine, space.voxels)


def values(page):
    return [float(text.replace("−", "-")) for text in page.texts(".layer:not([hidden]) output")]


def point(page):
    return [float(word) for word in page.each("#point", "value")[0].split(",")]


def indices(page):
    return [int(word) for word in re.findall(r"\d+", page.text("#place").partition(" at ")[0])]


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_a_click_reads_the_value_that_lies_there(planted, show, orientation):
    space, places = stored_as(orientation)
    group, own = np.random.default_rng(0).uniform(-50, 50, (2, 1, space.size)).astype(np.float32)
    group[0, 777] = -60
    page = show(planted(space, group, [{"raw_maps": own, "maps": 2 * own}, {}]), "#network-1")
    assert point(page) == places[abs(group).argmax()].tolist()
    page.click(AXIAL, at=(2.5 / 13, 3.5 / 15))  # On the left, and in front.
    assert point(page)[:2] == [-12, 9]
    page.click(SAGITTAL, at=(1.5 / 15, 1.5 / 11))  # Behind, and on top.
    assert point(page) == [-12, -21, 15]
    page.click(CORONAL.replace("group", "person"), at=(11.5 / 13, 9.5 / 11))
    assert point(page) == [15, -21, -9]
    column = (places == (15, -21, -9)).all(1).argmax()
    assert indices(page) == space.voxels[column].tolist()
    assert values(page) == pytest.approx([group[0, column], own[0, column], (own - group)[0, column]], abs=0.02)
    page.click("[data-kind]", "Denoised")
    assert values(page)[1] == pytest.approx(2 * own[0, column], abs=0.04)


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_left_is_on_the_left_by_the_letter_l(planted, show, orientation):
    space, places = stored_as(orientation)
    page = show(planted(space, [places[:, 0] < -8]), "#network-1")
    for picture in CORONAL, AXIAL, AXIAL.replace("group", "person"), "#people-maps .picture", "#montage .picture":
        warm = page.warm(picture)
        assert warm.any() and np.nonzero(warm)[1].max() < 0.45 * warm.shape[1]
        assert page.texts(f"{picture} span")[:2] == ["L", "R"]
        assert page.box(f"{picture} .west")["x"] < page.box(f"{picture} .east")["x"]


def test_the_threshold_the_keys_and_typed_coordinates(planted, show):
    space, places = stored_as("LAS")
    page = show(planted(space, [places[:, 0] + 21], [{"raw_maps": 10 * (places[None, :, 0] + 21)}, {}]), "#network-1")
    page.press("-6, 0, 3.4", "ENTER", on="#point")
    assert point(page) == [-6, 0, 3] and values(page) == [15, 150, 135]
    page.press("RIGHT", "UP", on=AXIAL)
    assert point(page) == [-3, 3, 3]
    page.click(AXIAL, drag=(-60, 0))
    assert point(page)[0] < -3
    page.click("#scaled")
    assert values(page)[2] == pytest.approx(0, abs=0.01)
    for least, columns in (2, 13), (29, 4):
        page.press(str(least), "ENTER", on="#least")
        assert page.warm(AXIAL).mean() == pytest.approx(columns / 13, abs=0.05)
    before = point(page), values(page), page.each("#least", "value")
    page.open(page.driver.current_url)
    assert (point(page), values(page), page.each("#least", "value")) == before


def test_coarser_maps_are_announced_and_their_lost_detail_is_no_difference(planted, show, monkeypatch):
    monkeypatch.setattr(content, "_MOST_FOR_PEOPLE", 30_000)
    space = Volume(np.ones((30, 30, 30), bool), np.diag([-2, 2, 2, 1]), 1)
    maps = np.random.default_rng(0).standard_normal((1, space.size)) + 5 * (space.voxels[:, 0] < 10)
    page = show(planted(space, maps), "#network-1")
    block = (space.voxels // 2 == np.array(indices(page)) // 2).all(1)
    assert values(page) == pytest.approx([maps.max(), maps[0, block].mean(), 0], abs=0.06)
    assert "blocks of 2 voxels a side (4 mm)" in page.text("#viewer")


def test_the_page_says_whose_maps_it_holds(planted, show):
    page = show(planted(Grid(np.ones((6, 6), bool)), np.eye(2, 36), [{}] * 3), "#network-1", subjects=["02"])
    assert page.text("#person-name") == "Subject 02" and "maps of 1 " in page.text("#held")
    page.press("SHIFT", "RIGHT")
    assert not page.shows("#person-layer") and "does not hold the maps of Subject 03" in page.text("#no-person")


def test_a_surface_is_read_by_vertex_and_turns(planted, show, cortex):
    space = Gifti(dict.fromkeys(cortex, 10242), meshes=cortex)
    maps = np.random.default_rng(0).uniform(1, 9, (1, space.size))
    page = show(planted(space, maps), "#network-1")
    for pane, side, x_sign, y_sign in (1, "Left", -1, 1), (3, "Right", -1, 1), (4, "Right", 1, -1):
        page.click(f"#group-layer .pane:nth-child({pane})", at=(0.35, 0.45))
        (vertex,), points = indices(page), cortex[f"Cortex{side}"][0]
        assert page.text("#place").startswith(side)
        assert values(page)[0] == pytest.approx(maps[0, vertex + 10242 * (side == "Right")], abs=0.01)
        assert np.sign(points[vertex] - points.mean(0))[:2].tolist() == [x_sign, y_sign]
    page.click(SAGITTAL, drag=(0, 85))  # Pulled down, it shows its top.
    page.click(SAGITTAL)
    assert cortex["CortexLeft"][0][indices(page)[0], 2] > 40 and "turn=0,85" in page.driver.current_url


@pytest.mark.parametrize("kind", ["bare", "sheet", "grid", "gifti", "flat", "cifti"])
def test_every_kind_of_space_opens_at_its_peak(planted, show, cortex, kind):
    models, (points, faces) = nib.cifti2.BrainModelAxis, cortex["CortexLeft"]
    deep = models.from_mask(np.ones((4, 4, 4)), "brain_stem", np.diag([5.0, 5, 5, 1]))
    space, peak, place = {
        "bare": (Bare(37), 30, "column 30"),
        "sheet": (Grid(np.ones((5, 6), bool)), 8, "cell 1, 2"),
        "grid": (Grid(np.ones((5, 6, 7), bool)), 51, "voxel 1, 1, 2"),
        "gifti": (Gifti(dict.fromkeys(cortex, 642)), 700, "Right vertex 58"),
        "flat": (Gifti({"CortexLeft": 10242}, meshes={"CortexLeft": (points * [0, 1, 1], faces)}), 9, "Left vertex 9,"),
        "cifti": (Cifti(models.from_surface(np.arange(90), 100, "cortex_right") + deep), 96, "voxel 0, 1, 2"),
    }[kind]
    maps = np.random.default_rng(0).random((2, space.size))
    maps[0, peak] = -7
    page = show(planted(space, maps, [{}]))
    assert page.each("img", "naturalWidth > 100") == [True, True]
    page.press("RIGHT")
    assert page.text("#place").startswith(place) and values(page) == pytest.approx([-7], abs=0.01)
    page.click("nav a", "Subjects")
    assert len(page.texts("#own-maps a")) == 2


def test_an_old_browser_gets_the_plain_picture(planted, show):
    page = show(planted(Grid(np.ones((6, 6), bool)), np.eye(2, 36)))
    page.js("delete window.DecompressionStream")
    page.press("RIGHT", "RIGHT")
    assert page.each("#viewer img", "alt") == ["Map of component 2"]
