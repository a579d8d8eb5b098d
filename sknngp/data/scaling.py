"""Standardising in float64, so that timestamps and total energies survive float32."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.preprocessing import StandardScaler

from sknngp.data.rows import is_records, thinned

# A warm start keeps its scaling until the data's spread or centre moves by this factor.
_MOST_DRIFT = 5.0
# A column has outliers if its std is this many times the range of its middle 80%.
_OUTLIER_RATIO = 30.0
# Arithmetic in float64 leaves equal numbers within this share of each other.
_ROUNDING = 1e-14
# Principal components count as minor between these variances, in tables of this size.
_MINOR = (1e-7, 1e-2)
_MINOR_FEWEST_ROWS, _MINOR_MOST_COLUMNS = 3000, 128


@dataclass(frozen=True)
class Scaling:
    """The map ``(values - mean) / scale``."""

    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Scaling":
        """Standardise each column of a table; larger inputs, such as images, as a whole."""
        if is_records(values):
            return cls.identity(values)
        scaler = StandardScaler().fit(values if values.ndim == 2 else values.reshape(-1, 1))
        if not np.isfinite(scaler.scale_).all():
            raise ValueError("The data hold values so large that their variance overflows.")
        # A constant column has no spread to go by, so its size stands in.
        constant = np.sqrt(scaler.var_) != scaler.scale_
        sized = constant & (scaler.mean_ != 0)
        return cls(scaler.mean_, np.where(sized, np.abs(scaler.mean_), scaler.scale_))

    @classmethod
    def identity(cls, values: np.ndarray) -> "Scaling":
        """Leave values like these as they are."""
        width = values.shape[1] if values.ndim == 2 else 1
        return cls(np.zeros(width), np.ones(width))

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Return standardised values. Records are never scaled."""
        return values if is_records(values) else (values - self.mean) / self.scale

    def undo(self, values: np.ndarray) -> np.ndarray:
        """Return values in their own units."""
        return values * self.scale + self.mean

    def resembles(self, other: "Scaling") -> bool:
        """Say whether data that `other` standardises are still well scaled by this map."""
        stretch = np.maximum(other.scale / self.scale, self.scale / other.scale)
        return bool(
            np.all(np.maximum(stretch, np.abs(other.mean - self.mean) / self.scale) < _MOST_DRIFT)
        )


@dataclass(frozen=True)
class TableScaling(Scaling):
    """The scaling for the default network, whose embedding can take huge values.

    A few outliers do not flatten the rest of their column. And as gradient descent barely
    sees small differences between nearly collinear columns, those minor principal components
    are appended, standardised.
    """

    minor: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> Scaling:
        if values.ndim != 2:
            return Scaling.of(values)
        plain, (n_rows, n_columns) = Scaling.of(values), values.shape
        low, middle, high = np.quantile(values[thinned(n_rows, 10_000)], [0.1, 0.5, 0.9], axis=0)
        robust = (high > low) & (plain.scale > _OUTLIER_RATIO * (high - low))
        minor = np.empty((n_columns, 0))
        if n_rows >= _MINOR_FEWEST_ROWS and n_columns <= _MINOR_MOST_COLUMNS and not robust.any():
            standard = plain.apply(values)
            variances, axes = np.linalg.eigh(standard.T @ standard / n_rows)
            kept = (variances > _MINOR[0]) & (variances < _MINOR[1])
            minor = axes[:, kept] / np.sqrt(variances[kept])
        scale = np.where(robust, (high - low) / 2, plain.scale)
        return cls(np.where(robust, middle, plain.mean), scale, minor)

    def apply(self, values: np.ndarray) -> np.ndarray:
        standard = super().apply(values)
        return np.hstack([standard, standard @ self.minor]) if self.minor.size else standard


class Scalings(NamedTuple):
    """The scalings of a network's inputs and of its targets."""

    x: Scaling
    y: Scaling


def without_rounding(X: np.ndarray) -> np.ndarray:
    """Return the table with one value in each column that varies by rounding alone.

    Such are 0.3 and 0.1 + 0.2, or 0.3 and its float32. Standardised, they would look far apart.
    """
    if X.ndim != 2 or X.dtype != np.float64:
        return X
    low, high = X.min(axis=0), X.max(axis=0)
    alike = high - low <= _ROUNDING * np.abs(high)
    with np.errstate(over="ignore"):
        # Whole numbers, such as times in seconds, differ in earnest.
        single = (low.astype(np.float32) == high) | (high.astype(np.float32) == low)
    for column in np.flatnonzero(single & ~alike & (low % 1 != 0) & (high % 1 != 0)):
        alike[column] = np.isin(X[:, column], [low[column], high[column]]).all()
    return np.where(alike, low, X) if (alike & (high > low)).any() else X
