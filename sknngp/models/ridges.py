"""The doubt whether a narrow peak is narrow along every column, or runs on as a ridge."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sknngp.data.nearness import standardised
from sknngp.data.scaling import Scaling
from sknngp.kriging.columns import n_values
from sknngp.models.doubt import Doubt


@dataclass(frozen=True)
class Ridges(Doubt):
    """The peak may ignore one column, all but one, or all with two values, as categories have.

    Each such ridge ends at the nearest ordinary label, as seen in the columns that it heeds. It is
    `open` if that is beyond all of the peak's far labels. Along the other columns it begins at the
    last of the peak's own rows, and has its full height where the peak's ball ends.
    """

    scaling: Scaling
    centre: np.ndarray
    two_valued: np.ndarray
    open: np.ndarray
    widths: np.ndarray
    starts: np.ndarray
    radius: float
    heights: np.ndarray
    stds: np.ndarray

    @classmethod
    def of(
        cls,
        X: np.ndarray,
        is_far: np.ndarray,
        scaling: Scaling,
        centre: np.ndarray,
        radius: float,
        heights: np.ndarray,
    ) -> Self | None:
        """Return None if the labelled rows X have refuted them all."""
        points = standardised(X, scaling)
        counts = n_values(points)
        if is_far.all() or np.count_nonzero(counts > 1) < 2:
            return None
        across, along = _distances(points - centre, two_valued := counts == 2)
        widths = across[~is_far].min(axis=0)
        is_open = (widths > across[is_far].max(axis=0)) & (along.max(axis=0) > 0)
        if not is_open.any():
            return None
        # Each of the three kinds is as likely as the ball.
        odds = np.r_[np.full(2 * len(centre), 1 / len(centre)), 1][is_open]
        stds = np.outer(np.sqrt(odds / (1 + odds.sum())), heights)
        starts = along[is_far].max(axis=0)[is_open]
        return cls(
            scaling, centre, two_valued, is_open, widths[is_open], starts, radius, heights, stds
        )

    def shapes(self, X: np.ndarray) -> np.ndarray:
        offsets = standardised(X, self.scaling) - self.centre
        across, along = (each[:, self.open] for each in _distances(offsets, self.two_valued))
        rise = np.clip((along - self.starts) / np.maximum(self.radius - self.starts, 1e-9), 0, 1)
        return np.asarray(np.maximum(1 - (across / self.widths) ** 2, 0) * rise)


def _distances(offsets: np.ndarray, two_valued: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's distance across each ridge and along it, as (n_rows, n_ridges)."""
    squares = np.square(offsets)
    others = np.maximum(squares.sum(axis=1, keepdims=True) - squares, 0)
    across = np.c_[squares, others, squares[:, ~two_valued].sum(axis=1)]
    along = np.c_[others, squares, squares[:, two_valued].sum(axis=1)]
    return np.sqrt(across), np.sqrt(along)
