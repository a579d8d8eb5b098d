"""What a wide gap among a column's densely labelled values may hide from a stack."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sknngp.data.scaling import Scaling
from sknngp.kriging.columns import n_values
from sknngp.models.components import ComponentBelief
from sknngp.models.doubt import Doubt
from sknngp.models.stack import StackBelief

# A void is so many times as wide as the stretch beside it that holds so many rows and values.
_WIDER, _ROWS_BESIDE, _VALUES_BESIDE = 2.0, 20, 3
# And it is at least so many of the column's stds wide.
_NARROWEST = 0.3
# A column's effect is estimated on so many rows.
_EFFECT_ROWS = 128


@dataclass(frozen=True)
class Voids(Doubt):
    """Held-out rows had close neighbours, so however well they are fitted says nothing of a void.

    `edges` is (2, n_voids), and `scales` holds the std of each void's column.
    """

    columns: np.ndarray
    edges: np.ndarray
    scales: np.ndarray
    stds: np.ndarray

    @classmethod
    def of(
        cls, X: np.ndarray, belief: StackBelief | ComponentBelief, targets: np.ndarray
    ) -> Self | None:
        """Return None if the rows X, which have the `targets` in this mask, leave no void.

        One may hide as much as its column is known to do, and at least an even share of the whole.
        """
        scales, columns, edges, stds = Scaling.of(X).scale, [], [], []
        for column in np.flatnonzero(n_values(X) > _VALUES_BESIDE + 1).tolist():
            if len(found := _edges(X[:, column], _NARROWEST * scales[column])):
                std = np.maximum(_effect(belief, X, column), belief.spread / X.shape[1] ** 0.5)
                columns += [column] * len(found)
                stds += [std * targets] * len(found)
                edges.append(found)
        if not columns:
            return None
        return cls(np.array(columns), np.vstack(edges).T, scales[columns], np.array(stds))

    def shapes(self, X: np.ndarray) -> np.ndarray:
        """Return what begins at each edge as a bend's square, and levels off at 1."""
        (low, high), x = self.edges, X[:, self.columns]
        return np.tanh(2 * np.maximum(np.minimum(x - low, high - x), 0) / self.scales) ** 2


def _edges(column: np.ndarray, narrowest: float) -> np.ndarray:
    """Return the two edges of each void, as (n_voids, 2)."""
    rows = np.sort(column)
    values, first = np.unique(rows, return_index=True)
    by_rows, by_values = _stretches(rows, _ROWS_BESIDE), _stretches(values, _VALUES_BESIDE)
    beside = np.maximum(by_rows[:, first[1:] - 1], by_values).min(axis=0)
    below = np.flatnonzero(np.diff(values) > np.maximum(_WIDER * beside, narrowest))
    return np.column_stack([values[below], values[below + 1]])


def _stretches(values: np.ndarray, count: int) -> np.ndarray:
    """Return how far `count` more sorted values reach below each gap between them, and above it."""
    padded = np.pad(values, count, constant_values=(-np.inf, np.inf))
    return np.stack([(values - padded[: -2 * count])[:-1], (padded[2 * count :] - values)[1:]])


def _effect(belief: StackBelief | ComponentBelief, X: np.ndarray, column: int) -> np.ndarray:
    """Return the std of each target's mean as this column alone varies (Sobol's total effect)."""
    rows = X[np.random.default_rng(0).permutation(len(X))[:_EFFECT_ROWS]]
    others = rows.copy()
    others[:, column] = np.roll(rows[:, column], 1)
    effect = np.sqrt(np.mean((belief.mean(rows) - belief.mean(others)) ** 2, axis=0) / 2)
    return np.asarray(np.minimum(effect, belief.spread))
