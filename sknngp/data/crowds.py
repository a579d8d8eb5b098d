"""Crowds: labels far above the rest, whose rows lie closer together than the rows usually do."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist, pdist
from sklearn.neighbors import NearestNeighbors

from sknngp.data.rows import row_keys, thinned

# Tukey's fence for "far out", in interquartile ranges beyond the quartile.
_FENCE = 3.0
# So many of the highest labels are tried as summits. The spacing is measured at so many rows.
_MOST_SUMMITS, _SPACING_ROWS = 32, 256
# A crowd has at most so many far labels. It takes in so many ordinary ones for each, up to a limit.
_MOST_FAR, _FLANK, _MOST_FLANK = 256, 4, 128
# A summit that is this many times as high as any label beside it is not confirmed by them.
_STEEPEST = 100


class Crowd(NamedTuple):
    """The positions of the far labels, the summit's first, and of ordinary ones on the flanks.

    It is `tight` if two far labels lie too close together for that to be chance. `usual` is how
    many rows would lie where the far ones do, if they were spaced as they are elsewhere.
    """

    far: np.ndarray
    flank: np.ndarray
    tight: bool
    usual: float

    @property
    def rows(self) -> np.ndarray:
        """All the positions, the summit's first."""
        return np.concatenate([self.far, self.flank])


def fence(labels: np.ndarray) -> float:
    """Return the value above which a label is far out."""
    low, high = np.quantile(labels, [0.25, 0.75])
    return float(high + _FENCE * (high - low))


def usual_spacing(points: np.ndarray) -> float:
    """Return the distance within which three distinct rows in four have another."""
    some, distinct = _some_and_all(points)
    if len(distinct) < 2:
        return 0.0
    search = NearestNeighbors(n_neighbors=2, algorithm="brute").fit(distinct)
    return float(np.quantile(search.kneighbors(some)[0][:, 1], 0.75))


def crowds(points: np.ndarray, labels: np.ndarray, spacing: float) -> list[Crowd]:
    """Return the crowds, which share no row. Labels that are NaN do not count."""
    free, found = ~np.isnan(labels), []
    for _ in range(_MOST_SUMMITS):
        if len(rows := np.flatnonzero(free)) < 2:
            break
        summit = rows[labels[rows].argmax()]
        distances = cdist(points[[summit]], points)[0, rows]
        order = np.lexsort((-labels[rows], distances))
        rows, distances = rows[order], distances[order]
        outside = labels[rows[distances >= spacing]]
        if not len(outside) or labels[summit] <= (limit := fence(outside)):
            break
        free[summit] = False
        heights = labels[rows] - np.median(outside)
        if crowd := _around_first(points, rows, distances, heights, labels[rows] > limit, spacing):
            free[crowd.rows] = False
            found.append(crowd)
    return found


def _around_first(
    points: np.ndarray,
    rows: np.ndarray,
    distances: np.ndarray,
    heights: np.ndarray,
    is_far: np.ndarray,
    spacing: float,
) -> Crowd | None:
    """Return the crowd of the first of `rows`, which are in the order of their `distances` to it.

    The rows are spaced more widely here if it is further to the nearest ordinary label.
    """
    if not (to_ordinary := distances[~is_far].min()):  # A repeat has refuted the summit.
        return None
    # Rounding must not let in some of the neighbours on a grid.
    reach = 0.99 * max(spacing, to_ordinary)
    mostly_far = 2 * np.cumsum(is_far) > np.arange(len(rows))
    last = np.flatnonzero(is_far & mostly_far & (distances <= reach))[-1]
    far = np.flatnonzero(is_far[: last + 1])
    if not 1 < len(far) <= _MOST_FAR or heights[0] > _STEEPEST * heights[far[1:]].max():
        return None
    usual = _usual_count(points[rows[last + 1 :]], distances[last])
    if len(far) <= usual:
        return None
    tight = pdist(points[rows[far]]).min() < reach / 2
    flank = ~is_far & (distances <= max(reach, 2 * distances[last]))
    return Crowd(rows[far], rows[flank][: min(_FLANK * len(far), _MOST_FLANK)], tight, usual)


def _usual_count(points: np.ndarray, radius: float) -> float:
    """Return how many distinct rows lie within `radius` of a typical one, itself included."""
    some, distinct = _some_and_all(points)
    return float(np.median([np.sum(cdist(row[None], distinct) <= radius) for row in some]))


def _some_and_all(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a sample of the distinct rows, and all of them."""
    distinct = points[np.sort(np.unique(row_keys(points), return_index=True)[1])]
    return distinct[thinned(len(distinct), _SPACING_ROWS)], distinct
