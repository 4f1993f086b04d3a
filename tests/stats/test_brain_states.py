from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

from benchmarks.states import real, simulated
from benchmarks.states.cohorts import fitted, from_time_courses, with_noise, wrong_share
from simulation.switching import Switching
from tlsdl import InputError, stats
from tlsdl.compute.workers import Workers
from tlsdl.results.records import Subjects
from tlsdl.stats.states import checks, counting, windows
from tlsdl.stats.states.markov import Batch, Markov
from tlsdl.stats.states.paths import StatePath
from tlsdl.stats.states.series import Series, prewhitened

pytestmark = pytest.mark.filterwarnings("ignore:The number of states was given", "ignore:The people who are compared")


def cohort(seed=0, **design):
    courses, truth = Switching(**design).time_courses(seed)
    return with_noise(courses, 0.2, np.random.default_rng(seed)), truth


def series(values, frame=None):
    frame = np.arange(len(values)) if frame is None else np.asarray(frame)
    return Series.from_rows(np.asarray(values, np.float32), np.zeros(len(frame), int), frame)


def kinds(found):
    return [note.kind for note in found.notes]


def test_a_fitted_cohort_has_half_the_errors_of_windows():
    result, truth = fitted(Switching(), 500)
    found = stats.dynamics(result)
    by_windows = (stats.dynamics(result, 3, "windows", window=width) for width in (10, 16, 22))
    best = min(wrong_share(each.sequences, truth) for each in by_windows)
    assert found.n_states == 3 and not found.notes
    assert wrong_share(found.sequences, truth) < best / 2 < 0.12
    assert found.states.shape == (3, 10, 10) and found.transitions.shape == (20, 3, 3)
    assert found.occupancy.sum(axis=1).to_numpy() == pytest.approx(1) and found.occupancy.mean().is_monotonic_decreasing
    assert 24 < np.nanmedian(found.dwell) < 38
    static = stats.connectivity(result, raw=True).mean(0)
    assert np.tensordot(found.occupancy.mean(), found.states, 1) == pytest.approx(static, abs=0.06)


@pytest.mark.parametrize(
    "design",
    [{"states": 2}, {"states": 5}, {"graded": True}, {"individuality": 0.5}, {"event_probability": 0.1}],
    ids=str,
)
def test_auto_finds_the_planted_states(design):
    courses, truth = cohort(501, **design)
    found = stats.dynamics(from_time_courses(courses))
    assert found.n_states == design.get("states", 3)
    assert wrong_share(found.sequences, truth) < (0.25 if "event_probability" in design else 0.12)


def test_a_state_of_short_bursts_does_not_hide_among_lasting_ones():
    for seed in 2, 5, 6, 14:
        courses, truth = Switching(event_probability=0.2).time_courses(seed)
        found = stats.dynamics(from_time_courses(with_noise(courses, 0.05, np.random.default_rng(0))))
        assert found.n_states == 3 and wrong_share(found.sequences, truth) < 0.2


@pytest.mark.parametrize("name", [name for name in simulated.STATIONARY if "100 people" not in name])
def test_stationary_cohorts_have_one_state(name):
    assert simulated.false_states(simulated.STATIONARY[name], range(500, 508)) <= 1


def test_one_state_is_said_and_cannot_be_compared():
    result = from_time_courses(cohort(states=1, individuality=0.5)[0])
    for method in "hmm", "windows":
        found = stats.dynamics(result, method=method)
        assert kinds(found) == ["one_state"] and "one state" in repr(found) and not np.any(found.sequences)
    assert found.states[0] == pytest.approx(
        np.mean([np.corrcoef(each.raw_time_courses.T) for each in result.subjects], 0), abs=1e-5
    )
    people = pd.DataFrame({"group": list("ab") * 10}, result.subjects.names)
    with pytest.warns(UserWarning, match="one state"), pytest.raises(InputError, match="no occupancy to compare"):
        stats.compare(result, people, "group", measure="occupancy", dynamics=found)
    assert kinds(stats.dynamics(result, 3)) == ["state_count"]


def test_real_scans_vary_and_their_stationary_copies_do_not(shared):
    result = real.fit(real.parcels(shared("data/hcp_parcels").parent))
    assert stats.dynamics(result).n_states > 1
    assert simulated.false_states(lambda seed: real.randomised_networks(seed, result), range(3)) == 0


def test_surrogates_keep_the_cross_spectra():
    run = series(cohort(subjects=1, frames=101)[0][0])
    copy = counting.phase_randomised(run, np.random.SeedSequence(0))
    before, after = (np.fft.rfft(values, axis=0) for values in (run.values, copy))
    assert after[:, :1] * after.conj() == pytest.approx(before[:, :1] * before.conj(), abs=0.02)
    assert abs(np.corrcoef(copy[:, 0], run.values[:, 0])[0, 1]) < 0.5


