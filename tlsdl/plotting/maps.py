"""Maps on anatomy, as matplotlib figures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np

from tlsdl.errors import InputError
from tlsdl.plotting.arguments import axes, found_rows, literal, name_of
from tlsdl.plotting.colours import map_scale
from tlsdl.plotting.scenes import scene_of
from tlsdl.plotting.views import Picture, compose, relative
from tlsdl.results.records import ResultRecord
from tlsdl.results.selection import component_row, component_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ALIGNMENTS = {"left": ("left", "top"), "right": ("right", "top"), "caption": ("center", "bottom")}


def plot_map(
    result: ResultRecord,
    component: int | str,
    subject: int | str | None = None,
    *,
    raw: bool = False,
    views: Literal["best", "axial"] = "best",
    colorbar: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """One network's map for the group, or for a `subject` in the same views. Left is on the left.

    `raw` draws the map before thresholding. `views` is "best" (the three slices that hold most of the map, or both
    sides of each hemisphere) or "axial" (twelve slices, where the data have depth).
    """
    if views not in ("best", "axial"):
        raise InputError(f'views is "best" or "axial", not {views!r}.')
    row, scene = component_row(result, component), scene_of(result.space)
    title = name_of(result, row)
    if subject is None:
        maps = result.group.dense_maps if raw else result.group.maps
    else:
        person = result.subjects[subject]
        maps, title = person.raw_maps if raw else person.maps, f"{title}, subject {literal(person.name)}"
    shown, end = relative(maps[row])
    rows = (views == "axial" and scene.axial_views()) or scene.best_views(relative(result.group.maps[row])[0])
    picture = compose(rows, shown)
    height, width = picture.pixels.shape[:2]
    ax = axes(ax, width / 100 + 1, height / 100 + 0.5)
    _draw(ax, picture, 0, 0, 8)
    ax.set_title(title)
    if colorbar and end > 0:
        from matplotlib.cm import ScalarMappable
        from matplotlib.colors import ListedColormap, Normalize

        scale = ScalarMappable(Normalize(-end, end), ListedColormap(map_scale() / 255))
        ax.figure.colorbar(scale, cax=ax.inset_axes((1 + 8 / width, 0, 12 / width, 1)))
    return ax


def plot_maps(
    result: ResultRecord,
    components: Sequence[int | str] | None = None,
    *,
    columns: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The group's networks at a glance (by default all that anyone has, by system), each on its own colour scale."""
    rows = found_rows(result) if components is None else component_rows(result, components)
    if not rows:
        raise InputError("There are no networks to draw.")
    scene = scene_of(result.space)
    pictures = [compose(scene.best_views(shown), shown) for shown, _ in map(relative, result.group.maps[rows])]
    height, width = np.add(pictures[0].pixels.shape[:2], (45, 10))
    columns = min(columns or int(np.ceil(np.sqrt(len(rows) * height / width))), len(rows))
    lines = -(-len(rows) // columns)
    ax = axes(ax, columns * width / 170, lines * height / 170)
    for place, (row, picture) in enumerate(zip(rows, pictures)):
        x, y = place % columns * width, place // columns * height
        _draw(ax, picture, x, y, 6)
        ax.text(x, y - 4, name_of(result, row), va="bottom", fontsize=8)
    ax.set(xlim=(0, columns * width), ylim=(lines * height - 45, -45))
    return ax


def _draw(ax: Axes, picture: Picture, x: float, y: float, fontsize: float) -> None:
    height, width = picture.pixels.shape[:2]
    ax.imshow(picture.pixels, origin="upper", extent=(x, x + width, y + height, y))
    for label in picture.labels:
        across, down = _ALIGNMENTS[label.place]
        ax.text(x + label.x, y + label.y, literal(label.text), ha=across, va=down, color="white", fontsize=fontsize)
    ax.set_axis_off()
