"""How far a row lies from the values that the labelled rows have in each column."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sknngp.data.labelled import Labelled
from sknngp.data.rows import row_keys
from sknngp.data.scaling import Scaling

# Between two labelled values, each vouches for so many stds around it. Any more is a hole.
_REACH = 0.15
# From so many stds on, a row is wholly outside what held-out errors can show.
_REMOTE = 0.5
# A column that was held at one value has no std, so this share of that value stands in.
_HELD_SPREAD = 0.1
# But that depends on the unit, so any other value is at least so many stds away, as the other
# level of a factor with two would be. Rounding, as to float32 or by a scaler, makes no other value.
_HELD_STEP, _ROUNDING = 2.0, (2e-7, 1e-13)


@dataclass(frozen=True)
class Extent:
    """Each standardised column's lowest and highest value, and the holes between.

    `ends` is (2, n_columns) and `holes` (2, n_holes), with each hole's column in `columns`.
    `held` marks the columns with one value.
    """

    scaling: Scaling
    ends: np.ndarray
    holes: np.ndarray
    columns: np.ndarray
    held: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray) -> Self:
        """Measure a table of labelled rows."""
        plain, held = Scaling.of(X), np.ptp(X, axis=0) == 0
        scaling = Scaling(plain.mean, np.where(held & (X[0] != 0), _HELD_SPREAD, 1) * plain.scale)
        values = scaling.apply(X)
        values.sort(axis=0)
        rows, columns = np.nonzero(np.diff(values, axis=0) > 2 * _REACH)
        holes = np.stack([values[rows, columns] + _REACH, values[rows + 1, columns] - _REACH])
        return cls(scaling, values[[0, -1]], holes, columns, held)

    def distances(self, X: np.ndarray) -> np.ndarray:
        """Return, in stds, how far each row is beyond each column's ends, then inside each hole."""
        z = self.scaling.apply(X)
        low, high = self.holes
        depths = np.minimum(z[:, self.columns] - low, high - z[:, self.columns])
        beyond = z - np.clip(z, *self.ends)
        if self.held.any():
            moved = self.held & ~np.isclose(X, self.scaling.mean, *_ROUNDING)
            beyond[moved] = np.copysign(np.maximum(np.abs(z[moved]), _HELD_STEP), z[moved])
        return np.hstack([beyond, np.maximum(depths, 0)])

    def remoteness(self, X: np.ndarray) -> np.ndarray:
        """Return a column that rises from 0 among the labelled rows to 1 well away from them."""
        distances = np.clip(self.distances(X) / _REMOTE, -1, 1)
        return np.asarray(np.minimum(np.linalg.norm(distances, axis=1, keepdims=True), 1))


def target_extents(data: Labelled) -> list[tuple[np.ndarray, Extent]]:
    """Return a mask of each set of targets that have the same rows, with those rows' extent."""
    measured = data.measured
    _, first, pattern = np.unique(row_keys(measured.T), return_index=True, return_inverse=True)
    tables = (data.X if rows.all() else data.X[rows] for rows in measured.T[first])
    return [(pattern == number, Extent.of(X)) for number, X in enumerate(tables)]
