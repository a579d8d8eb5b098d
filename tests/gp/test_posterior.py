import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from sknngp.gp import Posterior, gram_matrix, ridge_by_evidence
from tests.helpers import dense_covariance


def conditioned(anchors, jitter):
    return Posterior(gram_matrix(torch.tensor(anchors)), jitter)


@pytest.mark.parametrize("n_anchors", [0, 1, 5, 200])
def test_covariance_is_the_textbook_formula(n_anchors):
    rng = np.random.default_rng(0)
    anchors, rows = rng.normal(size=(n_anchors, 8)), rng.normal(size=(6, 8))
    psi = conditioned(anchors, 0.1).whiten(torch.tensor(rows))
    assert_allclose(psi @ psi.T, dense_covariance(rows, rows, anchors, 0.1), atol=1e-9)


@given(st.integers(0, 999), st.integers(0, 30), st.integers(1, 30), st.floats(-8, 1))
def test_variance_never_rises_with_more_anchors(seed, n_before, n_more, log_jitter):
    rng = np.random.default_rng(seed)
    features = torch.tensor(rng.normal(size=(70, 10)) * np.logspace(0, -4, 10))
    before = Posterior(gram_matrix(features[:n_before]), 10**log_jitter)
    after = before.condition(features[n_before : n_before + n_more])
    assert (after.variance(features) <= before.variance(features) * (1 + 1e-6)).all()
    assert (after.variance(features) > 0).all()


def test_jitter_below_rounding_still_gives_a_variance():
    anchors = np.ones((1000, 20)) * 1e4
    variance = conditioned(anchors, 1e-12).variance(torch.tensor(anchors[:1]))
    assert 0 < variance < 1e-3


def test_weights_are_ridge_regression():
    rng = np.random.default_rng(0)
    features, y = rng.normal(size=(30, 4)), rng.normal(size=30)
    expected = np.linalg.solve(features.T @ features + 0.5 * np.eye(4), features.T @ y)
    assert_allclose(conditioned(features, 0.5).weights(torch.tensor(features.T @ y)), expected)


def test_ridge_maximises_the_dense_marginal_likelihood():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(60, 10))
    y = features @ rng.normal(size=10) + 2 * rng.normal(size=60)

    def evidence(ridge):
        shape = features @ features.T / ridge + np.eye(60)
        return multivariate_normal(cov=shape * (y @ np.linalg.solve(shape, y)) / 60).logpdf(y)

    gram, moment = torch.tensor(features.T @ features), torch.tensor(features.T @ y)
    best = ridge_by_evidence(gram, moment, y @ y, 60)
    assert evidence(best) >= max(map(evidence, np.logspace(-3, 3, 40))) - 0.02
