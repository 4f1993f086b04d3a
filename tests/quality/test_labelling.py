from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import tlsdl
from benchmarks.calibration import random_blocks
from benchmarks.real_scores import load_rest
from simulation import events, hrf, match, response, simulate
from tlsdl.inputs.spaces import Grid
from tlsdl.notes import on_components
from tlsdl.quality.labelling import label, match_templates


@pytest.fixture(scope="module")
def cohort():
    return simulate(rho=9, frames=150, side=40)


def blobs(mask, width, count):
    cells = np.argwhere(mask)
    centres = np.random.default_rng(0).choice(cells, (count, 1))
    return np.exp(-((cells - centres) ** 2).sum(-1) / 2 / width**2)


@pytest.mark.parametrize("on_grid", [True, False])
def test_true_templates_are_supported_and_unrelated_ones_are_not(cohort, on_grid):
    space, maps = Grid(cohort.mask) if on_grid else None, cohort.group.maps
    noise = np.random.default_rng(0).standard_normal((1, 1600))
    templates = np.vstack([cohort.subjects[1].maps[[2, 0]], noise, np.zeros((1, 1600)), maps[2]])
    found = match_templates(maps, templates, list("abcde"), space)
    assert found["supported"].to_list() == [False, True, False, False, True]
    assert found["component"][[1, 3, 4]].to_list() == [0, -1, 2]
    elsewhere = [match_templates(maps, blob[None], ["blob"], space) for blob in blobs(cohort.mask, 4, 200)]
    assert pd.concat(elsewhere)["support"].median() > 0.4 and pd.concat(elsewhere)["supported"].mean() < 0.2


def test_more_templates_than_maps(cohort):
    found = match_templates(cohort.group.maps[:2], cohort.group.maps[:5], list("abcde"), Grid(cohort.mask))
    assert found["component"].to_list() == [0, 1, -1, -1, -1]


def test_the_smith_networks_are_supported_at_rest_and_blobs_are_not(shared):
    rest = load_rest(shared("data/rest").parent)
    result = tlsdl.fit(rest.runs, 20, mask=rest.mask, t_r=2, high_pass=1 / 150, standardize=True)
    assert label(result, rest.reference)["supported"].sum() >= 8
    names, atlases = list(map(str, range(20))), np.split(blobs(rest.mask, 2, 200), 10)
    found = pd.concat(match_templates(result.group.dense_maps, atlas, names, result.space) for atlas in atlases)
    assert found["supported"].mean() < 0.2  # About one in ten passes.


def test_labels_name_components_once_and_move_nothing(planted_study):
    result = replace(planted_study.result, components=planted_study.result.components.copy())
    row, other = planted_study.rows[3], planted_study.rows[0]
    result.notes = on_components(
        "unstable", "Take care with", result.components.index == other, result.components["name"]
    )
    for _ in range(2):
        priors = label(result, {"visual": result.group.maps[other]}).set_index("name")
    assert priors["supported"].to_dict() == {"visual": True, "common": False, "own": True}
    assert result.components["name"][[row, other]].to_list() == ["own", "visual"]
    assert result.notes == ["Take care with: visual."]
    label(result, {"motor": result.group.maps[row]}, task=False)
    assert result.components["name"][row] == "own"


def test_priors_name_their_components_in_a_fit(cohort):
    rng = np.random.default_rng(0)
    design = pd.DataFrame({"real": cohort.group.time_courses[:, 1], "other": response(events(150, rng), hrf(1))})
    result = tlsdl.fit(cohort.runs, 12, mask=cohort.mask, temporal_priors=design, convolve=False)
    assert result.priors["supported"].to_list() == [True, False]
    assert result.components["name"][match(cohort.group.maps, result.group.maps)[0][1]] == "real"


def test_a_name_says_when_a_condition_deactivates(cohort):
    design = pd.DataFrame({"faces": -cohort.group.time_courses[:, 1]})
    result = tlsdl.fit(cohort.runs, 12, mask=cohort.mask, events=design, convolve=False)
    (row,) = result.label()["component"]
    assert result.components["name"][row] == "faces (deactivated)"


def test_shared_time_courses_do_not_make_chance_look_like_support():
    cohort = simulate(rho=3, subjects=12, frames=120, side=20, own=(), noise=0.1, outlier_frames=())
    rng = np.random.default_rng(0)
    timing = pd.concat([random_blocks(rng, str(number), 120, 8) for number in range(20)])
    found = label(tlsdl.fit(cohort.runs, 6, mask=cohort.mask, t_r=1, events=timing))
    assert found["support"].abs().median() > 0.15 and found["supported"].sum() <= 2


def test_with_nothing_to_label_by_the_names_stay(planted_study):
    before = planted_study.result.components.copy()
    label(planted_study.result, task=False)
    assert planted_study.result.components.equals(before)
