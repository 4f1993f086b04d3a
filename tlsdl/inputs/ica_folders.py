"""Where MELODIC and GIFT keep their group maps."""

import re
from pathlib import Path

from tlsdl.errors import InputError, listing
from tlsdl.inputs.sources import is_clutter

# Where the Melodic window puts the group's analysis, FEAT and FIX one run's, and ICA-AROMA its own.
_INNER_FOLDERS = ("groupmelodic.ica", "filtered_func_data.ica", "melodic.ica")
# The mean of everyone's maps, which GIFT displays; else the group ICA's own; else those of its only scan.
_GIFT_STEMS = ("mean_component_ica_s_all_", "agg__component_ica_", "sub01_component_ica_s1_")


def melodic_maps(folder: Path) -> list[Path]:
    """The image of components in a MELODIC folder, or in the one that `folder` holds; for GIFTI, each hemisphere's."""
    for place in folder, *(folder / name for name in _INNER_FOLDERS):
        for suffix in ".nii.gz", ".nii", ".img", ".dscalar.nii":
            if (path := place / f"melodic_IC{suffix}").is_symlink() or path.exists():
                return [path]
    return sorted(folder.glob("melodic*_IC.func.gii"))


def gift_maps(folder: Path) -> list[Path]:
    """One 4-D image, or an Analyze image for each component. Each name starts with the analysis's prefix."""
    files = sorted(path for path in (*folder.glob("*"), *folder.glob("*_files/*")) if not is_clutter(path))
    analyses: dict[str, list[Path]] = {}
    for stem in _GIFT_STEMS:
        found: dict[str, list[Path]] = {}
        for path in files:
            # GIFT may write a step's files in PREFIX_STEP_files/, and then leaves the prefix out of their names.
            name = re.sub("_(group_stats|scaling_components|ica)_files/", "_", path.relative_to(folder).as_posix())
            if parts := re.fullmatch(rf"(.*?)_?{stem}(\d*\.(?:nii|img)|\.nii\.gz|\.zip)", name):
                found.setdefault(parts[1], []).append(path)
        analyses = found | analyses
    if len(analyses) > 1:
        examples = listing((paths[0].name for paths in analyses.values()), 3)
        raise InputError(f"{folder} holds several GIFT analyses. Give one's image of maps instead: {examples}.")
    paths = next(iter(analyses.values()), [])
    images = [path for path in paths if path.suffix != ".zip"]
    if paths and not images:
        raise InputError(f"GIFT has zipped its maps. Unzip {paths[0]} where it is.")
    whole = [path for path in images if not re.search(r"\d\.\w+$", path.name)]
    return whole[:1] or images


def ica_maps(folder: Path) -> list[Path]:
    """The files of either program's maps, in the components' order; none if `folder` is no such output."""
    return melodic_maps(folder) or gift_maps(folder)
