import shutil
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import tlsdl
from simulation import simulate
from tlsdl.results.records import Group, Subjects

QUIET_CHROMIUM = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip


@pytest.fixture(scope="session")
def fitted():
    cohort = simulate(rho=6, subjects=3, frames=80, side=24, common=(3, 6, 8, 10), own=(), outlier_frames=())
    return tlsdl.fit(cohort.runs, K1=4, mask=cohort.mask, t_r=2.0)


@pytest.fixture(scope="session")
def planted(fitted):
    """`planted(space, maps, people)` is a result whose every number is known. `people` are each subject's changes."""

    def subject(index, maps, changes):
        changes = dict(changes)
        runs, present = changes.pop("runs", [60]), np.array(changes.pop("present", maps.any(1)))
        frames = pd.DataFrame(
            {"run": np.repeat(np.arange(len(runs)), runs), "frame": np.concatenate([np.arange(n) for n in runs])}
        ).assign(censored=False, outlier=False, dvars=1.0)
        for name, values in changes.pop("columns", {}).items():
            frames[name] = values
        courses = changes.pop("courses", np.random.default_rng(index).standard_normal((len(frames), len(maps))))
        courses, own = (courses * present).astype(np.float32), maps * present[:, None]
        known = {
            "name": f"{index + 1:02}", "maps": own, "raw_maps": own, "time_courses": courses, "present": present,
            "raw_time_courses": courses, "outliers": 0 * courses, "frames": frames, "amplitudes": 1.0 * present,
            "residual_sd": np.ones(maps.shape[1]),
        }  # fmt: skip
        return replace(template, **known | changes)

    def plant(space, maps, people=({}, {})):
        maps = np.asarray(maps, np.float32)
        subjects = [subject(index, maps, changes) for index, changes in enumerate(people)]
        components = pd.DataFrame(
            {
                "name": [f"component {row + 1}" for row in range(len(maps))],
                "variance": np.linspace(0.2, 0.1, len(maps)) * maps.any(1),
                "stability": np.nan,
                "prevalence": np.mean([person.present for person in subjects], 0),
                "noise": False,
            }
        )
        quality = fitted.quality.iloc[[0] * len(subjects)].reset_index(drop=True)
        quality = quality.assign(
            name=[person.name for person in subjects],
            frames=[len(person.frames) for person in subjects],
            censored=[person.frames["censored"].sum() for person in subjects],
            outliers=[person.frames["outlier"].sum() for person in subjects],
            warning="",
        )
        return replace(
            fitted,
            group=Group(maps, maps, None, maps),
            subjects=Subjects(quality["name"], subjects.__getitem__),
            space=space,
            components=components,
            quality=quality,
            notes=[],
        )

    template = fitted.subjects[0]
    return plant


@pytest.fixture(scope="session")
def cortex():
    """Real hemispheres of 10,242 vertices, which nilearn ships."""
    folder = Path(find_spec("nilearn").origin).parent / "datasets/data/fsaverage5"
    return {f"Cortex{side.title()}": nib.load(folder / f"infl_{side}.gii.gz").agg_data() for side in ("left", "right")}


@pytest.fixture(scope="module")  # Playwright's event loop must not outlive its tests.
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("There is no Chromium on PATH")
    with playwright.sync_playwright() as driver:
        chromium = driver.chromium.launch(executable_path=program, args=QUIET_CHROMIUM)
        yield chromium
        chromium.close()


@pytest.fixture
def show(browser, tmp_path):
    """`show(result)` opens its report. The test fails on any console message, script error or request."""
    page, complaints = browser.new_page(viewport={"width": 1400, "height": 900}), []
    page.set_default_timeout(15_000)
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error.stack))
    own = ("data:", (tmp_path / "report.html").as_uri())
    page.on("request", lambda request: request.url.startswith(own) or complaints.append(request.url))

    def open_report(result):
        page.goto(result.report(tmp_path / "report.html").as_uri())
        return page

    yield open_report
    page.close()
    assert complaints == []
