"""Everything that the page needs from a subject, taken in one pass, and in a size that a large cohort can afford."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from tlsdl.compute.arrays import Array
from tlsdl.errors import InputError, listing
from tlsdl.plotting.views import View, relative
from tlsdl.quality import measures
from tlsdl.report.encoding import image_uri, packed
from tlsdl.results.records import ResultRecord, Subject
from tlsdl.stats.networks import has_own_courses, subject_connectivity

TILE = 104  # Pixels on each side of one person's small map...
TILES_ACROSS = 16  # ...and how many lie side by side in that person's sheet.
_LIMIT_SD = 6.0  # Time courses run off their plot here.

# What the whole cohort may take.
MOST_COURSE_BYTES = 5_000_000
MOST_TILES = 800
MOST_TRACE_POINTS = 400_000
_MOST_SHEETS = 24


@dataclass(frozen=True)
class SubjectSummary:
    amplitudes: Array
    similarity: Array
    power: Array
    t_r: float | None
    connectivity: Array  # Full below the diagonal, partial above.
    task: dict[str, Array]
    motion: Array
    mean_motion: float
    screened: bool  # Whether the method looked for outliers.
    drawn: dict[str, Any]  # For the page's script.


class Summariser:
    """Call it with a subject's position. `keys` has the view in which each network is compared between people."""

    def __init__(self, result: ResultRecord, keys: list[View], chosen: list[int] | None) -> None:
        self._subjects, self._group, self._raw = result.subjects, result.group, not has_own_courses(result)
        self._keys = [key.shrunk(TILE) for key in keys]
        quality = result.quality.reset_index(drop=True)
        self.with_courses = _choose(quality, MOST_COURSE_BYTES // (2 * len(keys) * quality["frames"].max()))
        self.with_maps = _choose(quality.loc[self.with_courses], min(MOST_TILES // len(keys), _MOST_SHEETS))
        if chosen is not None:
            self.with_maps, self.with_courses = chosen, sorted({*self.with_courses, *chosen})
        self._points = max(MOST_TRACE_POINTS // len(quality), 50)

    def __call__(self, index: int) -> SubjectSummary:
        subject = self._subjects[index]
        drawn = self._traces(subject)
        if index in self.with_courses:
            drawn |= _courses(subject)
        if index in self.with_maps:
            drawn["sheets"] = {"raw": self._sheet(subject.raw_maps), "denoised": self._sheet(subject.maps)}
        full, partial = (subject_connectivity(subject, kind, self._raw) for kind in ("full", "partial"))
        return SubjectSummary(
            amplitudes=np.where(subject.present, subject.amplitudes, np.nan),
            similarity=measures.similarity(subject, self._group),
            power=measures.power(subject),
            t_r=subject.t_r,
            connectivity=(np.tril(full, -1) + np.triu(partial, 1)).astype(np.float32),
            task=measures.condition_correlations(subject),
            motion=measures.motion_correlation(subject),
            mean_motion=pd.Series(measures.head_motion(subject)).mean(),
            screened=subject.outliers is not None,
            drawn=drawn,
        )

    def _traces(self, subject: Subject) -> dict[str, Any]:
        """Where frames are too many, each point is the largest of `pool` frames, so that no spike is lost."""
        frames, motion = subject.frames, measures.head_motion(subject)
        pool = -(-len(frames) // self._points)

        def pooled(values: Array) -> dict[str, Any]:
            return packed(np.fmax.reduceat(np.asarray(values, float), np.arange(0, len(frames), pool)))

        return {
            "frames": len(frames),
            "t_r": subject.t_r,
            "runs": measures.run_starts(subject).tolist(),
            "pool": pool,
            "dvars": pooled(measures.dvars(subject)),
            "motion": pooled(motion) if np.isfinite(motion).any() else None,
            "flags": pooled(np.where(frames["outlier"], 1, np.where(frames["censored"], 0.5, 0))),
        }

    def _sheet(self, maps: Array) -> str:
        sheet = np.zeros((-(-len(maps) // TILES_ACROSS) * TILE, min(len(maps), TILES_ACROSS) * TILE, 4), np.uint8)
        for number, (key, row) in enumerate(zip(self._keys, maps)):
            height, width = key.ground.shape
            y, x = np.multiply(divmod(number, TILES_ACROSS), TILE) + (TILE - np.array([height, width])) // 2
            sheet[y : y + height, x : x + width] = key.paint(relative(row)[0])
        return image_uri(sheet, 72)


def _courses(subject: Subject) -> dict[str, Any]:
    censored = subject.frames["censored"].to_numpy()
    blocks, design = measures.task_blocks(subject), subject.design
    regressors = {} if blocks or design is None else {name: packed(design[name].to_numpy()) for name in design}
    return {
        "raw": pack_courses(np.where(censored[:, None], np.nan, subject.raw_time_courses)),
        "denoised": pack_courses(np.where(censored[:, None], np.nan, subject.time_courses)),
        "blocks": [(name, spans.round(1).tolist()) for name, spans in blocks.items()],
        "regressors": list(regressors.items()),
    }


def pack_courses(courses: Array) -> dict[str, Any]:
    return packed(courses.T, _LIMIT_SD)


def subject_positions(result: ResultRecord, subjects: Any) -> list[int]:
    """Where the subjects with these names, with or without sub-, or at these positions from 0 are in the result."""
    names, positions = result.subjects.names, set()
    known: dict[Any, int] = {name.removeprefix("sub-"): at for at, name in enumerate(names)}
    known |= {f"sub-{name}": at for at, name in enumerate(names)} | {name: at for at, name in enumerate(names)}
    known |= {at: at for at in range(len(names))}
    for subject in [subjects] if isinstance(subjects, str | Integral) else subjects:
        if subject not in known:
            raise InputError(f"There is no subject {subject!r}. The names are {listing(names)}.")
        positions.add(known[subject])
    return sorted(positions)


def _choose(quality: pd.DataFrame, room: int) -> list[int]:
    """Scans with a warning take up to half the room. The rest are spread from the worst explained to the best."""
    room, ranked = max(int(room), 1), quality.sort_values("variance_explained")
    warned = ranked.index[ranked["warning"].to_numpy(bool)][: room // 2]
    others = ranked.index.drop(warned)
    spread = np.linspace(0, len(others) - 1, min(room - len(warned), len(others))).round().astype(int)
    return sorted([*warned, *others[spread]])
