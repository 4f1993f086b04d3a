"""From a participants table to a between-subject model with one row for each person."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tlsdl.compute.arrays import Array, unit
from tlsdl.errors import InputError, listing
from tlsdl.inputs import tables
from tlsdl.inputs.participants import align_participants, read_participants, without_codes


@dataclass(frozen=True, eq=False)
class Design:
    """`weights` (people × subjects) turns the subjects' values into each person's mean or paired difference.

    tested : the column whose effect is tested; all ones for a mean or a paired difference.
    nuisance : people × columns; it starts with a constant unless `tested` is one.
    """

    description: str
    weights: Array
    tested: Array
    nuisance: Array
    notes: list[str]


def make_design(
    names: Sequence[str],
    participants: Any,
    by: str | None,
    covariates: Sequence[str],
    groups: Sequence[Any] | None,
    pair: str | None,
) -> Design:
    """See `compare`."""
    table = _table(names, participants)
    named = [name for name in (by, pair, *covariates) if name and tables.find_column(table, name) is None]
    if named and participants is None:
        raise InputError(f"Give the participants table that has the column {named[0]!r}.")
    people = pd.Series([name.partition("_ses-")[0] for name in names], table.index)
    people = people if pair is None else tables.column(table, pair)
    columns = [tables.column(table, name) for name in covariates]
    tested, description = (pd.Series(1.0, table.index), "mean") if by is None else _tested(table, by, groups)
    used = pd.concat([tested, people, *columns], axis=1).notna().all(axis=1)
    notes = _left_out(table.index[~used], "in neither group, or with a missing value")

    member = np.zeros((people[used].nunique(), len(table)))
    member[pd.factorize(people[used])[0], np.flatnonzero(used)] = 1
    mean = member / member.sum(1, keepdims=True)
    x = tested.fillna(0).to_numpy()
    values = np.hstack([np.empty((len(table), 0)), *(_coded(column.where(used)) for column in columns)])
    if _varies(member, x[:, None]).any():
        if tested[used].nunique() != 2:
            raise InputError(f"{by} takes several values in one person. Choose two of them with groups.")
        weights, paired = _differences(member, x == tested[used].max())
        notes += _left_out(table.index[member[~paired].any(0)], "without both scans of a pair")
        # What changes within people explains their difference. What does not may still bear on its size.
        changing, levels = _varies(member[paired], values).any(0), mean[paired] @ values
        nuisance = np.where(changing, weights @ values, levels - levels.mean(0))
        step = tested[used].max() - tested[used].min()
        design = Design(f"{description}, within people", weights / step, np.ones(len(weights)), nuisance, notes)
    elif pair is not None:
        raise InputError(f"No two subjects with the same {pair} differ in {by}. Check the columns, or leave pair out.")
    else:
        levels = mean @ values
        nuisance = np.hstack([np.ones((len(mean), int(by is not None))), levels - levels.mean(0)])
        design = Design(description, mean, mean @ x, nuisance, notes)
        if len(mean) < used.sum():
            notes.append("Each person's sessions were averaged.")
    return _checked(design)


def _table(names: Sequence[str], participants: Any) -> pd.DataFrame:
    if participants is None:
        table = pd.DataFrame(index=list(names))
    else:
        table = without_codes(align_participants(read_participants(participants), names))
    if tables.find_column(table, "session") is None and any("_ses-" in name for name in names):
        table["session"] = [name.partition("_ses-")[2].partition("_")[0] or None for name in names]
    return table


def _tested(table: pd.DataFrame, by: str, groups: Sequence[Any] | None) -> tuple[pd.Series, str]:
    """A number for each subject (NaN to leave them out), and what a positive effect means."""
    column = tables.column(table, by)
    numeric = pd.api.types.is_numeric_dtype(column)
    levels = sorted(column.dropna().unique())
    if numeric and groups is None and len(levels) > 1:
        return column, f"slope of {by}"
    if groups is None and len(levels) == 2:
        groups = levels[::-1]
    wanted = [pd.to_numeric(group, errors="coerce") if numeric else group for group in groups or ()]
    if groups is None or len(wanted) != 2 or len(set(wanted) & set(levels)) != 2:
        raise InputError(
            f"{tables.origin(table)}: among these subjects, {by} has the values {listing(levels) or 'none'}. "
            "Name exactly two of them in groups (--groups a,b)."
        )
    return column.map({wanted[0]: 1.0, wanted[1]: 0.0}).astype(float), f"{groups[0]} - {groups[1]}"


def _coded(column: pd.Series) -> Array:
    if pd.api.types.is_numeric_dtype(column):
        return column.fillna(0).to_numpy(float)[:, None]
    return pd.get_dummies(column, drop_first=True).to_numpy(float)


def _varies(member: Array, values: Array) -> Array:
    """People × columns: whether a person's subjects differ."""
    return np.array([np.ptp(values[own > 0], axis=0) > 0 for own in member]).reshape(len(member), values.shape[1])


def _differences(member: Array, high: Array) -> tuple[Array, Array]:
    sides = member * high, member * ~high
    paired = sides[0].sum(1) * sides[1].sum(1) > 0
    first, second = (side[paired] / side[paired].sum(1, keepdims=True) for side in sides)
    return first - second, paired


def _left_out(names: Sequence[str], reason: str) -> list[str]:
    return [f"Left out, {reason}: {listing(names)}."] if len(names) else []


def _checked(design: Design) -> Design:
    def rank(columns: Array) -> int:
        return int(np.linalg.matrix_rank(unit(columns), tol=1e-8)) if columns.size else 0

    nuisance = design.nuisance[:, :0]
    for column in design.nuisance.T:  # Drop repeats, and a covariate that is the same in everyone.
        if rank(wider := np.column_stack([nuisance, column * (abs(column) > 1e-10)])) > nuisance.shape[1]:
            nuisance = wider
    n, columns = len(nuisance), nuisance.shape[1] + 1
    if n < columns + 2:
        raise InputError(" ".join([f"The model needs at least {columns + 2} people, and has {n}.", *design.notes]))
    if rank(np.column_stack([design.tested, nuisance])) < columns:
        cause = f"The effect ({design.description}) is the same in everyone, or follows from the covariates."
        raise InputError(" ".join([cause, "Remove the covariate that restates it.", *design.notes]))
    return Design(design.description, design.weights, design.tested, nuisance, design.notes)
