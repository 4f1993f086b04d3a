"""Paint maps on views of a space, and lay the views out as one picture."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from PIL import Image

from tlsdl.compute.arrays import Array
from tlsdl.plotting.colours import LEVELS, overlay

PLAIN = 70  # The grey of a place that has data and no anatomy.
_GAP = 0.04  # Around a view, as a share of its longer side.
_SATURATION = 0.998  # The share of a map's voxels that lie inside its colour scale.
_FOOT = 0.1  # Under it, for its caption.


@dataclass(frozen=True, eq=False)
class View:
    """One look at a space, such as a slice.

    columns : for each cell, the column of a map that shows there, or -1. It is stretched smoothly over `ground`.
    ground : height × width bytes of grey.
    sides : what lies to the left and right of the picture, such as "L" and "R".
    """

    columns: Array
    ground: Array
    caption: str = ""
    sides: tuple[str, str] | None = None

    def paint(self, row: Array) -> Array:
        """Height × width × RGBA bytes, for a `relative` map."""
        values = _resized(row.take(self.columns).clip(-1, 1) * (self.columns >= 0), self.ground.shape)
        levels = (values * LEVELS + (LEVELS + 0.5)).astype(np.int32)
        levels += self.ground * np.int32(2 * LEVELS + 1)
        return overlay().view(np.uint32).take(levels).view(np.uint8).reshape(*levels.shape, 4)

    def shrunk(self, longest: int) -> "View":
        shape = np.maximum(np.array(self.ground.shape) * longest // max(self.ground.shape), 1)
        return replace(self, ground=_resized(self.ground, tuple(shape)))


class Label(NamedTuple):
    """Text at pixel (x, y) from the top left. `place` is left, right (both under y) or caption (centred, above y)."""

    text: str
    x: float
    y: float
    place: str


class Picture(NamedTuple):
    pixels: Array  # Height × width × RGBA bytes.
    labels: list[Label]


Rows = Sequence[Sequence[View]]


def relative(row: Array) -> tuple[Array, float]:
    """A map in float32, divided by the end of its colour scale; and that end, which a few stray voxels do not set."""
    sizes = abs(row[row != 0])
    sizes = np.sort(sizes[:: len(sizes) // 10_000 + 1])
    end = float(sizes[int(_SATURATION * len(sizes))]) if len(sizes) else 0.0
    return (row / (end or 1)).astype(np.float32, copy=False), end


def compose(rows: Rows, row: Array) -> Picture:
    """A `relative` map on each view, in centred rows on black."""
    longest = max(max(view.ground.shape) for views in rows for view in views)
    gap = round(_GAP * longest)
    foot = round(_FOOT * min(longest, 200)) if any(view.caption for view in rows[0]) else 0
    head = foot // 2 if any(view.sides for view in rows[0]) else 0
    heights = [head + max(view.ground.shape[0] for view in views) + foot + gap for views in rows]
    widths = [sum(view.ground.shape[1] + gap for view in views) for views in rows]
    pixels = np.zeros((sum(heights) + gap, max(widths) + gap, 4), np.uint8)
    pixels[..., 3] = 255
    labels, top = [], gap
    for views, height, width in zip(rows, heights, widths):
        left = gap + (max(widths) - width) // 2
        for view in views:
            tall, wide = view.ground.shape
            y = top + (height + head - gap - foot - tall) // 2
            pixels[y : y + tall, left : left + wide] = view.paint(row)
            if view.sides and (len(views) <= 4 or view is views[0]):
                # Well inside the view, so that one view's R and the next one's L do not read as a pair.
                near, far = left + 0.1 * wide, left + 0.9 * wide
                labels += [Label(view.sides[0], near, top, "left"), Label(view.sides[1], far, top, "right")]
            if view.caption:
                labels.append(Label(view.caption, left + wide / 2, top + height - gap / 2, "caption"))
            left += wide + gap
        top += height
    return Picture(pixels, labels)


def cells(columns: Array, longest: int, caption: str = "") -> View:
    """A view without anatomy, with each cell a sharp square."""
    times = max(longest // max(columns.shape), 1)
    columns = columns.repeat(times, 0).repeat(times, 1)
    view = View(columns, (columns >= 0) * np.uint8(PLAIN), caption)
    return view if max(columns.shape) <= longest else view.shrunk(longest)


def wrapped(columns: Array, longest: int, caption: str = "") -> View:
    """Columns whose places are unknown, in their order, row by row."""
    width = int(np.ceil(np.sqrt(len(columns))))
    return cells(np.pad(columns, (0, -len(columns) % width), constant_values=-1).reshape(-1, width), longest, caption)


def _resized(plane: Array, shape: tuple[int, ...]) -> Array:
    return np.asarray(Image.fromarray(plane).resize((shape[1], shape[0]), Image.Resampling.BILINEAR))
