"""A first batch, when there are no labels and so no model."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.kernel_approximation import Nystroem
from sklearn.utils import check_random_state

from sknngp.data.raw import RawColumns
from sknngp.data.rows import Rows, count, sliceable, take

_SAMPLE_ROWS = 2048
_LANDMARKS = 256


class DistanceKernel(BaseEstimator):
    """An RBF kernel on raw rows. Selecting with it spreads a batch over the pool."""

    def __init__(self, random_state: Any = None) -> None:
        self.random_state = random_state

    def fit(self, X: Rows) -> "DistanceKernel":
        """Learn the columns' scales from a sample of the pool."""
        if not count(X):
            raise ValueError("The pool is empty: there are no rows to select from.")
        rng = check_random_state(self.random_state)
        sample = take(sliceable(X), np.sort(rng.permutation(count(X))[:_SAMPLE_ROWS]))
        self.columns_ = RawColumns.of(sample)
        points = self.columns_.points(sample)
        self.map_ = Nystroem(
            gamma=1 / (self.columns_.variance or 1),
            n_components=min(_LANDMARKS, count(points)),
            random_state=rng,
        ).fit(points)
        return self

    def kernel_features(self, X: Rows) -> np.ndarray:
        """Return features whose dot products approximate the RBF kernel."""
        return self.map_.transform(self.columns_.points(X))
