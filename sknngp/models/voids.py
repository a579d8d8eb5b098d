"""What a wide gap among a column's densely labelled values may hide from a stack."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sknngp.data.scaling import Scaling
from sknngp.kriging.columns import n_values
from sknngp.models.doubt import Doubt

# A void is so many times as wide as the stretch that holds so many distinct values beside it.
_WIDER, _BESIDE = 2.0, 20
# And it is at least so many of the column's stds wide.
_NARROWEST = 0.3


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
    def of(cls, X: np.ndarray, std: np.ndarray) -> Self | None:
        """Return None if the table has none. `std` is what a void may hide of each target."""
        scales, columns, edges = Scaling.of(X).scale, [], []
        for column in np.flatnonzero(n_values(X) > _BESIDE):
            values = np.unique(X[:, column])
            stretches, none = values[_BESIDE:] - values[:-_BESIDE], np.full(_BESIDE, np.inf)
            beside = np.minimum(np.r_[none, stretches][:-1], np.r_[stretches, none][1:])
            least = np.maximum(_WIDER * beside, _NARROWEST * scales[column])
            for below in np.flatnonzero(np.diff(values) > least):
                columns.append(column)
                edges.append(values[below : below + 2])
        if not columns:
            return None
        stds = np.tile(std, (len(columns), 1))
        return cls(np.array(columns), np.transpose(edges), scales[columns], stds)

    def shapes(self, X: np.ndarray) -> np.ndarray:
        """Return what begins at each edge as a bend's square, and levels off at 1."""
        (low, high), x = self.edges, X[:, self.columns]
        return np.tanh(2 * np.maximum(np.minimum(x - low, high - x), 0) / self.scales) ** 2
