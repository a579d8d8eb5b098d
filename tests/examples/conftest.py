from pathlib import Path

import pytest
from matplotlib import pyplot

from sknngp.nn.recipe import Recipe

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def run_as_a_user_would(monkeypatch, tmp_path, short_search):
    """Scripts find their neighbours, and write to an empty folder."""
    for folder in (EXAMPLES, EXAMPLES / "benchmarks", EXAMPLES / "paper"):
        monkeypatch.syspath_prepend(folder)
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


@pytest.fixture
def short_training(monkeypatch):
    monkeypatch.setattr(Recipe, "steps", lambda self, n_rows: 8)
