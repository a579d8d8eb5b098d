"""Campaigns with a small network, or with a model that takes no time at all."""

import multiprocessing
import zlib

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from sknngp import ActiveLearner, BatchQuery
from sknngp.data.containers import flat_table
from tests.helpers import small

POOL = np.arange(6000.0).reshape(-1, 2)
FIXTURE_POOL = pd.DataFrame({"x": np.arange(12) / 4, "kind": ["a", "é", None] * 4})
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(["sknngp", "pytest", __name__])


class Constant(BaseEstimator):
    """It takes any rows, and keeps what it was fitted on."""

    def fit(self, X, y):
        self.X_, self.y_ = X, y
        return self

    def kernel_features(self, X):
        rows = flat_table(X)
        return np.array([[zlib.crc32(str(row.tolist()).encode())] for row in rows], dtype=float)

    def predict(self, X):
        return np.zeros(len(X))


def campaign(pool, batch_size=5, model=None, **options):
    query = BatchQuery(small(max_steps=3) if model is None else model, batch_size, random_state=0)
    return ActiveLearner(query, pool, **options)


def stored(path=None, pool=POOL, batch_size=20, **options):
    query = BatchQuery(Constant(), batch_size, "random", random_state=0)
    return ActiveLearner(query, pool, path, **options)


def run(learner, oracle=np.sum, *args, **options):
    return learner.run(oracle, *args, verbose=False, **options)


def check_format_1(learner):
    positions, y = learner.labels()
    assert positions.tolist() == [5, 0, 11]
    assert y.tolist() == [[-40.123456789012344, 1.0], [0.1, 2.0], [1e-300, 3.0]]
    assert learner.pending_.tolist() == [2, 3]
    assert learner.failed_ == {7: "no convergence"}
    assert learner.history_ == [{"round": 0, "n_labels": 3, "pool_variance": 0.5}]
