"""The file in which the report hands over the components that someone marked as noise."""

from os import PathLike
from typing import Any

from tlsdl.errors import InputError
from tlsdl.inputs.bids import read_json
from tlsdl.inputs.sources import one_path
from tlsdl.results.records import ResultRecord

_FORMAT = "tlsdl marks 1"


def marks_header(result: ResultRecord) -> dict[str, Any]:
    """A marks file is this JSON object with "noise" added: the components' numbers, from 1."""
    return {"format": _FORMAT, "result": result.fingerprint}


def read_marks(result: ResultRecord, path: str | PathLike[str]) -> list[int]:
    """The marked rows. Another fit's numbers would mean other components, so its file is refused."""
    if not (path := one_path(path)).is_file():
        raise InputError(f"{path} does not exist. Give the path to which the browser saved the marks file.")
    marks = read_json(path)
    if marks.get("format") != _FORMAT:
        raise InputError(f"{path} is not a marks file. Save one from the report, or list the components.")
    if marks.get("result") != result.fingerprint:
        raise InputError(f"{path} holds the marks of another result. Save them from this result's own report.")
    numbers, count = marks.get("noise"), len(result.components)
    if not isinstance(numbers, list) or not all(type(number) is int and 1 <= number <= count for number in numbers):
        raise InputError(f'"noise" in {path} must be a list of numbers from 1 to {count}.')
    return [number - 1 for number in numbers]
