"""Finding one's way around the report, in the browser that $TLSDL_TEST_BROWSER names: by default Chromium."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import tlsdl
from simulation import simulate
from tlsdl.cli import main
from tlsdl.inputs.spaces import Grid
from tlsdl.notes import on_components
from tlsdl.quality.checks import check_scans

HOSTILE = "</script><img src=x onerror=alert(1)> \"é' {{7*7}} &amp; $&"
SPACE = Grid(np.ones((6, 6), bool))


def labels(page):
    return page.texts("#networks tbody a")


def course(page):
    return page.each("#course .line", "getAttribute('d')")


def tour(page):
    """Open every network and subject, and return what each of those pages says."""
    texts = [page.text("main")]
    for tab in "network", "subject":
        for row in page.each(f"#{tab}s tbody tr", "dataset.row"):
            page.js("visit({page: arguments[0], [arguments[0]]: Number(arguments[1])})", tab, row)
            texts.append(page.settle().text("main:not([hidden])"))
    assert not [text for text in texts for word in ("NaN", "nan", "undefined", "null") if word in text.split()]
    return texts


@pytest.fixture
def four(planted):
    courses = np.sin(np.random.default_rng(0).uniform(0.1, 0.6, (3, 1, 4)) * np.arange(60)[:, None])
    result = planted(SPACE, np.eye(4, 36), [{"runs": [30, 30], "courses": own} for own in courses])
    result.components["stability"] = [0.5, np.nan, 0.9, 0.1]
    return result


def test_sorting_orders_the_maps_and_the_keys_and_networks_keep_their_numbers(four, show):
    page = show(four)
    page.click("#networks th", "Stability")
    assert labels(page) == [f"component {number}" for number in (3, 1, 4, 2)] == page.texts("#gallery .name")
    page.click("#networks th", "Stability")
    assert labels(page) == [f"component {number}" for number in (4, 1, 3, 2)]
    page.click("#gallery a")
    seen = set()
    for key, number in ("RIGHT", 1), ("RIGHT", 3), ("RIGHT", 2), ("RIGHT", 4), ("LEFT", 2):
        page.press(key)
        assert page.text("main:not([hidden]) h1") == f"#{number} component {number}"
        seen.add((number, page.text("#place"), course(page)[-1]))
    assert [len(set(part)) for part in zip(*seen)] == [4, 4, 4]
    page.back()
    assert page.shows("#gallery") and labels(page)[0] == "component 4"


def test_the_gallery_and_the_matrix_are_ordered_by_system(four, show):
    systems = ["salience", None, "visual", None]
    described = {"system": systems, "system_detail": systems, "artefact": [0, 0.9, 0, 0], "artefact_reason": "why"}
    page = show(replace(four, components=four.components.assign(**described)))
    assert page.texts("#gallery .number") == ["#3", "#1", "#4", "#2"]
    assert page.texts("#connectivity .tick")[::2] == ["3", "1", "4", "2"]


def test_the_address_holds_the_view_across_tabs_and_back(four, show):
    page = show(four)
    page.click("#networks th", "Stability")
    page.click("#gallery a", "component 3")
    page.press("RIGHT", "RIGHT", "SHIFT", "RIGHT")
    page.click("#group-layer .pane", at=(0.9, 0.9))
    page.press("DOWN", on="#run")

    def on_screen():
        return page.text("#network-name"), page.text("#person-name"), page.text("#place"), course(page), labels(page)

    before = on_screen()
    assert before[:3] == ("component 4", "Subject 02", "cell 5, 5")
    page.click("nav a", "Subjects")
    page.click("nav a", "Networks")
    assert on_screen() == before
    address = page.driver.current_url
    page.press("RIGHT")
    page.back()
    page.back()
    assert page.shows("#network-name") and on_screen() == before
    page.open(address)
    assert on_screen() == before


def test_an_address_that_makes_no_sense_gives_the_usual_view(four, show):
    page = show(four, "#network-99&whose=group&at=7,x&threshold=-1&run=0&networksBy=40&toString=1&turn=")
    assert page.text("#network-name") == "component 1" and page.text("#place") == "cell 0, 0"


def test_a_persons_map_leads_to_their_own_time_course(four, show):
    expected = course(show(four, "#network-2&whose=3"))
    page = show(four, "#subject-3&whose=2")
    page.click("#own-maps a", "component 2")
    assert page.text("#person-name") == "Subject 03" and course(page) == expected
    page.click("#people-maps a", "01")
    assert page.text("#person-name") == "Subject 01" and course(page) != expected


def test_the_methods_say_whether_templates_guided_the_fit(show):
    cohort = simulate(rho=6, subjects=2, frames=80, side=24, common=(3, 6, 8), own=(), outlier_frames=())
    named = tlsdl.fit(cohort.runs, 3, mask=cohort.mask)
    named.label({"mine": named.group.maps[0]})
    guided = tlsdl.fit(cohort.runs, 3, mask=cohort.mask, spatial_priors={"mine": named.group.maps[0]})
    assert "guided" not in show(named, "#methods").text("#methods-text")
    guided.label(noise=["mine"])
    text = show(guided, "#methods").text("#methods-text")
    assert "Spatial templates guided the fit" in text and "between people: 1 (mine)." in text


def test_what_needs_attention_links_to_everything_by_its_current_name(planted, show, tmp_path):
    result = planted(SPACE, np.eye(14, 36))
    result.notes = on_components("unstable", "Take care with", [True] * 14, result.components["name"])
    folder = result.save(tmp_path / "out", report=True)
    assert len(show(folder).texts("#attention li:first-child a")) == 14
    np.save(tmp_path / "mine.npy", result.group.maps[13])
    with pytest.raises(SystemExit):
        main(["label", str(folder), "--templates", str(tmp_path / "mine.npy")])
    page = show(folder)
    assert "component 14" not in page.text("#attention")
    page.click("#attention a", "mine")
    assert page.text("main:not([hidden]) h1") == "#14 mine"


def test_a_scan_that_stands_out_is_easy_to_reach(planted, show):
    columns = {"outlier": np.isin(np.arange(60), (9, 30)), "framewise_displacement": np.linspace(0, 1, 60)}
    result = planted(SPACE, np.eye(2, 36), [{}, {"columns": columns | {"censored": np.arange(60) >= 40}}, {}])
    result.quality["variance_explained"] = [0.5, 0.05, 0.6]
    result.quality.loc[1, "warning"] = "It looks like noise."
    check_scans(result)
    page = show(result)
    assert page.texts("#attention a") == ["See 02", "See 02"]
    page.click("#attention a")
    assert page.text("#subject-warning") == "It looks like noise."
    assert page.each("#dvars .outliers, #motion .outliers", "getAttribute('d').split('M').length - 1") == [2, 2]
    assert "0.50 mm" in page.text("#subject-facts") and page.texts("#explained .person")[0].startswith("02: 5")
    page.press("RIGHT")
    assert page.text("#subject-name") == "Subject 03"
    assert not page.shows("#subject-warning") and not page.shows("#motion svg")


def test_frames_have_numbers_and_runs_have_labels(planted, show):
    rows = np.arange(60)
    columns = {"outlier": np.isin(rows, (9, 45)), "censored": np.isin(rows, (29, 30, 31)), "dvars": 1.0 + (rows == 45)}
    result = planted(SPACE, np.eye(2, 36), [{"runs": [30, 30], "columns": columns}])
    files = [[f"/data/sub-01_task-{task}_bold.nii.gz"] for task in ("rest", "faces")]
    result.settings = result.settings | {"inputs": [result.settings["inputs"][0] | {"name": "01", "files": files}]}
    page = show(result, "#subject-1")
    assert page.texts("#flagged dd")[1:] == [
        "task-rest: 9; task-faces: 15", "task-rest: 29; task-faces: 0–1", "task-faces, frame 15",
    ]  # fmt: skip
    assert page.texts("#dvars .frames") == ["Run", "task-rest", "task-faces"]
    page.press("END", on="#subject-run")
    assert page.texts("#dvars .frames")[:2] == ["Frame", "0"]
    page.click("#dvars .outliers")
    assert page.text("#subject-frame") == "At task-faces, frame 15: an outlier"
    page.click("nav a", "Networks")
    assert page.texts("#run option") == ["All runs", "task-rest", "task-faces"]


def test_task_r_names_its_condition_and_says_what_it_means(planted, show):
    design = pd.DataFrame({"faces": np.sin(np.arange(60) / 3)})
    page = show(planted(SPACE, np.eye(1, 36), [{"design": design, "courses": -design.to_numpy()}]))
    assert "faces: −1.00" in page.text("#networks") and "Task r names the condition" in page.text("main")
    page.press("RIGHT")
    assert "“faces”" in page.text("#task-meaning") and "falls during the task" in page.text("#task-meaning")


def narrowed(page, tmp_path, width):
    """Browsers' windows cannot be as narrow as a phone, but a frame can."""
    frame = f'<iframe src="{page.driver.current_url}" width={width} height=600 style="border: 0"></iframe>'
    (tmp_path / "frame.html").write_text(
        f'<!doctype html><link rel="icon" href="data:,"><body style="margin: 0">{frame}'
    )
    page.open((tmp_path / "frame.html").as_uri()).driver.switch_to.frame(0)
    return page.settle()


