"""What a saved model holds of its training people.

Release 0.2.0 trained format1/model on the first 24 of the 36 simulated people beside it, with two members of width 4,
and gave expected.tsv as its predictions. The model's two pictures are left out.
"""

import hashlib
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

pytest.importorskip("torch")

import deepasd
from deepasd import DeepASDClassifier, LinearBaseline, preparation, privacy
from deepasd.study import read_study
from tlsdl import InputError

OLD = Path(__file__).parent / "format1"
PEOPLE = pd.read_table(OLD / "people.tsv")
TRAINED = 24
SERIES = ["--connectivity", OLD / "series.npz"]
DESIGN = ["--label", "group", "--positive", "patient", "--phenotypes", "age", "--site", "site", "--folds", "2"]


def arrays_in(folder):
    for path in folder.glob("*.npz"):
        with np.load(path) as saved:
            yield from saved.values()


def names_in(folder):
    """The identifiers, their plain hashes, and the category of a single person, as far as they are in any file."""
    content = b"".join([path.read_bytes() for path in folder.iterdir()] + [a.tobytes() for a in arrays_in(folder)])
    names = [name.encode() for name in [*PEOPLE["participant_id"], "Quill"]]
    hashes = [hashlib.new(kind, name).hexdigest()[:12].encode() for name in names for kind in ("md5", "sha1", "sha256")]
    return [name for name in names + hashes if name in content]


def holds_ages(folder):
    """Whether any array has a column that is the training people's ages, in any order and units."""
    ages = np.sort(PEOPLE["age"][:TRAINED])
    tables = [np.moveaxis(a, a.shape.index(TRAINED), -1) for a in arrays_in(folder) if TRAINED in a.shape]
    columns = [column for table in tables for column in table.reshape(-1, TRAINED) if np.ptp(column)]
    return any(np.corrcoef(np.sort(column), ages)[0, 1] > 1 - 1e-9 for column in columns)


def fewest_alike(path):
    """The size of the smallest group of equal embeddings."""
    nodes = np.hstack([own[0] for own in DeepASDClassifier.load(path).state_["embeddings"]])
    return (cdist(nodes, nodes) < 1e-9).sum(1).min()


def predict(classify, model, out, people=OLD / "people.tsv"):
    status, printed = classify("predict", people, "-o", out, "--model", model, *SERIES)
    assert status == 0, printed
    return pd.read_table(out / "predictions.tsv")


@pytest.fixture
def train(classify, tmp_path):
    def run(*options, action="train", out="model"):
        PEOPLE[:TRAINED].to_csv(tmp_path / "train.csv", index=False)
        status, printed = classify(action, tmp_path / "train.csv", "-o", tmp_path / out, *SERIES, *DESIGN, *options)
        assert status == 0, printed
        return tmp_path / out

    return run


def test_the_search_finds_what_format_1_held():
    assert len(names_in(OLD / "model")) == TRAINED + 1 and holds_ages(OLD / "model")


def test_a_trained_model_names_nobody_and_still_knows_whom_not_to_score(train, classify, tmp_path):
    model = train()
    assert not names_in(model) and not holds_ages(model) and fewest_alike(model / "deepasd.npz") >= 5
    assert {"site = north", "site = rare category 1"} < set(pd.read_table(model / "features.tsv")["feature"])
    respelt = PEOPLE.assign(participant_id="sub-" + PEOPLE["participant_id"].str.upper())
    respelt.to_csv(tmp_path / "all.csv", index=False)
    scored = predict(classify, model, tmp_path / "out", tmp_path / "all.csv")["label"].notna()
    assert list(scored) == [person >= TRAINED for person in range(len(PEOPLE))]


def test_cross_validation_gives_the_predictions_behind_a_models_score(train):
    model, folds = train(), train(action="cross-validate", out="folds")
    assert (model / "scores.tsv").read_text() == (folds / "scores.tsv").read_text()
    assert list(pd.read_table(folds / "predictions.tsv")["participant_id"]) == list(PEOPLE["participant_id"][:TRAINED])


