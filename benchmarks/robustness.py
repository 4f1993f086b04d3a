"""The default preset on real scans as they come: python -m benchmarks.robustness [--seed 1000]."""

import argparse
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from scipy import fft, ndimage, signal

import tlsdl
from benchmarks.markdown import markdown
from benchmarks.real_scores import DATA, TEMPLATES
from simulation import match, score, simulate
from simulation.courses import hrf
from simulation.nuisance import autocorrelated
from tlsdl import stats
from tlsdl.compute.arrays import Array, correlate

Rows = Iterator[tuple[str, str, str]]
T_R = 2


def band_pass(volume: Array, band: tuple[float, float] = (0.01, 0.08), t_r: float = T_R, order: int = 5) -> Array:
    """A Butterworth filter, forward and back, along the last axis. The mean is kept."""
    sections = signal.butter(order, band, "band", fs=1 / t_r, output="sos")
    return signal.sosfiltfilt(sections, volume) + volume.mean(-1, keepdims=True)


def ideal_band_pass(volume: Array, band: tuple[float, float]) -> Array:
    """Fourier coefficients outside the band are set to 0, as in AFNI and DPABI."""
    hertz = fft.rfftfreq(volume.shape[-1], T_R)
    return fft.irfft(fft.rfft(volume) * ((hertz == 0) | ((hertz >= band[0]) & (hertz <= band[1]))), volume.shape[-1])


def jerk(volume: Array, voxels: float, count: int, rng: np.random.Generator) -> Array:
    """Move `count` frames, in place, by so many voxels in random directions, and say which."""
    moved = rng.permutation(volume.shape[-1]) < count
    for frame, direction in zip(np.flatnonzero(moved), rng.standard_normal((count, 3))):
        step = voxels * direction / np.linalg.norm(direction)
        volume[..., frame] = ndimage.shift(volume[..., frame], step, order=1, mode="nearest")
    return moved


@dataclass
class Rest:
    """The twenty resting scans, and their plain fit."""

    data: Path
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self.mask = nib.Nifti1Image.from_filename(self.data / "rest/mask.nii.gz")
        self.inside = self.mask.get_fdata() > 0
        paths = sorted(self.data.glob("rest/sub-*"))
        self.volumes = [nib.Nifti1Image.from_filename(path).get_fdata(dtype="f4") for path in paths]

    def images(self, volumes: Any, like: Any = None) -> list[Any]:
        return [nib.Nifti1Image(np.asarray(volume, np.float32), (like or self.mask).affine) for volume in volumes]

    def fit(self, volumes: Any, K1: Any = 20, **options: Any) -> tlsdl.Result:
        options = {"mask": self.mask, "t_r": T_R, "resamples": 0, **options}
        return tlsdl.fit(self.images(volumes, options["mask"]), K1, **options)

    def apply(self, volumes: Any) -> tlsdl.Result:
        return self.plain.transform(self.images(volumes), t_r=T_R)

    @cached_property
    def plain(self) -> tlsdl.Result:
        return self.fit(self.volumes, resamples=4)

    @cached_property
    def again(self) -> tlsdl.Result:
        return self.apply(self.volumes)


def _present(result: tlsdl.Result) -> str:
    return f"{result.components['prevalence'].mean():.1%}"


def variants(rest: Rest) -> Rows:
    def resampled(size: float) -> tuple[Callable[[Array], Array], dict[str, Any]]:
        steps = np.diag([size / 10] * 3 + [1])
        shape = tuple(int((length - 1) * 10 / size) + 1 for length in rest.inside.shape)

        def change(volume: Array) -> Array:
            return ndimage.affine_transform(volume, steps.diagonal(), output_shape=(*shape, volume.shape[3]), order=1)

        inside = change(rest.inside[..., None].astype(float))[..., 0] > 0.5
        return change, {"mask": nib.Nifti1Image(inside.astype(np.uint8), rest.mask.affine @ steps)}

    changes: dict[str, tuple[Callable[[Array], Array], dict[str, Any]]] = {
        "As they are": (np.asarray, {}),
        "Butterworth, 0.01 to 0.08 Hz": (band_pass, {}),
        "Butterworth of order 2, 0.008 to 0.1 Hz": (partial(band_pass, band=(0.008, 0.1), order=2), {}),
        "Ideal filter, 0.01 to 0.08 Hz": (partial(ideal_band_pass, band=(0.01, 0.08)), {}),
        "74 frames": (lambda volume: volume[..., :74], {}),
        "40 frames": (lambda volume: volume[..., :40], {}),
        "74 frames, band-passed": (lambda volume: band_pass(volume[..., :74]), {}),
        "Smoothed by 12 mm": (np.asarray, {"smoothing_fwhm": 12}),
        "Voxels of 7 mm": resampled(7),
        "Voxels of 14 mm": resampled(14),
    }
    for name, (change, options) in changes.items():
        volumes = [change(volume) for volume in rest.volumes]
        result, count = rest.fit(volumes, **options), rest.fit(volumes, "auto", **options).settings["K1"]
        halves = [rest.fit(volumes[first::2], **options).group.dense_maps for first in (0, 1)]
        plain = result.space.sample(rest.plain.space.to_image(rest.plain.group.dense_maps))[0]
        scores = [f"{match(*maps)[1].mean():.2f}" for maps in (halves, (plain, result.group.dense_maps))]
        yield (
            name,
            "Automatic K1; r between halves; r with the plain fit; present",
            "; ".join([str(count), *scores, _present(result)]),
        )


