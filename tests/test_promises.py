"""What the default settings are for, each on one small problem."""

import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.metrics import root_mean_squared_error

from sknngp import ActiveLearner, BatchQuery, Minimize, NNGPRegressor, Space, select_batch

POOL, X_TEST = np.random.default_rng(0).random((2, 2000, 3))


def error(model, function, X, X_test):
    predicted = model.fit(X, function(X)).predict(X_test)
    return root_mean_squared_error(function(X_test), predicted)


def test_chosen_labels_beat_random_ones_where_many_rows_are_alike():
    def ridges(X):
        return np.abs(np.sin(4 * X[:, 0] + 2 * X[:, 1])) + np.abs(X[:, 0] - 2 * X[:, 1] + 0.2)

    alike, model = np.arange(2000)[:, None] % 5 > 0, NNGPRegressor(random_state=0)
    pool, X_test = (np.where(alike, 0.4 + X / 10, X)[:, :2] for X in (POOL, X_TEST))
    picks = select_batch(model.fit(pool[:15], ridges(pool[:15])), pool, 25, random_state=0)
    chosen, random = (error(model, ridges, X, X_test) for X in (pool[np.r_[:15, picks]], pool[:40]))
    assert chosen < 0.85 * random


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_model_beats_kriging_on_a_smooth_function():
    def smooth(X):
        return np.exp(2 * X[:, 0] * X[:, 1]) / (0.5 + X[:, 2]) + np.sin(3 * X[:, 1])

    kernel = 1.0 * RBF(np.ones(3), (0.2, 100)) + WhiteKernel(1e-3, (1e-10, 1))
    options = {"normalize_y": True, "n_restarts_optimizer": 5, "random_state": 0}
    models = NNGPRegressor(random_state=0), GaussianProcessRegressor(kernel, **options)
    ours, kriging = (error(model, smooth, POOL[:40], X_TEST) for model in models)
    assert kriging < smooth(X_TEST).std() / 4, "The rival has failed to fit."
    assert ours < kriging / 2


def test_an_optimum_is_found():
    def bowl(row):
        return np.cosh(3 * (row.a - 0.3)) + (row.b - row.a - 0.4) ** 2

    query = BatchQuery(batch_size=10, strategy=Minimize(), random_state=0)
    learner = ActiveLearner(query, Space({"a": (0, 1), "b": (0, 1)}))
    learner.run(bowl, 3, verbose=False)
    best = learner.best().iloc[0]
    assert (best.a, best.b) == pytest.approx((0.3, 0.7), abs=0.01)
