"""From raw columns to a classifier's inputs: imputation, tangent space, scaling, site correction and reduction.

All of it is learned from the people given to `learn`, and `prepare` then treats each person alone.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from deepasd.privacy import FEWEST_PEOPLE, digest, new_salt
from deepasd.tangent import to_tangent, whitener_at
from tlsdl.compute.arrays import Array, divide
from tlsdl.errors import InputError, listing
from tlsdl.inputs import tables

MOST_UNREDUCED = 32
MOST_DEVIATIONS = 3
PENALTIES = 2.0 ** np.arange(-7, 5)
_FREE_INTERCEPT = 100
_CONCEALED = "$digest:"


class UnseenCategoryWarning(UserWarning):
    """Someone's category, such as their site, was not in the training set."""


@dataclass
class Modality:
    """How one modality is prepared. Fields that do not apply stay None.

    numeric, levels : its numeric columns, and for each other column the share of each category.
    fill : the mean of each numeric column, which stands in for a missing value.
    whitener : R^-½ of the tangent space.
    centre, gain : what standardises the numeric columns.
    weights, category_weights, offset : the linear map that reduces many numeric columns to one score.
    size : the divisor that gives the prepared columns a total variance of 1.
    salt : that of the digests which stand in `levels` for the names of rare categories, which may be people's.
    """

    name: str
    numeric: list[Any]
    levels: list[tuple[Any, dict[str, float]]]
    fill: Array
    centre: Array
    gain: Array
    whitener: Array | None = None
    weights: Array | None = None
    category_weights: Array | None = None
    offset: float = 0.0
    size: float = 1.0
    salt: str = ""

    def conceal(self, counts: Iterable[int]) -> None:
        """Forget what is about a few people and changes no prediction. `counts` are the people in each category."""
        self.salt, remaining = new_salt(), iter(counts)
        self.levels = [
            (label, {name if next(remaining) >= FEWEST_PEOPLE else self._alias(name): shares[name] for name in shares})
            for label, shares in self.levels
        ]
        if self.whitener is None:  # The mean of a column that one person has is their value, and it has no gain.
            self.fill, self.centre = (np.where(self.gain > 0, mean, 0) for mean in (self.fill, self.centre))

    def _alias(self, category: str) -> str:
        return _CONCEALED + digest(category, self.salt)

    def standardise(self, values: Array) -> Array:
        return ((values - self.centre) * self.gain).clip(-MOST_DEVIATIONS, MOST_DEVIATIONS)

    def indicators(self, table: pd.DataFrame) -> Array:
        """A centred column for each category. A missing or unseen category is 0 throughout, the average."""
        blocks = [np.empty((len(table), 0))]
        for label, shares in self.levels:
            cells = tables.categories(table, label)
            keys = {name: name if name in shares else self._alias(name) for name in cells.dropna().unique()}
            hits = cells.map(keys).to_numpy(object)[:, None] == np.array(list(shares), object)
            blocks.append((hits - np.array(list(shares.values()))) * hits.any(1, keepdims=True))
            if unseen := sorted(name for name, key in keys.items() if key not in shares):
                warnings.warn(
                    f"In column {label!r}, {listing(unseen)} did not occur in training and counts as missing. "
                    f"The model knows {listing(_readable(shares))}.",
                    UnseenCategoryWarning,
                    stacklevel=2,
                )
        return np.hstack(blocks)

    def effects(self, slopes: Array) -> pd.Series:
        """From a slope for each prepared column, the change for one standard deviation of each raw column."""
        slopes = slopes / self.size
        if self.weights is not None:
            slopes = np.r_[slopes[0] * self.weights, slopes[1:]]
        shares = {
            f"{label} = {name}": share for label, known in self.levels for name, share in _readable(known).items()
        }
        spread = np.r_[self.gain > 0, [np.sqrt(share * (1 - share)) for share in shares.values()]]
        return pd.Series(slopes * spread, [*self.numeric, *shares])


def _readable(shares: dict[str, float]) -> dict[str, float]:
    """With numbers in place of digests, which differ from fit to fit."""
    rare = count(1)
    return {f"rare category {next(rare)}" if key.startswith(_CONCEALED) else key: shares[key] for key in shares}


