"""Gather what the page shows, and write it."""

from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from tlsdl.compute.arrays import Array
from tlsdl.compute.workers import Workers
from tlsdl.errors import InputError
from tlsdl.plotting import colours
from tlsdl.plotting.scenes import Scene, scene_of
from tlsdl.plotting.views import View, compose, relative
from tlsdl.quality import measures
from tlsdl.report.attention import needs_attention, scan_warnings
from tlsdl.report.encoding import figure, packed, rounded
from tlsdl.report.methods import describe_methods, list_settings
from tlsdl.report.summaries import TILE, TILES_ACROSS, Visit, Visitor, pack_courses
from tlsdl.results.records import Result
from tlsdl.stats.networks import common_units
from tlsdl.version import __version__


class _Portrait(NamedTuple):
    glance: dict[str, Any]
    survey: dict[str, Any] | None
    key: View
    end: float  # Of the colour scale, in the data's units.
    place: Array | None  # Of the peak, in mm.


def write_report(result: Result, path: str | PathLike[str]) -> Path:
    """Write the page to `path`, or to report.html in it if it is a folder. An earlier file is replaced at once."""
    path = Path(path).expanduser()
    path = path / "report.html" if path.is_dir() else path
    if path.exists() and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path} is not a web page, so the report will not replace it. Give a name ending in .html.")
    page = _render(result)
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


def _render(result: Result) -> str:
    scene = scene_of(result.space)
    with Workers(result.settings.get("n_jobs")) as workers:
        portraits = list(workers.map(partial(_portray, scene), result.group.maps, "Maps"))
        visitor = Visitor(result, [portrait.key for portrait in portraits])
        workers.item_bytes = 5 * result.group.maps.nbytes
        visits = list(workers.map(visitor, range(len(result.subjects)), "Subjects"))
    networks = _network_table(result, visits)
    people = result.quality.reset_index(drop=True).assign(
        noise_match=measures.noise_match([visit.noise_pattern for visit in visits]),
        motion=[visit.mean_motion for visit in visits],
        screened=[visit.screened for visit in visits],
        networks=[np.isfinite(visit.amplitudes).sum() for visit in visits],
    )
    people["warning"] = scan_warnings(people)
    templates = Environment(
        loader=PackageLoader("tlsdl.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return templates.get_template("report.html.j2").render(
        result=result,
        version=__version__,
        legend=scene.legend,
        map_scale=", ".join(f"#{bytes(colour).hex()}" for colour in colours.map_scale()[np.r_[:127:9, 128:255:9]]),
        colours=colours,
        networks=networks,
        several_conditions=len({name for visit in visits for name in visit.task}) > 1,
        portraits=portraits,
        people=people,
        visitor=visitor,
        attention=needs_attention(result, networks, people),
        methods=describe_methods(result),
        settings=list_settings(result),
        data=_script_data(result, networks, people, portraits, visits),
    )


def _portray(scene: Scene, values: Array) -> _Portrait:
    row, end = relative(values)
    glance, survey = scene.glance(row), scene.survey()
    return _Portrait(
        figure(compose(glance, row)),
        figure(compose(survey, row)) if survey and end else None,
        scene.key(glance, row),
        end,
        scene.peak(row) if end else None,
    )


def _network_table(result: Result, visits: list[Visit]) -> pd.DataFrame:
    """`result.components`, with how many people have each, and its correlations with motion and the best condition."""
    table = result.components.reset_index(drop=True).assign(
        people=np.isfinite([visit.amplitudes for visit in visits]).sum(0),
        motion=measures.mean_correlation([visit.motion for visit in visits]),
        task=np.nan,
        condition="",
    )
    if conditions := list(dict.fromkeys(name for visit in visits for name in visit.task)):
        r = np.array(
            [measures.mean_correlation([v.task[name] for v in visits if name in v.task]) for name in conditions]
        )
        best = np.nan_to_num(abs(r)).argmax(0)
        table["task"], table["condition"] = r[best, np.arange(len(table))], [conditions[row] for row in best]
    return table


def _script_data(
    result: Result, networks: pd.DataFrame, people: pd.DataFrame, portraits: list[_Portrait], visits: list[Visit]
) -> dict[str, Any]:
    spectrum = measures.pooled_spectrum([visit.power for visit in visits], [visit.t_r for visit in visits])
    units, factors = common_units(result)
    amplitudes = np.array([visit.amplitudes for visit in visits]) * factors[:, None]
    similarity = np.array([visit.similarity for visit in visits])
    shared = result.group.time_courses if len(visits) > 1 else None
    return {
        "networks": [
            {
                "name": network.name,
                "found": bool(network.people),
                "condition": network.condition,
                "sides": portraits[row].key.sides,
                "view": portraits[row].key.caption,
                "spectrum": packed(100 * spectrum.quartiles[:, row]),
                "amplitudes": packed(amplitudes[:, row]),
                "similarity": packed(similarity[:, row], 1),
            }
            for row, network in enumerate(networks.itertuples())
        ],
        "subjects": [
            {"name": row.name, "warning": row.warning, **visit.drawn} for row, visit in zip(people.itertuples(), visits)
        ],
        "explained": rounded(100 * people["variance_explained"]),
        "noiseMatch": rounded(people["noise_match"]),
        "shared": None if shared is None else pack_courses(shared),
        "frequencies": rounded(spectrum.frequencies),
        "frequencyUnit": spectrum.unit,
        "amplitudeUnit": measures.UNITS[units],
        "connectivity": packed(measures.mean_correlation([visit.connectivity for visit in visits])),
        "convergence": [rounded(outcome.history) for outcome in result.convergence.values()],
        "tile": {"size": TILE, "across": TILES_ACROSS},
        "colours": {"conditions": colours.CONDITIONS, "correlations": colours.CORRELATIONS},
    }