def test_forward_backward_equals_the_sum_over_all_paths():
    rng = np.random.default_rng(0)
    roots, person = rng.normal(size=(2, 3, 5)), series(rng.normal(size=(7, 3)) * [1, 0, 1], [0, 1, 2, 3, 6, 7, 8])
    model = Markov(roots @ roots.mT / 5, np.array([[0.9, 0.1], [0.3, 0.7]]), np.array([0.4, 0.6]), 1.0)
    batch = Batch.of([person])
    density = np.array([multivariate_normal(cov=own[::2, ::2]).pdf(batch.values) for own in model.covariances]).T
    paths = np.array(list(product((0, 1), repeat=7)))
    steps = np.where(person.age == 0, model.shares[paths], model.transitions[np.roll(paths, 1, 1), paths])
    weights = (steps * density[np.arange(7), paths]).prod(1)
    probabilities, moves, likelihood = model.posterior(batch, model.emissions(batch.networks))
    assert probabilities[:, 1] == pytest.approx(weights @ paths / weights.sum(), abs=1e-5)
    counts = [StatePath.counted(person, path, 2).moves for path in paths]
    assert moves == pytest.approx(np.average(counts, 0, weights), abs=1e-5)
    assert likelihood - 7 * np.log(2 * np.pi) == pytest.approx(np.log(weights.sum()), abs=1e-4)


def test_em_recovers_a_covariance_that_people_see_only_in_parts():
    rng, true = np.random.default_rng(0), np.array([[1, 0.6, -0.3], [0.6, 1, 0.2], [-0.3, 0.2, 1]])
    frames = [Batch.of([series(rng.multivariate_normal([0] * 3, true, 4000) * seen)]) for seen in 1 - np.eye(3)]
    model, history = Markov.sticky(np.eye(3)[None], 10, 1.0), []
    with Workers(1) as workers:
        for _ in range(200):
            model, likelihood = model.improved(frames, workers)
            history.append(likelihood)
    pairs = [np.cov(batch.values.T)[0, 1] for batch in frames]
    assert (
        model.covariances[0][[1, 0, 0], [2, 2, 1]] == pytest.approx(pairs, abs=0.025) and np.diff(history).min() > -1e-5
    )


def test_no_filter_or_window_reaches_across_a_gap():
    values, frame = cohort(subjects=1, frames=80)[0][0], np.r_[:40, 45:85]
    mirrored = np.vstack([values[:40], -values[40:]])  # The same autocorrelation, and so the same filters.
    assert prewhitened(series(mirrored, frame)).values[40:] == pytest.approx(
        -prewhitened(series(values, frame)).values[40:]
    )
    together, alone = (windows.correlations(own, 20)[0] for own in (series(values, frame), series(values[40:])))
    assert together[40:] == pytest.approx(alone)


def test_a_window_is_a_weighted_correlation():
    values = np.random.default_rng(0).normal(size=(60, 2))
    taper = np.convolve(np.ones(21), np.exp(-(np.arange(-12, 13) ** 2) / 18))[6:-6]
    (a, b), (_, c) = np.cov(values[14:47].T, aweights=taper)
    assert windows.correlations(series(values), 21)[0][30, 0] == pytest.approx(np.arctanh(b / np.sqrt(a * c)), abs=1e-4)


def test_visits_are_counted_within_stretches():
    person = series(np.ones((10, 2)), [0, 1, 2, 3, 4, 5, 8, 9, 10, 11])
    path = StatePath.counted(person, np.array([0, 1, 1, 1, 0, 0, 2, 2, 2, 2]), 4)
    assert path.moves.tolist() == [[1, 1, 0, 0], [1, 2, 0, 0], [0, 0, 3, 0], [0, 0, 0, 0]]
    assert path.occupancy == pytest.approx([0.3, 0.3, 0.4, 0])
    assert path.dwell[[1, 3]] == pytest.approx([3, np.nan], nan_ok=True)
    assert path.transitions(person)[0] == pytest.approx([0.5, 0.5, 0, 0])


