"""swsDL: subject-wise sequential dictionary learning (Khalid and Nauman 2023)."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from tlsdl.cohort import Cohort, Decomposition
from tlsdl.compute.arrays import Array
from tlsdl.paper.operators import Solution
from tlsdl.paper.preset import Separation
from tlsdl.paper.sequential import sequential
from tlsdl.paper.stacking import Layer, Problem, decompose


@dataclass(frozen=True)
class SwsDL(Separation):
    """Each atom and map is a mixture of a few of the cohort's ssBSS results.

    lambda2 : the maps' sparsity.
    zeta : how many base atoms or maps are mixed. By default 24, or 1.2 K1 if that is more.
    start : the base's first atoms, as in the authors' code, or DCT atoms, as in the TLSDL paper.
    """

    name: ClassVar[str] = "swsdl"
    lambda2: float | None = None
    zeta: int | None = None
    start: Literal["base", "dct"] = "base"

    def __call__(self, cohort: Cohort, K1: int, seed: int) -> Decomposition:
        return decompose(cohort, K1, seed, self, self.separation, Layer("sequential layer", self._learn))

    def _learn(self, problem: Problem) -> tuple[Solution, Array]:
        penalty, zeta = problem.adaptive_penalty(self.lambda2, 16), self.zeta or max(24, round(1.2 * problem.K1))
        start = problem.start(self.start)
        return problem.from_base(sequential(problem.run, start, self.iterations, penalty, problem.base, zeta))