@pytest.mark.parametrize("width", [800, 1300])
def test_a_clicked_subject_comes_into_view(planted, show, tmp_path, width):
    page = narrowed(show(planted(SPACE, np.eye(2, 36), [{}] * 30), "#subject-1"), tmp_path, width)
    page.click("#subjects td", "29")
    assert page.text("#subject-name") == "Subject 29"
    assert page.box("header")["bottom"] <= page.box("#subject-name")["top"] < page.box("#dvars")["bottom"] < 600


def test_a_control_keeps_its_arrow_keys(four, show, tmp_path):
    page = show(four, "#network-2")
    page.js("addEventListener('keydown', (event) => (window.taken = event.defaultPrevented))")
    page.press("RIGHT", on="#whose")
    assert page.js("return taken") is False
    page.press("RIGHT", on="#threshold")
    page.press("LEFT", "n", on="#least")
    assert page.text("#network-name") == "component 2" and page.each("#threshold", "value") == ["0.31"]
    page.press("ESCAPE", "RIGHT")
    assert page.text("#network-name") == "component 3" and page.each("#mark", "checked") == [False]
    page = narrowed(show(four), tmp_path, 320)
    page.click("h2", "All networks")
    page.press("RIGHT", on=".scroll")
    assert page.until(lambda: page.each(".scroll", "scrollLeft")[0]) and page.shows("#gallery")


