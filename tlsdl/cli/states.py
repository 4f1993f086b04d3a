"""The command dynamics."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import tlsdl
from tlsdl.cli.options import Jobs, Overwrite, Saved
from tlsdl.errors import InputError

Method = StrEnum("Method", ["hmm", "windows"])
STATES_FOLDER = "statistics/dynamics"


def dynamics(
    folder: Saved,
    n_states: Annotated[
        str, Option("--n-states", "--states", metavar="N|auto", help="auto gives one unless more are supported.")
    ] = "auto",
    method: Annotated[Method, Option(help="A hidden Markov model, or sliding windows and k-means.")] = Method.hmm,
    window: Annotated[int | None, Option(help="For windows, their width in frames; by default 44 s.")] = None,
    component: Annotated[
        list[str] | None, Option(help="Names, or numbers from 1, as in 2,5,9; by default all but the noise.")
    ] = None,
    random_state: Annotated[int, Option("--random-state", "--seed", help="The same seed gives the same states.")] = 0,
    output: Annotated[Path | None, Option("--out", "-o", help=f"By default RESULT/{STATES_FOLDER}.")] = None,
    n_jobs: Jobs = None,
    overwrite: Overwrite = False,
) -> None:
    """Find brain states: the patterns of connectivity between which the networks switch."""
    from tlsdl.plotting.states import write_state_figures
    from tlsdl.results.destination import Destination
    from tlsdl.results.selection import typed_rows
    from tlsdl.stats.states.files import MANIFEST, write_dynamics

    if n_states != "auto" and not n_states.isdecimal():
        raise InputError(f"--n-states is a whole number, or auto. It was {n_states!r}.")
    result = tlsdl.load(folder)
    options: dict[str, Any] = {
        "n_states": int(n_states) if n_states.isdecimal() else n_states,
        "method": method.value,
        "window": window,
        "components": component and list(result.components["name"][typed_rows(result, component)]),
        "random_state": random_state,
    }
    about = {"result": folder.resolve(), **options}
    with Destination(output or folder / STATES_FOLDER, MANIFEST, overwrite) as destination:
        found = tlsdl.stats.dynamics(result, **options, n_jobs=n_jobs, progress=True)
        with destination.staged(about) as staging:
            about |= write_dynamics(result, found, staging)
            write_state_figures(result, found, staging)
    typer.echo(f"{found}\nWrote {destination.folder}.")
