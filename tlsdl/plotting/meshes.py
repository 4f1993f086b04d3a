"""Views of a cortical mesh. Each is drawn once, and then serves every map."""

import numpy as np
from PIL import Image, ImageDraw

from tlsdl.compute.arrays import Array, unit
from tlsdl.plotting.views import View

# Rows: the directions of the picture's right, its top, and the viewer.
_FROM_LEFT = np.array([[0, -1, 0], [0, 0, 1], [-1, 0, 0]])
_FROM_RIGHT = np.array([[0, 1, 0], [0, 0, 1], [1, 0, 0]])


def mesh_views(coordinates: Array, faces: Array, columns: Array, name: str, longest: int) -> list[View]:
    """Both sides of a mesh whose vertices show these `columns` (or -1), or the one side of a flat map."""
    extent = np.ptp(coordinates[faces.ravel()], axis=0)
    if extent.min() <= 1e-6 * extent.max():
        axes = [*np.delete(np.arange(3), extent.argmin()), extent.argmin()]
        return [View(*_draw(coordinates[:, axes], faces, columns, longest), name)]
    sides = {"Left": ("lateral", "medial"), "Right": ("medial", "lateral")}.get(name, ("from left", "from right"))
    return [
        View(*_draw(coordinates @ turn.T, faces, columns, longest), f"{name} {side}", ends)
        for turn, side, ends in zip((_FROM_LEFT, _FROM_RIGHT), sides, (("A", "P"), ("P", "A")))
    ]


def _draw(points: Array, faces: Array, columns: Array, longest: int) -> tuple[Array, Array]:
    """For each pixel, the column of the nearest vertex in sight, and its shade."""
    corners = points[faces]
    low, high = corners.min((0, 1)), corners.max((0, 1))
    scale = (longest - 1) / (high - low)[:2].max()
    flat = np.stack([corners[..., 0] - low[0], high[1] - corners[..., 1]], -1) * scale
    width, height = ((high - low)[:2] * scale + 1.5).astype(int).tolist()
    canvas = Image.new("I", (width, height), -1)
    pen, far_first = ImageDraw.Draw(canvas), np.argsort(corners[..., 2].sum(1))
    for face, outline in zip(far_first.tolist(), np.rint(flat[far_first]).reshape(-1, 6).tolist()):
        pen.polygon(outline, face)
    seen = np.asarray(canvas)

    pixels = np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1)
    vertices = faces[seen, ((flat[seen] - pixels[:, :, None]) ** 2).sum(-1).argmin(-1)]
    normals = unit(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1)
    shown = np.where(seen >= 0, columns[vertices], -1)
    shade = (45 + 125 * abs(normals[seen, 2])) * np.where(shown >= 0, 1, 0.45) * (seen >= 0)
    return shown, shade.astype(np.uint8)
