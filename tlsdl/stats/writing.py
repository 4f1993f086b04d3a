"""Statistics as files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from tlsdl.compute.workers import Workers
from tlsdl.results.layout import subject_stems
from tlsdl.results.records import ResultRecord
from tlsdl.results.tsv import write_table
from tlsdl.stats.findings import Comparison
from tlsdl.stats.maps import Correction, ZMaps, group_z, subject_z
from tlsdl.stats.networks import Units, amplitudes, connectivity
from tlsdl.stats.task import Contrasts, has_task, task_glm


def write_tables(result: ResultRecord, folder: Path, contrasts: Contrasts | None, units: Units) -> dict[str, Any]:
    """Write amplitudes, connectivity and, if there is a task, its model. Returns what a manifest should record."""
    if contrasts or has_task(result):
        write_table(folder / "task.tsv", task_glm(result, contrasts).assign(component=lambda t: t["component"] + 1))
    names, people = result.components["name"].to_numpy(), result.subjects.names
    sizes = amplitudes(result, units)
    write_table(folder / "amplitudes.tsv", sizes.reset_index(allow_duplicates=True))
    rows, columns = np.triu_indices(len(names), 1)
    edges = {
        "subject": np.repeat(people, len(rows)),
        "name": np.tile(names[rows], len(people)),
        "other": np.tile(names[columns], len(people)),
        "full": connectivity(result, "full")[:, rows, columns].ravel(),
        "partial": connectivity(result, "partial")[:, rows, columns].ravel(),
    }
    write_table(folder / "connectivity.tsv", pd.DataFrame(edges))
    return {"units": sizes.attrs["units"], "contrasts": contrasts}


def write_z_maps(
    result: ResultRecord,
    folder: Path,
    workers: Workers,
    effects: Literal["random", "fixed"],
    units: Units,
    correction: Correction,
    level: float | None,
    subjects: bool,
) -> None:
    """Write the group's z maps, thresholded too, the subjects' if asked, and a table of everyone's thresholds."""
    names, stems = list(result.components["name"]), subject_stems(result.subjects.names)

    def write(index: int | None) -> pd.DataFrame:
        maps: ZMaps = group_z(result, effects, units) if index is None else subject_z(result, index)
        stem, thresholds = "group" if index is None else Path(stems[index]).name, maps.thresholds(correction, level)
        kept = abs(maps.z) >= thresholds[:, None]
        result.space.write_maps(maps.z, folder / f"{stem}_stat-z_statmap", names)
        result.space.write_maps(maps.z * kept, folder / f"{stem}_stat-z_desc-{correction}_statmap", names)
        return pd.DataFrame({"map": stem, "name": names, "dof": maps.dof, "z": thresholds, "voxels": kept.sum(1)})

    tables = workers.map(write, [None, *range(len(stems) if subjects else 0)], "Z maps")
    write_table(folder / "thresholds.tsv", pd.concat(tables))


def write_comparisons(result: ResultRecord, comparisons: Sequence[Comparison], folder: Path) -> None:
    """A table for each measure, and images for maps, where p is -log10 p so that larger is stronger."""
    names = list(result.components["name"])
    for stem, found in stems_of(comparisons).items():
        write_table(folder / f"{stem}.tsv", found.table.assign(tested=found.description))
        if found.measure == "maps":
            write_table(folder / f"{stem}_clusters.tsv", found.clusters)
            images = {"effect": found.effect} | ({"F": found.F} if np.isnan(found.t).all() else {"t": found.t})
            images |= {name: -np.log10(p.clip(1e-37)) for name, p in (("logq", found.q), ("logpfwe", found.p_fwe))}
            for name, maps in images.items():
                result.space.write_maps(np.nan_to_num(maps), folder / f"{stem}_stat-{name}_statmap", names)


def stems_of(comparisons: Sequence[Comparison]) -> dict[str, Comparison]:
    """Each comparison and each of its pairs, by how its files' names start."""
    return {
        found.measure + f"_pair-{number}" * (number > 0): each
        for found in comparisons
        for number, each in enumerate([found, *found.pairs.values()])
    }