@pytest.mark.parametrize("method", ["hmm", "windows"])
def test_gaps_runs_noise_and_absent_networks(method):
    courses, truth = cohort(502)
    columns = {"run": np.arange(300) // 150, "frame": np.arange(300) % 150, "outlier": np.arange(300) == 200}
    columns["censored"] = np.isin(np.arange(300), [0, 1, 70, 71, 72])
    unusable, rng = columns["censored"] | columns["outlier"], np.random.default_rng(0)
    for index, own in enumerate(courses):
        own[:, index % 10] = 0
        own[150:] = (5 * own[150:] + 3) * own.any(0)
        own[unusable] *= 50
        courses[index] = np.column_stack([own, rng.normal(size=300) * np.repeat(rng.random(10), 30), np.zeros(300)])
    result = from_time_courses([*courses, courses[0][:15]], frames=[columns] * 20 + [{}])
    result.components.loc[10, "noise"] = True
    found = stats.dynamics(result, method=method)
    assert found.n_states == 3 and all(((own < 0) == unusable).all() for own in found.sequences[:20])
    assert wrong_share(found.sequences[:20], truth) < (0.12 if method == "hmm" else 0.3)
    assert np.isfinite(found.states[:, :10, :10]).all() and np.isnan(found.states[:, 10:]).all()
    assert (found.sequences[20] == -1).all() and found.occupancy.iloc[20].isna().all()
    assert [(note.kind, note.subjects) for note in found.notes] == [("state_left_out", ["0020"])]


def test_stretches_too_short_for_a_window_get_no_state():
    frames = [{"censored": np.arange(300) % 8 == 0}] + [{}] * 5
    found = stats.dynamics(from_time_courses(cohort(subjects=6)[0], frames=frames), 2, "windows")
    assert (found.sequences[0] == -1).all() and "state_short_stretches" in kinds(found)


def test_neither_order_nor_cores_change_the_states():
    result = from_time_courses(cohort(subjects=8)[0])
    turned = replace(result, subjects=Subjects(result.subjects.names[::-1], list(result.subjects)[::-1].__getitem__))
    one, other = stats.dynamics(result, n_jobs=1), stats.dynamics(turned, n_jobs=2)
    assert one.n_states > 1 and np.array_equal(one.sequences, other.sequences[::-1])


def test_a_state_that_follows_motion_gets_a_note():
    (courses, truth), rng = cohort(503), np.random.default_rng(0)

    def notes(displacements):
        result = from_time_courses(courses, frames=[{"framewise_displacement": own} for own in displacements])
        return [note for note in stats.dynamics(result, 3).notes if note.kind == "state_motion"]

    drifting = [np.convolve(rng.exponential(0.1, 319), np.ones(20) / 20, "valid") for _ in truth]
    assert not notes(drifting)
    assert "comes when the head moves" in notes([own + 0.05 * (state == 0) for own, state in zip(drifting, truth)])[0]
    (between,) = notes([own + np.mean(state == 0) for own, state in zip(drifting, truth)])
    assert "People who move more" in between


def test_a_state_that_is_one_persons_gets_a_note():
    courses = cohort(504, states=2, subjects=8)[0]
    courses[5][100:200] = courses[5][100:200, :1] + 0.2 * courses[5][100:200]
    (note,) = (note for note in stats.dynamics(from_time_courses(courses), 3).notes if note.kind == "state_person")
    assert note.subjects == ["0005"] and note.startswith("State 3")
    alone = pd.DataFrame([[0.9, 0.1], [0.1, 0.9]], ["01_ses-a", "01_ses-b"], ["state 1", "state 2"])
    assert not checks.ownership_notes([np.zeros(10)] * 2, alone)


def test_a_comparison_finds_a_state_that_one_group_avoids():
    courses, truth = cohort(505, subjects=24)
    courses[::2] = [own[(state != 0) | (np.arange(300) < 40)] for own, state in zip(courses[::2], truth[::2])]
    result = from_time_courses(courses)
    people, found = pd.DataFrame({"group": list("ba") * 12}, result.subjects.names), stats.dynamics(result, 3)
    tested = stats.compare(result, people, "group", measure="occupancy", dynamics=found, n_perm=500)
    assert tested.p_fwe[2] < 0.01 and tested.effect[2] < -0.15 and "hidden Markov" in tested.methods
    assert tested.effect == pytest.approx(found.occupancy[::2].mean().to_numpy() - found.occupancy[1::2].mean())
    dwell = stats.compare(result, people, "group", measure="dwell", dynamics=found, n_perm=100)
    assert list(dwell.table["people"]) == list(found.dwell.count()) and dwell.units == "frames"
    for options in {"measure": "occupancy"}, {"dynamics": found}:
        with pytest.raises(InputError, match="needs dynamics"):
            stats.compare(result, people, "group", **options)
    with pytest.raises(InputError, match="another result"):
        stats.compare(from_time_courses(courses[:20]), people[:20], "group", measure="dwell", dynamics=found)


def test_groups_that_differ_only_in_static_connectivity_do_not_differ_in_occupancy():
    assert np.sum(list(simulated.rejections("static connectivity", range(500, 515))), 0).max() <= 2


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"n_states": 0}, "n_states must be"),
        ({"n_states": "3"}, "n_states must be"),
        ({"n_states": 500}, "Too few stretches"),
        ({"method": "kmeans"}, "hmm"),
        ({"window": 20}, "windows"),
        ({"method": "windows", "window": 900, "n_states": 2}, "shorter window"),
        ({"components": [1]}, "two networks"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(InputError, match=words):
        stats.dynamics(from_time_courses(cohort(subjects=2)[0]), **options)
