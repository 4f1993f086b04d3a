"""Lists of runs in which a frame would count twice."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from tlsdl.errors import InputError
from tlsdl.inputs.bids import scan_labels
from tlsdl.inputs.runs import Run
from tlsdl.inputs.sources import stem_of

_PAIRED = re.compile(r"\.(img|brik|rec)(\.gz)?$", re.IGNORECASE)  # nibabel gives a pair's header this name too.
# What BIDS, the HCP and AFNI put in a name to tell versions of one scan apart.
_VERSION = re.compile(
    r"_((space|res|den|desc|echo|rec|reg|filt|atlas|seg)-[^_.]+|part-(mag|phase)|Atlas|MSMAll|hp\d+|clean)(?![^_.])"
    r"|^pb\d\d\.|(?<=\.r\d\d)\.[a-z]+\+(orig|tlrc)$"
)


def refuse_versions(runs: Sequence[Run]) -> None:
    """One pattern matches all the versions of a scan that a pipeline leaves, and both files of an Analyze image."""
    seen: dict[tuple[Path, str], Path] = {}
    for path in (path for run in runs for path in run.files):
        other = seen.setdefault((path.parent, _VERSION.sub("", stem_of(path))), path)
        if other != path or (other is not path and _PAIRED.search(path.name)):
            raise InputError(f"{other} and {path} are versions of one scan, which is listed twice. Give one of them.")


def refuse_repeats(runs: Sequence[Run]) -> None:
    """Check one subject's runs."""
    refuse_versions(runs)
    on_disk = [run for run in runs if run.files]
    seen: dict[str, Run] = {}
    for run in on_disk:
        if (other := seen.setdefault(os.path.realpath(run.files[0]), run)) is not run:
            raise InputError(f"{other.label} and {run.label} are the same file. List each of a subject's runs once.")
    if joined := find_joined([scan_labels(run.files[0]) for run in on_disk], lambda at: on_disk[at].n_frames):
        raise InputError(f"{on_disk[joined[0]].label} is its subject's other runs end to end. Leave it out.")


def find_joined(labels: Sequence[dict[str, str]], count_frames: Callable[[int], int]) -> list[int]:
    """Which of a subject's runs are others of them end to end, as XCP-D writes them, without a run label."""
    joined = []
    for position, own in enumerate(labels):
        parts = [at for at, other in enumerate(labels) if own and own.items() < other.items()]
        if len(parts) > 1 and count_frames(position) == sum(map(count_frames, parts)):
            joined.append(position)
    return joined
