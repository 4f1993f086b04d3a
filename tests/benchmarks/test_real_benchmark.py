import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks import real_scores
from benchmarks.peers import Networks, dual_regression
from benchmarks.real import main
from simulation import simulate
from simulation.motor import motor_events, simulate_motor


@pytest.fixture(scope="module")
def cohort():
    return simulate("gaussian", rho=4, own=(), side=30, frames=160, outlier_frames=(), contrast_to_noise=3)


def test_scores_tell_the_truth_from_noise_whatever_the_order_and_signs(cohort):
    scans, rng = real_scores.Scans(cohort.runs, cohort.mask, 1.0, 6, cohort.group.maps), np.random.default_rng(0)

    def oracle(runs, K1, mask):
        maps = rng.permutation(cohort.group.maps) * rng.choice([-1, 1], (6, 1))
        return SimpleNamespace(group=Networks(maps), subjects=[dual_regression(Y, maps) for Y in runs])

    def guess(runs, K1, mask):
        subjects = [Networks(rng.standard_normal((6, 900)), rng.standard_normal((len(Y), 6))) for Y in runs]
        return SimpleNamespace(group=subjects[0], subjects=subjects)

    assert real_scores.templates(oracle, scans) == pytest.approx(1) and real_scores.templates(guess, scans) < 0.1
    assert min(real_scores.split_half(oracle, scans)) > 0.999 and max(real_scores.split_half(guess, scans)) < 0.1
    good, bad = (real_scores.held_out_and_identified(fit, scans) for fit in (oracle, guess))
    assert good[0] > 0.4 and good[1] == 6 and bad[0] < 0.02 and bad[1] <= 3
    stimulus = replace(scans, reference=np.array([truth.time_courses[:, 0] for truth in cohort.subjects]))
    assert real_scores.task(oracle, stimulus) > 0.5 > 0.15 > real_scores.task(guess, stimulus)


def test_one_method_is_rerun_beside_the_saved_ones(shared, tmp_path, capsys, monkeypatch):
    words = ["--data", str(shared("data/rest").parent), "-o", str(tmp_path), "--splits", "1"]
    monkeypatch.setattr("benchmarks.real._STARTS", 1)
    main([*words, "--methods", "default"])
    scores = json.loads((tmp_path / "default.json").read_text())
    assert scores["templates"] > 0.55 and scores["task"] > 0.8 and scores["identified"] >= 19
    (tmp_path / "codl.json").write_text(json.dumps(scores | {"templates": 0.123}))
    (tmp_path / "acsd.json").write_text(json.dumps(scores | {"splits": 7}))
    capsys.readouterr()
    main([*words, "--methods"])
    table = " ".join(capsys.readouterr().out.split())
    assert "| default |" in table and "| codl | 0.123 |" in table and "acsd" not in table


def test_the_motor_design_is_the_papers():
    timing = motor_events()
    assert [len(rows) for rows in timing.values()] == [10, 2, 2, 2, 2, 2]
    moves = np.sort(np.concatenate([rows[:, 0] for name, rows in timing.items() if name != "cue"]))
    assert moves == pytest.approx(timing["cue"][:, 0] + 3) and moves[-1] + 12 + 15 <= 284 * 0.72


def test_the_motor_analysis_recovers_a_simulated_study(tmp_path):
    simulate_motor(tmp_path / "hcp", subjects=2, voxel_size=12, contrast_to_noise=1)
    main(["--hcp", str(tmp_path / "hcp"), "-o", str(tmp_path / "out"), "--methods", "default", "-k", "18"])
    lines = [line.strip("| \n").split(" | ") for line in (tmp_path / "out/table.md").read_text().splitlines()]
    assert lines[0] == ["default", "default+priors"] and len(lines) == 2 + 6 + 10 + 2
    assert min(float(value) for line in lines[-2:] for value in line[1:]) > 0.7
    assert all((tmp_path / f"out/figure{number}.png").stat().st_size > 10_000 for number in (7, 8, 9))
