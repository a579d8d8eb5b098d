"""Distances between rows of any kind, in units of the labelled rows' spread."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from sknngp.data.objects import summaries
from sknngp.data.scaling import Scaling


def standardised(X: np.ndarray, scaling: Scaling | None = None) -> np.ndarray:
    """Return a flat point for each row, by default standardised among these rows."""
    points = summaries(X)
    return (scaling or Scaling.of(points)).apply(points).reshape(len(X), -1)


@dataclass(frozen=True)
class Balls:
    """The space around each of some rows, up to the nearest of certain other rows."""

    X: np.ndarray
    scaling: Scaling
    radii: np.ndarray

    @classmethod
    def around(cls, X: np.ndarray, rows: np.ndarray, others: Iterable[np.ndarray]) -> Self:
        """`rows` are positions in X, and `others` holds for each a mask of the rows that end it."""
        points = standardised(X, scaling := Scaling.of(summaries(X)))
        pairs = zip(rows, others, strict=True)
        radii = [cdist(points[[row]], points)[0, mask].min() for row, mask in pairs]
        return cls(X[rows], scaling, np.array(radii))

    def take(self, some: np.ndarray) -> Self:
        """Return some of the balls."""
        return type(self)(self.X[some], self.scaling, self.radii[some])

    def windows(self, X: np.ndarray) -> np.ndarray:
        """Return 1 − (distance / radius)², or 0, for each row and ball."""
        distances = cdist(standardised(X, self.scaling), standardised(self.X, self.scaling))
        return np.asarray(np.maximum(1 - (distances / self.radii) ** 2, 0))
