"""`python -m benchmarks.individual`: its scores, its GIG-ICA and its controls."""

from pkgutil import resolve_name

import numpy as np
import pytest

from benchmarks.individual import __main__ as command
from benchmarks.individual.gig_ica import gig_ica
from benchmarks.individual.scores import agreement, explained, individuality
from benchmarks.individual.steps import STEPS
from benchmarks.sweep.methods import Data, choose
from simulation import score, simulate


def test_scores_tell_a_persons_own_maps_from_anothers():
    rng = np.random.default_rng(0)
    maps = 5 * rng.standard_normal((3, 2000)) + rng.standard_normal((11, 3, 2000))
    others = np.roll(maps, 1, 0)
    assert individuality(maps, 2 * maps + 1) == pytest.approx(1)
    assert individuality(maps, others).mean() == pytest.approx(-0.1, abs=0.02)  # Departures from the mean sum to 0.
    assert agreement(maps, others).mean() == pytest.approx(25 / 26, abs=0.005)
    frames = rng.standard_normal((11, 9, 3)) @ maps + 7
    assert explained(maps, frames) == pytest.approx(1) and explained(others, frames).max() < 0.97


def test_gig_ica_moves_a_blurred_reference_toward_the_sparse_source():
    rng = np.random.default_rng(0)
    sources = rng.laplace(size=(4, 4000))
    group = sources + 0.4 * np.roll(sources, 1, 0)
    outside = rng.standard_normal(group.shape)  # A group's map never lies wholly in one subject's data.
    found = gig_ica(rng.standard_normal((30, 4)) @ sources, group + outside).maps
    assert agreement(found[None], sources[None]) > agreement(group[None], sources[None]) + 0.01


def test_frames_are_interpolated_and_never_extrapolated():
    assert command.frames_needed([100, 200], [0.1, 0.3], 0.25) == "175"
    assert command.frames_needed([100, 200], [0.1, 0.3], 0.4) == "over 200"


def test_every_step_names_something_in_the_preset():
    for target, stand_in in filter(None, STEPS.values()):
        assert resolve_name(f"tlsdl.layers.{target}") != stand_in


def test_the_command_writes_a_table(shared, tmp_path):
    command.main(["--tables", "new", "--data", str(shared("data/hcp_parcels").parent), "-o", str(tmp_path)])
    assert (tmp_path / "new.md").read_text(encoding="utf-8").count("±") == 3 * 3 * 4


def test_controls_give_denoising_to_a_baseline_and_take_it_from_the_default():
    cohort = simulate(seed=1000, side=30)
    methods = choose(["default", "default-raw", "codl", "codl-denoised"])
    found = {name: score(cohort, method(Data.of(cohort))).time_courses for name, method in methods.items()}
    assert found["default"] > found["default-raw"] + 0.2 and found["codl-denoised"] > found["codl"] + 0.15