def learn(
    table: pd.DataFrame, labels: Array, columns: Mapping[str, Sequence[Any]], tangent: Sequence[str]
) -> tuple[list[Modality], list[Array]]:
    """Each modality's preparation, and its prepared columns for these people, whose `labels` are 0 or 1."""
    learned = [_learn_columns(table, name, list(own), name in tangent) for name, own in columns.items()]
    indicators = [modality.indicators(table) for modality, _ in learned]
    inputs = []
    for (modality, values), own in zip(learned, indicators):
        if len(modality.numeric) > MOST_UNREDUCED:
            values = _learn_score(modality, values, np.hstack(indicators), labels)
        prepared = np.hstack([values, own])
        if not prepared.any():
            raise InputError(f"Modality {modality.name!r} is missing or the same for everyone. Leave it out.")
        modality.size = float(np.sqrt(prepared.var(0).sum()))
        inputs.append((prepared / modality.size).astype(np.float32))
    return [modality for modality, _ in learned], inputs


def prepare(modalities: Sequence[Modality], table: pd.DataFrame) -> list[Array]:
    """Each modality's prepared columns for new people."""
    indicators = [modality.indicators(table) for modality in modalities]
    inputs = []
    for modality, own in zip(modalities, indicators):
        values = modality.standardise(_complete(_numbers(table, modality.numeric), modality.fill, modality.whitener))
        if modality.weights is not None:
            score = values @ modality.weights + np.hstack(indicators) @ modality.category_weights + modality.offset
            values = score[:, None]
        inputs.append((np.hstack([values, own]) / modality.size).astype(np.float32))
    return inputs


def _learn_columns(table: pd.DataFrame, name: str, columns: list[Any], tangent: bool) -> tuple[Modality, Array]:
    numeric, levels, counts = [], [], []
    for label, dtype in table.dtypes[columns].items():
        coded = isinstance(dtype, pd.CategoricalDtype)
        if not coded and (dtype.kind in "fiub" or tables.column(table, label).dtype.kind == "f"):
            numeric.append(label)
        else:
            people = tables.categories(table, label).value_counts().sort_index()
            levels.append((label, (people / people.sum()).to_dict()))
            counts.extend(people)
    values = _numbers(table, numeric)
    fill = divide(np.nansum(values, 0), np.isfinite(values).sum(0))
    whitener = whitener_at(fill) if tangent else None
    values = _complete(values, fill, whitener)
    spread = values.std(0)
    varies = spread > 1e-9 * np.abs(values).max(0)
    modality = Modality(name, numeric, levels, fill, values.mean(0), divide(varies, spread), whitener)
    modality.conceal(counts)
    return modality, modality.standardise(values)


def _numbers(table: pd.DataFrame, columns: list[Any]) -> Array:
    chosen = table[columns]
    text = [label for label, dtype in chosen.dtypes.items() if dtype.kind not in "fiub"]
    if text:
        chosen = chosen.copy()
        chosen[text] = np.column_stack([tables.numbers(table, label, missing=True) for label in text])
    values = chosen.to_numpy(np.float64, na_value=np.nan)
    if np.isinf(values).any():
        label = columns[np.isinf(values).any(0).argmax()]
        raise InputError(f"Column {label!r} holds an infinite value. Use NaN for one that is missing.")
    return values


def _complete(values: Array, fill: Array, whitener: Array | None) -> Array:
    values = np.where(np.isnan(values), fill, values)
    return values if whitener is None else to_tangent(values, whitener)


def _learn_score(modality: Modality, values: Array, indicators: Array, labels: Array) -> Array:
    """What these columns add to a ridge regression of the label on the categories, such as site; people × 1.

    Thousands of columns fit any training labels, so a later stage would trust the fitted values far too much. Each
    training person therefore gets the score of a regression that leaves them out, as a new person would. Ridge has
    that in closed form, and the same errors choose its penalty.
    """

    def fit(kernel: Array) -> tuple[Array, Array]:
        inverse = np.linalg.inv(kernel + np.eye(len(kernel)))
        dual = inverse @ labels
        return dual, dual / np.diag(inverse)

    categories = indicators @ indicators.T + _FREE_INTERCEPT
    similarity = values @ values.T / values.shape[1]
    plain_dual, plain_errors = fit(categories)
    fits = {penalty: fit(categories + similarity / penalty) for penalty in PENALTIES}
    penalty = min(fits, key=lambda penalty: np.square(fits[penalty][1]).sum())
    dual, errors = fits[penalty]
    modality.weights = dual @ values / (values.shape[1] * penalty)
    modality.category_weights = (dual - plain_dual) @ indicators
    modality.offset = float(_FREE_INTERCEPT * (dual - plain_dual).sum())
    return (plain_errors - errors)[:, None]
