"""What a reader should look at first: the fit's own notes, and what the page's measures add to them."""

import re
from typing import NamedTuple

import pandas as pd

from tlsdl.results.records import Result

_MOTION = 0.4
_LOST_FRAMES = 0.25
_MISPLACED = 0.7  # Of the median noise match.
_MISPLACED_WARNING = "This scan is not noisy where the others are. It may be flipped or misregistered."


class Concern(NamedTuple):
    text: str
    page: str = ""  # "network" or "subject", where `links` lead.
    links: tuple[tuple[int, str], ...] = ()  # Positions and names.


def scan_warnings(people: pd.DataFrame) -> pd.Series:
    """The fit's warning for each scan, or failing that the page's own."""
    misplaced = people["noise_match"] < _MISPLACED * people["noise_match"].median()
    return people["warning"].mask(misplaced & (people["warning"] == ""), _MISPLACED_WARNING)


def needs_attention(result: Result, networks: pd.DataFrame, people: pd.DataFrame) -> list[Concern]:
    lost = (people["censored"] + people["outliers"]) / people["frames"]
    found = [
        (
            "These scans are not noisy where the others are, so they may be flipped or misregistered:",
            "subject",
            people["warning"] == _MISPLACED_WARNING,
        ),
        (f"More than {_LOST_FRAMES:.0%} of the frames are censored or outliers in", "subject", lost > _LOST_FRAMES),
        (
            f"These networks jump when the head moves (r above {_MOTION}), so they may be artefacts:",
            "network",
            networks["motion"] > _MOTION,
        ),
    ]
    names = {"subject": people["name"], "network": networks["name"]}
    warned = people[people["warning"] != ""]
    return [Concern(note, "subject", _scans_named(note, warned)) for note in result.notes] + [
        Concern(text, page, tuple(names[page][chosen].items())) for text, page, chosen in found if chosen.any()
    ]


def _scans_named(note: str, warned: pd.DataFrame) -> tuple[tuple[int, str], ...]:
    return tuple(
        (position, f"See {name}")
        for position, name, warning in warned[["name", "warning"]].itertuples()
        if warning in note and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", note)
    )
