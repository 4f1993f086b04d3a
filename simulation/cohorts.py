"""The paper's cohort, and the scenarios that depart from it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter

from simulation.courses import blocks, events, random_hrf, response
from simulation.maps import disk, source_map
from simulation.nuisance import background, motion_and_drift, with_voxel_noise


@dataclass(frozen=True)
class Design:
    """Everything that defines a cohort but the seed. The defaults are the paper's."""

    rho: float = 12  # The maps' spread, and so their overlap.
    noise: float = 0.9  # The variance of the noise in each time course.
    spatial_noise: float = 0.01  # The variance of the noise in each map.
    common: tuple[int, ...] = (3, 6, 8, 10, 22, 23)
    own: tuple[int, ...] = (26, 30, 4, 12, 5, 29)  # One for each subject in turn.
    subjects: int = 6
    frames: int = 300
    t_r: float = 1.0
    side: int = 50
    outlier_frames: tuple[int, ...] = (59, 119, 179, 239)  # Counted from 0.
    outlier_size: float = 8
    shared_events: bool = True
    event_probability: float = 0.2
    block_frames: int = 0  # Above 0, blocks of about this length replace the events.
    course_correlation: float = 0  # Between the first and second common sources, the third and fourth, and so on.
    negative_lobe: float = 0  # The depth of a negative lobe in every map, as a share of its peak.
    crossed_lobe: float = 0  # The first two maps lose this much of their own transpose, which overlaps the others.
    voxel_noise: str | None = None  # gaussian, rician, autocorrelated or smooth.
    contrast_to_noise: float = 1
    background_subjects: int = 0  # How many subjects also have many weak sources.
    motion: bool = False
    excess: int = 1  # Methods are asked for this many times the true number of sources.


SCENARIOS = {
    "paper": Design(),
    "gaussian": Design(voxel_noise="gaussian"),
    "rician": Design(voxel_noise="rician"),
    "autocorrelated": Design(voxel_noise="autocorrelated"),
    "smooth": Design(voxel_noise="smooth"),
    "clean-maps": Design(spatial_noise=0, voxel_noise="gaussian"),
    "background-one": Design(background_subjects=1),
    "background-all": Design(background_subjects=6),
    "rest": Design(shared_events=False),
    "correlated": Design(course_correlation=0.7),
    "sparse-events": Design(t_r=2.0, event_probability=0.03),
    "blocks": Design(block_frames=15),
    "other-sources": Design(
        common=(2, 7, 9, 18, 24, 27, 28), own=(11, 14, 19, 20, 25), subjects=5, frames=220, side=60,
        outlier_frames=(17, 101, 188),
    ),
    "bursts": Design(outlier_frames=(40, 41, 42, 110, 170, 171, 172, 173, 174, 250, 251, 252, 253)),
    "negative-lobes": Design(negative_lobe=0.5),
    "crossed-lobes": Design(crossed_lobe=0.9),
    "double-k": Design(excess=2),
    "motion": Design(motion=True),
}  # fmt: skip


@dataclass(frozen=True)
class Truth:
    """Noise-free maps (sources × voxels) and time courses (frames × sources), and each source's number."""

    maps: np.ndarray
    time_courses: np.ndarray
    sources: tuple[int, ...]


@dataclass(frozen=True)
class Simulation:
    """A cohort. A method may see `runs` (frames × voxels, one a subject), `mask`, `t_r` and `K1`."""

    runs: list[np.ndarray]
    mask: np.ndarray
    t_r: float
    K1: int
    subjects: list[Truth]
    group: Truth  # Each source as the first subject to have it has it.
    outlier_frames: tuple[int, ...]

    @property
    def sources(self) -> tuple[int, ...]:
        return self.group.sources


