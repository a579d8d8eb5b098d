import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from sknngp.estimators import correction
from sknngp.estimators.correction import Correction, best_shares
from tests.helpers import small, smooth

UNSCALED = {"scale_inputs": False, "scale_targets": False}


def network(model, X):
    return model.module_(torch.tensor(X).float())[:, 0].numpy()


def test_the_estimates_are_those_of_scikit_learns_gaussian_process():
    rng = np.random.default_rng(0)
    x, slopes, weight = rng.normal(size=(700, 3)), np.array([4, 1, 0.1]), rng.uniform(0.5, 2, 500)
    y, mean = np.column_stack([smooth(x), x[:, 0] ** 2]), rng.normal(size=(700, 2)) / 3
    fitted = Correction(x[:500], y[:500], weight, mean[:500], slopes)

    points = 3 * np.arcsinh(x / 3) * slopes**0.4
    kernel = Matern(3 * np.sqrt(2 * points[:500].var(axis=0).sum()), nu=0.5)
    process = GaussianProcessRegressor(kernel, alpha=0.02 / weight, optimizer=None)
    level = np.average(y[:500], axis=0, weights=weight)
    expected = [
        start[500:] + process.fit(points[:500], (y - start)[:500]).predict(points[500:])
        for start in (mean, np.tile(level, (700, 1)))
    ]
    gaps = np.sort(cdist(points, points[:500]), axis=1)
    beyond = np.maximum(gaps[500:, :1] / np.quantile(gaps[:500, 1], 0.95) - 1, 0)
    assert 0 < np.mean(beyond > 0) < 0.15
    expected = [mean[500:] + np.exp(-(beyond**2)) * (each - mean[500:]) for each in expected]
    estimates = fitted.estimates(x[500:], mean[500:])
    assert_allclose(estimates, np.stack([mean[500:], *expected], axis=2), atol=0.01)


def test_each_targets_shares_go_to_its_best_estimate():
    sizes = np.array([[1, 9, 9], [9, 9, 1], [1, 1, 9]])
    errors = np.random.default_rng(0).normal(size=(2000, 3, 3)) * sizes
    expected = [[1, 0, 0], [0, 0, 1], [0.5, 0.5, 0]]
    assert_allclose(best_shares(errors, np.ones(2000)), expected, atol=0.05)


def test_it_finds_what_a_short_training_misses(data, pool):
    model, y = small(**UNSCALED).fit(*data), smooth(pool)
    assert np.std(model.predict(pool) - y) < 0.9 * np.std(network(model, pool) - y)


def test_it_does_not_spoil_a_close_fit(pool):
    X = np.random.default_rng(0).uniform(-2, 2, (600, 3))
    model = small(max_steps=600, **UNSCALED).fit(X[:300], X[:300].sum(axis=1))
    errors = [p - X[300:].sum(axis=1) for p in (model.predict(X[300:]), network(model, X[300:]))]
    assert np.std(errors[0]) < 1.05 * np.std(errors[1])


def test_beyond_the_labels_the_mean_is_the_networks():
    x, outside = np.random.default_rng(0).uniform(0, 1, (100, 1)), np.array([[-0.2], [1.2]])
    model = small(max_steps=200, **UNSCALED).fit(x, 2 * x[:, 0] + 1)
    assert_allclose(model.predict(outside), network(model, outside), atol=1e-5)
    mean, std = model.predict(outside, return_std=True)
    assert (np.abs(mean - (2 * outside[:, 0] + 1)) < 4 * std).all()


def test_a_wild_row_cannot_get_a_wild_mean(data):
    fitted = Correction(data[0], data[1][:, None], np.ones(80), np.zeros((80, 1)), np.ones(3))
    assert fitted.estimates(data[0][:1], np.array([[1e4]])).max() < 12 * np.ptp(data[1])


@pytest.mark.parametrize(("embedding", "most_rows"), [(False, 80), (True, 79)])
def test_other_networks_and_large_tables_are_left_alone(data, monkeypatch, embedding, most_rows):
    monkeypatch.setattr(correction, "MOST_ROWS", most_rows)
    model = small(embedding=embedding, **UNSCALED).fit(*data)
    assert_allclose(model.predict(data[0]), network(model, data[0]), atol=1e-5)


@pytest.mark.parametrize("case", ["many rows", "X_val", "warm", "warm with few new rows"])
def test_calibration_never_changes_the_mean(case, pool):
    X = np.random.default_rng(0).normal(size=(700, 3))
    y, means = smooth(X), []
    for calibrate in (True, False):
        model = small(calibrate=calibrate, warm_start=True)
        if case.startswith("warm"):
            model.fit(*(part[: 300 if case == "warm" else 590] for part in (X, y)))
        valid = {"X_val": X[600:], "y_val": y[600:]} if case == "X_val" else {}
        means.append(model.fit(X[:600], y[:600], **valid).predict(pool))
    assert_allclose(*means, atol=1e-9)
