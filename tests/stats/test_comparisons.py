from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from nilearn.mass_univariate import permuted_ols
from scipy import stats as reference

from benchmarks.calibration import comparisons, false_positives
from tlsdl import InputError, stats
from tlsdl.results.records import Subjects
from tlsdl.stats import permutation
from tlsdl.stats.design import make_design


def compare(study, by="group", participants=None, **options):
    participants = study.participants if participants is None else participants
    return stats.compare(study.result, participants, by, **{"n_perm": 99, "n_jobs": 1} | options)


def renamed(study, names):
    return replace(study, result=replace(study.result, subjects=Subjects(names, study.result.subjects.__getitem__)))


def test_planted_differences_are_found_where_they_are(planted_study):
    found, (first, second, third, fourth) = comparisons(planted_study, 199), planted_study.rows
    assert found["amplitudes, groups"].p_fwe[first] <= 0.05 < found["amplitudes, groups"].p_fwe[fourth]
    assert found["connectivity, groups"].p_fwe[second, third] <= 0.05
    assert found["connectivity, groups"].effect[third, second] > 0
    assert np.nanmin(found["maps, groups"].p_fwe[first]) <= 0.05
    assert found["task, mean"].p_fwe[0, fourth] <= 0.05


def test_null_studies_are_rarely_rejected():
    rates = false_positives(range(6), n_perm=39, scores=1).mean()
    assert rates[:, "family-wise"].mean() < 0.13 and 0.01 < rates[:, "uncorrected"].mean() < 0.1


