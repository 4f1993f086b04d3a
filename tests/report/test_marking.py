"""Marking noise in the report, as far as the runs that denoise writes."""

import json
import shlex
from urllib.parse import unquote

import numpy as np
import pytest
from fixtures.browsers import BROWSER

import tlsdl
from simulation import simulate
from tlsdl.cli import main


def run(*words):
    with pytest.raises(SystemExit) as stop:
        main([str(word) for word in words])
    return stop.value.code


@pytest.fixture
def saved(tmp_path):
    cohort = simulate(rho=6, subjects=2, frames=80, side=24, common=(3, 6, 8, 10), own=(), outlier_frames=())
    for number, frames in enumerate(cohort.runs):
        np.save(tmp_path / f"sub-{number}.npy", frames)
    result = tlsdl.fit(sorted(tmp_path.glob("*.npy")), 4, mask=cohort.mask, t_r=2.0)
    result.components.loc[1, ["artefact", "artefact_reason"]] = 0.9, "vessels: 70% of the map on the large veins"
    return result.save(tmp_path / "Zoë's result", report=True)


def marked(page):
    return page.texts("#marks-list a")


def test_marks_start_from_the_suggestions_and_survive_a_reload(saved, show):
    page = show(saved)
    assert marked(page) == ["2"] and "70% of the map on the large veins" in page.text("#gallery .noise")
    page.click('#gallery [data-mark="3"]')
    page.click("#networks th", "Variance")
    page.click("#networks a", "component 2")
    assert (
        page.text("#network-reason").startswith("Suggested as noise. Vessels: 70%") and page.each("#mark", "checked")[0]
    )
    page.press("n", "RIGHT", "n")
    page.open(page.driver.current_url)
    assert marked(page) == ["3", "4"] and page.each("#mark", "checked") == [True]
    page.click("#network-reason + a")
    assert sorted(page.each("#networks :checked", "dataset.mark")) == ["2", "3"]
    page.click("#marks-none")
    assert marked(show(saved)) == []
    page.click("#marks-suggested")
    assert marked(page) == ["2"]


def test_the_file_and_the_commands_remove_what_was_marked(saved, show, downloads, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = show(saved)
    page.click('#networks [data-mark="3"]')
    path = downloads / page.each("#marks-file", "download")[0]
    if BROWSER == "webkit":  # Its test browser asks where to save.
        path.write_text(unquote(page.each("#marks-file", "href")[0].partition(",")[2]))
    else:
        page.click("#marks-file")
        page.until(lambda: path.exists() and path.stat().st_size)
    page.click("[data-copies='#denoise-command']")
    command = shlex.split(page.js("return getSelection().toString()"))
    assert run("denoise", saved, "-o", "by-file", "--noise", path) == 0 and run(*command[1:]) == 0
    expected = np.load(tlsdl.load(saved).denoise(components=[1, 3], folder="expected")[0])
    for folder in "by-file", "denoised":
        assert json.loads((tmp_path / folder / "denoising.json").read_text())["noise"] == ["component 2", "component 4"]
        assert np.array_equal(np.load(min((tmp_path / folder).glob("*/*.npy"))), expected)

    command = shlex.split(page.text("#label-command"))[1:]
    assert run(*command) == 0 and list(tlsdl.load(saved).components["noise"]) == [False, True, False, True]
    assert run("label", saved, "--noise", "1") == 0  # Newer than the browser's marks.
    assert marked(show(saved)) == ["1"] and "as saved in the result" in page.text("#marks-count")

    other = tlsdl.fit(sorted(tmp_path.glob("*.npy")), 5, t_r=2.0).save(saved, overwrite=True)
    assert run(*command) == 1 and run("label", other, "--noise", path) == 1


def test_the_methods_name_what_was_left_out_and_no_mere_suggestion(saved, show):
    page = show(saved, "#methods")
    assert "marked as noise" not in page.text("#methods-text") and not page.shows("#methods-unsaved")
    page.click("nav a", "Networks")
    page.click("#mark")
    page.click("nav a", "Methods")
    assert "comparisons between people: 1, 2." in page.text("#methods-text") and page.shows("#methods-unsaved")
    assert run("label", saved, "--noise", "3") == 0
    assert page.open(page.driver.current_url).text("#methods-text").count("between people: 3.") == 1
    assert not page.shows("#methods-unsaved")


def test_a_browser_that_keeps_nothing_says_so(saved, show):
    page = show(saved)
    page.js("Storage.prototype.setItem = () => { throw new Error('denied') }")
    page.click('#gallery [data-mark="0"]')
    assert marked(page) == ["1", "2"] and page.shows("#marks-unkept")
