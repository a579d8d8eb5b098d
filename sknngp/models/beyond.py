"""What may happen where a column has no labelled values."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sknngp.data.extent import Extent
from sknngp.models.components import ComponentBelief
from sknngp.models.doubt import Doubt
from sknngp.models.stack import CONSTANT, StackBelief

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

    @classmethod
    def of(cls, X: np.ndarray, belief: StackBelief | ComponentBelief) -> Self | None:
        """Return None unless the labelled rows X are a table."""
        if X.ndim != 2:
            return None
        extent, held = belief.stack.extent or Extent.of(X), belief.held_out
        beyond = within = belief.spread / X.shape[1] ** 0.5
        if belief.stack.others.keys() - {CONSTANT} and held is not None:
            usual = np.sqrt(held.epistemic.mean(axis=0))
            beyond, within = 0 * beyond, np.minimum(within, _HOLE_ERRORS * usual)
        return cls(extent, np.repeat([beyond, within], [X.shape[1], len(extent.columns)], axis=0))

    def shapes(self, X: np.ndarray) -> np.ndarray:
        """Return what begins as a bend's square or a kink's line, and goes on as a logarithm."""
        beyond, within = np.split(self.extent.distances(X), [X.shape[1]], axis=1)
        return np.hstack([np.arcsinh(beyond) * np.tanh(np.abs(beyond)), np.arcsinh(2 * within)])
