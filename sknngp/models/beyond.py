"""What may happen where a column has no labelled values."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sknngp.data.extent import Extent
from sknngp.models.components import ComponentBelief
from sknngp.models.doubt import Doubt
from sknngp.models.stack import CONSTANT, StackBelief
from sknngp.models.voids import Voids

# In a hole, a stack may be wrong by so many times its usual epistemic std.
_HOLE_ERRORS = 4.0


@dataclass(frozen=True)
class UnseenValues(Doubt):
    """The response may bend beyond a column's ends, or have a kink or a bump in one of its holes.

    For a network alone the columns share the labels' variance, since its own is blind along a
    column that it has learnt to ignore. Gaussian processes have terms of their own for the ends,
    and how closely they fit shows how much a hole can hide.
    """

    extent: Extent
    stds: np.ndarray

    def without_holes(self) -> Self:
        """Return the doubt beyond the ends alone."""
        extent = replace(self.extent, holes=self.extent.holes[:, :0], columns=np.arange(0))
        return replace(self, extent=extent, stds=self.stds[: extent.ends.shape[1]])

    def shapes(self, X: np.ndarray) -> np.ndarray:
        """Return what begins as a bend's square or a kink's line, and goes on as a logarithm."""
        beyond, within = np.split(self.extent.distances(X), [X.shape[1]], axis=1)
        return np.hstack([np.arcsinh(beyond) * np.tanh(np.abs(beyond)), np.arcsinh(2 * within)])


def unseen_values(X: np.ndarray, belief: StackBelief | ComponentBelief) -> list[Doubt]:
    """Return the doubts that the labelled rows X leave; there are none unless they are a table."""
    if X.ndim != 2:
        return []
    extent, held, voids = belief.stack.extent or Extent.of(X), belief.held_out, None
    beyond = within = belief.spread / X.shape[1] ** 0.5
    if belief.stack.others.keys() - {CONSTANT} and held is not None:
        usual, voids = np.sqrt(held.epistemic.mean(axis=0)), Voids.of(X, within)
        beyond, within = 0 * beyond, np.minimum(within, _HOLE_ERRORS * usual)
    stds = np.repeat([beyond, within], [X.shape[1], len(extent.columns)], axis=0)
    return [UnseenValues(extent, stds), *filter(None, [voids])]
