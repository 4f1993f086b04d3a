"""DeepASD on ABIDE, beside linear baselines on the same folds, with ablations: python -m benchmarks.abide FOLDER."""

import os
import time
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer
from rich.progress import track
from sklearn.base import BaseEstimator
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

import deepasd
from deepasd import evaluation
from deepasd.study import CONNECTIVITY, Study, read_study
from tlsdl.cli.options import split
from tlsdl.compute.arrays import Array
from tlsdl.compute.machine import count_cores
from tlsdl.errors import InputError

PHENOTYPES = {
    "phenotypes": ["AGE_AT_SCAN", "SEX", "SITE_ID", "HANDEDNESS_CATEGORY", "FIQ", "VIQ", "PIQ", "EYE_STATUS_AT_SCAN"],
    "anatomical": [f"anat_{name}" for name in ("cnr", "efc", "fber", "fwhm", "qi1", "snr")],
    "functional": [
        f"func_{name}"
        for name in ("efc", "fber", "fwhm", "dvars", "outlier", "quality", "mean_fd", "num_fd", "perc_fd", "gsr")
    ],
}
FIRST_SEED = 1000
LEAKED_EDGES = 256
MAIN = ["pearson", "tangent", "linear", "deepasd"]
TITLES = {
    "pearson": "Linear, Pearson edges",
    "tangent": "Linear, tangent edges",
    "linear": "Linear, all four modalities",
    "deepasd": "DeepASD",
    "gcn": "with two graph convolutions",
    "no-adversary": "without the adversary",
    "no-graph": "without the graph",
    **{f"no-{name}": f"without the {name} modality" for name in [*PHENOTYPES, CONNECTIVITY]},
    "shuffled": "with shuffled labels",
    "leaky": "LEAKY, NOT A RESULT: edges selected from everyone's labels",
}


def read_abide(folder: Path) -> tuple[Study, Array]:
    """The four modalities, and labels that are 1 for autism."""
    study = read_study(folder / "phenotypes.csv", "SUB_ID", folder / "harvard_oxford.npz", {})
    study.add_phenotypes(PHENOTYPES, ["SITE_ID"])
    labels = (study.column("DX_GROUP") == 1).to_numpy(int)
    study.refuse_leaks("DX_GROUP", labels)
    return study, labels


def untouched_half(sites: pd.Series, labels: Array) -> Array:
    """The people who had no part in choosing any setting. All development used the other half alone."""
    strata = sites.astype(str) + labels.astype(str)
    return np.sort(train_test_split(np.arange(len(labels)), train_size=0.5, stratify=strata, random_state=0)[1])


def build(row: str, study: Study, labels: Array, seed: int, device: str) -> tuple[BaseEstimator, Array]:
    """A row's model, and the labels that it is trained and scored on."""
    modalities = {name: columns for name, columns in study.modalities.items() if row != f"no-{name}"}
    tangent = [CONNECTIVITY] if CONNECTIVITY in modalities and row not in ("pearson", "leaky") else []
    if row in ("pearson", "tangent"):
        modalities = {CONNECTIVITY: modalities[CONNECTIVITY]}
    if row in ("pearson", "tangent", "linear"):
        return deepasd.LinearBaseline(modalities, tangent=tangent), labels
    if row == "shuffled":
        labels = np.random.default_rng(seed).permutation(labels)
    if row == "leaky":
        modalities[CONNECTIVITY] = _select_with_all_labels(study.table[modalities[CONNECTIVITY]], labels)
    changes: dict[str, Any] = {"gcn": {"head": "gcn"}, "no-graph": {"head": "none"}, "no-adversary": {"beta": 0}}
    model = deepasd.DeepASDClassifier(modalities, tangent=tangent, random_state=seed, device=device)
    return model.set_params(**changes.get(row, {})), labels


def _select_with_all_labels(edges: pd.DataFrame, labels: Array) -> list[str]:
    """The mistake: recursive elimination by a ridge classifier that sees the test folds' labels."""
    values = ((edges - edges.mean()) / edges.std()).fillna(0)
    while values.shape[1] > LEAKED_EDGES:
        weights = RidgeClassifier(alpha=values.shape[1] / 10).fit(values.to_numpy(), labels).coef_.ravel()
        values = values.iloc[:, np.argsort(-np.abs(weights))[: max(LEAKED_EDGES, int(0.8 * len(weights)))]]
    return list(values.columns)


