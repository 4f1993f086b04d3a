"""What a saved result's files are called. Changing any of this means a new FORMAT_VERSION that still reads the old."""

import re
from collections.abc import Sequence
from pathlib import Path

FORMAT_VERSION = 3
MANIFEST = "decomposition.json"
REPORT = "report.html"

# From a field of Group or Subject to the end of its file's name. The space gives maps their extension.
GROUP_MAPS = {"maps": "components", "dense_maps": "desc-dense_components", "weighted_maps": "desc-weighted_components"}
SUBJECT_MAPS = {"maps": "components", "raw_maps": "desc-raw_components", "residual_sd": "desc-residual_std"}
SUBJECT_MATRICES = {"time_courses": "mixing.tsv", "raw_time_courses": "desc-raw_mixing.tsv", "outliers": "outliers.tsv"}
SUBJECT_TABLES = {"frames": "frames.tsv", "events": "trials.tsv", "design": "design.tsv"}
SUBJECT_NETWORKS = "networks.tsv"
SUBJECT_ABOUT = "decomposition.json"
PRIOR_TEMPLATE, PRIOR_MOMENTS = "group_desc-template_components", "group_shrinkage.json"
GROUP_MIXING = "group_mixing.tsv"
RESULT_TABLES = {"components": "group_networks.tsv", "quality": "group_quality.tsv", "priors": "group_priors.tsv"}


def subject_stems(names: Sequence[str]) -> list[str]:
    """For each name, how its files' paths start, such as sub-01/sub-01. No two are alike, even without letter case."""
    taken, stems = set(), []
    for position, name in enumerate(names, 1):
        person, _, session = str(name).removeprefix("sub-").partition("_ses-")
        base, session = (re.sub("[^a-zA-Z0-9]", "", part)[:60] for part in (person, session))
        label, copy = base or str(position), 1
        while (label.lower(), session.lower()) in taken:
            copy += 1
            label = f"{base}n{copy}"
        taken.add((label.lower(), session.lower()))
        parts = [f"sub-{label}", f"ses-{session}"] if session else [f"sub-{label}"]
        stems.append("/".join([*parts, "_".join(parts)]))
    return stems


def is_report(path: Path) -> bool:
    """Whether tlsdl wrote this page."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b'name="generator" content="tlsdl' in file.read(4096)
