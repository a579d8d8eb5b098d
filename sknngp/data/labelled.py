"""Labelled rows, as every model receives them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Labelled(NamedTuple):
    """Rows and labels in the user's units, and weights with mean 1, if any.

    A target that was not measured is NaN.
    """

    X: np.ndarray
    y: np.ndarray
    weight: np.ndarray | None = None

    def take(self, rows: np.ndarray | slice | Sequence[int]) -> "Labelled":
        """Return some of the rows."""
        return Labelled(
            self.X[rows], self.y[rows], None if self.weight is None else self.weight[rows]
        )

    def without(self, labels: np.ndarray, whole_rows: bool) -> tuple[np.ndarray, "Labelled"]:
        """Leave out a mask of labels, or their whole rows; return the rows left, and their data."""
        if not labels.any():
            return np.arange(len(self.y)), self
        gone = labels.any(axis=1) if whole_rows else (labels | ~self.measured).all(axis=1)
        kept = np.flatnonzero(~gone)
        return kept, self._replace(y=np.where(labels, np.nan, self.y)).take(kept)

    @property
    def measured(self) -> np.ndarray:
        """A mask of the labels that exist, of shape (n_rows, n_targets)."""
        return ~np.isnan(self.y)

    @property
    def weights(self) -> np.ndarray:
        """The weights, or ones."""
        return np.ones(len(self.y)) if self.weight is None else self.weight
