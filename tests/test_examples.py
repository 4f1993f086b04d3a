"""The examples run, and find what was planted."""

import pandas as pd

import tlsdl
from examples import own_method, resting_study, task_study
from simulation import match


def test_the_resting_study_finds_the_one_stronger_network(tmp_path):
    stronger = resting_study.write_study(tmp_path)
    table = resting_study.analyse(tmp_path)
    (row,), (likeness,) = match(stronger[None], tlsdl.load(tmp_path / "out").group.maps)
    assert likeness > 0.9
    assert table.index[table["p_fwe"] <= 0.05].tolist() == [row] and table["effect"][row] > 0


def test_the_task_study_names_every_network_and_tells_the_hands_apart(tmp_path):
    study = task_study.write_study(tmp_path)
    result = task_study.fit_with_priors(study, tmp_path)
    rows, likeness = match(study.group.maps, result.group.maps)
    names = ["cue", "lf", "lh", "rf", "rh", "t", *(f"templates-{number:02}" for number in range(1, 11))]
    assert result.components["name"][rows].tolist() == names and likeness.min() > 0.9
    effects = task_study.compare_hands(study).table.query("p_fwe <= 0.05").set_index("name")["effect"]
    assert effects["lh"] > 1 and effects["rh"] < -1 and (effects.drop(["lh", "rh"]).abs() < 0.5).all()


def test_a_method_of_ones_own_is_scored_beside_ours(tmp_path):
    own_method.compare_on_one_cohort(tmp_path)
    scores = pd.read_csv(tmp_path / "scores.csv").query("measure == 'maps'").groupby("method")["value"].max()
    assert 0.6 < scores["examples.own_method:group_ica"] < scores["default"]
    assert 0.6 < scores["examples.own_method:GroupICA"] < scores["default"]
