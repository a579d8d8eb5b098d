"""Finding the few targets beside a curve that are no part of it."""

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import scale

MOST_LONE_TARGETS = 8
# A target that is so closely correlated with another one is part of the curve.
_CORRELATION = 0.95
# The inputs must predict this share of what the components leave, or that is noise.
_LEAST_LEARNED = 0.2
_FEATURES, _RIDGES = 200, np.logspace(-4, 2, 7)


def lone_targets(X: np.ndarray, z: np.ndarray, left: np.ndarray) -> np.ndarray:
    """Return the positions of the targets that need a model of their own.

    z holds the standardised targets, and `left` what their principal components leave.
    """
    errors, candidates = np.ones(z.shape[1]), left.std(axis=0) > 0
    for gamma in np.array([0.5, 2]) / X.shape[1]:
        features = Nystroem(gamma=gamma, n_components=min(len(X), _FEATURES), random_state=0)
        ridge = RidgeCV(_RIDGES, alpha_per_target=True)
        ridge.fit(
            features.fit_transform(scale(X)), left / np.where(candidates, left.std(axis=0), 1)
        )
        errors = np.minimum(errors, -ridge.best_score_)
    learned = np.flatnonzero(candidates & (errors < 1 - _LEAST_LEARNED))
    lone = [t for t in learned if np.sum(np.abs(z[:, t] @ z) > _CORRELATION * len(z)) <= 1]
    return np.array(sorted(lone, key=lambda t: -left[:, t].var())[:MOST_LONE_TARGETS], dtype=int)
