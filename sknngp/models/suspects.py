"""The doubt that labels leave behind when they are set aside as outliers."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sknngp.data.labelled import Labelled
from sknngp.data.nearness import Balls
from sknngp.data.rows import row_keys
from sknngp.models.doubt import Doubt

_MOST_ROWS = 256


@dataclass(frozen=True)
class Suspects(Doubt):
    """Each such label is as likely to be a first hit on a narrow peak as a mistake.

    The peak would end before the nearest row with a label that is believed, within its one of
    the `balls`. `stds` has one value per row and target, 0 for a label that is believed.
    A `lone` label has a value that no other suspect has, so it is no code for a missing one.
    """

    balls: Balls
    stds: np.ndarray
    lone: np.ndarray

    @classmethod
    def of(cls, data: Labelled, outliers: np.ndarray) -> Self | None:
        """Return None if no doubt is left, as when each has been measured again."""
        rows = np.flatnonzero(outliers.any(axis=1))
        if not len(rows):
            return None
        centre = np.nanmedian(np.where(outliers, np.nan, data.y), axis=0)
        heights = np.where(outliers[rows], data.y[rows] - centre, 0)
        _, value, counts = np.unique(row_keys(heights), return_inverse=True, return_counts=True)
        kept = np.argsort(counts[value], kind="stable")[:_MOST_ROWS]
        labels = data.measured & ~outliers
        believed = (labels[:, outliers[row]].any(axis=1) for row in rows[kept])
        balls = Balls.around(data.X, rows[kept], believed)
        if not (in_doubt := balls.radii > 0).any():
            return None
        kept, lone = kept[in_doubt], counts[value] == 1
        return cls(balls.take(in_doubt), heights[kept] / np.sqrt(2), lone[kept])

    @property
    def lone_rows(self) -> np.ndarray:
        """The rows beside which another label would tell a mistake from a first hit."""
        return self.balls.X[self.lone]

    def shapes(self, X: np.ndarray) -> np.ndarray:
        return self.balls.windows(X)
