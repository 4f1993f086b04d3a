"""The commands that work from a saved result."""

from pathlib import Path
from typing import Annotated

import typer

import tlsdl
from tlsdl.cli.options import Jobs, Out, Overwrite, Saved
from tlsdl.errors import InputError


def report(
    folder: Saved,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="The page to write; RESULT/report.html by default.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a file that is not a tlsdl report.")] = False,
) -> None:
    """Write the page on which to judge a saved result's networks and scans."""
    from tlsdl.results.layout import REPORT, is_report

    page = folder if out is None else out
    page = page / REPORT if page.is_dir() else page
    result = tlsdl.load(folder)
    if page.exists() and not is_report(page) and not overwrite:
        raise InputError(f"{page} exists and is not a tlsdl report. Choose another name, or give --overwrite.")
    typer.echo(f"Wrote {result.report(page)}.")


def denoise(
    folder: Saved,
    out: Out,
    runs: Annotated[
        list[Path] | None, typer.Argument(metavar="[RUN]...", help="By default, the runs that were fitted.")
    ] = None,
    noise: Annotated[
        list[str] | None,
        typer.Option(help="Components by name or by number from 1, as in 2,5,9; by default those marked as noise."),
    ] = None,
    aggressive: Annotated[
        bool, typer.Option("--aggressive", help="Also remove what the noise shares with the other components.")
    ] = False,
    n_jobs: Jobs = None,
    overwrite: Overwrite = False,
) -> None:
    """Write the runs with noise components regressed out, as fsl_regfilt does."""
    from tlsdl.results.selection import typed_rows

    result = tlsdl.load(folder)
    files = result.denoise(
        runs or None, typed_rows(result, noise or []) or None, out,
        aggressive=aggressive, overwrite=overwrite, n_jobs=n_jobs, progress=True,
    )  # fmt: skip
    typer.echo(f"Wrote {len(files)} denoised file{'s' * (len(files) != 1)} in {out}.")
