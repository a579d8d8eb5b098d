"""The doubt whether a narrow peak runs on as a ridge, along columns that it does not depend on."""

from dataclasses import dataclass
from itertools import combinations
from math import comb
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial.distance import cdist

from sknngp.data.nearness import standardised
from sknngp.data.rows import slices
from sknngp.data.scaling import Scaling
from sknngp.kriging.columns import n_values
from sknngp.models.doubt import Doubt

# The sets of columns of one size are tried up to this number. Beyond it each is too unlikely.
_MOST_SETS = 500
_CHUNK_ROWS = 1024


class Site(NamedTuple):
    """A peak among the labelled rows, as standardised points.

    `top` are its own that reach a third of its `heights`, and `far` those of any peak. The
    `ordinary` ones lie on no other peak. Its ball has this `radius`.
    """

    scaling: Scaling
    top: np.ndarray
    far: np.ndarray
    ordinary: np.ndarray
    radius: float
    heights: np.ndarray


@dataclass(frozen=True)
class Ridges(Doubt):
    """Each row of `heeded` is a mask of columns that may be the only ones that the peak depends on.

    Across those, the ridge ends at the nearest ordinary label. It rises from nothing at the `far`
    labels to its full height at `radius` from them.
    """

    scaling: Scaling
    centre: np.ndarray
    heeded: np.ndarray
    widths: np.ndarray
    far: np.ndarray
    radius: float
    heights: np.ndarray
    stds: np.ndarray

    @classmethod
    def of(cls, site: Site) -> Self | None:
        """Return None if each has an ordinary label as near to its crest as the peak's top is."""
        centre, ordinary = site.top.mean(axis=0), site.ordinary
        heeded, odds = _sets(n_values(np.vstack([site.top, ordinary])))
        chunks = (ordinary[rows] - centre for rows in slices(len(ordinary), _CHUNK_ROWS))
        widths = np.min([_norms(chunk, heeded).min(axis=0) for chunk in chunks], axis=0)
        if not (kept := widths > _norms(site.top - centre, heeded).max(axis=0)).any():
            return None
        heeded, widths, odds = heeded[kept], widths[kept], odds[kept]
        radius = min(site.radius, np.linalg.norm(ordinary - centre, axis=1).min())
        is_top = cdist(site.far, site.top).min(axis=1) == 0
        apart = np.linalg.norm(site.far - centre, axis=1) > np.where(is_top, radius, site.radius)
        is_hit = np.any(_norms(site.far[apart] - centre, heeded) < widths, axis=0)
        # A ridge has room for about one labelled row, so a far label on it is no coincidence.
        odds = odds * np.where(is_hit, len(ordinary), 1)
        stds = np.outer(np.sqrt(odds / (1 + odds.sum())), site.heights)
        return cls(site.scaling, centre, heeded, widths, site.far, radius, site.heights, stds)

    def shapes(self, X: np.ndarray) -> np.ndarray:
        points = standardised(X, self.scaling)
        across = _norms(points - self.centre, self.heeded) / self.widths
        rise = np.minimum(cdist(points, self.far).min(axis=1, keepdims=True) / self.radius, 1) ** 2
        return np.asarray(np.maximum(1 - across**2, 0) * rise)


def _sets(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return masks of columns with these `counts` of values, and the odds of each against a ball.

    The sets of one size share even odds. So does the one that leaves out all encoded categories.
    """
    varied = np.flatnonzero(counts > 1)
    sets, odds = list[list[int]](), list[float]()
    for size in range(1, len(varied)) if len(varied) <= _MOST_SETS else ():
        if (number := comb(len(varied), size)) <= _MOST_SETS:
            sets += map(list, combinations(varied.tolist(), size))
            odds += [1 / number] * number
    if (counts == 2).any() and (counts > 2).any():
        sets.append(list(np.flatnonzero(counts > 2)))
        odds.append(1)
    heeded = np.tile(counts == 1, (len(sets), 1))
    for mask, columns in zip(heeded, sets, strict=True):
        mask[columns] = True
    return heeded, np.array(odds)


def _norms(offsets: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """Return the length of each offset within each mask of columns."""
    return np.asarray(np.sqrt(np.square(offsets) @ masks.T))
