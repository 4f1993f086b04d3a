"""What is recorded of one fit."""

from collections import defaultdict
from types import SimpleNamespace
from typing import Any

import numpy as np

from simulation import Simulation, Truth, match, score
from tlsdl.compute.arrays import Array, correlate

SCORES = ["time_courses", "maps", "group_time_courses", "group_maps", "correspondence"]


def measure(simulation: Simulation, result: Any) -> list[tuple[str, int | None, float]]:
    """Rows of (measure, source, value). The source is None but for the group's scores of each source."""
    subjects = list(result.subjects)  # They load on each access.
    scores = score(simulation, SimpleNamespace(group=result.group, subjects=subjects))
    rows: list[tuple[str, int | None, float]] = []
    for source, (course, own_map) in scores.by_source.items():
        rows += [("source_time_course", source, course), ("source_map", source, own_map)]
    values = _dependence(simulation, subjects) | _flags(simulation, subjects)
    values |= {name: getattr(scores, name) for name in SCORES}
    return rows + [(name, None, value) for name, value in values.items()]


def aligned(truth: Truth, estimate: Any) -> tuple[Array, Array]:
    """For each true source, its row in `estimate` and the sign that makes their maps agree; 0 for a missed one."""
    rows = match(truth.maps, estimate.maps)[0]
    agreement = np.einsum("kv,kv->k", truth.maps - truth.maps.mean(1, keepdims=True), estimate.maps[rows])
    return rows, np.sign(agreement) * (rows >= 0)


def _dependence(simulation: Simulation, subjects: list[Any]) -> dict[str, float]:
    """Whether a method invents or hides correlations between time courses.

    excess_likeness : the correlation between two subjects' time courses of a source, less the true one; the mean.
    connectivity_error : the same between two sources' raw time courses in a subject, without flagged frames; the mean
        over the pairs that truly correlate above 0.5.
    """
    copies, errors = defaultdict(list), []
    for truth, subject in zip(simulation.subjects, subjects):
        rows, signs = aligned(truth, subject)
        usable = getattr(subject, "usable", slice(None))
        raw = getattr(subject, "raw_time_courses", subject.time_courses)[usable][:, rows] * signs
        for k in np.flatnonzero(signs):
            copies[truth.sources[k]].append((subject.time_courses[:, rows[k]] * signs[k], truth.time_courses[:, k]))
        r = np.triu(correlate(truth.time_courses.T, truth.time_courses.T), 1)
        errors += list((correlate(raw.T, raw.T) - r)[r > 0.5])
    excess = [
        (np.corrcoef(estimated) - np.corrcoef(true))[np.triu_indices(len(true), 1)].mean()
        for estimated, true in (zip(*pairs) for pairs in copies.values() if len(pairs) > 1)
    ]
    values = {"excess_likeness": excess, "connectivity_error": errors}
    return {name: float(np.mean(each)) for name, each in values.items() if each}


def _flags(simulation: Simulation, subjects: list[Any]) -> dict[str, float]:
    """The shares of the planted outlier frames, and of all others, that were flagged."""
    if getattr(subjects[0], "outliers", None) is None:
        return {}
    flagged = np.array([subject.frames["outlier"] for subject in subjects])
    planted = np.isin(np.arange(flagged.shape[1]), simulation.outlier_frames)
    return {"outliers_found": flagged[:, planted].mean(), "others_flagged": flagged[:, ~planted].mean()}
