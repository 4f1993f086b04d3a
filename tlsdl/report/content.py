"""All that the page holds which is costly to make. None of it depends on the components' names or marks."""

import json
from functools import partial
from typing import Any

import numpy as np

from tlsdl.compute.arrays import Array
from tlsdl.compute.workers import Workers
from tlsdl.errors import InputError
from tlsdl.plotting.scenes import Scene, scene_of
from tlsdl.plotting.views import compose, relative
from tlsdl.quality import measures
from tlsdl.report.encoding import deflated, deflated_map, figure, packed, rounded
from tlsdl.report.geometry import Cells, viewer_parts
from tlsdl.report.summaries import SubjectSummary, Summariser, choose_subjects, pack_courses, summary_size
from tlsdl.results.records import ResultRecord
from tlsdl.stats.networks import common_units

# In characters. Mail servers stop at 25 MB, and the rest of the page needs some.
MOST_CONTENT = 23_500_000
_GROUP_SHARE, _MOST_FOR_PEOPLE = 0.8, 8_000_000
_USUAL_COST, _LEAST_COST = 1.0, 0.6  # Of one value in a person's map.
_USUAL_PEOPLE, MOST_PEOPLE = 8, 24


def gather(result: ResultRecord, chosen: list[int] | None) -> dict[str, Any]:
    """Fit for JSON. `chosen` are the positions of the people whose maps it holds, or None to choose them here."""
    scene, count = scene_of(result.space), len(result.components)
    with_courses = choose_subjects(result, chosen or [])
    parts = viewer_parts(result.space, scene)
    with Workers(result.settings.get("n_jobs")) as workers:
        networks = list(workers.map(partial(_picture, scene), result.group.maps, "Maps"))
        room = MOST_CONTENT - _size([parts, networks]) - summary_size(result, with_courses)
        rooms = _GROUP_SHARE * room / count * np.array([0.6, 0.4])  # Zeros make a sparse map the cheaper.
        pairs = list(zip(result.group.dense_maps, result.group.maps))
        group = list(workers.map(partial(_group_maps, rooms), pairs, "Viewer"))
        room -= _size(group)
        room = min(room, _MOST_FOR_PEOPLE) if chosen is None else room
        cells, with_maps = _fit_people(result, with_courses, chosen, room / (2 * count))
        coarse = deflated(cells.numbers) if cells.width > 1 else None
        each = (room - _size(coarse)) / (2 * count * max(len(with_maps), 1))
        summariser = Summariser(result, with_courses, with_maps, cells, each)
        workers.item_bytes = 5 * result.group.maps.nbytes
        summaries = list(workers.map(summariser, range(len(result.subjects)), "Subjects"))
    viewer = {"parts": parts, "group": group, "cells": coarse, "coarseness": cells.wording(result.space)}
    return _pooled(result, networks, summaries) | {"viewer": viewer, "legend": scene.legend, "chosen": chosen}


def _size(content: Any) -> int:
    return len(json.dumps(content))


def _picture(scene: Scene, values: Array) -> dict[str, Any]:
    row, end = relative(values)
    place = scene.peak(row) if end else None
    return {"picture": figure(compose(scene.best_views(row), row)), "peak": None if place is None else place.tolist()}


def _group_maps(rooms: Array, maps: tuple[Array, Array]) -> dict[str, Any]:
    return dict(zip(("raw", "denoised"), map(deflated_map, maps, rooms)))


def _fit_people(
    result: ResultRecord, with_courses: list[int], chosen: list[int] | None, room: float
) -> tuple[Cells, list[int]]:
    """How coarse people's maps must be, and whose there is room for. `room` is for one map of everyone's."""
    wanted = min(len(with_courses), _USUAL_PEOPLE) if chosen is None else max(len(chosen), 1)
    cells = Cells.within(result.space, room / _USUAL_COST / wanted)
    if chosen is None:
        count = int(np.clip(room / _USUAL_COST / len(cells), 1, MOST_PEOPLE))
        return cells, choose_subjects(result, [], among=with_courses, room=count)
    if len(chosen) > (most := max(int(room / _LEAST_COST / len(cells)), 1)):
        raise InputError(f"A page of 25 MB has room for the maps of about {most} of these subjects. Choose fewer.")
    return cells, chosen


def _pooled(result: ResultRecord, networks: list[dict[str, Any]], summaries: list[SubjectSummary]) -> dict[str, Any]:
    spectrum = measures.pooled_spectrum([each.power for each in summaries], [each.t_r for each in summaries])
    units, factors = common_units(result)
    amplitudes = np.array([each.amplitudes for each in summaries]) * factors[:, None]
    similarity = np.array([each.similarity for each in summaries])
    motion = rounded(measures.mean_correlation([each.motion for each in summaries]))
    for row, (network, (condition, r)) in enumerate(zip(networks, _closest_conditions(summaries, len(networks)))):
        network |= {
            "people": int(np.isfinite(amplitudes[:, row]).sum()),
            "motion": motion[row],
            "condition": condition,
            "task": r,
            "spectrum": packed(100 * spectrum.quartiles[:, row]),
            "amplitudes": packed(amplitudes[:, row]),
            "similarity": packed(similarity[:, row], 1),
        }
    shared = result.group.time_courses if len(summaries) > 1 else None
    return {
        "networks": networks,
        "subjects": [each.drawn for each in summaries],
        "shared": None if shared is None else pack_courses(shared),
        "frequencies": rounded(spectrum.frequencies),
        "frequencyUnit": spectrum.unit,
        "amplitudeUnit": measures.UNITS[units],
        "connectivity": packed(measures.mean_correlation([each.connectivity for each in summaries])),
    }


def _closest_conditions(summaries: list[SubjectSummary], count: int) -> list[tuple[str, float | None]]:
    """For each network, the condition with which its time course correlates most, and that correlation."""
    if not (names := list(dict.fromkeys(name for each in summaries for name in each.task))):
        return [("", None)] * count
    r = np.array([measures.mean_correlation([each.task[n] for each in summaries if n in each.task]) for n in names])
    best = np.nan_to_num(abs(r)).argmax(0)
    return list(zip([names[row] for row in best], rounded(r[best, np.arange(count)])))
