"""What may happen where a column has no labelled values."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sknngp.data.extent import Extent, target_extents
from sknngp.data.labelled import Labelled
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
    column that it has learnt to ignore. Gaussian processes have terms of their own for the ends of
    a column that varies, and how closely they fit shows how much a hole can hide.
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


def unseen_values(data: Labelled, belief: StackBelief | ComponentBelief) -> list[Doubt]:
    """Return the doubts that each target's labelled rows leave, if those are a table."""
    if data.X.ndim != 2:
        return []
    doubts: list[Doubt | None] = []
    n_columns, held = data.X.shape[1], belief.held_out
    beyond = within = belief.spread / n_columns**0.5
    if (stacked := belief.stack.others.keys() - {CONSTANT}) and held is not None:
        usual = np.sqrt(held.epistemic.mean(axis=0))
        within = np.minimum(within, _HOLE_ERRORS * usual)
    known = belief.extents if isinstance(belief, StackBelief) else ()
    for targets, extent in known or target_extents(data):
        stds = np.repeat([beyond, within], [n_columns, len(extent.columns)], axis=0)
        # A column that was held may matter as much as the average one that varies.
        stds[:n_columns][extent.held] = belief.spread / max(np.sum(~extent.held), 1) ** 0.5
        if stacked:
            stds[:n_columns][~extent.held] = 0
        doubts.append(UnseenValues(extent, stds * targets))
        if stacked:
            X = data.X[data.measured[:, targets.argmax()]]
            doubts.append(Voids.of(X, belief, targets))
    return list(filter(None, doubts))
