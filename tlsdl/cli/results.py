"""The commands that work from a saved result, or from another program's maps."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import tlsdl
from tlsdl.cli.options import Jobs, Out, Overwrite, Saved, split
from tlsdl.errors import InputError

_NOISE = "Names or numbers from 1, as in 2,5,9; auto, for artefact scores above 0.5; or a marks, FIX or AROMA file."


def report(
    folder: Saved,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="The page to write; RESULT/report.html by default.")
    ] = None,
    subjects: Annotated[
        list[str] | None,
        typer.Option(help="Whose maps the page holds, as in 01,07; by default those with a warning, and some others."),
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
    known = result.subjects.names  # A name may hold a comma.
    names = subjects and [name for value in subjects for name in ([value] if value in known else split([value]) or [])]
    typer.echo(f"Wrote {result.report(page, subjects=names)}.")


Fit = Annotated[
    str | None, typer.Option(metavar="ID", help="Stop unless the result is this fit. The report's commands give it.")
]


def denoise(
    folder: Saved,
    out: Out,
    runs: Annotated[
        list[Path] | None, typer.Argument(metavar="[RUN]...", help="By default, the runs that were fitted.")
    ] = None,
    noise: Annotated[list[str] | None, typer.Option(help=f"{_NOISE} By default those marked as noise.")] = None,
    aggressive: Annotated[
        bool, typer.Option("--aggressive", help="Also remove what the noise shares with the other components.")
    ] = False,
    fit: Fit = None,
    n_jobs: Jobs = None,
    overwrite: Overwrite = False,
) -> None:
    """Write the runs with noise components regressed out, as fsl_regfilt does."""
    from tlsdl.results.selection import typed_noise

    result = _load(folder, fit)
    rows = typed_noise(result, noise) if noise else result.components.index[result.components["noise"]].tolist()
    files = result.denoise(
        runs or None, rows or ("none" if noise else None), out,
        aggressive=aggressive, overwrite=overwrite, n_jobs=n_jobs, progress=True,
    )  # fmt: skip
    if rows:
        typer.echo(f"Removed: {', '.join(result.components['name'][rows])}.")
    typer.echo(f"Wrote {len(files)} denoised file{'s' * (len(files) != 1)} in {out}.")


def label(
    sources: Annotated[
        list[Path],
        typer.Argument(
            metavar="RESULT | MAPS...", help="A saved result, or maps such as melodic_IC.nii.gz.", show_default=False
        ),
    ],
    templates: Annotated[
        list[Path] | None, typer.Option(help="An image of templates. May be repeated.", rich_help_panel="A result")
    ] = None,
    task: Annotated[
        bool, typer.Option(help="Try the conditions of the fit's events too.", rich_help_panel="A result")
    ] = True,
    noise: Annotated[
        list[str] | None,
        typer.Option(help=f"Mark these as noise, and no others. {_NOISE} Or none.", rich_help_panel="A result"),
    ] = None,
    fit: Fit = None,
    time_courses: Annotated[
        list[Path] | None, typer.Option(help="Such as melodic_mix. May be repeated.", rich_help_panel="Maps")
    ] = None,
    t_r: Annotated[float | None, typer.Option("--t-r", "--tr", help="In seconds.", rich_help_panel="Maps")] = None,
    mask: Annotated[Path | None, typer.Option(help="The brain, for native space.", rich_help_panel="Maps")] = None,
    mean_image: Annotated[Path | None, typer.Option(help="The runs' mean, likewise.", rich_help_panel="Maps")] = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="Write the table to this TSV file.", rich_help_panel="Maps")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace that file.", rich_help_panel="Maps")] = False,
) -> None:
    """Name networks, find artefacts and mark noise: in a saved result, which is updated, or in any image of maps."""
    from tlsdl.results.tsv import write_table

    is_result = len(sources) == 1 and (sources[0].is_dir() or not (sources[0].exists() or sources[0].suffix))
    for_maps = {"--time-courses": time_courses, "--t-r": t_r, "--mask": mask, "--mean-image": mean_image, "--out": out}
    for option, value in (
        for_maps if is_result else {"--templates": templates, "--noise": noise, "--fit": fit}
    ).items():
        if value is not None:
            raise InputError(f"{option} is for {'an image of maps' if is_result else 'a saved result'}. Leave it out.")
    if is_result:
        return _label_result(sources[0], templates, task, noise, fit)
    if out is not None and out.exists() and not overwrite:
        raise InputError(f"{out} exists. Choose another name, or give --overwrite.")
    table = tlsdl.describe(sources, time_courses, t_r, mask=mask, mean_image=mean_image)
    table.insert(0, "number", table.index + 1)
    _show(table)
    if out is not None:
        out.parent.mkdir(parents=True, exist_ok=True)
        write_table(out, table)
        typer.echo(f"Wrote {out}.")


def _label_result(
    folder: Path, templates: list[Path] | None, task: bool, noise: list[str] | None, fit: str | None
) -> None:
    from tlsdl.quality.description import why_no_systems
    from tlsdl.report import write_report
    from tlsdl.results.layout import REPORT
    from tlsdl.results.relabelling import save_labels
    from tlsdl.results.saving import counted_from_one
    from tlsdl.results.selection import typed_noise

    result = _load(folder, fit)
    priors = result.label(templates, task=task)
    if noise:
        result.label(task=False, noise=typed_noise(result, noise))
    # Results in formats 1 and 2 lack checks that `Result.report` adds.
    page = (
        partial(write_report, result, earlier=folder.expanduser() / REPORT)
        if "noise_match" in result.quality
        else result.report
    )
    save_labels(result, folder, page)
    _show(result.components.assign(number=result.components.index + 1))
    if reason := why_no_systems(result):
        typer.echo(reason)
    if len(priors):
        typer.echo(f"\n{counted_from_one(priors).round(2).to_string(index=False)}")


def _load(folder: Path, fit: str | None) -> "tlsdl.Result":
    result = tlsdl.load(folder)
    if fit is not None and fit != result.fingerprint:
        raise InputError(f"{folder} holds another fit than {fit}, with other components. Use its own report.")
    return result


def _show(table: Any) -> None:
    """A line for each component, with the reason only for a likely artefact."""
    from tlsdl.results.selection import likely_artefacts

    systems = table["system_detail"].fillna(table["system"]).fillna("")
    reasons = table["artefact_reason"].where(likely_artefacts(table), "")
    marks = ["noise" * marked for marked in table.get("noise", [False] * len(table))]
    rows = zip(table["number"], table["name"], systems, table["artefact"].map("{:.2f}".format), marks, reasons)
    lines = [("number", "name", "system", "artefact", "", ""), *(tuple(map(str, row)) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    for line in lines:
        typer.echo("  ".join(cell.ljust(width) for cell, width in zip(line, widths) if width).rstrip())
