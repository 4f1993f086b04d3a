import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest

from deepasd.study import read_study, read_time_series
from tlsdl import InputError

needs_torch = pytest.mark.skipif(find_spec("torch") is None, reason="PyTorch is not installed")
LABEL = ["--label", "group", "--positive", "patient", "--folds", "2", "--device", "cpu"]


@pytest.fixture
def files(study, tmp_path, monkeypatch):
    """Time series of 80 people to train on and 40 new ones, and one table, in another order, for all of them."""
    monkeypatch.chdir(tmp_path)
    for person, series in enumerate(study.series):
        folder = tmp_path / ("old" if person < 80 else "new")
        folder.mkdir(exist_ok=True)
        np.save(folder / f"sub-{person:03}_timeseries.npy", series)
    table = study.people.fillna(-9999).assign(group=np.array(["control", "patient"])[study.y], severity=study.y * 9)
    table.insert(0, "participant_id", [f"sub-{person:03}" for person in table.index])
    table[::-1].to_csv("people.tsv", sep="\t", index=False)
    return table


@needs_torch
def test_train_then_predict(study, files, classify, tmp_path):
    from deepasd import DeepASDClassifier

    training = ["train", "people.tsv", "-o", "model", "--connectivity", "old", "--phenotypes", "iq,age", *LABEL]
    status, printed = classify(*training, "--site", "site")
    assert status == 0 and "Linear" in printed and "DeepASD" in printed and "not diagnoses" in printed
    assert pd.read_table("model/features.tsv")["feature"][0] == "1 ~ 2"
    assert all((tmp_path / "model" / name).read_bytes().startswith(b"\x89PNG") for name in ["roc.png", "graph.png"])
    assert "--overwrite" in classify(*training)[1]
    model = DeepASDClassifier.load("model/deepasd.npz")
    assert model.columns_["phenotypes"] == ["iq", "age", "site"]

    assert classify("predict", "people.tsv", "-o", "scored", "--connectivity", "new", "--model", "model")[0] == 0
    predictions = pd.read_table("scored/predictions.tsv", index_col=0).sort_index()
    np.testing.assert_allclose(predictions["deepasd_probability"], model.predict_proba(study.X[80:])[:, 1], atol=1e-5)
    assert list(predictions["label"]) == list(files["group"][80:])
    assert pd.read_table("scored/scores.tsv")["auc"].min() > 0.8

    status, printed = classify("predict", "people.tsv", "-o", "again", "--connectivity", "old", "--model", "model")
    assert status == 0 and "not scored" in printed and not (tmp_path / "again/scores.tsv").exists()


@needs_torch
@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--phenotypes", "age,severity"], "gives the label by itself"),
        (["--phenotypes", "Group"], "is the label"),
        (["--features", "people.tsv"], "is the label"),
        (["--phenotypes", "participant_id"], "identifies people"),
        (["--phenotypes", "height"], "no column 'height'"),
        (["--phenotypes", "age", "--positive", "1"], "control or patient"),
        (["--phenotypes", "age", "--folds", "100"], "fewer folds"),
        (["--connectivity", "nowhere"], "not a TLSDL result"),
        ([], "no features"),
    ],
)
def test_refusals_write_nothing(files, classify, tmp_path, options, message):
    usual = [word for pair in zip(LABEL[::2], LABEL[1::2]) if pair[0] not in options for word in pair]
    status, printed = classify("cross-validate", "people.tsv", "-o", "out", *usual, *options)
    assert status == 1 and message in printed
    assert not (tmp_path / "out").exists()


@needs_torch
def test_nobody_can_be_in_two_folds(study, files, classify):
    arguments = ["cross-validate", "people.tsv", "-o", "out", *LABEL]
    np.save("old/sub-100_timeseries.npy", study.series[3])
    assert "003, 100 have the same connectivity" in classify(*arguments, "--connectivity", "old")[1]
    pd.DataFrame({"subject": ["sub-001_ses-1", "sub-001_ses-2"], "volume": [1.5, 1.6]}).to_csv("twice.csv", index=False)
    assert "several rows" in classify(*arguments, "--features", "twice.csv")[1]


