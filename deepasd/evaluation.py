"""Cross-validation, and scores with confidence intervals."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.base import clone
from sklearn.model_selection import LeaveOneGroupOut, StratifiedKFold
from sklearn.utils.parallel import Parallel, delayed

from deepasd.preparation import UnseenCategoryWarning
from tlsdl.compute.arrays import Array
from tlsdl.errors import InputError

Split = tuple[Array, Array]
RESAMPLES = 1000


def stratified_splits(labels: Array, folds: int, seed: int) -> list[Split]:
    fewest = np.bincount(labels).min()
    if folds > fewest:
        raise InputError(f"The smaller class has {fewest} people, too few for {folds} folds. Use fewer folds.")
    return list(StratifiedKFold(folds, shuffle=True, random_state=seed).split(labels, labels))


def site_splits(sites: pd.Series) -> list[Split]:
    if sites.isna().any() or sites.nunique() < 2:
        raise InputError(f"To leave sites out, column {sites.name!r} must name everyone's site, and at least two.")
    return list(LeaveOneGroupOut().split(sites, groups=sites.astype(str)))


def out_of_fold(
    model: Any,
    table: pd.DataFrame,
    labels: Array,
    splits: Sequence[Split],
    n_jobs: int = 1,
    progress: Callable[[], object] = lambda: None,
) -> Array:
    """Each person's probability of label 1, from a copy of `model` that was fitted without their fold."""
    probability = np.full(len(labels), np.nan)
    folds = Parallel(n_jobs, return_as="generator")(delayed(_fold)(model, table, labels, split) for split in splits)
    for predicted, (_, test) in zip(folds, splits, strict=True):
        probability[test] = predicted
        progress()
    return probability


def score(labels: Array, probabilities: Mapping[str, Array], reference: str) -> pd.DataFrame:
    """A row for each model: accuracy, AUC, and its AUC less that of `reference`, each with a 95% interval.

    `probabilities` are repeats × people, and `labels` are people or likewise. Scores pool a repeat's folds and are
    averaged over repeats. The intervals resample people, the same for every model, and not the training.
    """
    people = np.arange(labels.shape[-1])
    draws = np.vstack([people, np.random.default_rng(0).choice(people, (RESAMPLES, len(people)))])
    samples = {name: _resample(labels, np.atleast_2d(values), draws) for name, values in probabilities.items()}
    rows = {}
    for name, (accuracy, auc) in samples.items():
        measures = {"accuracy": accuracy, "auc": auc, "gain": auc - samples[reference][1]}
        rows[name] = {
            measure + end: value
            for measure, values in measures.items()
            for end, value in zip(["", "_low", "_high"], [values[0], *np.nanquantile(values[1:], [0.025, 0.975])])
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")


def describe(scores: pd.DataFrame) -> pd.DataFrame:
    """`score`'s table as text."""
    styles = {"accuracy": ("Accuracy", ".1%"), "auc": ("AUC", ".3f"), "gain": ("AUC gain", "+.3f")}
    columns = {
        title: [
            f"{value:{style}} ({low:{style}} to {high:{style}})" if low or high else ""
            for value, low, high in scores[[measure, f"{measure}_low", f"{measure}_high"]].to_numpy()
        ]
        for measure, (title, style) in styles.items()
    }
    return pd.DataFrame(columns, scores.index)


def _fold(model: Any, table: pd.DataFrame, labels: Array, split: Split) -> Array:
    train, test = split
    with warnings.catch_warnings(action="ignore", category=UnseenCategoryWarning):
        return clone(model).fit(table.iloc[train], labels[train]).predict_proba(table.iloc[test])[:, 1]


def _resample(labels: Array, repeats: Array, draws: Array) -> Array:
    """Accuracy and AUC in each draw of people, 2 × draws. The AUC is NaN where a draw has one class."""
    measures: list[Iterable[Array]] = []
    for truth, probability in zip(np.broadcast_to(labels, repeats.shape), repeats):
        truth, probability = truth[draws], probability[draws]
        positives = truth.sum(1)
        wins = (rankdata(probability, axis=1) * truth).sum(1) - positives * (positives + 1) / 2
        pairs = positives * (truth.shape[1] - positives)
        measures.append([((probability > 0.5) == truth).mean(1), wins / np.where(pairs, pairs, np.nan)])
    return np.mean(np.array(measures), axis=0)
