"""Pictures and numbers in the compact forms that the page embeds. assets/decoding.js undoes them."""

import zlib
from base64 import b64encode
from io import BytesIO
from typing import Any

import numpy as np
from PIL import Image

from tlsdl.compute.arrays import Array
from tlsdl.plotting.views import Picture, relative

_MISSING = -128
_FINE_STEPS, _USUAL_STEPS = 5000, 128  # From 0 to the end of a map's colour scale.


def figure(picture: Picture) -> dict[str, Any]:
    """A picture with its labels placed in percent, so that they stay sharp at any size.

    JPEG is several times quicker to write than PNG or WebP. Colour keeps its full resolution.
    """
    file, (height, width) = BytesIO(), picture.pixels.shape[:2]
    image = Image.frombuffer("RGBX", (width, height), picture.pixels.tobytes(), "raw", "RGBX", 0, 1)
    image.save(file, "JPEG", quality=86, subsampling=0, optimize=True)
    labels = [(text, round(100 * x / width, 1), round(100 * y / height, 1), at) for text, x, y, at in picture.labels]
    return {"jpeg": b64encode(file.getvalue()).decode(), "width": width, "height": height, "labels": labels}


def packed(values: Array, limit: float | None = None) -> dict[str, Any]:
    """A byte for each value, clipped to ±`limit` (by default the largest)."""
    limit = limit or float(np.nanmax(abs(values), initial=0)) or 1.0
    steps = np.nan_to_num(np.rint(np.clip(values / limit, -1, 1) * 127), nan=_MISSING)
    return {"step": limit / 127, "bytes": b64encode(steps.astype(np.int8).tobytes()).decode()}


def deflated(integers: Array) -> dict[str, Any]:
    """Whole numbers, exactly. Neighbours are alike, so their differences are stored, with the low bytes first."""
    steps = np.diff(integers.astype(np.int32, copy=False).ravel(), prepend=np.int32(0))
    folded = ((steps << 1) ^ (steps >> 31)).astype("<u4")  # 0, -1, 1, -2 become 0, 1, 2, 3.
    planes = max(-(-int(folded.max()).bit_length() // 8), 1)
    stored = folded.view(np.uint8).reshape(-1, 4).T[:planes].tobytes()
    packer = zlib.compressobj(strategy=zlib.Z_RLE)  # Noise repeats nothing but runs, so a wider search only does harm.
    return {"planes": planes, "bytes": b64encode(packer.compress(stored) + packer.flush()).decode()}


def deflated_map(values: Array, room: float) -> dict[str, Any] | None:
    """A map as multiples of a `step`, as fine as `room` characters allow, with the `end` of its colour scale."""
    row, end = relative(values)
    if not end:
        return None
    steps = min(_FINE_STEPS if room > 2 * len(row) else _USUAL_STEPS, 2**29 / float(abs(row).max()))
    while (excess := len((stored := deflated(np.rint(row * np.float32(steps))))["bytes"]) - room) > 0 and steps > 1:
        steps = max(steps / 2 ** np.clip(6 * excess / len(row), 0.25, 2), 1)  # Halving them saves up to a bit a value.
    return stored | {"step": end / steps, "end": end}


def rounded(values: Any, digits: int = 3) -> Any:
    """Nested lists with few significant digits, and None where JSON has no number."""
    values = np.asarray(values, float)
    if values.ndim > 1:
        return [rounded(row, digits) for row in values]
    return [float(f"{value:.{digits}g}") if abs(value) < np.inf else None for value in values.tolist()]
