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

    @property
    def measured(self) -> np.ndarray:
        """A mask of the labels that exist, of shape (n_rows, n_targets)."""
        return ~np.isnan(self.y)

    @property
    def weights(self) -> np.ndarray:
        """The weights, or ones."""
        return np.ones(len(self.y)) if self.weight is None else self.weight