def test_format_1_predicts_as_before_and_its_clean_copy_nearly(classify, tmp_path):
    old, clean = shutil.copytree(OLD / "model", tmp_path / "old"), tmp_path / "clean"
    with pytest.warns(UserWarning, match="differ slightly"):
        deepasd.upgrade_model(old, clean)
    assert not names_in(clean) and not holds_ages(clean) and fewest_alike(clean / "deepasd.npz") >= 5
    features = pd.read_table(old / "features.tsv").replace("site = Ms Quill's home", "site = rare category 1")
    for model, tolerance in [(old, 1e-5), (clean, 0.02)]:
        found = predict(classify, model, tmp_path / f"{model.name}-out")
        pd.testing.assert_frame_equal(found, pd.read_table(OLD / "expected.tsv"), atol=tolerance)
        loaded = DeepASDClassifier.load(model / "deepasd.npz")
        pd.testing.assert_frame_equal(loaded.top_features(None), features, atol=1e-6, check_dtype=False)
        np.testing.assert_allclose(loaded.modality_shares_, pd.read_table(old / "modalities.tsv")["share"], atol=1e-6)
    assert DeepASDClassifier.load(old / "deepasd.npz").patient_graph().shape == (TRAINED, TRAINED)
    with pytest.raises(InputError, match="already holds"):
        deepasd.upgrade_model(old, old)


def test_undoing_the_encoders_gives_only_means_over_groups_in_no_telling_order(study, tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).uniform(size=(len(study.y), 3)))
    DeepASDClassifier({"all": list(X)}, members=1, max_epochs=3, device="cpu").fit(X, study.y).save(tmp_path / "model")
    loaded = DeepASDClassifier.load(tmp_path / "model")
    found = loaded.state_["embeddings"][0][0]
    for layer in (2, 0):
        weight, bias = (loaded.state_["parameters"][f"encoders.0.{layer}.{part}"][0] for part in ("weight", "bias"))
        found = np.linalg.lstsq(weight.T, (np.where(found > 0, found, 100 * found) - bias).T)[0].T
    inputs = preparation.prepare(loaded.preparation_, X)[0]
    means = privacy.microaggregate(inputs)
    np.testing.assert_allclose(found, means[means[:, -1].argsort()], atol=1e-5)
    assert cdist(found, inputs).min() > 1e-3
    with pytest.raises(InputError, match="does not hold the graph"):
        loaded.patient_graph()


@given(st.integers(10, 60), st.integers(0, 999))
def test_everyone_gets_the_mean_of_a_group_of_five_to_nine(people, seed):
    values = np.random.default_rng(seed).normal(size=(people, 3))
    means, groups, counts = np.unique(privacy.microaggregate(values), return_inverse=True, return_counts=True, axis=0)
    assert counts.min() >= 5 and counts.max() <= 9
    np.testing.assert_allclose(means, pd.DataFrame(values).groupby(groups.ravel()).mean(), atol=1e-12)


def test_groups_are_of_similar_people():
    values = np.random.default_rng(0).permutation(np.arange(20.0))[:, None]
    np.testing.assert_allclose(privacy.microaggregate(values), values // 5 * 5 + 2)


@pytest.mark.parametrize("kind", [DeepASDClassifier, LinearBaseline])
def test_a_pickle_holds_nobodys_columns_or_name(kind):
    X = read_study(OLD / "people.tsv", None, OLD / "series.npz", {}).table
    modalities = {"edges": list(X), "people": ["age", "name", "dose"]}
    X = X.assign(age=PEOPLE["age"].to_numpy(), name=X.index, dose=[12.345] + [np.nan] * (len(X) - 1))
    y = (PEOPLE["group"] == "patient").to_numpy(int)
    content = pickle.dumps(kind(modalities).fit(X, y))
    prepared = preparation.learn(X, y, modalities, [])[1]
    assert not any(columns[:2].tobytes() in content for columns in prepared)
    assert np.float64(12.345).tobytes() not in content and b"zq7" not in content


def test_concealing_a_category_changes_no_prediction(study, monkeypatch):
    X = study.people.assign(site=["attic", "attic", *study.people["site"][2:]])
    concealed = LinearBaseline({"people": list(X)}).fit(X, study.y)
    monkeypatch.setattr(preparation, "FEWEST_PEOPLE", 1)
    named = LinearBaseline({"people": list(X)}).fit(X, study.y)
    assert [b"attic" in pickle.dumps(model) for model in (concealed, named)] == [False, True]
    np.testing.assert_array_equal(concealed.predict_proba(X), named.predict_proba(X))


def test_two_records_of_the_same_people_share_no_digest():
    first, second = (privacy.record_people(["0050003", "Ab_ses-1"]) for _ in range(2))
    assert not set(first["digests"]) & set(second["digests"])
    assert privacy.are_recorded(first, ["50003", "ab", "AB_ses-2", "5003", "abc"]) == [True] * 3 + [False] * 2


def test_saved_digests_keep_their_meaning():
    saved = hashlib.pbkdf2_hmac("sha256", b"7", b"\x01\x02", 20_000, 16).hex()
    assert privacy.are_recorded({"salt": "0102", "digests": [saved]}, ["007"]) == [True]
