import os
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["fixtures.browsers", "fixtures.files", "fixtures.images", "fixtures.reports", "fixtures.studies"]
settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture(scope="session")
def shared():
    """`shared("data/rest")` is that path under $TLSDL_TEST_DATA or ../shared; the test is skipped without it."""
    root = Path(os.environ.get("TLSDL_TEST_DATA", Path(__file__).resolve().parents[2] / "shared"))

    def find(name):
        if not (root / name).exists():
            pytest.skip(f"{name} is not in $TLSDL_TEST_DATA or ../shared")
        return root / name

    return find
