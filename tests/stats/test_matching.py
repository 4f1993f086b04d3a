import nibabel as nib
import numpy as np
import pytest

import tlsdl
from simulation import simulate, source_map
from tlsdl.plotting.matches import plot_match


def blobs(*sources, spread=1):
    return np.array([source_map(source, 40, spread=spread).ravel() for source in sources])


def links(found):
    return set(found.table[["a_row", "b_row", "relation"]].itertuples(index=False, name=None))


def image(maps, step=1):
    volumes = np.repeat(maps.T.reshape(40, 40, 1, -1), 4, 2)[::step, ::step]
    return nib.Nifti1Image(volumes.astype(np.float32), np.diag([2 * step, 2 * step, 2, 1]))


def test_pairs_splits_merges_and_strays():
    a, b, c, d, e, f, g = blobs(3, 8, 22, 26, 30, 4, 12)
    A, B = np.array([a + b, c, d, e, f, 0 * a]), np.array([g, -e, c + d, b, a])
    found = tlsdl.match(A, B)
    assert links(found) == {
        (3, 1, "pair"), (0, 3, "split"), (0, 4, "split"), (1, 2, "merge"), (2, 2, "merge"),
        (4, -1, "only in A"), (-1, 0, "only in B"),
    }  # fmt: skip
    assert found.table["r"][0] == pytest.approx(-1) and found.table["joint_r"].dropna().to_numpy() == pytest.approx(
        1, abs=1e-4
    )
    assert found.correlations.to_numpy() == pytest.approx(np.corrcoef(*(M[:5, :] for M in (A, B)))[:5, 5:], abs=0.02)
    mirror = {"split": "merge", "merge": "split", "pair": "pair", "only in A": "only in B", "only in B": "only in A"}
    assert links(tlsdl.match(B, A)) == {(b, a, mirror[kind]) for a, b, kind in links(found)}
    assert repr(found).startswith("pairs: 1, splits: 1, merges: 1")
    assert {line.get_label(): len(line.get_xdata()) for line in plot_match(found).lines} == {
        "pair": 1,
        "split": 2,
        "merge": 2,
    }


def test_a_network_that_only_overlaps_another_is_no_part_of_it():
    maps = blobs(3, 6, 8, 10, 22, 26)
    maps[5] += maps[0]
    assert np.corrcoef(maps)[5, :5].max() > 0.3
    assert links(tlsdl.match(maps[:5], maps)) == {(k, k, "pair") for k in range(5)} | {(-1, 5, "only in B")}


def test_images_on_other_grids_and_thresholded_ones(save):
    maps = blobs(3, 8, 22, 26, spread=2)
    noisy = maps + np.random.default_rng(0).normal(0, 0.02, maps.shape)
    found = tlsdl.match(save(image(maps[::-1] * (maps[::-1] > 0.3), 2), "a.nii.gz"), image(noisy))
    assert links(found) == {(3 - k, k, "pair") for k in range(4)} and found.table["r"].min() > 0.85
    elsewhere = nib.Nifti1Image(image(maps).get_fdata(), np.diag([2, 2, 2, 1]) + 500 * np.eye(4, k=3))
    with pytest.raises(tlsdl.InputError, match="data's space"):
        tlsdl.match(image(maps), elsewhere)


def test_results_with_two_values_of_k1_and_two_masks():
    cohort = simulate("rest", rho=2, side=30, frames=120, own=(), voxel_noise="gaussian")
    most = cohort.mask & (np.arange(30) > 1)
    few = tlsdl.fit([Y[:, most.ravel()] for Y in cohort.runs], 4, mask=most, resamples=0)
    found = tlsdl.match(few, tlsdl.fit(cohort.runs, 6, mask=cohort.mask, resamples=0)).table
    assert set(found["relation"]) <= {"pair", "split", "only in B"} and set(found["a"].dropna()) == set(
        few.components["name"]
    )
    assert sorted(found["b_row"]) == list(range(6)) and found["r"].max() > 0.9
