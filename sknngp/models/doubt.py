"""What no held-out error can show, because no label that the members learn from bears on it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from sknngp.data.rows import dense, rows_in_memory, slices, width


class Doubt(ABC):
    """A sum of known shapes, each of unknown height, that is added to a belief.

    `stds` are those of the heights, of shape (n_shapes, n_targets).
    """

    stds: np.ndarray

    @abstractmethod
    def shapes(self, X: np.ndarray) -> np.ndarray:
        """Return the value of each shape, as (n_rows, n_shapes)."""

    def mean(self, X: Any) -> np.ndarray | float:
        """Return what to add to the mean, of shape (n_rows, n_targets)."""
        return 0.0

    def noise(self, X: Any) -> np.ndarray | float:
        """Return what to add to the variance of the noise, of shape (n_rows, n_targets)."""
        return 0.0

    def variance(self, X: Any) -> np.ndarray:
        """Return the variance to add, of shape (n_rows, n_targets)."""
        return np.vstack([shapes**2 @ self.stds**2 for shapes in self._chunks(X)])

    def covariance(self, X: Any, targets: list[int] | slice = slice(None)) -> np.ndarray:
        """Return the covariance to add, of shape (n_targets, n_rows, n_rows)."""
        shapes = np.vstack(list(self._chunks(X)))
        return np.array([(shapes * std**2) @ shapes.T for std in self.stds.T[targets]])

    def sample(self, X: Any, n_samples: int, rng: np.random.RandomState) -> np.ndarray:
        """Return the draws to add, of shape (n_rows, n_targets, n_samples)."""
        heights = self.stds[:, :, None] * rng.standard_normal((len(self.stds), 1, n_samples))
        return np.concatenate([np.tensordot(shapes, heights, 1) for shapes in self._chunks(X)])

    def _chunks(self, X: Any) -> Iterator[np.ndarray]:
        return map(self.shapes, self._dense_chunks(X))

    def _dense_chunks(self, X: Any) -> Iterator[np.ndarray]:
        size = min(1024, rows_in_memory(32 * (width(X) + len(self.stds))))
        return (dense(X[rows]) for rows in slices(X.shape[0], size))
