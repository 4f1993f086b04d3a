"""Which components a user means."""

import os
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from tlsdl.compute.arrays import Array
from tlsdl.errors import InputError, listing
from tlsdl.inputs.sources import is_path, one_path
from tlsdl.results.fsl_labels import read_labels
from tlsdl.results.marks import read_marks
from tlsdl.results.records import ResultRecord

LIKELY_ARTEFACT = 0.5


def component_row(result: ResultRecord, component: Any, first: int = 0) -> int:
    """The row of the component with this name, or with this number counted from `first`."""
    names = list(result.components["name"])
    if component in names:
        return names.index(component)
    if isinstance(component, Integral) and not isinstance(component, bool) and 0 <= int(component) - first < len(names):
        return int(component) - first
    raise InputError(
        f"There is no component {component!r}. Give a number from {first} to {first + len(names) - 1}, or a name: "
        f"{listing(names)}."
    )


def component_rows(result: ResultRecord, components: Any) -> list[int]:
    """The same for one component or several, counted from 0."""
    several = [components] if isinstance(components, str | Integral) else components
    return [component_row(result, each) for each in several]


def typed_rows(result: ResultRecord, values: list[str]) -> list[int]:
    """The same for an option's values, where numbers count from 1, and commas part all but a name that has one."""
    return [component_row(result, word, first=1) for word in _words(result, values)]


def noise_rows(result: ResultRecord, noise: Any, first: int = 0) -> list[int]:
    """The rows meant by any of: components, "auto" (the likely artefacts), "none", and marks or FSL's label files."""
    names, rows = list(result.components["name"]), set()
    for each in [noise] if is_path(noise) or isinstance(noise, Integral) else noise:
        if each in names or not is_path(each):
            rows.add(component_row(result, each, first))
        elif each == "auto":
            if "artefact" not in result.components:
                raise InputError("This result has no artefact scores yet. Add them by tlsdl label, or result.label().")
            rows.update(np.flatnonzero(likely_artefacts(result.components)).tolist())
        elif each != "none" and _is_file(each):
            rows.update((read_marks if _is_json(each) else read_labels)(result, each))
        elif each != "none":
            rows.add(component_row(result, each, first))
    return sorted(rows)


def typed_noise(result: ResultRecord, values: list[str]) -> list[int]:
    """The same for the values of --noise."""
    words = [word for value in values for word in ([value] if _is_file(value) else _words(result, [value]))]
    return noise_rows(result, words, first=1)


def likely_artefacts(components: pd.DataFrame) -> Array:
    """For each row, whether it is one. A result that an earlier release saved has none until it is labelled."""
    return np.asarray(components.get("artefact", np.zeros(len(components))), float) > LIKELY_ARTEFACT


def _words(result: ResultRecord, values: list[str]) -> list[int | str]:
    names = set(result.components["name"])
    words = [part.strip() for value in values for part in ([value] if value in names else value.split(","))]
    return [int(word) if word.isdecimal() else word for word in words if word]


def _is_file(word: Any) -> bool:
    """A number is never a file's name, and a .json or .txt file is one even if it is missing, so that errors say so."""
    text = os.path.expanduser(word)
    return not text.isdecimal() and (os.path.isfile(text) or text.endswith((".json", ".txt")))


def _is_json(path: Any) -> bool:
    """By its content, since a browser may rename what it saves."""
    if not (path := one_path(path)).is_file():
        return path.suffix == ".json"
    return path.suffix == ".json" or path.read_bytes().lstrip().startswith(b"{")
