from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from tlsdl.cli import main


@pytest.fixture(scope="session")
def study():
    """120 people at three sites. Patients' first two regions are coupled, and their IQ is a little lower."""
    from deepasd import connectivity_features

    random = np.random.default_rng(0)
    y = random.permutation(np.arange(120) % 2)
    sites = random.choice(["north", "south", "east"], len(y))
    series = random.normal(size=(len(y), 80, 10))
    series[..., 1] += 0.45 * y[:, None] * series[..., 0]
    series[..., 3] += (sites == "east")[:, None] * series[..., 2]
    series[5, :, 7] = 3
    people = pd.DataFrame({"iq": random.normal(105 - 8 * y, 12), "age": random.uniform(8, 40, len(y)), "site": sites})
    people.loc[::7, "iq"] = np.nan
    edges = connectivity_features(series)
    modalities = {"edges": list(edges), "people": list(people)}
    return SimpleNamespace(X=edges.join(people), y=y, modalities=modalities, series=series, people=people)


@pytest.fixture
def classify(capsys, monkeypatch):
    """Run the command with few and briefly trained networks; return its exit status and what it printed."""
    from deepasd import DeepASDClassifier

    for name, value in {"members": 2, "max_epochs": 8}.items():
        monkeypatch.setitem(DeepASDClassifier.__init__.__kwdefaults__, name, value)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(["classify", *map(str, arguments), "--n-jobs", "1"])
        return stop.value.code, "".join(capsys.readouterr())

    return run
