"""The paper's analysis of HCP's motor task: its Table 3 and Figures 7 to 9. Run it through `benchmarks.real --hcp`."""

import sys
import warnings
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from benchmarks.markdown import markdown
from benchmarks.peers import mean_courses
from benchmarks.real_methods import METHODS, NILEARN, fit
from simulation import match
from tlsdl import ConvergenceWarning, InputError, stats
from tlsdl.compute.arrays import Array
from tlsdl.compute.workers import Workers
from tlsdl.inputs.spaces import Space
from tlsdl.preprocessing.study import Study, open_study

CONDITIONS = {
    "cue": "Visual cue",
    "lf": "Left toe",
    "lh": "Left finger",
    "rf": "Right toe",
    "rh": "Right finger",
    "t": "Tongue",
}
_DUMMY_FRAMES = 5
_PRESETS = ("default", "paper")
_SHOWN = (0, 1, 2, 3, -2, -1)  # The paper's Figure 8 has the first four templates and the last two.
_TRACED, _ITERATIONS = ("paper", "swsdl", "swbdl", "acsd", "codl"), (1, 2, 4, 8, 15)


@dataclass(frozen=True)
class Motor:
    """The subjects' runs and events, and the options that every method reads them with."""

    runs: dict[str, Path]
    events: list[dict[str, Path]]
    templates: Path
    options: dict[str, Any]


def open_motor(folder: Path, run: str, subjects: int, templates: Path) -> Motor:
    """The first `subjects` of a folder in HCP's layout. A mask.nii.gz in it replaces the automatic mask."""
    pattern = f"*/MNINonLinear/Results/{run}/{run}.nii.gz"
    paths = sorted(folder.glob(pattern))[:subjects]
    if not paths:
        raise InputError(f"{folder} has no {pattern}. Give the folder that holds the subjects' folders.")
    events = [{name: path.parent / "EVs" / f"{code}.txt" for code, name in CONDITIONS.items()} for path in paths]
    mask = folder / "mask.nii.gz"
    options = {"mask": mask if mask.exists() else None, "dummy_frames": _DUMMY_FRAMES, "smoothing_fwhm": 6.0}
    return Motor({path.relative_to(folder).parts[0]: path for path in paths}, events, templates, options)


def run_motor(motor: Motor, methods: list[str], K1: int, output: Path, n_jobs: int | None = None) -> str:
    """Fit and save these methods, draw the figures of all that are saved for this study, and return the table."""
    study_key = repr(([path.resolve() for path in motor.runs.values()], motor.templates.resolve(), K1))
    with Workers(n_jobs) as workers, TemporaryDirectory(dir=output) as work_dir:
        study = open_study(motor.runs, events=motor.events, workers=workers, **motor.options)
        templates, template_names = study.space.sample(motor.templates)
        with study.prepare(workers, work_dir) as prepared:
            regressors: list[Any] = [person.scan.regressors for person in prepared]
            cleaned = [person.scan.data for person in prepared if set(methods) & set(NILEARN)]
            if len({len(each) for each in regressors}) > 1:
                raise InputError("The runs differ in length, so the group has no time courses. Leave out short runs.")
            bench = _Bench(motor, study, cleaned, np.mean(regressors, 0), templates, K1, work_dir, n_jobs)
            for name in _rows(methods):
                print(f"Fitting {name}", file=sys.stderr)
                np.savez_compressed(output / f"{name}.npz", study=study_key, **bench.measure(name))

    saved = {name: dict(np.load(path)) for name in _rows(METHODS) if (path := output / f"{name}.npz").exists()}
    saved = {name: found for name, found in saved.items() if found["study"] == study_key}
    labels, tasks = [*CONDITIONS.values(), *template_names], len(CONDITIONS)
    shown = sorted({tasks + row % len(templates) for row in _SHOWN})
    _draw_maps(saved, study.space, labels, list(range(tasks)), output / "figure7.png")
    _draw_maps(saved, study.space, labels, shown, output / "figure8.png")
    _draw_iterations(saved, output / "figure9.png")
    r = np.array([found["r"] for found in saved.values()]).reshape(len(saved), len(labels)).T
    rows = [*zip(labels, r), ("Mean, task", r[:tasks].mean(0)), ("Mean, templates", r[tasks:].mean(0))]
    return markdown(["", *saved], [[label, *(f"{value:.3f}" for value in values)] for label, values in rows])


def _rows(methods: list[str]) -> list[str]:
    return [*methods, *(f"{method}+priors" for method in methods if method in _PRESETS)]