def test_everything_can_be_reached_at_320_pixels(four, show, tmp_path):
    four.components.loc[0, "name"], four.notes = "a_very_long_name_" * 5, ["/a/long/path" * 9]
    page = narrowed(show(four), tmp_path, 320)
    beyond = """const edge = document.documentElement.clientWidth + 1;
        return [...document.querySelectorAll("header *, main *")].filter((element) =>
            !element.parentElement.closest(".scroll, svg, #gallery a") && element.getBoundingClientRect().right > edge
        ).map((element) => element.outerHTML.slice(0, 80))"""
    for tab in "Networks", "Subjects", "Methods", "Overview":
        page.click("nav a", tab)
        assert page.js(beyond) == [] and page.js("return document.documentElement.scrollWidth") <= 320
        assert all(page.each(".scroll", "tabIndex === 0 && getComputedStyle(e).overflowX === 'auto'"))
    page.js("document.querySelector('.scroll').scrollLeft = 9999")
    assert page.box("#networks th:last-child")["right"] <= 320
    assert not any(page.each("td", "scrollWidth > e.clientWidth + 1"))


def test_each_report_names_its_result(four, fitted, show, tmp_path):
    saved = [result.save(tmp_path / name, report=True) for result, name in ((four, "a/out"), (fitted, "b/out"))]
    titles = [show(folder).driver.title for folder in (*saved, four.save(tmp_path / "pilot", report=True))]
    assert len(set(titles)) == 3 and [title.split()[0] for title in titles] == ["out", "out", "pilot"]


def test_names_stay_text(planted, show):
    events = pd.DataFrame({"run": [0], "onset": [10], "duration": [20], "trial_type": [HOSTILE]})
    design = pd.DataFrame({HOSTILE: np.sin(np.arange(60))})
    result = planted(SPACE, np.eye(2, 36), [{"name": HOSTILE, "events": events, "design": design}, {}])
    result.components.loc[0, ["name", "noise"]], result.notes = (HOSTILE, True), [HOSTILE]
    page = show(result)
    assert page.text("#attention li") == labels(page)[0] == HOSTILE and HOSTILE in page.texts("#methods-noise")[0]
    overview, network, _, subject, _ = tour(page)
    assert all(HOSTILE in text for text in (overview, network, subject)) and page.texts('img[src="x"]') == []


def test_absent_networks_and_unequal_runs(planted, show):
    design = pd.DataFrame({"wave": np.sin(np.arange(830) / 5), "never": 0.0})
    long = {"runs": [30, 800], "design": design, "courses": design[["wave"] * 3].to_numpy(), "t_r": None}
    page = show(planted(SPACE, np.eye(3, 36) * [[1], [1], [0]], [{"present": [True, False, False]}, long]))
    assert len(page.texts("#gallery a")) == 2
    overview, _, rare, absent, *_ = tour(page)
    assert "wave: 1.00" in overview and "never" not in overview and "cycles a frame" in rare
    assert "1 without this network" in rare and page.texts("#run option")[-1] == "Run 2"
    assert "Nobody has this network" in absent and "Spectrum" not in absent


def test_a_fit_that_found_nothing_says_so(planted, show):
    overview = tour(show(planted(SPACE, np.zeros((2, 36)))))[0]
    assert "No network" in overview and "Nothing stands out" not in overview


def test_a_method_without_outliers_claims_none(planted, show):
    result = planted(SPACE, np.eye(2, 36), [{"outliers": None}] * 2)
    overview, *_, subject = tour(show(replace(result, convergence={})))
    assert "outlier" not in overview and "does not look for outliers" in subject


def test_a_failure_is_shown(four, show):
    page = show(four)
    page.js("dispatchEvent(new ErrorEvent('error', {message: 'out of memory'}))")
    assert "do not rely on it: out of memory" in page.text("#failure")


def test_a_real_task_scan(shared, show):
    runs, events = (sorted(shared("data/haxby").glob(f"sub-01/func/*_{end}"))[:3] for end in ("bold*", "events*"))
    page = show(tlsdl.fit([runs], K1=5, events=[events], convolve=False))
    page.click("#networks th", "Task r")
    assert float(page.each("#networks tbody td:nth-last-child(2)", "dataset.value")[0]) > 0.6
    assert "scissors" in tour(page)[1] and page.texts("#run option")[1:] == ["run-01", "run-02", "run-03"]