def summarise(predictions: pd.DataFrame) -> pd.DataFrame:
    """Scores for each scheme, in the untouched half and in everyone, with the gain over the best linear baseline."""
    parts = {}
    for scheme, own in predictions.groupby("scheme", sort=False):
        for people, chosen in {"untouched half": own[own["untouched"]], "everyone": own}.items():
            tables = {
                row: [
                    rows.pivot(index="repeat", columns="person", values=v).to_numpy() for v in ("label", "probability")
                ]
                for row, rows in chosen.groupby("row", sort=False)
            }
            real = {row: probability for row, (_, probability) in tables.items() if row != "shuffled"}
            scores = []
            if real:
                best = max([row for row in MAIN[:3] if row in real] or real, key=lambda row: _auc(*tables[row]))
                scores.append(evaluation.score(tables[best][0][0], real, best).assign(over=best))
            if "shuffled" in tables:
                labels, probability = tables["shuffled"]
                scores.append(evaluation.score(labels, {"shuffled": probability}, "shuffled"))
            parts[scheme, people] = pd.concat(scores)
    return pd.concat(parts, names=["scheme", "people"])


def _auc(labels: Array, probabilities: Array) -> float:
    return float(np.mean([roc_auc_score(*repeat) for repeat in zip(labels, probabilities)]))


def main(
    folder: Annotated[Path | None, typer.Argument(help="Holds harvard_oxford.npz and phenotypes.csv.")] = None,
    rows: Annotated[list[str] | None, typer.Option(help=f"Some of {', '.join(TITLES)}; all by default.")] = None,
    repeats: Annotated[int, typer.Option(min=1, help="How often to draw the ten folds.")] = 3,
    sites: Annotated[bool, typer.Option(help="Also leave each site out, for DeepASD and the baselines.")] = True,
    device: str = "auto",
    jobs: int = count_cores(),
    out: Annotated[Path, typer.Option(help="Rows that are already in this folder are not run again.")] = Path(
        "results/abide"
    ),
) -> None:
    chosen = split(rows) or list(TITLES)
    if unknown := set(chosen) - set(TITLES):
        raise InputError(f"There is no row {unknown.pop()!r}. Choose from {', '.join(TITLES)}.")
    study, labels = read_abide(folder or Path(os.environ.get("TLSDL_TEST_DATA", "../shared"), "data/abide"))
    site = study.table["SITE_ID"]
    people = pd.DataFrame({"person": study.table.index, "untouched": False})
    people.loc[untouched_half(site, labels), "untouched"] = True
    runs = [("folds", repeat, row) for repeat in range(repeats) for row in chosen]
    runs += [("sites", 0, row) for row in chosen if sites and row in MAIN]
    out.mkdir(parents=True, exist_ok=True)
    files = {run: out / "{}_{}_{}.csv".format(*run) for run in runs}
    for scheme, repeat, row in track([run for run in runs if not files[run].exists()], "Training"):
        start, used, seed = time.perf_counter(), time.process_time(), FIRST_SEED + repeat
        model, truth = build(row, study, labels, seed, device)
        splits = evaluation.site_splits(site) if scheme == "sites" else evaluation.stratified_splits(truth, 10, seed)
        probability = evaluation.out_of_fold(model, study.table, truth, splits, jobs)
        done = people.assign(scheme=scheme, repeat=repeat, row=row, label=truth, probability=probability)
        done.to_csv(out / "unfinished", index=False)
        (out / "unfinished").replace(files[scheme, repeat, row])
        cpu = f", {time.process_time() - used:.0f} s of CPU" if jobs == 1 else ""
        print(f"{row}, {len(splits)} {scheme}: {time.perf_counter() - start:.0f} s{cpu}", flush=True)
    scores = summarise(pd.concat(map(pd.read_csv, files.values())))
    scores.to_csv(out / "scores.csv")
    for (scheme, who), own in scores.groupby(["scheme", "people"], sort=False):
        print(f"\n{'Ten folds' if scheme == 'folds' else 'Leave one site out'}, {who}; gain over the best baseline")
        print(evaluation.describe(own.droplevel([0, 1]).rename(TITLES)).rename_axis(None).to_string())


if __name__ == "__main__":
    typer.run(main)
