"""What a user's path, image or array is, and what to call it."""

import os
import re
from collections.abc import Iterable
from glob import glob, has_magic
from pathlib import Path
from typing import Any

from nibabel.filebasedimages import FileBasedImage
from nibabel.gifti import GiftiDataArray, GiftiImage, GiftiMetaData

from tlsdl.errors import InputError, listing

_SUFFIX = re.compile(r"(\.([dp]tseries|dscalar|dlabel|func|shape|label))?\.1?[a-z]+(\.(gz|bz2|zst))?$", re.IGNORECASE)
_CLUTTER = re.compile(r"\._.*|\.DS_Store|\.~lock\..*|~\$.*|Thumbs\.db|desktop\.ini|.*:Zone\.Identifier")


def is_path(source: Any) -> bool:
    """Whether `source` names a file rather than holds the values."""
    return isinstance(source, str | os.PathLike)


def is_image(source: object) -> bool:
    return isinstance(source, FileBasedImage)


def is_pattern(source: Any) -> bool:
    """A file whose own name has brackets is no pattern."""
    return is_path(source) and has_magic(os.fspath(source)) and not os.path.lexists(os.path.expanduser(source))


def is_clutter(source: Any) -> bool:
    """Whether this is one of the files that macOS, Windows and spreadsheets leave beside real ones."""
    return is_path(source) and bool(_CLUTTER.fullmatch(Path(source).name))


def is_present(path: Path) -> bool:
    """Whether an optional file or folder is there. A dead link is not the same as none."""
    if path.is_symlink() and not path.exists():
        raise InputError(f"{path} is a link to a file that is not there. Fetch it (datalad get), or remove the link.")
    return path.exists()


def expand(sources: Iterable[Any]) -> list[Any]:
    """The same list without clutter, and with each pattern replaced by its files, vol2 before vol10."""
    expanded = []
    for source in sources:
        if is_pattern(source):
            found = [Path(name) for name in glob(os.path.expanduser(source), recursive=True) if not is_clutter(name)]
            if not found:
                raise InputError(f"No file matches {source}. Check the path.")
            expanded += sorted(found, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(30), str(path)))
        elif not is_clutter(source):
            expanded.append(source)
    return expanded


def one_path(source: Any) -> Path:
    """The one file or folder that a path or a pattern names."""
    found = expand([source]) if is_pattern(source) else [source]
    if len(found) > 1:
        raise InputError(f"{source} matches {listing(found, 3)}, where one file is needed. Name that one.")
    path = Path(os.path.expanduser(found[0])).absolute()
    is_present(path)
    return path


def as_gifti(source: Any) -> Any:
    """nilearn's `SurfaceImage` as a GIFTI image for each hemisphere. Anything else passes through."""
    parts = getattr(getattr(source, "data", None), "parts", None) if hasattr(source, "mesh") else None
    if parts is None:
        return source
    return tuple(
        GiftiImage(
            meta=GiftiMetaData(AnatomicalStructurePrimary=f"Cortex{side.title()}"),
            darrays=[GiftiDataArray(values.astype("f4", copy=False))],
        )
        for side, values in sorted(parts.items())
    )


def path_of(source: Any) -> Path | None:
    """The file that a path names or that an image came from."""
    name = source if is_path(source) else source.get_filename() if is_image(source) else None
    return None if name is None else Path(os.path.expanduser(name)).absolute()


def printable(name: Any) -> str:
    """A path as text that can be written, even if its bytes are not UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")


def describe(source: Any, otherwise: str) -> str:
    """What to call a path, image or array in a message."""
    return printable(source if is_path(source) else path_of(source) or otherwise)


def stem_of(path: Path) -> str:
    return printable(_SUFFIX.sub("", path.name))
