"""What a user's path, image or array is, and what to call it."""

import os
import re
from pathlib import Path
from typing import Any

from nibabel.filebasedimages import FileBasedImage

_SUFFIX = re.compile(r"(\.(dtseries|dscalar|dlabel|func|shape|label))?\.[a-z]+(\.(gz|bz2|zst))?$", re.IGNORECASE)


def is_path(source: Any) -> bool:
    """Whether `source` names a file rather than holds the values."""
    return isinstance(source, str | os.PathLike)


def is_image(source: object) -> bool:
    return isinstance(source, FileBasedImage)


def path_of(source: Any) -> Path | None:
    """The file that a path names or that an image came from."""
    name = source if is_path(source) else source.get_filename() if is_image(source) else None
    return None if name is None else Path(name).expanduser().absolute()


def describe(source: Any, otherwise: str) -> str:
    """What to call a path, image or array in a message."""
    return os.fspath(source) if is_path(source) else str(path_of(source) or otherwise)


def stem_of(path: Path) -> str:
    return _SUFFIX.sub("", path.name)
