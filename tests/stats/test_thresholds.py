import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats as reference
from scipy.ndimage import gaussian_filter
from scipy.sparse import block_diag, csr_array
from scipy.spatial import ConvexHull

from tlsdl import InputError
from tlsdl.inputs.spaces import Grid
from tlsdl.inputs.spaces.base import adjacency
from tlsdl.stats.thresholds import fdr, fdr_threshold, intrinsic_volumes, random_field_threshold, t_to_z


def sphere(n):
    height, turn = 1 - (2 * np.arange(n) + 1) / n, np.arange(n) * np.pi * (3 - np.sqrt(5))
    points = np.column_stack([np.sqrt(1 - height**2) * np.cos(turn), np.sqrt(1 - height**2) * np.sin(turn), height])
    faces = ConvexHull(points).simplices
    edges = np.unique(np.sort(np.vstack([faces[:, :2], faces[:, 1:], faces[:, ::2]]), axis=1), axis=0)
    return points, adjacency(edges.T, n)


@given(st.integers(1, 5000), st.floats(-25, 25))
def test_z_has_the_tail_of_t(dof, t):
    expected = np.sign(t) * reference.norm.isf(reference.t.sf(abs(t), dof))
    assert t_to_z(np.array([t]), dof)[0] == pytest.approx(expected, abs=1e-3)


def test_z_keeps_rising_where_the_tail_underflows():
    z = t_to_z(np.array([30, 100, 1e3, 1e6]), 1000)
    assert np.isfinite(z).all() and (np.diff(z) > 0).all()


@pytest.mark.parametrize(
    ("shape", "expected"),
    [((4, 5, 6), [1, 12, 47, 60]), ((4, 5), [1, 7, 12, 0]), ((4, 1, 5), [1, 7, 12, 0]), ((9, 1), [1, 8, 0, 0])],
)
def test_a_box_has_its_textbook_volumes(shape, expected):
    assert intrinsic_volumes(Grid(np.ones(shape)).neighbours()) == pytest.approx(expected)


def test_a_hollow_box_and_a_sphere_have_euler_characteristic_two_and_add_up():
    shell = np.ones((7, 7, 7), bool)
    shell[3, 3, 3] = False
    parts = Grid(shell).neighbours(), sphere(300)[1]
    volumes = [intrinsic_volumes(part) for part in parts]
    assert volumes[0][[0, 3]] == pytest.approx([2, 6**3 - 8])
    assert volumes[1] == pytest.approx([2, 0, (2 * 300 - 4) * np.sqrt(3) / 4, 0])
    assert intrinsic_volumes(csr_array(block_diag(parts))) == pytest.approx(sum(volumes))


def test_the_threshold_matches_the_closed_form_for_a_gaussian_field():
    resels, fwhm = 500, 10.0
    z = random_field_threshold(np.array([0, 0, 0, resels * fwhm**3]), 10**7, 2 ** (-2 / fwhm**2), 1e7, p=0.1)
    assert resels * (4 * np.log(2)) ** 1.5 / (2 * np.pi) ** 2 * (z**2 - 1) * np.exp(-(z**2) / 2) == pytest.approx(
        0.05, 0.01
    )


@pytest.mark.parametrize("geometry", ["slice", "volume", "mesh"])
def test_smooth_noise_passes_about_as_often_as_the_level_says(geometry):
    rng, people, fields = np.random.default_rng(0), 12, 200
    if geometry == "mesh":
        points, neighbours = sphere(900)
        noise = rng.standard_normal((people * fields, 900)) @ np.exp((points @ points.T - 1) / 0.35**2)
    else:
        shape = (28, 28) if geometry == "slice" else (11, 11, 11)
        neighbours, blurs = Grid(np.ones(shape)).neighbours(), [gaussian_filter(np.eye(40), (3, 0))[6:34]] * 2
        blurs = blurs if geometry == "slice" else [gaussian_filter(np.eye(23), (3, 0))[6:17]] * 3
        noise = rng.standard_normal((*(blur.shape[1] for blur in blurs), people * fields), np.float32)
        for blur in blurs:
            noise = np.tensordot(noise, blur.astype(np.float32), (0, 1))
    noise = noise.reshape(people, fields, -1)
    t = noise.mean(0) / noise.std(0, ddof=1) * np.sqrt(people)
    sample = reference.zscore(noise.reshape(people * fields, -1)[:600])
    correlation = np.mean([np.mean(sample[:, a] * sample[:, b]) for a, b in list(zip(*neighbours.nonzero()))[::7]])
    size = neighbours.shape[0]
    threshold = random_field_threshold(intrinsic_volumes(neighbours), size, correlation, people - 1, p=0.1)
    assert threshold < reference.norm.isf(0.05 / size) - 0.05
    assert 0.02 <= np.mean(abs(t_to_z(t, people - 1)).max(1) > threshold) <= 0.14


@pytest.mark.parametrize(("correlation", "dof"), [(None, 100), (-0.1, 100), (0.05, 100), (0.9, 3)])
def test_bonferroni_bounds_the_threshold(correlation, dof):
    volumes = intrinsic_volumes(Grid(np.ones((10, 10, 10))).neighbours())
    assert random_field_threshold(volumes, 1000, correlation, dof) == pytest.approx(reference.norm.isf(0.0005 / 1000))


@given(st.lists(st.floats(0, 1), min_size=1, max_size=30))
def test_fdr_is_benjamini_hochberg_and_skips_what_was_not_tested(p):
    q = fdr(np.array([np.nan, *p]))
    assert np.isnan(q[0]) and q[1:] == pytest.approx(reference.false_discovery_control(p))


def test_fdr_threshold():
    assert fdr_threshold(np.array([0.1, -5.0, 4.0, 1.0])) == 4
    assert fdr_threshold(np.array([0.1, 1.0])) == np.inf
    with pytest.raises(InputError, match="between 0 and 1"):
        fdr_threshold(np.ones(2), 5)
