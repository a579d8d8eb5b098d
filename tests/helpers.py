"""Small estimators, and the textbook formulas that the fast code is held to."""

from functools import partial

import numpy as np
from sklearn.base import BaseEstimator

from sknngp import BayesianMLPRegressor, NeuralLinearRegressor, NNGPRegressor

QUICK = {"hidden_layer_sizes": (16, 16), "max_steps": 12, "random_state": 0}

small = partial(NNGPRegressor, members="network", **QUICK)
stacked = partial(NNGPRegressor, **QUICK)
REGRESSORS = {
    "nngp": small,
    "nngp-sampled": partial(small, covariance="sampled", n_passes=8),
    "linear-exact": partial(NeuralLinearRegressor, **QUICK),
    "linear-variational": partial(NeuralLinearRegressor, inference="variational", **QUICK),
    "bayesian": partial(BayesianMLPRegressor, n_draws=8, **QUICK),
}
WITH_STACK = REGRESSORS | {"stack": stacked}


def smooth(X):
    return np.sin(2 * X[:, 0]) + X[:, 1] * X[:, -1] / 2


def dense_covariance(left, right, anchors, jitter):
    """k(x, x') − kᵀ(K + λI)⁻¹k', from features."""
    kernel = anchors @ anchors.T + jitter * np.eye(len(anchors))
    return left @ right.T - left @ anchors.T @ np.linalg.solve(kernel, anchors @ right.T)


def dense_variance(features, anchors, jitter):
    cross = anchors @ features.T
    kernel = anchors @ anchors.T + jitter * np.eye(len(anchors))
    return (features**2).sum(axis=1) - (cross * np.linalg.solve(kernel, cross)).sum(axis=0)


def unseen_share(rows, X):
    """The share of the labels' variance that a network alone adds away from its training rows X."""
    between = (rows > X.min(axis=0)) & (rows < X.max(axis=0))
    d = np.abs(rows[:, None] - X).min(axis=1) / X.std(axis=0)
    shapes = np.where(between, np.arcsinh(2 * np.maximum(d - 0.15, 0)), np.arcsinh(d) * np.tanh(d))
    return np.mean(shapes**2, axis=1)


class Identity(BaseEstimator):
    """An estimator whose features are its rows."""

    def __init__(self, jitter=0.01):
        self.jitter = jitter

    def fit(self, X, y=None):
        self.X_train_, self.jitter_ = np.asarray(X), self.jitter
        return self

    def kernel_features(self, X):
        return np.asarray(X)
