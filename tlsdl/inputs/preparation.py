"""The task that each subject goes through once: read, clean, compress and shelve."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from tlsdl.arrays import Array
from tlsdl.errors import InputError
from tlsdl.inputs.cleaning import Cleaner, count_unsettled, make_cleaner, smooth
from tlsdl.inputs.runs import Run
from tlsdl.inputs.spaces import Space, Surface, Volume
from tlsdl.layers.compression import compress
from tlsdl.store import Cache
from tlsdl.version import __version__
from tlsdl.workers import checkpoint


@dataclass(frozen=True)
class Recipe:
    """How to clean one run. `kept` and `confounds` have a row for every frame; the filters count in frames."""

    run: Run
    kept: Array
    confounds: Array
    dummy_frames: int
    high_pass: float
    low_pass_fwhm: float

    def cleaner(self, unsettled: int = 0) -> Cleaner:
        """The first `unsettled` kept frames get a regressor each, so that filtering cannot spread them."""
        steady = slice(self.dummy_frames, None)
        spikes = np.arange(len(self.kept))[:, None] == np.flatnonzero(self.kept)[:unsettled]
        return make_cleaner(
            self.kept[steady], np.hstack([self.confounds, spikes])[steady], self.high_pass, self.low_pass_fwhm
        )


def prepare_subject(
    job: tuple[str, Sequence[Recipe]], space: Space, smoothing_fwhm: float | None, standardize: bool, store: Cache
) -> None:
    """Put a subject's `Scan.cache` in the store under its key, unless it is there.

    The entry also holds `baseline`, the median voxel's mean before cleaning in the data's units, and `faults`: how many
    voxels were not finite, how many were constant, and the ratio between the runs' largest and smallest gains.
    """
    key, recipes = job
    store.require_access()
    if key in store:
        return
    lengths = [np.count_nonzero(recipe.kept) for recipe in recipes]
    Y = np.empty((sum(lengths), space.size), np.float32)
    starts = np.cumsum(lengths)[:-1]
    parts = np.split(Y, starts)
    energies, means, unsettled = map(np.array, zip(*map(_read_and_clean, recipes, [space] * len(parts), parts)))
    usable: Array = np.all(energies > 0, axis=0)
    if not usable.any():
        raise InputError(
            f"No voxel has a signal in every run of the subject with {recipes[0].run.label}. Check their alignment."
        )

    # Runs come to one gain, and near 1, so that float32 squares are safe in any units.
    stored_sizes = np.sqrt(np.median(energies[:, usable], axis=1) / lengths)
    slopes = np.array([recipe.run.slope for recipe in recipes])
    blur = space.smoother(smoothing_fwhm) if smoothing_fwhm else None
    for part, size, slope in zip(parts, stored_sizes, slopes):
        part *= (usable * np.sign(slope) / size).astype(np.float32)
        if blur:
            smooth(part, usable, blur)
    checkpoint()
    arrays = compress(Y, standardize)
    sizes = stored_sizes * abs(slopes)
    arrays["scale"] = (arrays["scale"] * np.median(sizes)).astype(arrays["scale"].dtype)
    arrays["baseline"] = np.mean(np.median(means[:, usable], axis=1) * np.median(sizes) / sizes, keepdims=True)
    arrays["dvars"][starts] = 0
    arrays["unsettled"] = np.concatenate([np.arange(length) < count for length, count in zip(lengths, unsettled)])
    broken = np.count_nonzero(np.isnan(energies).any(0))
    arrays["faults"] = np.array([broken, np.count_nonzero(~usable) - broken, sizes.max() / sizes.min()])
    store.add(key, arrays)


def _read_and_clean(recipe: Recipe, space: Space, Y: Array) -> tuple[Array, Array, int]:
    """Fill `Y` with a run's cleaned frames, as stored.

    Returns each voxel's energy, its mean in the data's units, and the number of unsettled frames.
    """
    frame = row = 0
    for chunk in recipe.run.chunks(space):
        checkpoint()
        kept = recipe.kept[frame : frame + len(chunk)]
        frame += len(chunk)
        chunk = chunk if kept.all() else chunk[kept]
        if len(chunk):
            if row == 0:  # Taken off before rounding to float32, so that a large offset costs no precision.
                first = chunk[0].astype(np.result_type(chunk.dtype, np.float32))
            with np.errstate(invalid="ignore", over="ignore"):
                np.subtract(chunk, first, out=Y[row : row + len(chunk)])
            row += len(chunk)
    unsettled = count_unsettled(Y) if recipe.high_pass else 0  # Without a filter, the run counts as cleaned already.
    energy, mean = recipe.cleaner(unsettled).clean(Y)
    if not (energy > 0).any():
        cause = (
            "NaN or infinite in some frame; if whole frames are, censor them" if np.isnan(energy).any() else "constant"
        )
        raise InputError(
            f"{recipe.run.label} has no signal: each voxel in the mask is {cause}. Check the run and the mask."
        )
    return energy, (first + mean) * recipe.run.slope + recipe.run.intercept, unsettled


def cache_keys(
    subjects: Sequence[Sequence[Recipe]], space: Space, smoothing_fwhm: float | None, standardize: bool
) -> list[str]:
    """For each subject, a digest of everything that `prepare_subject`'s result depends on."""
    common: list[Any] = [_code_digest(), space.size, getattr(space, "mask", None), smoothing_fwhm, standardize]
    if isinstance(space, Volume):  # Runs may round the affine differently, and any of them may have lent it.
        common += [np.sign(np.round(space.affine[:3, :3], 2)) + 0.0]
    if isinstance(space, Surface) and smoothing_fwhm:
        common += [array for _, mesh in sorted(space.meshes.items()) for array in mesh]
    shared = _digest(common)

    def parts(recipe: Recipe) -> list[Any]:
        return [value.identity() if isinstance(value, Run) else value for value in vars(recipe).values()]

    return [_digest([shared, *(part for recipe in recipes for part in parts(recipe))]) for recipes in subjects]


def _digest(parts: list[Any]) -> str:
    digest = sha256()
    for part in parts:
        digest.update(
            repr(part.shape).encode() + part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode()
        )
        digest.update(b"\0")
    return digest.hexdigest()[:32]


@cache
def _code_digest() -> str:
    """The code itself counts, since a checkout changes without changing its version."""
    package = Path(__file__).parents[1]
    sources = [*sorted((package / "inputs").rglob("*.py")), package / "arrays.py", package / "layers/compression.py"]
    return _digest([__version__, *(source.read_bytes() for source in sources)])
