import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, generate_binary_structure, label

from tlsdl.inputs.spaces import Grid
from tlsdl.stats.clusters import find_clusters, tfce

FIELD = (12 * gaussian_filter(np.random.default_rng(0).normal(size=(14, 12, 10)), 1.2)).astype(np.float32)
SPACE = Grid(np.ones(FIELD.shape, bool))


def test_tfce_is_nilearns():
    from nilearn.mass_univariate._utils import calculate_tfce

    # nilearn sums over a hundred heights, and leaves out their step.
    theirs = calculate_tfce(FIELD[..., None].copy(), generate_binary_structure(3, 1), two_sided_test=True)
    ours = tfce(FIELD.ravel(), SPACE.neighbours())
    np.testing.assert_allclose(ours, abs(theirs).ravel() * abs(FIELD).max() / 100, atol=0.02 * ours.max())


def test_tfce_of_a_plateau_is_its_integral():
    values = np.float32([3, 3, 3, 3, 0, -2, 1])
    expected = [*[2 * 9] * 4, 0, 8 / 3, 1 / 3]
    assert tfce(values, Grid(np.ones((7, 1), bool)).neighbours()) == pytest.approx(expected)


def test_clusters_are_connected_and_of_one_sign():
    sizes = [size for side in (FIELD > 1, FIELD < -1) for size in np.bincount(label(side)[0].ravel())[1:]]
    clusters = find_clusters((np.sign(FIELD) * (abs(FIELD) > 1)).ravel(), SPACE.neighbours())
    assert list(map(len, clusters)) == sorted(sizes, reverse=True)
