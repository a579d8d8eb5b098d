"""The doubt that labels leave behind when they are set aside as outliers."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from sknngp.data.labelled import Labelled
from sknngp.data.objects import summaries
from sknngp.data.rows import row_keys
from sknngp.data.scaling import Scaling
from sknngp.models.doubt import Doubt

_MOST_ROWS = 256


@dataclass(frozen=True)
class Suspects(Doubt):
    """Each such label is as likely to be a first hit on a narrow peak as a mistake.

    The peak would end before the nearest row with a label that is believed, at the standardised
    distance in `radii`. `stds` has one value per row and target, 0 for a label that is believed.
    A `lone` label has a value that no other suspect has, so it is no code for a missing one.
    """

    X: np.ndarray
    scaling: Scaling
    radii: np.ndarray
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
        scaling, radii = Scaling.of(points := summaries(data.X)), []
        points = scaling.apply(points).reshape(len(points), -1)
        labels = data.measured & ~outliers
        for row in rows[kept]:
            believed = labels[:, outliers[row]].any(axis=1)
            radii.append(cdist(points[[row]], points)[0, believed].min())
        if not (in_doubt := np.array(radii) > 0).any():
            return None
        kept, lone = kept[in_doubt], counts[value] == 1
        stds = heights[kept] / np.sqrt(2)
        return cls(data.X[rows[kept]], scaling, np.array(radii)[in_doubt], stds, lone[kept])

    def shapes(self, X: np.ndarray) -> np.ndarray:
        """Return 1 − (distance / radius)², or 0, for each row and suspect."""
        rows, own = (self.scaling.apply(summaries(x)).reshape(len(x), -1) for x in (X, self.X))
        return np.maximum(1 - cdist(rows, own, "sqeuclidean") / self.radii**2, 0)
