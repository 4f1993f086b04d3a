"""The label files of FIX, FSLeyes and ICA-AROMA, as fslpy's `fixlabels` module documents them.

The last line lists the noise components from 1, as in [2, 5]. Before it may come the MELODIC folder, and then a line
for each component, as in "2, Movement, True". Some files end with those lines.
"""

import re
from pathlib import Path

import numpy as np

from tlsdl.compute.arrays import Array, correlate
from tlsdl.errors import InputError
from tlsdl.inputs.ica_folders import melodic_maps
from tlsdl.inputs.sources import one_path
from tlsdl.inputs.spaces import Bare, Grid, Space, Volume
from tlsdl.results.records import ResultRecord

_LIST = re.compile(r"\[?\s*(\d+(\s*,\s*\d+)*\s*,?)?\s*\]?")
_NOT_NOISE = {"signal", "unknown"}
_SAME = 1e-6  # The most by which two copies of one map fall short of a correlation of 1.


def fsl_space(space: Space) -> Space:
    """FSL reads only images, so the columns of arrays become voxels of 1 mm."""
    if isinstance(space, Volume) or not isinstance(space, Bare | Grid):
        return space
    mask = space.mask if isinstance(space, Grid) else np.ones(space.size, bool)
    return Volume(mask.reshape((*mask.shape, 1, 1)[:3]), np.eye(4))


def write_labels(path: Path, noise: Array, unknown: Array) -> None:
    """For a file inside the MELODIC folder."""
    words = np.select([noise, unknown], ["Unclassified noise, True", "Unknown, False"], "Signal, False")
    lines = [".", *(f"{number}, {label}" for number, label in enumerate(words, 1))]
    path.write_text("\n".join([*lines, str((np.flatnonzero(noise) + 1).tolist())]) + "\n")


def read_labels(result: ResultRecord, path: str | Path) -> list[int]:
    """The rows that are noise, provided that the folder which the file describes holds this result's own maps."""
    if not (path := one_path(path)).is_file():
        raise InputError(f"{path} does not exist. Check the path of the label file.")
    named, numbers = _parse(path)
    maps = _described_maps(path, named)
    if not _are_own(result, maps):
        raise InputError(
            f"{path} labels the components of {maps[0].parent}, which are not this result's, so its numbers would "
            "remove the wrong networks. Apply that folder to the runs (tlsdl apply), or label an export of this result "
            "(tlsdl export)."
        )
    if beyond := [number for number in numbers if not 1 <= number <= len(result.components)]:
        raise InputError(f"{path} lists component {beyond[0]}, and its folder has 1 to {len(result.components)}.")
    return [number - 1 for number in numbers]


def _parse(path: Path) -> tuple[str | None, list[int]]:
    """The folder that the file names, and its noise components."""
    lines = [line.strip() for line in path.read_text("utf-8-sig", "surrogateescape").splitlines() if line.strip()]
    listed: set[int] | None = None if lines else set()  # ICA-AROMA leaves its file empty where it finds no motion.
    if lines and _LIST.fullmatch(lines[-1]):
        listed = set(map(int, re.findall(r"\d+", lines.pop())))
    rows = [[cell.strip().lower() for cell in line.split(",")] for line in lines[1:]]
    if (listed is None and not rows) or not all(len(cells) > 1 and cells[0].isdecimal() for cells in rows):
        raise InputError(f"{path} is not a label file of FIX, FSLeyes or ICA-AROMA, nor the report's marks file.")
    is_noise = {int(cells[0]): _NOT_NOISE.isdisjoint(cells) for cells in rows}
    if listed is None:
        listed = {number for number, noise in is_noise.items() if noise}
    if clashes := [number for number, noise in is_noise.items() if noise != (number in listed)]:
        raise InputError(f"In {path}, the label of component {clashes[0]} and the last line disagree. Mend one.")
    return lines[0] if lines else None, sorted(listed)


def _described_maps(path: Path, named: str | None) -> list[Path]:
    """A bare list describes the folder that it is in. One that names a folder may have moved together with it."""
    places = [path.parent]
    if named is not None:
        places = [path.parent / named, path.parent / Path(named).name]
        places += [path.parent] * (Path(named).name == path.parent.name)
    if maps := next(filter(None, map(melodic_maps, places)), None):
        return maps
    where = f"names the MELODIC folder {named}, which is not there" if named else "names no MELODIC folder"
    raise InputError(
        f"{path} {where}, so nothing shows that its numbers are this result's components. Write the folder's path on "
        "the file's first line, or list the components yourself, as in --noise 2,5."
    )


def _are_own(result: ResultRecord, paths: list[Path]) -> bool:
    """An export holds the dense maps, and an applied model's maps become the weighted ones, each in some scale."""
    try:
        theirs = fsl_space(result.space).sample(paths)[0].astype(float)
    except InputError as error:
        raise InputError(f"The labels are of other components than this result's: {error}") from error
    for ours in result.group.dense_maps, result.group.weighted_maps:
        if ours.shape == theirs.shape:
            flat = (np.ptp(ours, axis=1) == 0) & (np.ptp(theirs, axis=1) == 0)
            if (flat | (correlate(ours.astype(float), theirs).diagonal() > 1 - _SAME)).all():
                return True
    return False
