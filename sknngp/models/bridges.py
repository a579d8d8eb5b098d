"""The doubt whether narrow peaks are one ridge, as when a resonance moves between sweeps."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise_distances_argmin_min

from sknngp.data.nearness import Balls
from sknngp.models.doubt import Doubt
from sknngp.models.ridges import Site

_STEPS = np.linspace(0, 1, 33)[1:-1, None]


@dataclass(frozen=True)
class Bridge(Doubt):
    """Two peaks are as likely to be joined as not, by `balls` that end at the nearest labels."""

    balls: Balls
    heights: np.ndarray
    stds: np.ndarray

    @classmethod
    def between(cls, first: Site, second: Site) -> Self | None:
        """Return None if an ordinary label about half way is as near to the line as their tops."""
        start, end = first.top.mean(axis=0), second.top.mean(axis=0)

        def place(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            along = (points - start) @ (end - start) / np.square(end - start).sum()
            return along, np.linalg.norm(points - start - np.outer(along, end - start), axis=1)

        along, across = place(first.ordinary)
        width = place(np.vstack([first.top, second.top]))[1].max()
        if np.any((np.abs(along - 0.5) < 0.25) & (across <= width + 1e-9)):
            return None
        centres, labelled = start + _STEPS * (end - start), np.vstack([first.far, first.ordinary])
        radii = pairwise_distances_argmin_min(centres, np.vstack([labelled, second.ordinary]))[1]
        balls = Balls(first.scaling.undo(centres), first.scaling, np.maximum(radii, 1e-9))
        heights = np.minimum(first.heights, second.heights)
        return cls(balls, heights, heights[None] / np.sqrt(2))

    def shapes(self, X: np.ndarray) -> np.ndarray:
        return np.asarray(self.balls.windows(X).max(axis=1, keepdims=True))


def bridges(sites: list[Site]) -> list[Bridge | None]:
    """Join peaks of the same targets by the shortest tree."""
    centres = [site.top.mean(axis=0) for site in sites]
    pairs = zip(*minimum_spanning_tree(cdist(centres, centres)).nonzero(), strict=True)
    return [Bridge.between(sites[i], sites[j]) for i, j in pairs]
