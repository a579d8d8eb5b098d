"""Error bars on designs that are no random sample, and on labels that the inputs do not explain."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sknngp.data.labelled import Labelled
from sknngp.metrics import interval_coverage
from sknngp.models.belief import HeldOut
from sknngp.models.calibration import Rescaling
from sknngp.models.interactions import UnseenInteractions
from tests.helpers import small, stacked

X_TEST = np.random.default_rng(1).random((500, 4))


def interacting(X):
    return np.sin(2 * X[:, 0]) + X[:, 1] + X[:, 2] ** 2 + 2 * X[:, 0] * X[:, 3]


def one_at_a_time(n_steps, base=0.5):
    changes = np.kron(np.eye(4), np.linspace(0, 1, n_steps)[:, None] - base)
    return base + changes


@pytest.mark.parametrize(
    "X",
    [
        one_at_a_time(7),
        one_at_a_time(6, base=0.0),
        one_at_a_time(9) + np.random.default_rng(0).normal(0, 0.003, (36, 4)),
        np.vstack([one_at_a_time(7), [0.5, 0.1, 0.9, 0.5]]),
    ],
    ids=["from the centre", "from a corner", "read with scatter", "and one more run"],
)
def test_one_factor_at_a_time_leaves_interactions_in_doubt(X):
    model = stacked().fit(X, interacting(X))
    assert interval_coverage(interacting(X_TEST), *model.predict(X_TEST, return_std=True)) > 0.8
    assert model.predict(X, return_std=True)[1].max() < 0.05


def test_the_covariance_and_the_draws_have_that_doubt_too():
    X = one_at_a_time(7)
    model = small(max_steps=100).fit(X, interacting(X))
    rows = np.array([[0, 0, 0, 0], [0.05, 0, 0, 0], [1, 0, 0, 0.5]])
    covariance = model.predict(rows, return_cov=True)[1]
    assert_allclose(covariance.diagonal(), model.predict(rows, return_std=True)[1] ** 2)
    assert covariance[0, 1] > 0.7 * covariance[0, 0]
    assert_allclose(np.cov(model.sample_y(rows, 20_000)), covariance, atol=0.04 * covariance.max())


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.random((6, 4)),
        lambda rng: rng.lognormal(size=(100, 9)),
        lambda rng: rng.poisson(0.05, size=(100, 60)).astype(float),
        lambda rng: np.eye(6)[rng.integers(6, size=50)],
    ],
)
def test_other_tables_get_none(draw):
    X = np.repeat(draw(np.random.default_rng(0)), 3, axis=0)
    assert UnseenInteractions.of(Labelled(X, X[:, :1]), np.arange(len(X)) // 3) is None


def test_clumps_of_easy_rows_do_not_narrow_the_std_of_the_others():
    rng, lone = np.random.default_rng(0), np.arange(200)[:, None] < 40
    variance = np.where(lone, 1, 1e-4)
    residuals = np.sqrt(variance) * np.where(lone, 1, 0.2) * rng.normal(size=(200, 1))
    held, g = HeldOut(residuals, variance, 0 * variance, np.ones(200)), np.ones((200, 1))
    assert 0.6 < Rescaling.fit(held, g, residuals)(0.5 * g, g)[0, 0] < 1.5


@pytest.mark.parametrize(
    ("n_rows", "n_columns", "draw"),
    [(100, 10, "normal"), (40, 2, "normal"), (100, 4, "lognormal"), (60, 40, "laplace")],
)
def test_on_pure_noise_the_mean_is_hardly_worse_than_the_labels(n_rows, n_columns, draw):
    rng = np.random.default_rng(0)
    X, y = rng.random((n_rows + 2000, n_columns)), getattr(rng, draw)(size=n_rows + 2000)
    X[n_rows:, 0] += 0.5
    errors = stacked().fit(X[:n_rows], y[:n_rows]).predict(X[n_rows:]) - y[n_rows:]
    assert np.mean(errors**2) < 1.02**2 * np.mean((y[n_rows:] - y[:n_rows].mean()) ** 2)


def test_what_repeats_confirm_is_kept_though_no_trend_explains_it():
    rng = np.random.default_rng(0)
    settings, truth = rng.random((15, 3)), rng.normal(size=15)
    y = np.repeat(truth, 4) + 0.05 * rng.normal(size=60)
    assert stacked().fit(np.repeat(settings, 4, axis=0), y).member_weights_["constant"] < 0.01
