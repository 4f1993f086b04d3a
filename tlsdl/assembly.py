"""Turn any method's decomposition into a result: one order, one sign, one scale, and the raw outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tlsdl.arrays import Array, divide, lengths
from tlsdl.cohort import Cohort, Decomposition
from tlsdl.inputs.spaces import Grid
from tlsdl.inputs.study import Prepared, Study
from tlsdl.layers.subject.courses import beyond_chance
from tlsdl.quality import remarks, scan_warnings
from tlsdl.recording import Reference, Summary, record
from tlsdl.result import Group, Result, Subject, Subjects

_PRIOR_COLUMNS = {"name": str, "kind": str, "component": int, "support": float, "supported": bool}


def assemble(
    study: Study,
    prepared: Sequence[Prepared],
    cohort: Cohort,
    decomposition: Decomposition,
    settings: dict[str, Any],
    templates: tuple[Array, list[str]] | None,
    fixed: bool,
) -> Result:
    """Components of a `fixed` model keep their order, signs and names (those of `templates`)."""
    K1 = settings["K1"]
    sparse, dense = (_padded(maps.astype(np.float32), K1) for maps in (decomposition.maps, decomposition.dense_maps))
    signs = np.where((np.einsum("kv,kv,kv->k", dense, dense, dense) < 0) & (not fixed), -1, 1)
    size = divide(signs.astype(np.float32), lengths(dense))[:, None]
    sparse, dense = sparse * size, dense * size
    grid = study.space.mask if isinstance(study.space, Grid) else None
    reference = Reference.of(sparse, dense, signs, cohort.neighbours, grid)

    tally = _Tally(cohort.n_voxels, K1)
    summaries = cohort.map(partial(record, estimate=decomposition.estimate, group=reference), "Subject networks")
    for summary, person in zip(summaries, prepared):
        tally.add(summary)
        person.release()
    present, explained = np.array(tally.present), np.array(tally.explained)
    found = present.any(0)
    variance = np.mean(tally.variance, 0)
    order = np.arange(K1) if fixed else np.argsort(-variance, kind="stable")
    names = [f"component {number:0{len(str(K1))}}" for number in range(1, K1 + 1)]

    kept = found | fixed
    sparse_in_units, dense_in_units = _in_units(sparse, dense, tally.scale(), kept * tally.typical_amplitudes())
    priors = pd.DataFrame(columns=list(_PRIOR_COLUMNS)).astype(_PRIOR_COLUMNS)
    if templates is not None and fixed:
        names = list(templates[1])
    elif templates is not None:
        from tlsdl.labelling import match_templates

        priors = match_templates(dense_in_units[order], *templates, study.space)
        order = order[_supported_first(priors, K1)]
        names[: priors["supported"].sum()] = priors["name"][priors["supported"]]

    courses = tally.shared_courses()
    if courses is not None and decomposition.time_courses is not None:
        courses = _padded(decomposition.time_courses.T, K1).T * signs
    if courses is not None:
        courses = _on_every_frame(divide(courses, courses.std(0))[:, order], prepared[0])
    stability = np.full(K1, np.nan) if decomposition.stability is None else _padded(decomposition.stability, K1)
    components = pd.DataFrame(
        {
            "name": names,
            "variance": variance[order],
            "stability": np.where(found, stability, np.nan)[order],
            "prevalence": present.mean(0)[order],
            "noise": False,
        }
    )
    quality = pd.DataFrame(
        {
            "name": study.names,
            "frames": [len(person.frames) for person in prepared],
            "censored": [int(person.frames["censored"].sum()) for person in prepared],
            "outliers": tally.outliers,
            "variance_explained": explained[:, 0],
            "baseline": [float(person.scan.cache["baseline"][0]) for person in prepared],
            "sd": tally.sd,
            "warning": scan_warnings(present, explained[:, 0], reference.placements.misplaced(explained)),
        }
    )
    prior = decomposition.prior and decomposition.prior.arranged(order)
    result = Result(
        group=Group(sparse_in_units[order], dense_in_units[order], courses, (dense.T * kept).T[order], prior),
        subjects=Subjects(study.names, _Reader(prepared, study.conditions, order)),
        space=study.space,
        components=components,
        quality=quality,
        priors=priors,
        settings=settings,
        convergence=decomposition.convergence,
        notes=list(study.notes),
    )
    if settings["temporal_priors"]:
        from tlsdl.labelling import name_by_task

        name_by_task(result)
    result.notes += remarks(result, cohort)
    return result


def _in_units(sparse: Array, dense: Array, scale: Array, amplitudes: Array) -> tuple[Array, Array]:
    """Undo the voxels' weights, and give each network's typical voxel its amplitude."""
    scaled = sparse * scale, dense * scale
    gain = divide(amplitudes * abs(sparse).sum(1), np.vecdot(scaled[0], sparse)).astype(np.float32)[:, None]
    for maps in scaled:
        maps *= gain
    return scaled


def _supported_first(priors: pd.DataFrame, K1: int) -> Array:
    """The order that puts supported templates' components in front. The table's rows are renumbered to suit."""
    first = priors["component"][priors["supported"]].to_list()
    places = np.array(first + [row for row in range(K1) if row not in first])
    priors["component"] = np.where(priors["component"] >= 0, np.argsort(places)[priors["component"]], -1)
    return places


def _padded(rows: Array, count: int) -> Array:
    return np.concatenate([rows, np.zeros((count - len(rows), *rows.shape[1:]), rows.dtype)])


def _on_every_frame(values: Array, person: Prepared) -> Array:
    full = np.zeros((len(person.frames), *values.shape[1:]), values.dtype)
    full[~person.frames["censored"].to_numpy()] = values
    return full


class _Tally:
    """What the group needs from its subjects, without keeping any of their maps."""

    def __init__(self, n_voxels: int, K1: int) -> None:
        self.present: list[Array] = []
        self.amplitudes: list[Array] = []
        self.variance: list[Array] = []
        self.explained: list[Array] = []
        self.outliers: list[int] = []
        self.sd: list[float] = []
        self._scale, self._coverage = np.zeros((2, n_voxels))
        self._frames: set[bytes] = set()
        self._courses: Array = np.zeros((1, K1))

    def add(self, subject: Summary) -> None:
        self.present.append(subject.present)
        self.amplitudes.append(subject.amplitudes)
        self.variance.append(subject.variance)
        self.explained.append(subject.explained)
        self.outliers.append(subject.outliers)
        self.sd.append(subject.sd)
        self._scale += subject.scale / subject.scale.mean(dtype=float)
        self._coverage += subject.scale > 0
        self._frames.add(subject.timing)
        if len(self._frames) == 1:
            self._courses = self._courses + subject.time_courses

    def scale(self) -> Array:
        """Each voxel's typical factor back to the data's units, whatever each subject's gain."""
        return divide(self._scale, self._coverage).astype(np.float32)

    def typical_amplitudes(self) -> Array:
        """The median among those who have each network."""
        return abs(np.ma.median(np.ma.array(self.amplitudes, mask=~np.array(self.present)), 0).filled(1))

    def shared_courses(self) -> Array | None:
        """The subjects' mean time courses, if any network's are more alike than chance."""
        if len(self._frames) > 1:
            return None
        having = np.sum(self.present, 0)
        pairs = having * (having - 1)
        shared = beyond_chance(divide(self._courses.var(0) - having, pairs), self._courses, pairs / 2)
        return self._courses if len(self.present) == 1 or shared.any() else None