def noise(rest: Rest) -> Rows:
    def blurred(sigma: float, people: int = 8) -> Array:
        white = rest.rng.standard_normal((people, *rest.inside.shape, 148), np.float32)
        return ndimage.gaussian_filter(white, sigma, axes=(1, 2, 3))

    kinds = {
        "Band-passed noise": band_pass(blurred(0.7)),
        "Noise with a lag-one r of 0.9": autocorrelated(blurred(0.7).T, 0.9).T,
        "Noise smoothed by 70 mm": blurred(3),
    }
    for name, volumes in kinds.items():
        count = rest.fit(volumes, "auto").settings["K1"]
        stable = (rest.fit(volumes, resamples=4).components["stability"] > 0.3).sum()
        yield name, "Automatic K1; stable components of 20", f"{count}; {stable}"
    found = rest.apply(1000 + 30 * ndimage.gaussian_filter1d(blurred(0.8, 20), 1))
    yield (
        "Smooth noise given to `apply`",
        "The most networks in any of 20",
        str(max(subject.present.sum() for subject in found.subjects)),
    )


def short_runs(rest: Rest) -> Rows:
    short = rest.rng.permutation(20) < 10
    result = rest.fit([band_pass(v[..., : 74 if cut else None]) for v, cut in zip(rest.volumes, short)], 30)
    left_out = np.array([not subject.residual_dof for subject in result.subjects])
    yield (
        "Half of the band-passed runs halved, K1 = 30",
        "Present; short and whole runs left out of map statistics",
        (f"{_present(result)}; {left_out[short].sum()} and {left_out[~short].sum()}"),
    )
    seconds = 3 * np.arange(64)
    blocks = np.array([np.convolve(seconds // length % 2, hrf(3))[:64] for length in (30, 45)])
    result = tlsdl.fit([rest.data / "audiovisual/bold.nii.gz"], "auto", t_r=3)
    r = abs(correlate(blocks, result.subjects[0].time_courses.T)).max(1)
    yield (
        "One run of 64 frames",
        "Automatic K1; r with its two tasks",
        f"{result.settings['K1']}; {r[0]:.2f}, {r[1]:.2f}",
    )


def jerks(rest: Rest) -> Rows:
    def row(name: str, result: tlsdl.Result, moved: Array) -> tuple[str, str, str]:
        flagged = ~np.array([subject.usable for subject in result.subjects])
        return name, "Found; other frames flagged", f"{flagged[moved].mean():.0%}; {flagged[~moved].mean():.1%}"

    volumes = [volume.copy() for volume in rest.volumes]
    moved = np.array([jerk(volume, 0.1, 10, rest.rng) for volume in volumes])
    for K1 in 10, 60:
        yield row(f"Jerks of 1 mm, K1 = {K1}", rest.fit(volumes, K1), moved)
    with np.load(rest.data / "faces/run.npz") as run:
        inside, affine, frames = run["mask"], run["affine"], run["mean"] + run["steps"] * run["step_size"]
    volume = np.zeros((*inside.shape, len(frames)), np.float32)
    volume[inside] = frames.T
    moved = jerk(volume, 1 / 3, 10, rest.rng)[None]
    core = nib.Nifti1Image(ndimage.binary_erosion(inside).astype(np.uint8), affine)  # The file is 0 beyond its mask.
    for fwhm in None, 8:
        result = tlsdl.fit([nib.Nifti1Image(volume, affine)], 20, mask=core, t_r=T_R, smoothing_fwhm=fwhm)
        yield row("Jerks of 1 mm in voxels of 3 mm" + ", smoothed by 8 mm" * bool(fwhm), result, moved)


def new_people(rest: Rest) -> Rows:
    whole = stats.amplitudes(rest.again).to_numpy()
    ratio = whole / stats.amplitudes(rest.plain).to_numpy()
    yield "Fitted people given to `apply`", "Amplitudes over the fit's", f"{ratio.min():.2f} to {ratio.max():.2f}"
    ratio = np.median(
        stats.amplitudes(rest.apply([v * (np.arange(17) >= 4)[:, None] for v in rest.volumes])) / whole, 0
    )
    yield "The lowest 40 mm cut off", "The same, by network", f"{np.nanmin(ratio):.2f} to {np.nanmax(ratio):.2f}"

    places = nib.affines.apply_affine(rest.mask.affine, np.argwhere(rest.inside))
    k = rest.rng.integers(10)
    lesion = np.linalg.norm(places - places[rest.plain.group.weighted_maps[k].argmax()], axis=1) < 26
    volumes, where = [volume.copy() for volume in rest.volumes], tuple(np.argwhere(rest.inside)[lesion].T)
    for volume in volumes:
        volume[where] = rest.rng.permuted(volume[where], axis=1)
    before, after = ([s.maps[k, lesion].mean() for s in own.subjects] for own in (rest.again, rest.apply(volumes)))
    yield (
        "A lesion of 26 mm on a network's peak",
        "The share of its map left there",
        (f"{np.median(np.divide(after, before)):z.2f}"),
    )

    result = tlsdl.apply(rest.data / TEMPLATES, rest.images(rest.volumes), mask=rest.mask, t_r=T_R)
    edge = np.nanmean(stats.connectivity(result), 0)[np.triu_indices(10, 1)].mean()
    yield (
        "Smith's atlas given to `apply`",
        "Mean connectivity; scans warned of",
        (f"{edge:.2f}; {np.count_nonzero(result.quality['warning'])}"),
    )


def templates_and_seeds(rest: Rest) -> Rows:
    lenders, *studies = np.array_split(rest.rng.permutation(20), 3)
    templates = rest.fit([rest.volumes[i] for i in lenders], 53).group.maps
    first, second = (rest.fit([rest.volumes[i] for i in own], 53, spatial_priors=templates) for own in studies)
    kept = np.count_nonzero(correlate(templates, first.group.dense_maps).argmax(1) == np.arange(53))
    r = np.diag(correlate(first.group.dense_maps, second.group.dense_maps))
    yield (
        "53 templates from other people",
        "Likest to their own row; supported; r of rows between two studies",
        (f"{kept}; {first.priors['supported'].sum()}; {r.mean():.2f}"),
    )
    other = rest.fit(rest.volumes, resamples=4, random_state=int(rest.rng.integers(1, 1000)))
    change = abs(other.components["stability"] - rest.plain.components["stability"]).max()
    yield "Another `random_state`", "The largest change in stability", f"{change:.2f}"


def lobes(rest: Rest) -> Rows:
    cohorts = (simulate("crossed-lobes", rho=rho, seed=int(rest.rng.integers(1000, 10**6))) for rho in [8, 12] * 10)
    r = [score(each, tlsdl.fit(each.runs, each.K1, mask=each.mask, resamples=0)).maps for each in cohorts]
    yield "20 simulated cohorts with crossed lobes", "r of maps: mean; lowest", f"{np.mean(r):.2f}; {min(r):.2f}"


PARTS = {part.__name__: part for part in (variants, noise, short_runs, jerks, new_people, templates_and_seeds, lobes)}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--data", type=Path, default=DATA, help="holds rest/, faces/, audiovisual/ and templates/")
    parser.add_argument("--seed", type=int, default=1000)
    args = parser.parse_args(arguments)
    if not (args.data / "rest").is_dir():
        parser.error(f"{args.data} has no rest/. Give --data; docs/benchmark-real.md says where the scans are from.")
    warnings.simplefilter("ignore", tlsdl.ConvergenceWarning)  # A fit is scored as it stands.
    rest = Rest(args.data, np.random.default_rng(args.seed))
    print(markdown(["Scans", "Score", "Result"], [row for part in args.parts for row in PARTS[part](rest)]))


if __name__ == "__main__":
    main()
