"""The commands export and match, for use beside other programs."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import tlsdl
from tlsdl.cli.options import Jobs, Out, Overwrite, Saved, existing
from tlsdl.cli.statistics import Units, UnitsOption

Format = StrEnum("Format", ["fsl"])
_NETWORKS = "A saved result, a MELODIC or GIFT folder, or an image of maps."


def export(
    folder: Saved,
    out: Out,
    to: Annotated[Format, typer.Option(help="The format.")] = Format.fsl,
    units: UnitsOption = Units.auto,
    n_jobs: Jobs = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a MELODIC folder for FSLeyes, and dual_regression's files for randomise, PALM and FSLNets."""
    result = tlsdl.load(folder)
    chosen: Any = units.value
    unit: Any = tlsdl.stats.common_units(result, chosen)[0]
    written = result.export(out, to.value, units=unit, overwrite=overwrite, n_jobs=n_jobs, progress=True)
    typer.echo(f"Wrote {written}. The subjects' maps are in units of: {unit}.")
    typer.echo("A design matrix must have its rows in the order of dual_regression/subjects.tsv.")


def match(
    a: Annotated[Path, typer.Argument(metavar="A", help=_NETWORKS, callback=existing, show_default=False)],
    b: Annotated[Path, typer.Argument(metavar="B", help="Another.", callback=existing, show_default=False)],
    out: Annotated[Path | None, typer.Option("--out", "-o", help="A folder for the tables and the figure.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Pair the networks of two results or images of maps, and show which split or merge."""
    from matplotlib.figure import Figure

    from tlsdl.plotting.matches import figure_size, plot_match
    from tlsdl.results.destination import Destination
    from tlsdl.results.tsv import write_table

    found = tlsdl.match(a, b)
    typer.echo(found)
    if out is None:
        return typer.echo("Give -o FOLDER to keep this table, and to get its figure.")
    table = found.table.drop(columns=["a_row", "b_row"])
    for side in "ab":
        table[f"{side}_number"] = (found.table[f"{side}_row"] + 1).astype("Int64").where(table[side].notna())
    with Destination(out, "match.json", overwrite) as destination, destination.staged({"a": a, "b": b}) as staging:
        write_table(staging / "match.tsv", table)
        write_table(staging / "correlations.tsv", found.correlations.reset_index(allow_duplicates=True, names="a"))
        figure = Figure(figure_size(found), layout="constrained")
        plot_match(found, ax=figure.subplots())
        figure.savefig(staging / "match.png", dpi=150)
    typer.echo(f"Wrote {destination.folder}.")