@dataclass(frozen=True)
class _Reader:
    prepared: Sequence[Prepared]
    conditions: list[str]
    order: Array

    def __call__(self, index: int) -> Subject:
        person = self.prepared[index]
        scan, shelf = person.scan, person.scan.scratch

        def courses(name: str) -> Array:
            return _on_every_frame(shelf[name][:, self.order], person)

        frames = person.frames.copy()
        frames.insert(3, "outlier", _on_every_frame(shelf["result.flagged"], person))
        frames.insert(4, "dvars", _on_every_frame(shelf["result.dvars"], person))
        design = None if scan.regressors is None else _on_every_frame(scan.regressors, person)
        dof, correlation = shelf["result.residual"]
        return Subject(
            name=person.name,
            maps=shelf["result.maps"][self.order],
            time_courses=courses("result.time_courses"),
            raw_maps=shelf["result.raw_maps"][self.order],
            raw_time_courses=courses("result.raw_time_courses"),
            outliers=courses("result.outliers") if "result.outliers" in shelf else None,
            frames=frames,
            present=shelf["result.present"][self.order],
            amplitudes=shelf["result.amplitudes"][self.order],
            residual_sd=np.array(shelf["result.residual_sd"]),
            residual_dof=int(dof),
            residual_correlation=None if np.isnan(correlation) else float(correlation),
            t_r=scan.t_r,
            events=None if person.events is None else person.events.copy(),
            design=None if design is None else pd.DataFrame(design, columns=self.conditions),
        )
