"""Crowds: labels far above the rest, whose rows lie closer together than the rows usually do."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist, pdist
from scipy.stats import binom
from sklearn.neighbors import NearestNeighbors

from sknngp.data.rows import first_of_each, row_keys, thinned

# Tukey's fence for "far out", in interquartile ranges beyond the quartile.
_FENCE = 3.0
# So many of the highest labels are tried as summits. The spacing is measured at so many rows.
_MOST_SUMMITS, _SPACING_ROWS = 32, 256
# A large crowd raises the fence for a higher label elsewhere. So a few may miss it before its turn.
_MOST_MISSED = 3
# A crowd has at most so many far labels. It takes in so many ordinary ones for each, up to a limit.
_MOST_FAR, _FLANK, _MOST_FLANK = 256, 4, 128
# A summit is not confirmed by labels beside it if it is so many times as high as any of them:
# the first number if they are about level with each other, and the second if not.
_STEEPEST = (3, 100)
# Mistakes that would lie side by side less often than this are not taken for mistakes.
_SIGNIFICANCE = 0.05


class Crowd(NamedTuple):
    """The positions of far labels, the summit's first, and of ordinary ones on their flanks.

    `slips` are higher labels among them, which they do not confirm. The far ones are among the
    summit's `n_nearest` neighbours, and are `tight` if two lie much closer than rows do by chance.
    `usual` is how many labels it would have, if its rows lay no closer than the others.
    """

    far: np.ndarray
    flank: np.ndarray
    slips: np.ndarray
    n_nearest: int
    tight: bool
    usual: float

    @property
    def rows(self) -> np.ndarray:
        """The positions of the labels that are believed, the summit's first."""
        return np.concatenate([self.far, self.flank])

    def is_chance(self, n_suspects: int, n_labels: int) -> bool:
        """Say whether mistakes could well lie side by side like this. It is one of `n_suspects`.

        A tight crowd was labelled on purpose, so the others were no further tries at one.
        """
        n_mistakes = n_suspects - 1 + (0 if self.tight else len(self.far) - 1)
        chance = binom.sf(len(self.far) - 2, self.n_nearest, n_mistakes / n_labels)
        return bool(chance * (1 if self.tight else n_suspects) > _SIGNIFICANCE)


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
    free, found, refused = ~np.isnan(labels), [], np.empty(0, dtype=int)
    n_missed = 0
    for _ in range(_MOST_SUMMITS):
        if len(rows := np.flatnonzero(free)) < 2:
            break
        summit = rows[labels[rows].argmax()]
        distances = cdist(points[[summit]], points)[0, rows]
        order = np.lexsort((-labels[rows], distances))
        rows, distances = rows[order], distances[order]
        outside = labels[rows[distances >= spacing]]
        free[summit] = False
        if not len(outside) or labels[summit] <= (limit := fence(outside)):
            if (n_missed := n_missed + 1) > _MOST_MISSED:
                break
            continue
        heights = labels[rows] - np.median(outside)
        if crowd := _around_first(points, rows, distances, heights, labels[rows] > limit, spacing):
            free[crowd.rows] = False
            among = _among(points, crowd.rows, refused, spacing)
            found.append(crowd._replace(slips=refused[among]))
            refused = refused[~among]
        else:
            refused = np.append(refused, summit)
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
    if not last or _too_steep(distances[: last + 1], heights[: last + 1]):
        return None
    inside = distances <= max(reach, 2.01 * distances[last])
    far = np.flatnonzero(is_far & inside)
    if len(far) > _MOST_FAR:
        return None
    flank = np.flatnonzero(~is_far & inside)[: min(_FLANK * len(far), _MOST_FLANK)]
    usual = _usual_count(points[rows[~is_far]], radius := 1.01 * distances[far[-1]])
    return Crowd(
        far=rows[far],
        flank=rows[flank],
        slips=rows[:0],
        n_nearest=int(np.sum(distances <= radius)) - 1,
        tight=pdist(points[rows[far]]).min() < reach / 2,
        usual=usual if len(far) > usual else len(far) + len(flank),
    )


def _among(points: np.ndarray, own: np.ndarray, others: np.ndarray, spacing: float) -> np.ndarray:
    """Return a mask of the `others` that lie as near to the first of `own` as the rest of them."""
    to_own, to_others = (cdist(points[own[:1]], points[rows])[0] for rows in (own, others))
    return np.asarray(to_others <= to_own.max(initial=spacing))


def _too_steep(distances: np.ndarray, heights: np.ndarray) -> bool:
    """Past its steep part a peak falls at least as 1/distance², as a resonance does."""
    sizes = (heights * distances**2)[1:]
    level = sizes.max() >= 2 * sizes[0]
    return bool(heights[0] > _STEEPEST[0 if level else 1] * heights[1:].max())


def _usual_count(points: np.ndarray, radius: float) -> float:
    """Return how many distinct rows lie within `radius` of a typical one, itself included."""
    some, distinct = _some_and_all(points)
    search = NearestNeighbors(radius=radius, algorithm="brute").fit(distinct)
    return max(float(np.median(list(map(len, search.radius_neighbors(some)[1])))), 1.0)


def _some_and_all(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a sample of the distinct rows, and all of them."""
    distinct = points[first_of_each(row_keys(points))]
    return distinct[thinned(len(distinct), _SPACING_ROWS)], distinct
