"""The tables of docs/benchmark-states.md.

python -m benchmarks.states [accuracy] [stationary] [comparisons] [real] [hmmlearn] [scale]
"""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.markdown import markdown
from benchmarks.real_scores import DATA
from benchmarks.states import real, simulated, speed
from simulation.switching import Switching
from tlsdl import stats

Rows = Iterator[list[str]]


def _seeds(args: argparse.Namespace, count: int) -> range:
    return range(args.seed, args.seed + max(round(count * args.share), 1))


def _accuracy(args: argparse.Namespace) -> Rows:
    yield ["Cohort", "Default", "Windows (best width)", "Ratio", "`auto` is right"]
    for place, (name, design) in enumerate(simulated.SWITCHING.items()):
        yield [name, *simulated.accuracy(design, _seeds(args, 10 if place else 30))]


def _stationary(args: argparse.Namespace) -> Rows:
    yield ["Stationary cohort", "More than one state"]
    kinds = [(simulated.STATIONARY, 200), (simulated.STATIONARY_FITTED, 40)]
    if (args.data / "hcp_parcels").exists():
        runs = real.parcels(args.data)
        kinds += [
            ({"HCP's networks, phase-randomised": partial(real.randomised_networks, result=real.fit(runs))}, 100),
            ({"Fitted: HCP's parcels, phase-randomised": partial(real.randomised_parcels, runs=runs)}, 40),
        ]
    for designs, count in kinds:
        for name, make in designs.items():
            seeds = _seeds(args, count // 4 if "100 people" in name else count)
            found = simulated.false_states(make, seeds)
            yield [name, f"{found} of {len(seeds)} ({found / len(seeds):.1%})"]


def _comparisons(args: argparse.Namespace) -> Rows:
    yield ["The groups differ in", "Studies", "Occupancy", "Dwell"]
    for difference in (*simulated.GROUP_DIFFERENCES, "occupancy"):
        seeds = _seeds(args, 50 if difference == "occupancy" else 400)
        rates = np.mean(list(simulated.rejections(difference, seeds)), 0)
        yield [difference, str(len(seeds)), *(f"{rate:.3f}" for rate in rates)]


def _real(args: argparse.Namespace) -> Rows:
    result = real.fit(real.parcels(args.data))
    found = stats.dynamics(result, n_jobs=1)
    rows, columns = np.triu_indices(real.NETWORKS, 1)
    print(
        found, found.support, f"Mean |r| in each state: {np.nanmean(abs(found.states[:, rows, columns]), 1)}", sep="\n"
    )
    print("States with other seeds:", [stats.dynamics(result, random_state=n, n_jobs=1).n_states for n in range(1, 5)])
    yield ["Data", "Method", "States", "Halves of the people", "Halves of the scans", "Each person's occupancy"]
    for name, data in {"Real": result, "Phase-randomised": real.randomised_networks(args.seed, result)}.items():
        for method, count in dict.fromkeys([("hmm", 2), ("hmm", found.n_states), ("windows", found.n_states)]):
            yield [name, method, str(count), *(f"{r:.2f}" for _, r in real.recurrence(data, count, method, args.seed))]


def _hmmlearn(args: argparse.Namespace) -> Rows:
    speed.warm_up()
    yield ["People × frames × networks, states", "Method", "CPU seconds", "Times tlsdl's", "Wrong frames"]
    small, medium, large = (
        Switching(),
        Switching(4, 25, 100, 1200, coupling=0.4),
        Switching(5, 50, 100, 1200, coupling=0.3),
    )
    for design, count in (small, 10), (medium, 2), (large, 1):
        size = f"{design.subjects} × {design.frames} × {design.networks}, {design.states}"
        yield from ([size, *row] for row in speed.against_hmmlearn(design, _seeds(args, count)))


def _scale(args: argparse.Namespace) -> Rows:
    speed.warm_up()
    yield ["People", "`n_states`", "Found", "CPU seconds", "Peak GB", "Wrong frames"]
    for people in (max(round(count * args.share), 1) for count in (250, 500, 1000)):
        for n_states in 5, "auto":
            yield [str(people), str(n_states), *speed.scaling(people, n_states, args.seed)]


TABLES = {task.__name__[1:]: task for task in (_accuracy, _stationary, _comparisons, _real, _hmmlearn, _scale)}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="+", choices=TABLES)
    parser.add_argument("--seed", type=int, default=2000, help="the first; those below 2000 were used for design")
    parser.add_argument("--share", type=float, default=1, help="of the usual number of cohorts, or of people")
    parser.add_argument("--data", type=Path, default=DATA, help="the folder with hcp_parcels/")
    args = parser.parse_args(arguments)
    for name in args.tables:
        header, *rows = TABLES[name](args)
        print(markdown(header, rows), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
