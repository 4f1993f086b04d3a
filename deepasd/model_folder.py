"""The folder that `tlsdl classify train` writes."""

import shutil
from os import PathLike
from pathlib import Path
from typing import Any

from deepasd.baseline import LinearBaseline
from deepasd.classifier import DeepASDClassifier
from deepasd.privacy import record_people
from tlsdl.errors import InputError
from tlsdl.inputs.bids import read_json
from tlsdl.results.destination import Destination, settle
from tlsdl.results.tsv import write_table

MANIFEST = "classification.json"
DEEP, LINEAR = "DeepASD", "Linear"
MODEL_FILES = {DEEP: "deepasd.npz", LINEAR: "linear.npz"}
PREDICTIONS, FEATURES = "predictions.tsv", "features.tsv"
SUMMARIES = ["scores.tsv", "roc.png", "modalities.tsv", "graph.png"]


def read_model(folder: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The manifest, and both models by name."""
    settle(folder)
    if not all((folder / name).is_file() for name in [MANIFEST, *MODEL_FILES.values()]):
        raise InputError(f"{folder} holds no model. Make one with `tlsdl classify train`.")
    models = {
        LINEAR: LinearBaseline.load(folder / MODEL_FILES[LINEAR]),
        DEEP: DeepASDClassifier.load(folder / MODEL_FILES[DEEP]),
    }
    manifest = read_json(folder / MANIFEST)
    if isinstance(people := manifest["recipe"]["people"], list):  # Format 1 names them.
        manifest["recipe"]["people"] = record_people(people)
    return manifest, models


def upgrade_model(folder: str | PathLike[str], out: str | PathLike[str]) -> None:
    """Copy a model of release 0.2.0 or earlier without its training people's identifiers and features.

    Parameters
    ----------
    folder : path
        What `tlsdl classify train` wrote. It is left as it is.
    out : path
        A new folder for the copy, whose probabilities differ slightly, as `DeepASDClassifier.save` warns.
    """
    folder = Path(folder).expanduser()
    manifest, models = read_model(folder)
    with Destination(out, MANIFEST, overwrite=False) as destination, destination.staged(manifest) as copy:
        for name, model in models.items():
            model.save(copy / MODEL_FILES[name])
        write_table(copy / FEATURES, models[DEEP].top_features(None))
        for name in SUMMARIES:
            if (folder / name).is_file():
                shutil.copyfile(folder / name, copy / name)
