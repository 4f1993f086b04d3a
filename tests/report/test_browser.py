"""The report in Chromium. The `show` fixture fails a test on any console error or network request."""

from dataclasses import replace
from io import BytesIO

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import tlsdl
from tlsdl.inputs.spaces import Bare, Cifti, Gifti, Grid, Volume
from tlsdl.quality.checks import check_scans

HOSTILE = "</script><img src=x onerror=alert(1)> \"é' {{7*7}} &amp;"
SPACE = Grid(np.ones((6, 6), bool))


def labels(page):
    return page.locator("#networks tbody a").all_inner_texts()


def press(page, key, heading, expected):
    page.keyboard.press(key)
    page.locator(heading, has_text=expected).wait_for()


def tour(page):
    """Open every network and subject, and return what each of those pages says."""
    script = """() => ["network", "subject"].flatMap((page) => order(page).map((row) => {
        update({ page, [page]: row });
        return document.querySelector("main:not([hidden])").innerText;
    }))"""
    texts = [page.inner_text("main"), *page.evaluate(script)]
    assert not [text for text in texts for word in ("NaN", "nan", "undefined", "null") if word in text.split()]
    return texts


def test_sorting_orders_the_table_the_maps_and_the_arrow_keys(planted, show):
    result = planted(SPACE, np.eye(4, 36))
    result.components["stability"] = [0.5, np.nan, 0.9, 0.1]
    page = show(result)
    page.click("#networks th >> text=Stability")
    assert labels(page) == [f"component {number}" for number in (3, 1, 4, 2)]
    assert page.locator("#gallery .name").all_inner_texts() == labels(page)
    page.click("#networks th >> text=Stability")
    assert labels(page) == [f"component {number}" for number in (4, 1, 3, 2)]

    page.click("#gallery a >> nth=0")
    page.locator("#network-name", has_text="component 4").wait_for()
    seen = set()
    for key, number in ("Right", 1), ("Right", 3), ("Right", 2), ("Right", 4), ("Left", 2):
        press(page, f"Arrow{key}", "#network-name", f"component {number}")
        seen.add((number, page.get_attribute("#maps img", "src"), page.get_attribute("#course .line >> nth=-1", "d")))
    assert [len(set(part)) for part in zip(*seen)] == [4, 4, 4]
    page.keyboard.press("Shift+ArrowRight")
    assert page.input_value("#whose") == "1"
    page.go_back()
    page.locator("#gallery").wait_for()


def test_a_scan_that_stands_out_is_easy_to_reach(planted, show):
    columns = {"outlier": np.isin(np.arange(60), (9, 30)), "framewise_displacement": np.linspace(0, 1, 60)}
    result = planted(SPACE, np.eye(2, 36), [{}, {"columns": columns | {"censored": np.arange(60) >= 40}}, {}])
    result.quality["variance_explained"] = [0.5, 0.05, 0.6]
    result.quality.loc[1, "warning"] = "It looks like noise."
    check_scans(result)
    page = show(result)
    assert page.locator("#attention a").all_inner_texts() == ["See 02", "See 02"]
    page.click("#attention a >> nth=0")
    page.locator("#subject-warning", has_text="It looks like noise.").wait_for()
    for chart in "#dvars", "#motion":
        assert page.get_attribute(f"{chart} .outliers", "d").count("M") == 2
    assert "0.50 mm" in page.inner_text("#subject-facts")
    assert page.text_content("#explained .person >> nth=0").startswith("02: 5")
    press(page, "ArrowRight", "#subject-name", "03")
    assert not page.is_visible("#subject-warning") and not page.is_visible("#motion svg")


