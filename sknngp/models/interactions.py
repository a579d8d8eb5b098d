"""What a design that changes one factor at a time cannot show."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sknngp.data.labelled import Labelled
from sknngp.data.scaling import Scaling
from sknngp.kriging.columns import n_values
from sknngp.kriging.levels import SCATTER
from sknngp.models.doubt import Doubt

# Larger tables are not designed by hand.
_MOST_ROWS, _MOST_COLUMNS = 5000, 100
# A pair is lone if just one row changes it. Held-out errors do show what a new pair brings if more
# than this share of the rows have a lone pair, or of the lone and unseen pairs are lone.
_LONE_ROWS, _LONE_PAIRS = 0.1, 0.2


@dataclass(frozen=True)
class UnseenInteractions(Doubt):
    """The products of the `pairs` of columns that no labelled row has changed together.

    `scaling` takes each column's usual value to 0, and its farthest to 1 or −1.
    """

    scaling: Scaling
    pairs: np.ndarray
    stds: np.ndarray

    @classmethod
    def of(cls, data: Labelled, copies: np.ndarray) -> Self | None:
        """Return None if there are no such pairs, or if they are missing by chance.

        Rows with the same number in `copies` count once.
        """
        if data.X.ndim != 2 or len(data.X) > _MOST_ROWS or data.X.shape[1] > _MOST_COLUMNS:
            return None
        X = data.X[np.unique(copies, return_index=True)[1]]
        usual = np.median(X, axis=0)
        reach = np.abs(X - usual).max(axis=0)
        scaling = Scaling(usual, np.where(reach > 0, reach, 1))
        # A column with two values may be one of several that stand for a category.
        changed = (_changes(scaling, X) != 0) * (factors := n_values(X) > 2).astype(float)
        together = changed.T @ changed
        possible = np.triu(np.outer(factors, factors), 1)
        unseen, lone = possible & (together == 0), possible & (together == 1)
        if not unseen.any() or lone.sum() > _LONE_PAIRS * (unseen | lone).sum():
            return None
        if ((changed @ lone) * changed).any(axis=1).mean() > _LONE_ROWS:
            return None
        pairs = np.argwhere(unseen)
        # An interaction is taken to be about as large as the largest change that was seen.
        distances = np.abs(scaling.apply(data.X)).sum(axis=1, keepdims=True)
        base_runs = np.where(data.measured, distances, np.inf).argmin(axis=0, keepdims=True)
        size = np.nanmax(np.abs(data.y - np.take_along_axis(data.y, base_runs, 0)), axis=0)
        return cls(scaling, pairs, np.tile(size, (len(pairs), 1)))

    def shapes(self, X: np.ndarray) -> np.ndarray:
        return _changes(self.scaling, X)[:, self.pairs].prod(axis=2)


def _changes(scaling: Scaling, X: np.ndarray) -> np.ndarray:
    """Return each value's distance from the usual one, up to 1. Mere scatter counts as none."""
    changes = np.clip(scaling.apply(X), -1, 1)
    return changes - np.clip(changes, -2 * SCATTER, 2 * SCATTER)
