"""Joint draws of labels from any belief."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sknngp.data.rows import slices, thinned
from sknngp.gp import covariance_root
from sknngp.models.belief import Moments

EXACT_ROWS = 2000


def sample(
    between: Callable[[Any, Any], np.ndarray],
    X: Any,
    moments: Moments,
    n_samples: int,
    rng: np.random.RandomState,
) -> np.ndarray:
    """Return draws of shape (n_rows, n_targets, n_samples), at rows with these moments.

    `between` gives the covariance of two sets of rows.
    Up to `EXACT_ROWS` evenly spaced rows are drawn jointly. Every row is then drawn given those,
    so each has its exact variance, and the time is linear in the rows.
    """
    mean, epistemic, noise = moments
    landmarks = X[thinned(X.shape[0], EXACT_ROWS)]
    covariances = between(landmarks, landmarks)
    roots = [covariance_root(covariance) for covariance in covariances]
    joint = [rng.standard_normal((root.width, n_samples)) for root in roots]
    draws = np.empty((*mean.shape, n_samples))
    for rows in slices(X.shape[0], EXACT_ROWS):
        exact = X.shape[0] <= EXACT_ROWS
        for t, cross in enumerate(covariances if exact else between(X[rows], landmarks)):
            features = roots[t].features(cross)
            explained = np.square(features).sum(axis=1)
            # Rounding in a nearly singular covariance must not add variance.
            excess = np.maximum(explained / np.maximum(epistemic[rows, t], 1e-300), 1)
            rest = np.sqrt(np.maximum(epistemic[rows, t] - explained, 0) + noise[rows, t])
            draws[rows, t] = features @ joint[t] / np.sqrt(excess)[:, None]
            draws[rows, t] += rest[:, None] * rng.standard_normal((len(rest), n_samples))
    return mean[:, :, None] + draws
