"""`python -m benchmarks.synthetic`, and the peers."""

from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from benchmarks import synthetic
from benchmarks.peers import fit_peer
from benchmarks.sweep import figures
from benchmarks.sweep.measures import measure
from benchmarks.sweep.running import Case, run
from benchmarks.sweep.tables import credited, error_ratios
from simulation import match, simulate

CASES = [Case("paper", 3.0, 0.9, 0), Case("paper", 6.0, 0.9, 0)]


class Guess:
    """A quick method that counts its calls, and claims to have smoothed by `sigma`."""

    def __init__(self, sigma=0.0):
        self.calls, self.sigma = 0, sigma

    def __call__(self, data):
        self.calls += 1
        subjects = [SimpleNamespace(maps=Y[:12], time_courses=Y[:, 1270:1282]) for Y in data.runs]
        learned = {"smoothing_sigma": self.sigma}
        return SimpleNamespace(group=subjects[0], subjects=subjects, settings={"learned": learned})


def test_a_cut_file_resumes_with_only_the_lost_fit(tmp_path):
    path, methods = tmp_path / "scores.csv", {"default": Guess(1.0), "mine": Guess()}
    whole = run(CASES, methods, path, jobs=1)
    assert (methods["default"].calls, methods["mine"].calls) == (2, 4)
    path.write_bytes(path.read_bytes()[:-4])
    resumed = run(CASES, methods, path, jobs=1)
    assert (methods["default"].calls, methods["mine"].calls) == (2, 5)
    pd.testing.assert_frame_equal(resumed, whole)


def test_rerunning_the_default_refits_others_only_if_its_smoothing_changed(tmp_path):
    path, mine = tmp_path / "scores.csv", Guess()
    for sigma, calls in [(1.0, 2), (1.02, 2), (0.5, 3)]:
        default = Guess(sigma)
        scores = run(CASES[:1], {"default": default, "mine": mine}, path, jobs=1, rerun=["default"])
        assert (default.calls, mine.calls) == (1, calls)
    assert set(scores["smoothing"]) == {0, 0.5}


def test_rivals_are_credited_with_their_better_score():
    rows = [
        ("default", 0, 0.9, 0.95),
        ("paper", 0, 0.89, 0.94),
        ("swsdl", 0, 0.6, 0.8),
        ("swsdl", 1, 0.5, 0.9),
    ]
    scores = pd.DataFrame(rows, columns=["method", "smoothing", "time_courses", "maps"])
    scores = scores.melt(["method", "smoothing"], var_name="measure").assign(**CASES[0]._asdict(), source=None)
    assert error_ratios(credited(scores)).loc["All"].tolist() == pytest.approx([0.1 / 0.4, 0.05 / 0.1])


def test_measures_see_courses_that_were_made_alike_or_uncorrelated():
    cohort = simulate("rest", course_correlation=0.7, own=(), side=20)

    def measured(courses):
        subjects = [SimpleNamespace(maps=-truth.maps, time_courses=-courses(truth)) for truth in cohort.subjects]
        return {
            name: value for name, _, value in measure(cohort, SimpleNamespace(group=subjects[0], subjects=subjects))
        }

    exact = measured(lambda truth: truth.time_courses)
    assert [exact[name] for name in ("maps", "excess_likeness", "connectivity_error")] == pytest.approx([1, 0, 0])
    assert measured(lambda _: cohort.subjects[0].time_courses)["excess_likeness"] > 0.9
    assert measured(lambda truth: np.linalg.qr(truth.time_courses)[0])["connectivity_error"] < -0.6


def test_the_command_writes_scores_tables_and_figures(tmp_path, monkeypatch):
    monkeypatch.setattr(figures, "_ITERATIONS", [30])
    monkeypatch.setattr(figures, "_curves", lambda name, trial: ([0.5], np.full(30, 0.1)))
    options = f"--rho 3 --noise 0.9 --methods paper,{__name__}:guess --scenario paper,rest --jobs 1".split()
    outcome = CliRunner().invoke(synthetic.app, [*options, "-o", str(tmp_path)], catch_exceptions=False)
    assert "Table 2" in outcome.stdout and (tmp_path / "tables.md").read_text(encoding="utf-8") in outcome.stdout
    scores = pd.read_csv(tmp_path / "scores.csv")
    assert scores["seed"].min() >= 1000 and scores["source"].nunique() == 12
    assert scores.query("measure == 'maps'").groupby("method")["value"].mean().idxmax() == "paper"
    assert len(list(tmp_path.glob("figure-*.png"))) == 4


guess = Guess()


def test_ranges_and_lists():
    assert synthetic.numbers("--rho", "3..21", 3) == [3, 6, 9, 12, 15, 18, 21]
    assert synthetic.numbers("--rho", "8,15..18", 3) == [8, 15, 18]


@pytest.mark.parametrize(
    "options",
    ["--rho 9..3", "--rho x", "--methods ica", "--methods no:such", "--scenario x", "--methods acsd --rerun paper"],
)
def test_bad_options_stop_before_anything_is_written(tmp_path, options):
    assert CliRunner().invoke(synthetic.app, [*options.split(), "-o", str(tmp_path / "out")]).exit_code == 2
    assert not (tmp_path / "out").exists()


def test_a_peer_gives_the_same_maps_from_arrays_and_from_files(tmp_path):
    cohort = simulate(rho=3, common=(3, 8, 22), own=(), subjects=2, frames=60, side=20)
    paths = [tmp_path / f"{number}.nii" for number in range(2)]
    for path, Y in zip(paths, cohort.runs):
        nib.Nifti1Image(Y.T.reshape(20, 20, 1, 60).astype(np.float32), np.eye(4)).to_filename(path)
    mask = nib.Nifti1Image(np.ones((20, 20, 1), np.uint8), np.eye(4))
    from_arrays, from_files = fit_peer("canica", cohort.runs, 3, cohort.mask), fit_peer("canica", paths, 3, mask)
    assert match(from_arrays.subjects[1].maps, from_files.subjects[1].maps)[1].min() > 0.999
    assert match(cohort.subjects[1].maps, from_files.subjects[1].maps)[1].min() > 0.7
