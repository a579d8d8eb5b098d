"""A first batch, when there are no labels and so no model."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.kernel_approximation import Nystroem
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import check_random_state

from sknngp.data.rows import Rows, count, sliceable, take

_SAMPLE_ROWS = 2048
_LANDMARKS = 256


class DistanceKernel(BaseEstimator):
    """An RBF kernel on raw rows. Selecting with it spreads a batch over the pool.

    The user's transformers may need labels to fit, so it does without them: numbers are
    standardised, gaps count as average, and other columns are one-hot.
    """

    def __init__(self, random_state: Any = None) -> None:
        self.random_state = random_state

    def fit(self, X: Rows) -> "DistanceKernel":
        """Learn the columns' scales from a sample of the pool."""
        if not count(X):
            raise ValueError("The pool is empty: there are no rows to select from.")
        rng = check_random_state(self.random_state)
        table = _table(take(sliceable(X), np.sort(rng.permutation(count(X))[:_SAMPLE_ROWS])))
        self.numeric_ = np.array([_holds_numbers(column) for column in table.T])
        numbers = np.ma.masked_invalid(table[:, self.numeric_].astype(float))
        self.mean_ = numbers.mean(axis=0).filled(0)
        self.scale_ = np.ma.masked_equal(numbers.std(axis=0), 0).filled(1)
        self.one_hot_ = OneHotEncoder(
            handle_unknown="ignore", sparse_output=False, max_categories=32
        )
        if not self.numeric_.all():
            self.one_hot_.fit(table[:, ~self.numeric_].astype(str))
        points = self._points(table)
        gamma = 1 / (points.var(axis=0).sum() or 1)
        self.map_ = Nystroem(
            gamma=gamma, n_components=min(_LANDMARKS, len(points)), random_state=rng
        )
        self.map_.fit(points)
        return self

    def kernel_features(self, X: Rows) -> np.ndarray:
        """Return features whose dot products approximate the RBF kernel."""
        return self.map_.transform(self._points(_table(X)))

    def _points(self, table: np.ndarray) -> np.ndarray:
        numbers = (table[:, self.numeric_].astype(float) - self.mean_) / self.scale_
        numbers[~np.isfinite(numbers)] = 0
        if self.numeric_.all():
            return numbers
        return np.hstack([numbers, self.one_hot_.transform(table[:, ~self.numeric_].astype(str))])


def _table(X: Rows) -> np.ndarray:
    table = X.toarray() if sparse.issparse(X) else np.asarray(X)
    return table.reshape(len(table), -1)


def _holds_numbers(column: np.ndarray) -> bool:
    try:
        column.astype(float)
    except (TypeError, ValueError):
        return False
    return True
