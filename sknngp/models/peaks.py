"""Narrow peaks: labels far beyond the rest that only their own close neighbours confirm."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sknngp.data.labelled import Labelled
from sknngp.data.nearness import Balls
from sknngp.models.belief import Belief
from sknngp.models.doubt import Doubt

# As a share of the peak's height squared. It keeps copies of a row from making K singular.
_NUGGET = 1e-8


@dataclass(frozen=True)
class NarrowPeak(Doubt):
    """What a few close labels add to a belief that was fitted without them.

    One length scale for the whole space cannot serve both: it would put false peaks elsewhere. So
    the peak is a Gaussian process of its own with an exponential kernel, times a window that ends
    at the nearest ordinary label. `inverse` is K⁻¹, and `heights` are the labels less the belief.
    """

    balls: Balls
    heights: np.ndarray
    inverse: np.ndarray
    stds: np.ndarray

    @classmethod
    def of(cls, balls: Balls, heights: np.ndarray, known_noise: np.ndarray) -> Self:
        """The last two have a line for each ball and a column for each target."""
        size, kernel = np.abs(heights).max(axis=0), _kernel(balls, balls.X)
        # Repeats of a row show the noise of a label on the peak.
        copies = (kernel == 1) / (kernel == 1).sum(axis=1, keepdims=True)
        noise = np.maximum(2 * (heights - copies @ heights) ** 2, known_noise)
        nugget = _NUGGET + noise.sum() / len(noise) / max(size @ size, 1e-300)
        return cls(balls, heights, np.linalg.inv(kernel + nugget * np.eye(len(kernel))), size[None])

    def mean(self, X: Any) -> np.ndarray:
        weights = self.inverse @ self.heights
        return np.vstack(
            [self._window(x) * _kernel(self.balls, x) @ weights for x in self._dense_chunks(X)]
        )

    def shapes(self, X: np.ndarray) -> np.ndarray:
        """Return the peak's posterior std over its height, as one column."""
        k = _kernel(self.balls, X)
        left = 1 - np.sum(k @ self.inverse * k, axis=1, keepdims=True)
        return np.asarray(self._window(X) * np.sqrt(np.maximum(left, 0)))

    def _window(self, X: np.ndarray) -> np.ndarray:
        return np.asarray(self.balls.windows(X).max(axis=1, keepdims=True))


def narrow_peaks(
    data: Labelled, labels: np.ndarray, aside: np.ndarray, belief: Belief
) -> list[NarrowPeak]:
    """Return the peaks of the mask `labels`. `aside` masks all the labels that the belief lacks."""
    peaks: list[NarrowPeak] = []
    if not labels.any():
        return peaks
    known = np.zeros_like(data.y) if data.known_noise is None else data.known_noise
    patterns, pattern = np.unique(labels.T, axis=0, return_inverse=True)
    for number in np.flatnonzero(patterns.any(axis=1)):
        rows, targets = np.flatnonzero(patterns[number]), pattern.ravel() == number
        ordinary = (data.measured & ~aside)[:, targets].any(axis=1)
        balls = Balls.around(data.X, rows, [ordinary] * len(rows))
        heights = np.where(targets, data.y[rows] - belief.mean(balls.X), 0)
        regions, noise = balls.regions(), np.where(targets, known[rows], 0)
        for own in regions == np.unique(regions)[:, None]:
            peaks.append(NarrowPeak.of(balls.take(own), heights[own], noise[own]))
    return peaks


def _kernel(balls: Balls, X: np.ndarray) -> np.ndarray:
    return np.asarray(np.exp(-2 * balls.distances(X) / balls.radii.mean()))