@pytest.mark.parametrize(("n", "paired", "missing"), [(6, False, 0), (24, False, 0.2), (10, True, 0), (24, True, 0.2)])
def test_permutation_holds_its_level_with_a_confound_ties_and_missing_values(n, paired, missing):
    rng, names = np.random.default_rng(0), [f"p{m}" for m in range(n)]
    table = pd.DataFrame({"group": np.arange(n) % 2, "person": np.arange(n) // 2}, names)
    table["age"] = table["group"] + rng.standard_normal(n)
    design = make_design(names, table, "group", ["age"] * (missing > 0), None, "person" if paired else None)
    rejected = []
    for seed in range(600):  # The rate's standard error is then 0.012.
        values = rng.exponential(size=(n, 3)) + 3 * (missing > 0) * table[["age"]].to_numpy()
        values[rng.random(values.shape) < missing] = np.nan
        found, maxima = permutation.permute(values, design, permutation.Shuffles.of(design, 39, seed))
        rejected.append(np.nanmin(permutation.familywise(found[4], maxima)) <= 0.1 + 1e-9)
    assert np.mean(rejected) <= 0.15


def test_statistics_match_scipy(planted_study):
    values, table = stats.amplitudes(planted_study.result).to_numpy(), planted_study.participants
    groups, pairs = compare(planted_study), compare(planted_study, pair="person", groups=("a", "b"))
    assert (groups.description, pairs.description) == ("b - a", "a - b, within people")
    assert groups.effect == pytest.approx(values[1::2].mean(0) - values[::2].mean(0))
    assert np.array([groups.t, groups.p]) == pytest.approx(np.array(reference.ttest_ind(values[1::2], values[::2])))
    assert np.array([pairs.t, pairs.p]) == pytest.approx(np.array(reference.ttest_rel(values[::2], values[1::2])))
    assert compare(planted_study, "age").effect[0] == pytest.approx(
        reference.linregress(table["age"], values[:, 0]).slope
    )
    sites = table.assign(site=list("xxyz" * 4))
    X = np.column_stack([table["group"] == "b", table["age"], pd.get_dummies(sites["site"])]).astype(float)
    adjusted = compare(planted_study, participants=sites, covariates=["age", "site"])
    assert adjusted.effect == pytest.approx(np.linalg.lstsq(X, values)[0][0])


def test_sessions_are_paired_and_never_counted_as_people(planted_study):
    study = renamed(planted_study, [f"{m // 2}_ses-{'ab'[m % 2]}" for m in range(16)])
    sessions = stats.compare(study.result, by="session", n_perm=99)
    assert sessions.t == pytest.approx(compare(planted_study, pair="person").t)
    people = pd.DataFrame({"participant_id": [f"sub-{m}" for m in range(8)], "group": list("xy" * 4)})
    with pytest.warns(UserWarning, match="sessions were averaged"):
        assert compare(study, participants=people).people == 8


def test_a_spreadsheet_in_another_order_gives_the_same_answer(planted_study, tmp_path):
    table = planted_study.participants.set_axis(range(1, 17)).rename(columns=str.title).iloc[::-1]
    table.to_csv(tmp_path / "people.csv", sep=";", index_label="Participant ID", encoding="utf-8-sig")
    study = renamed(planted_study, [f"{m:02}" for m in range(1, 17)])
    saved = compare(study, participants=tmp_path / "people.csv", covariates="age")
    assert saved.p_fwe == pytest.approx(compare(planted_study, covariates="age").p_fwe)


def test_people_with_missing_values_are_left_out_and_named(planted_study):
    table = planted_study.participants.copy()
    table.loc[table.index[2], "age"] = np.nan
    with pytest.warns(UserWarning, match=f"missing value: {table.index[2]}"):
        assert compare(planted_study, participants=table, covariates="age").people == 15


def test_an_edge_is_tested_on_the_people_who_have_it(planted_study):
    subjects = list(planted_study.result.subjects)
    subjects[:4] = [replace(s, raw_time_courses=s.raw_time_courses * [0, 1, 1, 1]) for s in subjects[:4]]
    result = replace(planted_study.result, subjects=Subjects(planted_study.result.subjects.names, subjects.__getitem__))
    found = compare(replace(planted_study, result=result), measure="connectivity")
    z = np.arctanh(stats.connectivity(result)[4:, 0, 1])
    assert found.table["people"].to_list() == [12, 12, 12, 16, 16, 16]
    assert found.t[0, 1] == pytest.approx(reference.ttest_ind(z[1::2], z[::2])[0])


def test_maps_give_the_same_p_in_any_chunks(planted_study, monkeypatch):
    whole = compare(planted_study, measure="maps", whole_brain=True, components=[0, 2])
    assert np.isnan(whole.t[[1, 3]]).all() and not np.isnan(whole.t[[0, 2]]).any()
    monkeypatch.setattr(permutation, "_CHUNK", 1)
    parts = compare(planted_study, measure="maps", whole_brain=True, components=[0, 2], n_jobs=2)
    np.testing.assert_allclose(parts.p_fwe, whole.p_fwe)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "diagnosis"}, "no column 'diagnosis'"),
        ({"by": "site"}, "has the values x, y, z"),
        ({"groups": ("a", "c")}, "has the values a, b"),
        ({"covariates": "group"}, "follows from the covariates"),
        ({"pair": "age"}, "No two subjects"),
        ({"by": None}, "Name the column"),
        ({"measure": "size"}, "one of amplitudes"),
        ({"components": ["DMN"]}, "no component 'DMN'"),
        ({"components": [0], "measure": "connectivity"}, "nothing to test"),
    ],
)
def test_mistakes_are_named(planted_study, options, message):
    with pytest.raises(InputError, match=message):
        compare(planted_study, participants=planted_study.participants.assign(site=list("xxyz" * 4)), **options)


@pytest.mark.parametrize(("n", "pair"), [(8, None), (30, None), (30, "person")])
def test_the_permutations_have_the_null_distribution_of_nilearns(n, pair):
    rng, names = np.random.default_rng(0), [f"p{m}" for m in range(n)]
    table = pd.DataFrame({"group": np.arange(n) % 2, "person": np.arange(n) // 2}, names)
    table["age"] = 3 * table["group"] + rng.standard_normal(n)
    design, values = make_design(names, table, "group", ["age"], None, pair), rng.exponential(size=(n, 700))
    found, maxima = permutation.permute(values, design, permutation.Shuffles.of(design, 2000, 0))
    theirs = permuted_ols(
        design.tested, design.weights @ values, design.nuisance[:, -1:], model_intercept=not pair, n_perm=1000,
        random_state=0,
    )  # fmt: skip
    root_dof = np.sqrt(len(design.tested) - 1 - design.nuisance.shape[1])
    assert found[4] * root_dof == pytest.approx(abs(theirs["t"][0]), abs=1e-3)
    assert reference.ks_2samp(maxima * root_dof, theirs["h0_max_t"][0]).pvalue > 0.01


def test_a_code_for_missing_is_no_age(planted_study):
    table = planted_study.participants.copy()
    table.loc[table.index[2], "age"] = -999
    with pytest.warns(UserWarning, match=f"missing value: {table.index[2]}"):
        assert compare(planted_study, "age", table).people == 15
