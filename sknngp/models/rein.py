"""Holding a stack's network back where it strays far from the other members."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from sknngp.data.scaling import Scaling
from sknngp.models.belief import HeldOut


@dataclass(frozen=True)
class Rein:
    """A stack's weights come from typical rows. On others its network can swing far.

    So its lead over the other members counts in full only up to the labels' std, `spread`. A larger
    one is shrunk as by James and Stein, and to at most the labels' range, `reach`. `error_scale`
    takes the network's raw epistemic variance to its expected squared error.
    """

    spread: np.ndarray
    reach: np.ndarray
    error_scale: np.ndarray

    @classmethod
    def of(cls, y: np.ndarray, errors: HeldOut) -> Self:
        """`errors` are the network's with its raw variances, so calibration plays no part."""
        spread, reach = Scaling.of(y).scale, np.nanmax(y, axis=0) - np.nanmin(y, axis=0)
        squares = np.where(np.isnan(errors.rmse), spread, errors.rmse) ** 2
        usual = errors.epistemic.mean(axis=0)
        return cls(spread, reach, squares / np.where(usual > 0, usual, np.inf))

    def strays(self, mean: np.ndarray, rest: np.ndarray) -> np.ndarray:
        """Return the positions of the rows at which the network may be held back."""
        return np.flatnonzero((np.abs(mean - rest) > self.spread).any(axis=1))

    def __call__(self, mean: np.ndarray, variance: np.ndarray, rest: np.ndarray) -> np.ndarray:
        """Return the network's mean, drawn towards the `rest` by its raw epistemic variance."""
        size = np.maximum(np.abs(mean - rest), self.spread)
        borne_out = np.minimum(size - self.error_scale * variance / size, self.reach)
        kept = np.maximum(borne_out, self.spread)
        return np.where(kept < size, rest + (mean - rest) * kept / size, mean)


def rest_of(weights: Sequence[np.ndarray], means: Sequence[np.ndarray]) -> np.ndarray:
    """Return the weighted mean of all members but the first, or its own where it stands alone."""
    total = sum(weight * mean for weight, mean in zip(weights[1:], means[1:], strict=True))
    return np.divide(total, sum(weights[1:]), out=means[0].copy(), where=sum(weights[1:]) > 0)
