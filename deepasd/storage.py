"""Nested lists, dictionaries and arrays in one .npz file, without pickles."""

import json
import os
from pathlib import Path
from typing import Any
from uuid import uuid4
from zipfile import BadZipFile

import numpy as np

from tlsdl.errors import InputError

FORMAT_VERSION = 2


def write(path: Path, kind: str, content: dict[str, Any]) -> None:
    """Replace `path` whole, or not at all."""
    arrays: dict[str, Any] = {}

    def set_aside(value: np.ndarray | np.generic) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        name = f"array_{len(arrays)}"
        arrays[name] = value
        return {"$array": name}

    text = json.dumps({"kind": kind, "format_version": FORMAT_VERSION, "content": content}, default=set_aside)
    unfinished = path.with_name(f".{uuid4().hex}.npz")
    try:
        np.savez_compressed(unfinished, json=np.frombuffer(text.encode(), np.uint8), **arrays)
        os.replace(unfinished, path)
    finally:
        unfinished.unlink(missing_ok=True)


def read(path: Path, kind: str) -> tuple[dict[str, Any], int]:
    """The content, and the version of its format."""
    try:
        with path.open("rb") as file:
            arrays = np.load(file)
            saved = json.loads(
                arrays["json"].tobytes(), object_hook=lambda item: arrays[item["$array"]] if "$array" in item else item
            )
    except (OSError, EOFError, ValueError, LookupError, BadZipFile) as error:
        raise InputError(f"{path} is missing, damaged, or not a saved {kind}. Train and save it again.") from error
    if saved["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path} was saved by a later release. Upgrade tlsdl to open it.")
    if saved["kind"] != kind:
        raise InputError(f"{path} holds a {saved['kind']}, not a {kind}.")
    return saved["content"], saved["format_version"]
