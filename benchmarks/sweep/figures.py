"""The paper's Figures 3 to 6, redrawn from this simulator and these methods."""

import io
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from benchmarks.sweep.measures import SCORES, aligned
from benchmarks.sweep.methods import METHODS, TITLES, Data
from benchmarks.sweep.running import FIRST_SEED
from benchmarks.sweep.tables import credited, main_scenario
from simulation import Simulation, score, simulate
from tlsdl.compute.arrays import Array, correlate
from tlsdl.errors import ConvergenceWarning
from tlsdl.plotting import colours

_COLOURS = [
    "black",
    colours.VERMILION,
    colours.BLUE,
    colours.SKY,
    colours.GREEN,
    colours.ORANGE,
    colours.PURPLE,
    "#7a4b00",
]
_ITERATIVE = ["paper", "swsdl", "swbdl", "acsd", "ssbss"]
_ITERATIONS = [1, 2, 5, 10, 20, 30]


def draw(scores: pd.DataFrame, folder: Path, jobs: int) -> None:
    """Figure 4 is of `scores`. The others are of cohorts at the paper's ρ = 8 and noise 0.6, fitted here."""
    methods = list(scores["method"].cat.categories)
    _save(sources(), folder / "figure-3-sources.png")
    _save(recovery(scores), folder / "figure-4-recovery.png")
    if shown := [name for name in ("swsdl", "paper", "default") if name in methods]:
        _save(estimates(shown), folder / "figure-5-estimates.png")
    if shown := [name for name in _ITERATIVE if name in methods]:
        _save(convergence(shown, jobs), folder / "figure-6-convergence.png")


def sources() -> Figure:
    figure = Figure((12, 5.4), layout="constrained")
    top, middle, bottom = figure.subfigures(3, squeeze=False, height_ratios=[1.25, 1.25, 1.5]).flat
    top.suptitle("All twelve sources, as their overlap grows")
    for ax, rho in zip(top.subplots(1, 7), range(3, 22, 3)):
        cohort = simulate(rho=rho, seed=FIRST_SEED)
        _image(ax, cohort.group.maps.sum(0), cohort, f"ρ = {rho}")
    cohort = _example()
    middle.suptitle("Each subject's seven, at ρ = 8")
    for number, (ax, truth) in enumerate(zip(middle.subplots(1, 6), cohort.subjects), 1):
        _image(ax, truth.maps.sum(0), cohort, f"subject {number}")
    bottom.suptitle("The group's truth")
    for k, (above, below) in enumerate(bottom.subplots(2, 12, height_ratios=[2, 1]).T):
        _image(above, cohort.group.maps[k], cohort, f"source {cohort.sources[k]}")
        _trace(below, cohort.group.time_courses[:, k])
    return figure


def recovery(scores: pd.DataFrame) -> Figure:
    scores = credited(scores[scores["scenario"] == main_scenario(scores)])
    figure = Figure((10, 7), layout="constrained")
    titles = ["Subjects' time courses", "Subjects' maps", "The group's time courses", "The group's maps"]
    for ax, measure, title in zip(figure.subplots(2, 2, sharex=True).flat, SCORES, titles):
        for place, (name, rows) in enumerate(scores[scores["measure"] == measure].groupby("method", observed=True)):
            spread = rows.groupby("rho")["value"].agg(["mean", "std"])
            ax.errorbar(spread.index + 0.06 * place, spread["mean"], spread["std"], elinewidth=0.6, **_style(name))
        ax.set(title=title, xlabel="overlap ρ", ylabel="r (mean ± SD over cohorts)", xticks=scores["rho"].unique())
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    return figure


