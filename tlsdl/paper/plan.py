"""What keeps the paper's methods fast and bounded on any cohort: a sample of voxels, and a few anchor subjects."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import partial
from numbers import Integral, Real
from typing import ClassVar, get_args

import numpy as np

from tlsdl.arrays import Array
from tlsdl.cohort import Cohort, Convergence, Scan
from tlsdl.errors import InputError
from tlsdl.paper.operators import Compressed

PAPER_FRAMES = 300  # Thresholds are stated for a run of this length whose mean square is 1, and scaled to others.
_SETTLED = 0.15  # Unit atoms that move this far correlate at 0.99 with what they were.


@dataclass(frozen=True)
class Settings:
    """What every one of the paper's methods takes.

    iterations : of each solver. As in the paper, all of them are run.
    sample_voxels : time courses are learned on at most this many voxels, and maps are then computed on all.
    base_subjects : at most this many subjects lend their atoms and maps to the others.
    """

    guided: ClassVar[bool] = False
    iterations: int = 30
    sample_voxels: int = 20_000
    base_subjects: int = 20

    def __post_init__(self) -> None:
        for field in fields(self):
            value, kinds = getattr(self, field.name), get_args(field.type) or (field.type,)
            if value is None and type(None) in kinds:
                continue
            if int in kinds:
                valid, wanted = isinstance(value, Integral) and int(value) >= 1, "a whole number from 1"
            elif float in kinds:
                valid, wanted = isinstance(value, Real) and 0 <= float(value) < np.inf, "a number from 0"
            else:
                valid, wanted = value in kinds, " or ".join(map(repr, kinds))
            if not valid or isinstance(value, bool):
                raise InputError(f"{field.name} must be {wanted}. It was {value!r}.")


@dataclass(frozen=True)
class Plan:
    """The voxels that solvers see, and the subjects whose results form a base, in an order set by their data."""

    sample: Array
    anchors: list[Scan]

    def run(self, scan: Scan) -> Compressed:
        """A subject's data on the sampled voxels."""
        Z = scan.scratch["sample"]
        return Compressed(np.ascontiguousarray(scan.cache["F"][:, : len(Z)]), Z)


@contextmanager
def planned(cohort: Cohort, settings: Settings, seed: int) -> Iterator[Plan]:
    """Shelve each subject's sample for as long as the block lasts."""
    sample = np.sort(np.random.default_rng(seed).permutation(cohort.n_voxels)[: settings.sample_voxels])
    order = np.argsort(list(cohort.map(partial(_shelve_sample, sample=sample), "Sampling voxels")))
    spread = np.linspace(0, len(order) - 1, min(settings.base_subjects, len(order))).round().astype(int)
    yield Plan(sample, [cohort.scans[index] for index in order[spread]])
    discard(cohort, "sample")


def _shelve_sample(scan: Scan, sample: Array) -> float:
    """Returns the first principal component's share of the variance, which ranks subjects however they are listed."""
    power = scan.cache["power"]
    rank = np.count_nonzero(power > 1e-6 * power[0])  # What lies below is the rounding of float32.
    scan.scratch["sample"] = scan.cache["F"][:, :rank].T.astype(np.float32) @ scan.cache["Y"].take(sample, 1)
    return float(power[0] / power.sum())


def discard(cohort: Cohort, *names: str) -> None:
    for scan in cohort.scans:
        for name in names:
            del scan.scratch[name]


def moments(scan: Scan) -> Array:
    """A rising number for each row of `Y`, equal between subjects for the same frame of the same run."""
    return (scan.run.astype(np.int64) << 32) + scan.frame


def outcome(changes: list[float]) -> Convergence:
    """From how far each iteration moved a solver's atoms."""
    return Convergence(changes[-1] < _SETTLED, changes, "Raise iterations, or lower K1.")