@dataclass(frozen=True)
class _Bench:
    motor: Motor
    study: Study
    cleaned: list[Array]
    responses: Array
    templates: Array
    K1: int
    work_dir: str
    n_jobs: int | None

    def measure(self, name: str) -> dict[str, Any]:
        """The table's column, and what the figures show."""
        result = self._fit(name)
        rows, r = self._match(result)
        if name in NILEARN:
            return {"r": r}
        found = {"r": r, "z": stats.group_z(result, "fixed").thresholded("rft", 0.001)[rows] * (rows >= 0)[:, None]}
        if result.convergence:
            found["history"] = np.array([*result.convergence.values()][-1].history)
        if (outliers := result.subjects[0].outliers) is not None:
            found["outliers"] = outliers
        if name in _TRACED:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)
                found["trace"] = np.array([self._match(self._fit(name, iterations=n))[1].mean() for n in _ITERATIONS])
        return found

    def _fit(self, name: str, **settings: Any) -> Any:
        method, _, priors = name.partition("+")
        if method in NILEARN:
            return fit(method, self.cleaned, self.K1, self.study.space.mask)  # type: ignore[attr-defined]
        if priors:
            settings |= {"temporal_priors": self.motor.events, "spatial_priors": self.motor.templates}
        options = self.motor.options | settings
        return fit(method, self.motor.runs, self.K1, work_dir=self.work_dir, n_jobs=self.n_jobs, **options)

    def _match(self, result: Any) -> tuple[Array, Array]:
        """As in the paper, each response and each template takes its best component, even if another has it too."""
        courses: Any = result.group.time_courses
        courses = mean_courses(result.subjects) if courses is None else courses
        tasks = match(self.responses.T, courses[-len(self.responses) :].T, reuse=True)
        rows, r = (np.concatenate(part) for part in zip(tasks, match(self.templates, result.group.maps, reuse=True)))
        return rows, r


def _draw_maps(saved: dict[str, Any], space: Space, labels: list[str], rows: list[int], path: Path) -> None:
    from nilearn.plotting import plot_glass_brain

    saved = {name: found for name, found in saved.items() if "z" in found}
    if not saved:
        return
    figure = Figure((2 * len(rows) + 0.5, 2.3 * len(saved) + 0.5))
    grid = figure.subplots(
        len(saved),
        len(rows),
        squeeze=False,
        gridspec_kw={"left": 0.04, "right": 1, "bottom": 0.01, "top": 1 - 0.7 / figure.get_figheight()},
    )
    for line, (name, found) in zip(grid, saved.items()):
        figure.text(0.01, line[0].get_position().intervaly.mean(), name, rotation=90, va="center")
        for axes, row in zip(line, rows):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # A map may have nothing above its threshold.
                image = space.to_image(found["z"][row].clip(0))
                plot_glass_brain(
                    image, display_mode="z", axes=axes, figure=figure, colorbar=False, threshold=1, cmap="YlOrRd"
                )
            axes.set_title(f"{labels[row]}, r = {found['r'][row]:.2f}", fontsize=8)
    figure.suptitle("Group z, fixed effects, p < 0.001 by random-field theory", y=0.995, fontsize=10)
    figure.savefig(path, dpi=110)


def _draw_iterations(saved: dict[str, Any], path: Path) -> None:
    figure = Figure((13, 3.8), layout="constrained")
    recovery, convergence, outliers = figure.subplots(1, 3)
    for number, (name, found) in enumerate(saved.items()):
        if "trace" in found:
            recovery.plot(_ITERATIONS, found["trace"], "o-", color=f"C{number}", label=name)
        elif name == "default":
            recovery.axhline(found["r"].mean(), color=f"C{number}", linestyle="--", label="default, converged")
        if name in (*_TRACED, "default") and "history" in found:
            convergence.semilogy(np.arange(len(found["history"])) + 1, found["history"], color=f"C{number}")
    recovery.set(title="(a) Recovery", xlabel="Iterations", ylabel="Mean correlation")
    convergence.set(title="(b) Convergence", xlabel="Iteration", ylabel="The last solver's own criterion")
    if recovery.lines:
        recovery.legend()
    for name in [name for name in ("paper", "default") if "outliers" in saved.get(name, {})][:1]:
        outliers.plot(saved[name]["outliers"], linewidth=0.7)
        outliers.set(title=f"(c) Ψ of the first subject, {name} preset", xlabel="Frame")
    figure.savefig(path, dpi=110)