def estimates(methods: list[str]) -> Figure:
    cohort = _example()
    truth, planted = cohort.subjects[0], list(cohort.outlier_frames)
    figure = Figure((3.6 * (len(methods) + 1), 6.4), layout="constrained")
    found = {"Truth": truth} | {TITLES[name]: METHODS[name](Data.of(cohort)).subjects[0] for name in methods}
    for panel, (title, subject) in zip(figure.subfigures(1, len(found), squeeze=False).flat, found.items()):
        rows, signs = aligned(truth, subject)
        maps, courses = subject.maps[rows] * signs[:, None], subject.time_courses[:, rows] * signs
        r_maps, r_courses = np.diag(correlate(maps, truth.maps)), np.diag(correlate(courses.T, truth.time_courses.T))
        scored = subject is not truth
        panel.suptitle(f"{title}\n" + scored * f"maps {r_maps.mean():.2f}, time courses {r_courses.mean():.2f}")
        for k, (left, right) in enumerate(panel.subplots(len(rows), 2, width_ratios=[1, 3.5])):
            _image(left, maps[k], cohort, f"{r_maps[k]:.2f}" if scored else f"source {truth.sources[k]}")
            _trace(right, courses[:, k])
            if scored:
                right.plot(planted, courses[planted, k], "o", color=colours.VERMILION, fillstyle="none", markersize=6)
                right.set_title(f"{r_courses[k]:.2f}", fontsize=8, pad=2)
            right.set_ylim(-5, 5)
    return figure


def convergence(methods: list[str], jobs: int) -> Figure:
    """Recovery after each number of iterations comes from a fit that stops there, over three cohorts."""
    figure = Figure((12, 3.8), layout="constrained")
    axes = figure.subplots(1, 3 if "paper" in methods else 2)
    curves = Parallel(jobs)(delayed(_curves)(name, trial) for name in methods for trial in range(3))
    for place, name in enumerate(methods):
        recovered, changes = (np.array(part) for part in zip(*curves[3 * place : 3 * place + 3]))
        axes[0].errorbar(_ITERATIONS, recovered.mean(0), recovered.std(0), elinewidth=0.6, **_style(name))
        axes[1].errorbar(range(1, 31), changes.mean(0), changes.std(0), elinewidth=0.6, **_style(name))
    axes[0].set(title="Recovery", xlabel="iteration", ylabel="mean r of time courses and maps")
    axes[1].set(title="Convergence", xlabel="iteration", ylabel="distance that atoms moved", yscale="log")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    if "paper" in methods:
        result = METHODS["paper"](Data.of(_example()), iterations=10, ssbss_iterations=30)
        axes[2].plot(np.arange(1, 301), result.subjects[0].outliers, linewidth=0.8)
        axes[2].set(title="Ψ of subject 1 at iteration 10", xlabel="frame", ylabel="SD of the time course")
    return figure


def _curves(name: str, trial: int) -> tuple[list[float], list[float]]:
    cohort, recovered = _example(trial), []
    whole_base = {} if name in ("acsd", "ssbss") else {"ssbss_iterations": _ITERATIONS[-1]}
    for iterations in _ITERATIONS:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            result = METHODS[name](Data.of(cohort), iterations=iterations, **whole_base)
        scores = score(cohort, result)
        recovered.append((scores.time_courses + scores.maps) / 2)
    return recovered, list(result.convergence.values())[-1].history


def _example(trial: int = 0) -> Simulation:
    return simulate(rho=8, noise=0.6, seed=FIRST_SEED + trial)


def _style(name: Any) -> dict[str, Any]:
    place = list(METHODS).index(name) if name in METHODS else len(METHODS)
    colour = _COLOURS[place] if place < len(_COLOURS) else colours.GREY
    return {"color": colour, "marker": "osD^v<>Px+*"[place], "markersize": 4, "label": TITLES.get(name, name)}


def _image(ax: Axes, values: Array, cohort: Simulation, title: str) -> None:
    ax.imshow(values.reshape(cohort.mask.shape), cmap="magma", vmin=0, interpolation="nearest")
    ax.set_title(title, fontsize=8, pad=2)
    ax.set_axis_off()


def _trace(ax: Axes, course: Array) -> None:
    ax.plot(course, color=colours.BLUE, linewidth=0.6)
    ax.set_axis_off()


def _save(figure: Figure, path: Path) -> None:
    """With a palette, which makes the file a third of the size."""
    figure.savefig(drawn := io.BytesIO(), format="png", dpi=90)
    Image.open(drawn).convert("RGB").quantize(128).save(path, optimize=True)
