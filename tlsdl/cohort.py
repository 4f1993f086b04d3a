"""What a method is given and what it gives back. Everything here is arrays."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, TypeVar

from scipy.sparse import csr_array

from tlsdl.arrays import Array

Item = TypeVar("Item")
Value = TypeVar("Value")


class Shelf(Protocol):
    """Named arrays, in memory or on disk. What it gives back is read-only."""

    def __getitem__(self, name: str) -> Array: ...
    def __setitem__(self, name: str, array: Array) -> None: ...
    def __delitem__(self, name: str) -> None: ...
    def __contains__(self, name: object) -> bool: ...


class Mapper(Protocol):
    """Runs a task on each item, on threads or a cluster, and yields the values in order, a few in memory at a time."""

    def map(self, task: Callable[[Item], Value], items: Iterable[Item], label: str) -> Iterator[Value]: ...


@dataclass(frozen=True)
class Scan:
    """One subject's cleaned runs, end to end, without dummy and censored frames.

    `cache` does not depend on the method or K1, and outlives the fit in a work folder. It holds

    - `Y`: frames × voxels, float32, centred in each run. Its mean square over the usable voxels is 1.
    - `scale`: for each voxel, the factor that takes `Y` back to the data's units; 0 where the voxel is unusable.
    - `F`, `power`: all eigenvectors (columns) and eigenvalues of `Y Yᵀ`, largest first, in float64. For a whole brain,
      that matrix is estimated from a part of the voxels.
    - `dvars`: each frame's root mean square difference from the frame before, in `Y`; 0 at a run's start.
    - `unsettled`: for each frame, whether it came before the signal settled, and was regressed out.

    `scratch` is for this fit's own large arrays.
    """

    index: int
    cache: Shelf
    scratch: Shelf
    run: Array  # For each row of Y, the run that it is from, counted from 0...
    frame: Array  # ...and its frame number in that run's file.
    dof: int  # Rows of Y, less what cleaning regressed out.
    t_r: float | None = None
    regressors: Array | None = None  # Temporal priors T, frames × conditions, cleaned like Y.


@dataclass(frozen=True)
class Cohort:
    """All subjects, on the same voxels."""

    scans: Sequence[Scan]
    n_voxels: int
    neighbours: csr_array | None  # Symmetric, 1 for two voxels that touch; None where the geometry is unknown.
    workers: Mapper
    templates: Array | None = None  # Spatial priors S, templates × voxels.

    def map(self, task: Callable[[Scan], Value], label: str) -> Iterator[Value]:
        """Run `task` on every scan. For a cluster it must be a module's function, or a `partial` of one."""
        return self.workers.map(task, self.scans, label)


@dataclass(frozen=True)
class Estimate:
    """One subject's networks in the units of its `Y`, row k matching the group's row k, in any scale."""

    maps: Array  # K × voxels; a row of zeros for a network that the subject lacks.
    time_courses: Array  # Frames × K.
    outliers: Array | None = None  # Ψ, frames × K, in the scale of time_courses.
    flagged: Array | None = None  # A boolean for each frame.
    raw_time_courses: Array | None = None  # By default, Y regressed on `maps`.
    raw_maps: Array | None = None  # Y regressed on those, without the flagged frames, if the method has done that.


@dataclass(frozen=True)
class Convergence:
    """How one solver ended. `history` has a value for each iteration, and `advice` says what to change."""

    converged: bool
    history: list[float]
    advice: str = ""


@dataclass(frozen=True)
class Decomposition:
    """A method's answer, with at most K1 components, in any order, sign and scale."""

    maps: Array  # The group's sparse maps, K × voxels.
    dense_maps: Array  # The same before thresholding.
    estimate: Callable[[Scan], Estimate]  # Called once for each scan, on the workers.
    time_courses: Array | None = None  # The group's; by default the subjects' mean, where they share timing.
    convergence: dict[str, Convergence] = field(default_factory=dict)
    learned: dict[str, Any] = field(default_factory=dict)  # Settings chosen from the data, fit for JSON.
    stability: Array | None = None  # For each component: 0 is what noise reaches, 1 is exact agreement.


class Method(Protocol):
    """A frozen dataclass whose fields are the method's settings. One that ignores priors sets `guided = False`."""

    name: ClassVar[str]
    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __call__(self, cohort: Cohort, K1: int, seed: int) -> Decomposition: ...
