"""What a network alone cannot know away from its labels."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sknngp.data.extent import Extent
from sknngp.models.doubt import Doubt


@dataclass(frozen=True)
class UnseenValues(Doubt):
    """The response may bend where a column has no labelled values.

    A network's own variance is blind along a column that it has learnt to ignore. Gaussian
    processes have such terms in their kernels, so a stack has no need of this.
    """

    extent: Extent
    stds: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, spread: np.ndarray) -> Self | None:
        """Return None unless X is a table. Its columns share each target's `spread`, or std."""
        if X.ndim != 2:
            return None
        extent, std = Extent.of(X), spread / X.shape[1] ** 0.5
        return cls(extent, np.tile(std, (extent.distances(X[:1]).size, 1)))

    def shapes(self, X: np.ndarray) -> np.ndarray:
        """Return what begins as the square of each distance, and goes on as its logarithm."""
        distances = self.extent.distances(X)
        return np.asarray(np.arcsinh(distances) * np.tanh(np.abs(distances)))
