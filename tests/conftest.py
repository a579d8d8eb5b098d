import os

# One thread a process: the tests run side by side, and their networks are tiny.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["MPLBACKEND"] = "Agg"

import numpy as np
import pytest
import torch
from hypothesis import settings

from sknngp.kriging import columns, tuning
from tests.helpers import small, smooth

torch.set_num_threads(1)
settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="module")
def short_search():
    """For tests that do not judge how well the Gaussian processes fit."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tuning, "_EVALUATIONS", (4, 4))
        patch.setattr(columns, "_STARTS", columns._STARTS[:1])
        yield


@pytest.fixture(scope="session")
def data():
    X = np.random.default_rng(0).normal(size=(80, 3))
    return X, smooth(X)


@pytest.fixture(scope="session")
def pool():
    return np.random.default_rng(1).normal(size=(300, 3)) * 1.3


@pytest.fixture(scope="session")
def model(data):
    return small(max_steps=120).fit(*data)
