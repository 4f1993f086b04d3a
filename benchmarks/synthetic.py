"""Every method on simulated cohorts, as in the paper's experiments: python -m benchmarks.synthetic --rho 3..21."""

from itertools import product
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from benchmarks.sweep.figures import draw
from benchmarks.sweep.methods import choose
from benchmarks.sweep.running import Case, run
from benchmarks.sweep.tables import tables
from simulation import SCENARIOS
from tlsdl.cli.options import split
from tlsdl.errors import InputError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def main(
    rho: Annotated[str, typer.Option(help="Overlaps: a list such as 6,12, or a range in steps of 3.")] = "3..21",
    noise: Annotated[str, typer.Option(help="Variances of the time courses' noise.")] = "0.6,0.9,1.2",
    trials: Annotated[int, typer.Option(min=1, help="Cohorts for each overlap and noise; the paper has 30.")] = 1,
    methods: Annotated[
        str, typer.Option(help="Names; all, presets, baselines or controls; or module:function.")
    ] = "all",
    scenario: Annotated[str, typer.Option(help=f"all, or any of {', '.join(SCENARIOS)}.")] = "paper",
    jobs: Annotated[int, typer.Option(help="Cohorts to fit at once; -1 for one on each core.")] = -1,
    out: Annotated[Path, typer.Option("--out", "-o", help="The folder to write.")] = Path("results/synthetic"),
    rerun: Annotated[str, typer.Option(help="Methods whose earlier scores are out of date.")] = "",
    figures: Annotated[bool, typer.Option(help="Draw the paper's Figures 3 to 6.")] = True,
) -> None:
    """Score methods against the truth. Writes scores.csv, tables.md and figures, and reuses scores already there."""
    try:
        scenarios = list(SCENARIOS) if scenario == "all" else split([scenario])
        if unknown := [name for name in scenarios if name not in SCENARIOS]:
            raise InputError(f"No scenario is named {unknown[0]!r}. Choose from {', '.join(SCENARIOS)}.")
        grid = product(range(trials), scenarios, numbers("--rho", rho, step=3), numbers("--noise", noise, step=0.3))
        cases = [Case(name, overlap, variance, trial) for trial, name, overlap, variance in dict.fromkeys(grid)]
        chosen, stale = choose(split([methods])), choose(split([rerun]))
        if not cases or not chosen or not jobs:
            raise InputError("There is nothing to run: give at least one scenario, method and job.")
        if unused := [name for name in stale if name not in chosen]:
            raise InputError(f"--rerun names {unused[0]}, which is not among --methods.")
    except InputError as error:
        raise typer.BadParameter(str(error)) from error
    scores = run(cases, chosen, out / "scores.csv", jobs, stale)
    text = tables(scores)
    (out / "tables.md").write_text(text, encoding="utf-8")
    print(text)
    if figures:
        draw(scores, out, jobs)
    print(f"Written to {out}")


def numbers(option: str, text: str, step: float) -> list[float]:
    """Positive numbers between commas, where `first..last` stands for a range."""
    values: list[float] = []
    for part in text.split(","):
        first, _, last = part.partition("..")
        try:
            span = np.arange(float(first), float(last or first) + 1e-9, step).round(9).tolist()
        except ValueError:
            span = []
        if not span or span[0] <= 0:
            raise InputError(f"{option} takes numbers above 0, as in 6,12 or 3..21. It was {text!r}.")
        values += span
    return values


if __name__ == "__main__":
    app()