def simulate(scenario: str = "paper", *, seed: int = 0, **changes: Any) -> Simulation:
    """Draw a cohort from one of `SCENARIOS`, with any field of `Design` changed, such as `rho` and `noise`."""
    if scenario not in SCENARIOS:
        raise ValueError(f"No scenario is named {scenario!r}. Choose from {', '.join(SCENARIOS)}.")
    design = replace(SCENARIOS[scenario], **changes)
    design = replace(design, outlier_frames=tuple(f for f in design.outlier_frames if f < design.frames))
    cohort_rng, *rngs = np.random.default_rng(seed).spawn(1 + design.subjects)
    shared = {source: _neural(design, cohort_rng) for source in design.common} if design.shared_events else {}
    truths = [_truth(design, subject, shared, rng) for subject, rng in enumerate(rngs)]
    runs = [_observe(design, subject, truths[subject], rng) for subject, rng in enumerate(rngs)]
    first: dict[int, tuple[np.ndarray, np.ndarray]] = {}
    for truth in truths:
        for source, row, course in zip(truth.sources, truth.maps, truth.time_courses.T):
            first.setdefault(source, (row, course))
    maps, courses = (np.array(part) for part in zip(*first.values()))
    mask = np.ones((design.side, design.side), bool)
    group = Truth(maps, courses.T, tuple(first))
    return Simulation(runs, mask, design.t_r, design.excess * len(first), truths, group, design.outlier_frames)


def _neural(design: Design, rng: np.random.Generator) -> np.ndarray:
    if not design.block_frames:
        return events(design.frames, rng, design.event_probability)
    on, off, first = np.maximum(design.block_frames * rng.uniform((0.5, 1, 0), (1.5, 4, 3)), 1).astype(int)
    return blocks(design.frames, on, off, first)


def _truth(design: Design, subject: int, shared: dict[int, np.ndarray], rng: np.random.Generator) -> Truth:
    sources = design.common + ((design.own[subject % len(design.own)],) if design.own else ())
    neural = [shared[source] if source in shared else _neural(design, rng) for source in sources]
    courses = np.array([response(train, random_hrf(design.t_r, rng)) for train in neural]).T
    courses = _coupled(design, courses)
    return Truth(np.array([_map(design, source, rng) for source in sources]), courses / courses.std(0), sources)


def _coupled(design: Design, courses: np.ndarray) -> np.ndarray:
    r, last = design.course_correlation, len(design.common) // 2 * 2
    courses[:, 1:last:2] = r * courses[:, 0:last:2] + np.sqrt(1 - r * r) * courses[:, 1:last:2]
    return courses


def _map(design: Design, source: int, rng: np.random.Generator) -> np.ndarray:
    dx, dy = rng.standard_normal(2)
    image = source_map(source, design.side, (dx, dy), rng.normal(0, 0.9), rng.normal(design.rho, 0.05))
    if design.negative_lobe:
        # The lobe lies in the same place in everyone: across the head from the source, and a little aside.
        at_rest = source_map(source, design.side)
        lobe = np.zeros_like(image)
        peak = np.array(np.unravel_index(at_rest.argmax(), at_rest.shape)) - design.side / 2
        turn = np.array([[-0.55, 0.3], [-0.3, -0.55]])
        lobe[tuple(np.round(turn @ peak + design.side / 2 + (dy, dx)).astype(int))] = 1
        lobe = gaussian_filter(lobe, design.side / 50 * np.sqrt(design.rho) * 1.2)
        image = image - design.negative_lobe * lobe / lobe.max()
    if source in design.common[:2]:
        image = image - design.crossed_lobe * image.T
    return (image * disk(design.side)).ravel()


def _observe(design: Design, subject: int, truth: Truth, rng: np.random.Generator) -> np.ndarray:
    # The noise is coupled like the signal, so that regression on the true maps shows the true correlation.
    courses = truth.time_courses + _coupled(design, rng.laplace(0, np.sqrt(design.noise / 2), truth.time_courses.shape))
    frames = list(design.outlier_frames)
    courses[frames] += design.outlier_size * rng.choice([-1, 1], courses[frames].shape)
    Y = courses @ (truth.maps + rng.laplace(0, np.sqrt(design.spatial_noise / 2), truth.maps.shape))
    signal_sd = np.sqrt((truth.time_courses @ truth.maps)[:, disk(design.side).ravel()].var(0).mean())
    if subject < design.background_subjects:
        Y += background(design.frames, design.side, design.t_r, rng)
    if design.motion:
        Y += motion_and_drift(design.frames, design.side, signal_sd, rng)
    if design.voxel_noise:
        Y = with_voxel_noise(Y, design.voxel_noise, signal_sd / design.contrast_to_noise, design.side, rng)
    return Y - Y.mean(0)
