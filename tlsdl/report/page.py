"""Gather what the page shows, and write it."""

from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from tlsdl.compute.arrays import Array
from tlsdl.compute.workers import Workers
from tlsdl.errors import InputError
from tlsdl.notes import as_note
from tlsdl.plotting import colours
from tlsdl.plotting.scenes import Scene, scene_of
from tlsdl.plotting.views import View, compose, relative
from tlsdl.quality import measures
from tlsdl.report.encoding import figure, packed, rounded
from tlsdl.report.methods import describe_methods, list_settings
from tlsdl.report.summaries import TILE, TILES_ACROSS, SubjectSummary, Summariser, pack_courses, subject_positions
from tlsdl.results.records import ResultRecord
from tlsdl.stats.networks import common_units
from tlsdl.version import __version__


class _MapFigures(NamedTuple):
    best_views: dict[str, Any]
    axial_views: dict[str, Any] | None
    key: View
    end: float  # Of the colour scale, in the data's units.
    place: Array | None  # Of the peak, in mm.


def write_report(result: ResultRecord, path: str | PathLike[str], subjects: Any = None) -> Path:
    """Write the page to `path`, or to report.html in it if it is a folder. An earlier file is replaced at once."""
    path = Path(path).expanduser()
    path = path / "report.html" if path.is_dir() else path
    if path.exists() and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path} is not a web page, so the report will not replace it. Give a name ending in .html.")
    page = _render(result, None if subjects is None else subject_positions(result, subjects))
    unfinished = path.with_name(f".tlsdl-{uuid4().hex}.html")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            unfinished.write_text(page, encoding="utf-8", errors="replace")
            unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    return path


def template(name: str) -> Template:
    """One of the pages in assets/, which escapes all text."""
    templates = Environment(
        loader=PackageLoader("tlsdl.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return templates.get_template(name)


def _render(result: ResultRecord, chosen: list[int] | None) -> str:
    scene = scene_of(result.space)
    with Workers(result.settings.get("n_jobs")) as workers:
        figures = list(workers.map(partial(_draw_map, scene), result.group.maps, "Maps"))
        summariser = Summariser(result, [drawn.key for drawn in figures], chosen)
        workers.item_bytes = 5 * result.group.maps.nbytes
        summaries = list(workers.map(summariser, range(len(result.subjects)), "Subjects"))
    networks = _network_table(result, summaries)
    people = result.quality.reset_index(drop=True).assign(
        motion=[summary.mean_motion for summary in summaries],
        screened=[summary.screened for summary in summaries],
        networks=[np.isfinite(summary.amplitudes).sum() for summary in summaries],
    )
    return template("report.html.j2").render(
        result=result,
        version=__version__,
        legend=scene.legend,
        map_scale=", ".join(f"#{bytes(colour).hex()}" for colour in colours.map_scale()[np.r_[:127:9, 128:255:9]]),
        colours=colours,
        networks=networks,
        several_conditions=len({name for summary in summaries for name in summary.task}) > 1,
        figures=figures,
        people=people,
        summariser=summariser,
        attention=list(map(as_note, result.notes)),
        positions={name: position for position, name in enumerate(result.subjects.names)},
        methods=describe_methods(result),
        settings=list_settings(result),
        data=_script_data(result, networks, people, figures, summaries),
    )


def _draw_map(scene: Scene, values: Array) -> _MapFigures:
    row, end = relative(values)
    best_views, axial_views = scene.best_views(row), scene.axial_views()
    return _MapFigures(
        figure(compose(best_views, row)),
        figure(compose(axial_views, row)) if axial_views and end else None,
        scene.key(best_views, row),
        end,
        scene.peak(row) if end else None,
    )


def _network_table(result: ResultRecord, summaries: list[SubjectSummary]) -> pd.DataFrame:
    """`result.components`, with how many people have each, and its correlations with motion and the best condition."""
    table = result.components.reset_index(drop=True).assign(
        people=np.isfinite([summary.amplitudes for summary in summaries]).sum(0),
        motion=measures.mean_correlation([summary.motion for summary in summaries]),
        task=np.nan,
        condition="",
    )
    if conditions := list(dict.fromkeys(name for summary in summaries for name in summary.task)):
        r = np.array(
            [measures.mean_correlation([v.task[name] for v in summaries if name in v.task]) for name in conditions]
        )
        best = np.nan_to_num(abs(r)).argmax(0)
        table["task"], table["condition"] = r[best, np.arange(len(table))], [conditions[row] for row in best]
    return table


def _script_data(
    result: ResultRecord,
    networks: pd.DataFrame,
    people: pd.DataFrame,
    figures: list[_MapFigures],
    summaries: list[SubjectSummary],
) -> dict[str, Any]:
    spectrum = measures.pooled_spectrum(
        [summary.power for summary in summaries], [summary.t_r for summary in summaries]
    )
    units, factors = common_units(result)
    amplitudes = np.array([summary.amplitudes for summary in summaries]) * factors[:, None]
    similarity = np.array([summary.similarity for summary in summaries])
    shared = result.group.time_courses if len(summaries) > 1 else None
    return {
        "networks": [
            {
                "name": network.name,
                "found": bool(network.people),
                "condition": network.condition,
                "sides": figures[row].key.sides,
                "view": figures[row].key.caption,
                "spectrum": packed(100 * spectrum.quartiles[:, row]),
                "amplitudes": packed(amplitudes[:, row]),
                "similarity": packed(similarity[:, row], 1),
            }
            for row, network in enumerate(networks.itertuples())
        ],
        "subjects": [
            {"name": row.name, "warning": row.warning, **summary.drawn}
            for row, summary in zip(people.itertuples(), summaries)
        ],
        "explained": rounded(100 * people["variance_explained"]),
        "noiseMatch": rounded(people["noise_match"]),
        "shared": None if shared is None else pack_courses(shared),
        "frequencies": rounded(spectrum.frequencies),
        "frequencyUnit": spectrum.unit,
        "amplitudeUnit": measures.UNITS[units],
        "connectivity": packed(measures.mean_correlation([summary.connectivity for summary in summaries])),
        "convergence": [rounded(outcome.history) for outcome in result.convergence.values()],
        "tile": {"size": TILE, "across": TILES_ACROSS},
        "colours": {"conditions": colours.CONDITIONS, "correlations": colours.CORRELATIONS},
    }
