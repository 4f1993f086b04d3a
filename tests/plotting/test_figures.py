"""The figures draw the right numbers, on the axes that they are given."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from tlsdl import InputError, plotting
from tlsdl.inputs.spaces import Bare
from tlsdl.quality import measures

MAPS = np.eye(3, 30)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("plot_map", (0,)), ("plot_map", (1, 2)), ("plot_maps", ()), ("plot_time_course", (0, 1)),
        ("plot_spectrum", (0,)), ("plot_variation", (0,)), ("plot_variation", (0, "similarity")),
        ("plot_connectivity", ("partial",)), ("plot_convergence", ()), ("plot_frames", (0,)), ("plot_quality", ()),
    ],
)  # fmt: skip
def test_each_figure_draws_on_the_given_axes(fitted, name, arguments):
    figure, (other, ax) = plt.subplots(1, 2)
    assert getattr(plotting, name)(fitted, *arguments, ax=ax) is ax
    assert ax.has_data() and not other.has_data()
    assert plt.get_fignums() == [figure.number]


def test_a_spectrum_peaks_at_the_true_frequency_whatever_the_timing(planted):
    people = [
        {
            "runs": runs,
            "t_r": t_r,
            "courses": np.sin(2 * np.pi * 0.11 * t_r * np.arange(sum(runs)))[:, None] * [1, 1, 1],
        }
        for runs, t_r in (([400], 0.8), ([90, 151], 2.0), ([333], 1.5))
    ]
    result = planted(Bare(30), MAPS, people)
    for subject in None, 0, 1, 2:
        frequencies, power = plotting.plot_spectrum(result, 0, subject).lines[0].get_data()
        assert frequencies[np.nanargmax(power)] == pytest.approx(0.11, abs=0.011)
    assert measures.power(result.subjects[1]).sum(1) == pytest.approx(1)


def test_a_flagged_spike_is_marked_and_left_out_of_the_spectrum(planted):
    courses, flagged = np.sin(np.arange(60) / 2)[:, None] * np.ones(3), np.arange(60) == 20
    clean = planted(Bare(30), MAPS, [{"courses": courses, "columns": {"outlier": flagged}}])
    spiked = planted(Bare(30), MAPS, [{"courses": courses + 50 * flagged[:, None], "columns": {"outlier": flagged}}])
    np.testing.assert_allclose(*(measures.power(result.subjects[0]) for result in (clean, spiked)))
    for ax in plotting.plot_time_course(spiked, 0), plotting.plot_frames(spiked, 0):
        assert [list(line.get_xdata()) for line in ax.lines if line.get_label() == "outlier"] == [[40]]


def test_task_blocks_follow_their_own_run(planted):
    events = pd.DataFrame({"run": [0, 1, 1, 1], "onset": [10, 4, 70, 900], "duration": 20, "trial_type": list("aabb")})
    blocks = measures.task_blocks(planted(Bare(30), MAPS, [{"runs": [25, 40], "events": events}]).subjects[0])
    assert {name: spans.tolist() for name, spans in blocks.items()} == {"a": [[5, 15], [27, 37]], "b": [[60, 65]]}


def test_motion_is_correlated_with_steps_inside_a_run(planted):
    rng = np.random.default_rng(0)
    motion, courses = rng.exponential(size=200), rng.standard_normal((200, 3))
    courses[:, 0] = np.cumsum(motion * rng.choice([-1, 1], 200)) + 1000 * (np.arange(200) >= 80)
    motion[0] = np.nan
    changes = {"runs": [80, 120], "courses": courses, "present": [True, True, False]}
    subject = planted(Bare(30), MAPS, [changes | {"columns": {"framewise_displacement": motion}}]).subjects[0]
    follows, unrelated, absent = measures.motion_correlation(subject)
    assert follows > 0.999 and abs(unrelated) < 0.2 and np.isnan(absent)


def test_people_without_a_network_count_in_no_summary(planted):
    courses = np.random.default_rng(0).standard_normal((60, 3)) @ np.triu(np.ones((3, 3)))
    result = planted(Bare(30), MAPS, [{"courses": courses}, {"present": [True, False, False]}])
    shown = plotting.plot_connectivity(result).images[0].get_array()
    assert shown[1, 2] == pytest.approx(np.corrcoef(courses.T)[1, 2], abs=1e-5)
    np.testing.assert_allclose(plotting.plot_variation(result, 1, "similarity").lines[0].get_ydata(), [1, np.nan])
    spectra = [plotting.plot_spectrum(result, 1, subject).lines[0].get_ydata() for subject in (None, 0)]
    np.testing.assert_allclose(*spectra)


def test_names_stay_text(planted):
    events = pd.DataFrame({"run": [0], "onset": [10], "duration": [5], "trial_type": [r"_win $\5$"]})
    result = planted(Bare(30), MAPS, [{"name": r"$\a$", "events": events}])
    result.components.loc[0, "name"] = r"$\b$"
    ax = plotting.plot_time_course(result, r"$\b$")
    ax.figure.canvas.draw()
    assert ax.get_legend().get_texts()[-1].get_text().startswith("_win")


def test_what_cannot_be_drawn_is_refused(planted):
    result = planted(Bare(30), MAPS)
    with pytest.raises(InputError, match="from 0 to 2"):
        plotting.plot_map(result, 3)
    with pytest.raises(InputError, match="share no timing"):
        plotting.plot_time_course(result, 0)