@needs_torch
def test_from_scans_to_networks_to_a_classifier(classify, tmp_path, monkeypatch):
    import tlsdl

    monkeypatch.chdir(tmp_path)
    random, y = np.random.default_rng(0), np.arange(28) % 2
    courses = random.normal(size=(len(y), 100, 3))
    courses[..., 1] += 0.8 * y[:, None] * courses[..., 0]
    runs = list(courses @ np.kron(np.eye(3, 6), np.ones(40)) + 0.5 * random.normal(size=(len(y), 100, 240)))
    runs = {f"p{person:02}": run for person, run in enumerate(runs)}
    few = dict(list(runs.items())[:4])
    result = tlsdl.fit(runs, K1=3, n_jobs=1)
    result.save("networks")
    result.transform(few, n_jobs=1).save("applied")
    tlsdl.fit(few, K1=3, n_jobs=1).save("others")
    groups = np.array(["control", "patient"])[y]
    pd.DataFrame({"participant_id": result.subjects.names, "group": groups}).to_csv("people.csv", index=False)

    status, printed = classify("train", "people.csv", "-o", "model", "--connectivity", "networks", *LABEL)
    assert status == 0, printed
    assert pd.read_table("model/scores.tsv")["auc"].min() > 0.9
    predicting = ["predict", "people.csv", "-o", "new", "--model", "model", "--connectivity"]
    assert "tlsdl apply" in classify(*predicting, "others")[1]
    assert classify(*predicting, "applied")[0] == 0
    assert list(pd.read_table("new/predictions.tsv")["deepasd_prediction"]) == list(groups[:4])


def test_without_torch_the_command_loads_nothing_heavy_and_says_what_to_install(tmp_path):
    script = (
        "import sys; sys.modules['torch'] = None; import deepasd.command, tlsdl.cli; "
        "assert not {'numpy', 'sklearn', 'pandas'} & set(sys.modules); "
        "tlsdl.cli.main(['classify', 'train', 'people.tsv', '-o', sys.argv[1]])"
    )
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "out"], capture_output=True, text=True)
    assert done.returncode == 1 and "pip install torch" in done.stderr and "Traceback" not in done.stderr


def test_the_table_chooses_the_people(files, tmp_path):
    files[:30].to_csv("some.tsv", sep="\t", index=False)
    found = read_study(tmp_path / "some.tsv", None, tmp_path / "old", {})
    assert list(found.table.index) == [f"{person:03}" for person in range(30)]
    assert found.notes == ["50 of the 80 people with connectivity are not in the table."]


@needs_torch
def test_every_path_may_start_at_home(files, classify, tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    files[["participant_id", "age"]].to_csv("ages.csv", index=False)
    sources = ["~/people.tsv", "--connectivity", "~/old", "--features", "body=~/ages.csv"]
    assert classify("train", *sources, "-o", "~/model", *LABEL)[0] == 0
    assert classify("predict", *sources, "-o", "~/out", "--model", "~/model")[0] == 0
    assert (tmp_path / "out/predictions.tsv").exists()
    for out, model in [("~/model", "model"), ("model", "~/model")]:
        assert "replace the model" in classify("predict", *sources, "-o", out, "--model", model, "--overwrite")[1]


def test_features_are_joined_by_the_column_that_the_user_named(tmp_path):
    pd.DataFrame({"scan": [1, 2, 3], "age": [10, 20, 30]}).to_csv(tmp_path / "people.csv", index=False)
    pd.DataFrame({"id": [1, 2, 3], "Scan": [3, 1, 2], "volume": [30, 10, 20]}).to_csv(tmp_path / "a.csv", index=False)
    found = read_study(tmp_path / "people.csv", "scan", None, {"anatomy": tmp_path / "a.csv"})
    assert list(found.table["volume"]) == list(found.column("age"))


@pytest.mark.parametrize(
    ("names", "runs"),
    [
        (["patients/sub-01.npy", "controls/sub-01.npy"], None),
        (["task-rest/york/sub-01/rest.npy", "task-rest/leeds/sub-01/rest.npy"], None),
        (["patients/01.npy", "controls/01.npy"], None),
        (["patients/sub-01.npy", "controls/sub-02.npy"], {"01": 1, "02": 1}),
        (["ses-1/sub-01.npy", "ses-2/sub-01.npy"], {"01": 2}),
        (["sub-05/first/1.npy", "sub-05/second/2.npy", "sub-06/1.npy"], {"05": 2, "06": 1}),
        (["sub-01.npy", ".Trash/sub-01.npy", "._sub-01.npy"], {"01": 1}),
    ],
)
def test_runs_are_one_persons_only_where_the_paths_say_so(study, tmp_path, names, runs):
    for name, series in zip(names, study.series):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        np.save(tmp_path / name, series)
    if runs is None:
        with pytest.raises(InputError, match="may or may not be of the same person"):
            read_time_series(tmp_path)
    else:
        assert {person: len(own) for person, own in read_time_series(tmp_path).items()} == runs