@pytest.mark.parametrize("x_step", [3.0, -3.0])
def test_left_is_by_the_letter_l_on_screen(planted, show, x_step):
    space = Volume(np.ones((13, 13, 1), bool), nib.affines.from_matvec(np.diag([x_step, 3, 3]), [-6 * x_step, 0, 0]), 1)
    page = show(planted(space, [nib.affines.apply_affine(space.affine, space.voxels)[:, 0] < -8]))
    page.keyboard.press("ArrowRight")
    for picture in page.locator("#maps .picture"), page.locator("#people-maps .picture").first:
        pixels = np.asarray(Image.open(BytesIO(picture.screenshot())).convert("RGB"), int)
        x = picture.bounding_box()["x"] + np.nonzero(pixels[..., 0] - pixels[..., 2] > 50)[1].mean()
        left, right = (picture.get_by_text(side, exact=True).bounding_box()["x"] for side in "LR")
        assert abs(x - left) < abs(x - right) / 2


def test_names_stay_text(planted, show):
    events = pd.DataFrame({"run": [0], "onset": [10], "duration": [20], "trial_type": [HOSTILE]})
    design = pd.DataFrame({HOSTILE: np.sin(np.arange(60))})
    result = planted(SPACE, np.eye(2, 36), [{"name": HOSTILE, "events": events, "design": design}, {}])
    result.components.loc[0, "name"], result.notes = HOSTILE, [HOSTILE]
    page = show(result)
    assert page.inner_text("#attention li").strip() == labels(page)[0] == HOSTILE
    overview, network, _, subject, _ = tour(page)
    assert all(HOSTILE in text for text in (overview, network, subject))
    assert page.locator('img[src="x"]').count() == 0


def test_absent_networks_and_unequal_runs(planted, show):
    design = pd.DataFrame({"wave": np.sin(np.arange(830) / 5), "never": 0.0})
    long = {"runs": [30, 800], "design": design, "courses": design[["wave"] * 3].to_numpy(), "t_r": None}
    page = show(planted(SPACE, np.eye(3, 36) * [[1], [1], [0]], [{"present": [True, False, False]}, long]))
    assert page.locator("#gallery a").count() == 2
    overview, _, rare, absent, *_ = tour(page)
    assert "\t1.00" in overview and "never" not in overview and "cycles a frame" in rare
    assert "1 without this network" in rare and "Run 2 of 2" in rare
    assert "Nobody has this network" in absent and "Spectrum" not in absent


def test_a_fit_that_found_nothing_says_so(planted, show):
    overview = tour(show(planted(SPACE, np.zeros((2, 36)))))[0]
    assert "No network" in overview and "Nothing stands out" not in overview


@pytest.mark.parametrize("kind", ["bare", "grid", "gifti", "mesh", "cifti"])
def test_every_kind_of_space(planted, show, cortex, kind):
    counts, models = dict.fromkeys(cortex, 10242), nib.cifti2.BrainModelAxis
    deep = models.from_mask(np.ones((4, 4, 4)), "brain_stem", np.diag([5.0, 5, 5, 1]))
    space = {
        "bare": Bare(37),
        "grid": Grid(np.ones((5, 6, 7), bool)),
        "gifti": Gifti(counts),
        "mesh": Gifti({"CortexLeft": 10242}, meshes={"CortexLeft": cortex["CortexLeft"]}),
        "cifti": Cifti(models.from_surface(np.arange(90), 100, "cortex_right") + deep),
    }[kind]
    page = show(planted(space, np.random.default_rng(0).laplace(size=(2, space.size)), [{}]))
    assert page.evaluate("[...document.images].map((image) => image.naturalWidth > 100)") == [True, True]
    assert len(tour(page)) == 4


def test_a_method_without_outliers_claims_none(planted, show):
    result = planted(SPACE, np.eye(2, 36), [{"outliers": None}] * 2)
    overview, *_, subject = tour(show(replace(result, convergence={})))
    assert "outlier" not in overview and "does not look for outliers" in subject


def test_a_real_task_scan(shared, show):
    runs, events = (sorted(shared("data/haxby").glob(f"sub-01/func/*_{end}"))[:3] for end in ("bold*", "events*"))
    page = show(tlsdl.fit([runs], K1=5, events=[events], convolve=False))
    page.click("#networks th >> text=Task r")
    assert float(page.get_attribute("#networks tbody td:has(small) >> nth=0", "data-value")) > 0.6
    assert "scissors" in tour(page)[1]
