"""Run solvers on every subject, layer upon layer, each on the stacked results of the layer below."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from tlsdl.cohort import Cohort, Decomposition, Scan, time_index
from tlsdl.compute.arrays import Array, lengths, unit
from tlsdl.errors import InputError
from tlsdl.paper.group import group_step
from tlsdl.paper.operators import Base, Compressed, Solution, StoredSolution, dct_atoms
from tlsdl.paper.plan import PAPER_FRAMES, Plan, Settings, outcome, planned


@dataclass(frozen=True)
class Problem:
    """One subject's task in one layer. Its base is made from `below`, everyone's solutions in the layer before."""

    scan: Scan
    plan: Plan
    K1: int
    seed: int
    below: list[StoredSolution]
    templates: Array | None
    regressors: Array | None

    @cached_property
    def run(self) -> Compressed:
        return self.plan.run(self.scan)

    @property
    def frames(self) -> int:
        return len(self.scan.frame)

    @property
    def length(self) -> float:
        """The run's length over the paper's. Signal in `dᵀY` grows with its square root."""
        return self.frames / PAPER_FRAMES

    def soft_penalty(self, given: float | None, simulation: float) -> float:
        """The λ of `soft(x, λ/2)` for this run. By default that of the paper's simulation, or more in noise."""
        return max(simulation * self.length**0.5, 2 * self._noise) if given is None else given * self.length**0.5

    def adaptive_penalty(self, given: float | None, simulation: float) -> float:
        """The same for `ada(x, λ)`, which keeps values above `√(λ/2)`."""
        return max(simulation * self.length, 2 * self._noise**2) if given is None else given * self.length

    @property
    def _noise(self) -> float:
        """Twice the root mean square over voxels of the strongest principal component that K1 leaves out."""
        return 2 * float(self.scan.eigenvalues[self.K1] / np.count_nonzero(self.scan.voxel_scale)) ** 0.5

    @property
    def lenders(self) -> list[Scan]:
        """The subject itself, and then the anchors."""
        return [self.scan, *(scan for scan in self.plan.anchors if scan.index != self.scan.index)]

    @cached_property
    def base(self) -> Base:
        """The lenders' atoms and sampled maps, with the priors in front."""
        atoms = [self._on_own_frames(lender) for lender in self.lenders]
        maps = [self.below[lender.index].sample.load() for lender in self.lenders]
        if self.regressors is not None:
            atoms.insert(0, self.regressors)
        if self._priors is not None:
            maps.insert(0, self._priors[:, self.plan.sample])
        return Base(unit(np.hstack(atoms)), np.vstack(maps))

    def start(self, kind: str) -> Array:
        """K1 atoms: DCT atoms ("dct"), or the base's first ("base"), and DCT atoms where it has too few."""
        cosines = dct_atoms(self.frames, self.K1)
        return cosines if kind == "dct" else np.hstack([self.base.Dq, cosines])[:, : self.K1]

    def from_base(self, solution: Solution) -> tuple[Solution, Array]:
        """The solution, and its maps on all voxels, as the same mixture of the lenders' whole maps."""
        blocks = [self.below[lender.index].maps.load() for lender in self.lenders]
        if self._priors is not None:
            blocks.insert(0, self._priors)
        parts = np.split(solution.recipe.astype(np.float32), np.cumsum([len(block) for block in blocks[:-1]]), 1)
        maps = np.zeros((len(solution.X), blocks[0].shape[1]), np.float32)
        for part, block in zip(parts, blocks):
            maps += part @ block
        return solution, maps

    @cached_property
    def _priors(self) -> Array | None:
        """Base maps compete by their products with a map, so templates get the length of the subject's longest."""
        if self.templates is None:
            return None
        longest = lengths(self.below[self.scan.index].maps.load()).max()
        return (unit(self.templates, 1) * longest).astype(np.float32)

    def _on_own_frames(self, lender: Scan) -> Array:
        """A lender's atoms at this subject's frames, and 0 at those that it lacks."""
        theirs = self.below[lender.index].atoms.load()
        own_times, their_times = time_index([self.scan, lender])
        _, here, there = np.intersect1d(own_times, their_times, assume_unique=True, return_indices=True)
        atoms = np.zeros((self.frames, theirs.shape[1]))
        atoms[here] = theirs[there]
        return atoms


class Layer(NamedTuple):
    """`solve` returns a subject's solution and its maps on all voxels. With `priors`, they lead its base."""

    name: str
    solve: Callable[[Problem], tuple[Solution, Array]]
    priors: bool = False


def decompose(cohort: Cohort, K1: int, seed: int, settings: Settings, *layers: Layer) -> Decomposition:
    """Run the layers in turn, then match the last one's components across subjects and extract the group's."""
    convergence, below = {}, list[StoredSolution]()
    with planned(cohort, settings, seed) as plan:
        for layer in layers:
            templates = cohort.templates if layer.priors else None
            task = partial(_solve, layer=layer, plan=plan, K1=K1, seed=seed, below=below, templates=templates)
            solutions = list(cohort.map(task, layer.name[0].upper() + layer.name[1:]))
            convergence[layer.name] = outcome(np.mean([solution.changes for solution in solutions], 0).tolist())
            for solution in below:
                solution.free()
            below = solutions
    return group_step(cohort, plan, below, K1, convergence)


def _solve(
    scan: Scan, layer: Layer, plan: Plan, K1: int, seed: int, below: list[StoredSolution], templates: Array | None
) -> StoredSolution:
    regressors = scan.regressors if layer.priors else None
    solution, maps = layer.solve(Problem(scan, plan, K1, seed, below, templates, regressors))
    if not solution.X.any():
        raise InputError(f"The {layer.name} left every map of subject {scan.index + 1} empty. Lower its sparsity.")
    outliers = None if solution.outliers is None else scan.store(solution.outliers)
    return StoredSolution(scan.store(solution.D), scan.store(solution.X), scan.store(maps), outliers, solution.changes)
