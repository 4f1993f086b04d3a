"""Tests of differences between and within people."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from tempfile import TemporaryFile
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from nibabel.affines import apply_affine

from tlsdl.compute.arrays import Array
from tlsdl.compute.workers import Workers
from tlsdl.errors import InputError, listing
from tlsdl.inputs.spaces import Volume
from tlsdl.results.records import ResultRecord
from tlsdl.results.selection import component_rows
from tlsdl.stats.design import Design, make_design
from tlsdl.stats.networks import Units, amplitudes, common_units, connectivity
from tlsdl.stats.permutation import Shuffles, chunks, familywise, permute
from tlsdl.stats.task import Contrasts, task_glm
from tlsdl.stats.thresholds import fdr

Measure = Literal["amplitudes", "connectivity", "partial", "task", "maps"]
STATISTICS = ("effect", "t", "p", "q", "p_fwe")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """One effect, tested on every value of a measure. What was not tested is NaN.

    description : what a positive effect means, such as "patient - control".
    effect, t : K1 for amplitudes, K1 × K1 for connectivity, contrasts × K1 for the task, and K1 × voxels for maps.
    p, q, p_fwe : two-sided; uncorrected from t, at a false discovery rate, and family-wise by permutation. Both
        corrections cover every value that was tested, in all networks together.
    table : the same with a row for each value and its number of people; for maps, a row for each network's peak.
    """

    measure: str
    description: str
    units: str
    people: int
    effect: Array
    t: Array
    p: Array
    q: Array
    p_fwe: Array
    table: pd.DataFrame
    notes: list[str]

    def __repr__(self) -> str:
        found = self.table[self.table["p_fwe"] <= 0.05].sort_values("t", key=abs, ascending=False)
        head = f"{self.measure} ({self.units}), {self.description}, {self.people} people: "
        head += f"{len(found)} of {self.table['t'].count()} with a family-wise p of 0.05 or less"
        rows = [found.head(10).to_string(index=False, float_format="{:.3g}".format)] if len(found) else []
        return "\n".join([head, *rows])


def compare(
    result: ResultRecord,
    participants: Any = None,
    by: str | None = None,
    *,
    measure: Measure = "amplitudes",
    covariates: str | Sequence[str] = (),
    groups: Sequence[Any] | None = None,
    pair: str | None = None,
    components: Sequence[int | str] | None = None,
    whole_brain: bool = False,
    contrasts: Contrasts | None = None,
    units: Units = "auto",
    n_perm: int = 5000,
    random_state: int = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Comparison:
    """Test whether a measure of the raw outputs differs between groups or sessions, or follows a number.

    Parameters
    ----------
    participants, by, covariates
        A participants table (file or DataFrame), and its columns: two groups or a number in `by`, and numbers or
        categories to hold constant. Without `by`, the mean task effect is tested against 0.
    measure
        "amplitudes" or "maps", which are 0 where a network is absent; "connectivity" or "partial" (Fisher's z), or
        "task" (`task_glm`'s effects for `contrasts`), each on the people who have the networks.
    groups
        Two values of `by`; the effect is the first less the second.
    pair
        The column that says which subjects are one person. Subjects named like 01_ses-pre need none, and
        `by="session"` compares their sessions. The test is paired whenever `by` changes within people.
    components
        Rows or names of the networks to test; by default all that are not marked as noise.
    whole_brain
        Test maps on every voxel, and not only where the group's sparse map is not 0.
    units
        See `common_units`.
    """
    if measure not in get_args(Measure):
        raise InputError(f"The measure is one of {listing(get_args(Measure))}, not {measure!r}.")
    if by is None and measure != "task":
        raise InputError("Name the column to compare by. Only task effects can fairly be tested against 0.")
    if n_perm < 20:
        raise InputError(f"{n_perm} permutations cannot give a p below 0.05. Use 1000 or more.")
    covariates = [covariates] if isinstance(covariates, str) else covariates
    design = make_design(result.subjects.names, participants, by, covariates, groups, pair)
    for note in design.notes:
        warnings.warn(note, stacklevel=2)
    chosen = _choose(result, components)
    names = result.components["name"].to_numpy()

    with Workers(n_jobs, progress=progress) as workers:
        if measure == "maps":
            unit, factors = common_units(result, units)
            tested = chosen[:, None] & ((result.group.maps != 0) | whole_brain)
            maps = (_covered(subject.raw_maps)[tested] * factor for subject, factor in zip(result.subjects, factors))
            found = _test(_spooled(maps, tested.sum()), design, n_perm, random_state, workers)
        else:
            values, tested, labels, unit = _measure(result, measure, chosen, contrasts, units)
            found = _test(values[:, tested], design, n_perm, random_state, workers)

    arrays = {name: np.full(tested.shape, np.nan, np.float32 if measure == "maps" else float) for name in STATISTICS}
    for name, array in arrays.items():
        array[tested] = found[name]
    if measure == "maps":
        rows = np.flatnonzero(chosen)
        peaks = np.nan_to_num(abs(arrays["t"][rows])).argmax(1)
        columns = {"name": names[rows], "voxels": (arrays["p_fwe"][rows] <= 0.05).sum(1), "peak": peaks}
        if isinstance(space := result.space, Volume):
            columns |= dict(zip("xyz", apply_affine(space.affine, space.voxels[peaks]).T))
        table = pd.DataFrame(columns | {name: array[rows, peaks] for name, array in arrays.items()})
    else:
        columns = {name: np.broadcast_to(label, tested.shape)[tested] for name, label in labels.items()}
        table = pd.DataFrame(columns | found).astype({"people": int})
    if measure in ("connectivity", "partial"):
        arrays = {name: np.fmax(array, array.T) for name, array in arrays.items()}
    return Comparison(measure, design.description, unit, len(design.tested), **arrays, table=table, notes=design.notes)


def _choose(result: ResultRecord, components: Sequence[int | str] | None) -> Array:
    if components is None:
        return ((result.components["prevalence"] > 0) & ~result.components["noise"]).to_numpy()
    return np.isin(np.arange(len(result.components)), component_rows(result, components))


def _measure(
    result: ResultRecord, measure: str, chosen: Array, contrasts: Contrasts | None, units: Units
) -> tuple[Array, Array, dict[str, Array], str]:
    """The subjects' values, which of them to test, their labels, and their unit."""
    names = result.components["name"].to_numpy()
    if measure == "amplitudes":
        table = amplitudes(result, units)
        return table.to_numpy(), chosen, {"name": names}, table.attrs["units"]
    if measure == "task":
        table = task_glm(result, contrasts)
        labels = np.array(table["contrast"].unique())
        values = np.full((len(result.subjects), len(labels), len(names)), np.nan)
        rows = pd.Index(result.subjects.names).get_indexer(table["subject"].unique())
        values[rows] = table["effect"].to_numpy().reshape(len(rows), len(labels), len(names))
        tested = np.tile(chosen, (len(labels), 1))
        return values, tested, {"contrast": labels[:, None], "name": names}, "time course sd"
    r = connectivity(result, "full" if measure == "connectivity" else "partial")
    tested = np.triu(np.outer(chosen, chosen), 1)
    return np.arctanh(r.clip(-0.999999, 0.999999)), tested, {"name": names[:, None], "other": names}, "Fisher z"


def _covered(maps: Array) -> Array:
    """A voxel that a scan lacks is missing, not 0."""
    return np.where(maps.any(0) | ~maps.any(), maps, np.nan)


def _spooled(rows: Iterable[Array], count: int) -> Array:
    """The rows as one array on disk, so that a large cohort's maps need not fit in memory."""
    with TemporaryFile() as file:
        for row in rows:
            file.write(row.astype(np.float32).tobytes())
        file.flush()
        return np.memmap(file, np.float32, "r").reshape(-1, count) if count else np.empty((0, 0))


def _test(values: Array, design: Design, n_perm: int, seed: int, workers: Workers) -> dict[str, Array]:
    if not values.size:
        raise InputError("There is nothing to test. Choose more components; connectivity needs two.")
    parts = [values[:, part] for part in chunks(design, values.shape[1])]
    task = partial(permute, design=design, shuffles=Shuffles.of(design, n_perm, seed))
    found, maxima = zip(*workers.map(task, parts, "Permuting"))
    effect, t, p, people, statistic = np.hstack(found)
    p_fwe = familywise(statistic, np.max(maxima, 0))
    return {"people": people, "effect": effect, "t": t, "p": p, "q": fdr(p), "p_fwe": p_fwe}
