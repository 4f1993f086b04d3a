"""Bring a result that an earlier release saved up to today's format, as it is loaded."""

from pathlib import Path
from typing import Any

import pandas as pd

from tlsdl.inputs.naming import find_names, numbering
from tlsdl.results.records import UNSTABLE_LEAD


def upgrade(description: dict[str, Any], tables: dict[str, pd.DataFrame]) -> list[str]:
    """Change the manifest's content and the tables in place, and return the subjects' names."""
    names = [subject["name"] for subject in description["subjects"]]
    if description["format_version"] < 2:  # Its priors counted components from 0.
        tables["priors"]["component"] += 1
    if description["format_version"] < 3:
        description["notes"] = [_note_record(text, tables["components"]) for text in description["notes"]]
        inputs = description["settings"].get("inputs", [])
        paths = [Path(person["files"][0][0]) for person in inputs if person["files"][0]]
        if _were_numbered(names, paths) and find_names(paths) != names:
            names = tables["quality"]["name"] = find_names(paths)
            for person, name in zip(inputs, names):
                person["name"] = name
            sentence = "The subjects were saved with numbers for names, and are now named by their paths."
            description["notes"].append({"text": sentence, "kind": "renamed"})
    return names


def _note_record(text: str, components: pd.DataFrame) -> dict[str, Any]:
    lead, _, names = text.partition(": ")
    if lead != UNSTABLE_LEAD:
        return {"text": text}
    rows = components.index[components["name"].isin(names.removesuffix(".").split(", "))]
    return {"text": text, "kind": "unstable", "components": rows, "lead": lead}


def _were_numbered(names: list[str], paths: list[Path]) -> bool:
    """People whom neither files nor the outermost folders told apart got numbers, which matched others' labels."""
    outermost = next((level for level in zip(*(path.parts for path in paths)) if len(set(level)) > 1), ())
    return names == numbering(len(paths)) and len(names) not in (len(set(outermost)), len({p.name for p in paths}))
