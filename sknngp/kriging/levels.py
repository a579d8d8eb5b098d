"""What a column with few levels, as in a factorial design, cannot show."""

from dataclasses import dataclass
from math import factorial
from typing import Self

import numpy as np

# Values closer than this share of the column's range are one level, read with some scatter.
SCATTER = 0.02
# Levels leave nearly all of the range empty. With more of them than this, the doubt is negligible.
_MOST_FILLED, _MOST_LEVELS = 0.1, 8


@dataclass(frozen=True)
class Levels:
    """The lowest and highest value of each level of one column, and the column's std."""

    lows: np.ndarray
    highs: np.ndarray
    std: float

    @classmethod
    def of(cls, column: np.ndarray) -> Self | None:
        """Return the column's levels, or None if it is constant or fills its range."""
        values, span = np.unique(column), np.ptp(column)
        breaks = np.diff(values) > SCATTER * span
        lows, highs = values[np.r_[True, breaks]], values[np.r_[breaks, True]]
        few = 2 <= len(lows) <= _MOST_LEVELS and np.sum(highs - lows) <= _MOST_FILLED * span
        return cls(lows, highs, float(column.std())) if few else None

    def doubt(self, column: np.ndarray) -> np.ndarray:
        """Return the size of a response that is zero at every level, and so cannot be seen.

        For L levels it is the error term of polynomial interpolation: the product of the
        distances to them, in stds, over L!. It is kept below 1.
        """
        distances = (column[:, None] - np.clip(column[:, None], self.lows, self.highs)) / self.std
        return np.tanh(np.clip(distances, -1e9, 1e9).prod(axis=1) / factorial(len(self.lows)))
