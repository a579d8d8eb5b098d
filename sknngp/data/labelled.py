"""Labelled rows, as every model receives them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sknngp.data.scaling import Scaling

# Any more targets are taken for a curve or a field, whose values belong together.
MOST_SEPARATE_TARGETS = 24
# A network misses even an exact label by about this share of the labels' std.
_MISFIT = 0.1
# As a multiple of the weight that nine rows in ten stay within.
_HEAVIEST = 10.0


class Labelled(NamedTuple):
    """Rows and labels in the user's units, and weights with mean 1, if any.

    A target that was not measured is NaN. `known_noise` is the variance of each label's
    measurement error, where the user knows it.
    """

    X: np.ndarray
    y: np.ndarray
    weight: np.ndarray | None = None
    known_noise: np.ndarray | None = None

    def take(self, rows: np.ndarray | slice | Sequence[int]) -> "Labelled":
        """Return some of the rows."""
        optional = (None if part is None else part[rows] for part in self[2:])
        return Labelled(self.X[rows], self.y[rows], *optional)

    def target(self, number: int) -> "Labelled":
        """Return the same rows with one of the targets."""
        known = None if self.known_noise is None else self.known_noise[:, [number]]
        return Labelled(self.X, self.y[:, [number]], self.weight, known)

    def weighed_by_noise(self) -> "Labelled":
        """Return the data with each row's weight divided by the variance of its labels' errors."""
        if self.known_noise is None:
            return self
        relative = self.known_noise / Scaling.of(self.y).scale ** 2
        weight = self.weights / (np.mean(relative, axis=1, where=self.measured) + _MISFIT**2)
        return self._replace(weight=weight / weight.mean())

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

    @property
    def loss_weights(self) -> np.ndarray:
        """The weights for gradient descent, in which a few heavy rows must not drown the rest."""
        weight = np.minimum(
            self.weights, _HEAVIEST * np.quantile(self.weights, 0.9, method="lower")
        )
        return weight / weight.mean()
