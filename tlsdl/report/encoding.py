"""Pictures and numbers in the compact forms that the page embeds."""

from base64 import b64encode
from io import BytesIO
from typing import Any

import numpy as np
from PIL import Image

from tlsdl.compute.arrays import Array
from tlsdl.plotting.views import Picture

_MISSING = -128


def image_uri(pixels: Array, quality: int) -> str:
    """JPEG is several times quicker to write than PNG or WebP. Colour keeps its full resolution."""
    file = BytesIO()
    image = Image.frombuffer("RGBX", pixels.shape[1::-1], pixels.tobytes(), "raw", "RGBX", 0, 1)
    image.save(file, "JPEG", quality=quality, subsampling=0, optimize=True)
    return f"data:image/jpeg;base64,{b64encode(file.getvalue()).decode()}"


def figure(picture: Picture) -> dict[str, Any]:
    """A picture with its labels placed in percent, so that they stay sharp at any size."""
    height, width = picture.pixels.shape[:2]
    labels = [(text, round(100 * x / width, 1), round(100 * y / height, 1), at) for text, x, y, at in picture.labels]
    return {"src": image_uri(picture.pixels, 86), "width": width, "height": height, "labels": labels}


def packed(values: Array, limit: float | None = None) -> dict[str, Any]:
    """A byte for each value, clipped to ±`limit` (by default the largest). The page's `unpack` undoes it."""
    limit = limit or float(np.nanmax(abs(values), initial=0)) or 1.0
    steps = np.nan_to_num(np.rint(np.clip(values / limit, -1, 1) * 127), nan=_MISSING)
    return {"step": limit / 127, "bytes": b64encode(steps.astype(np.int8).tobytes()).decode()}


def rounded(values: Any) -> Any:
    """Nested lists with three significant digits, and None where JSON has no number."""
    values = np.asarray(values, float)
    if values.ndim > 1:
        return [rounded(row) for row in values]
    return [float(f"{value:.3g}") if abs(value) < np.inf else None for value in values.tolist()]
