"""Standardising in float64, so that timestamps and total energies survive float32."""

from dataclasses import dataclass

import numpy as np
from sklearn.preprocessing import StandardScaler

from sknngp.data.rows import thinned

# A warm start keeps its scaling until the data's spread or centre moves by this factor.
_MOST_DRIFT = 5.0
# A column is wild if its std is this many times the range of its middle 80%.
_WILD = 30.0
# Principal components count as faint between these variances, in tables of this size.
_FAINT = (1e-7, 1e-2)
_FAINT_FEWEST_ROWS, _FAINT_MOST_COLUMNS = 3000, 128


@dataclass(frozen=True)
class Scaling:
    """The map ``(values - mean) / scale``."""

    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Scaling":
        """Standardise each column of a table; larger inputs, such as images, as a whole."""
        scaler = StandardScaler().fit(values if values.ndim == 2 else values.reshape(-1, 1))
        if not np.isfinite(scaler.scale_).all():
            raise ValueError("The data hold values so large that their variance overflows.")
        # A constant column has no spread to go by, so its size stands in.
        constant = np.sqrt(scaler.var_) != scaler.scale_
        sized = constant & (scaler.mean_ != 0)
        return cls(scaler.mean_, np.where(sized, np.abs(scaler.mean_), scaler.scale_))

    @classmethod
    def identity(cls, width: int = 1) -> "Scaling":
        """Leave values as they are."""
        return cls(np.zeros(width), np.ones(width))

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Return standardised values."""
        return (values - self.mean) / self.scale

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

    A few wild values do not flatten the rest of their column. And as gradient descent barely
    sees small differences between nearly collinear columns, those faint principal components
    are appended, standardised.
    """

    faint: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "TableScaling":
        plain, (n_rows, n_columns) = Scaling.of(values), values.shape
        low, middle, high = np.quantile(values[thinned(n_rows, 10_000)], [0.1, 0.5, 0.9], axis=0)
        wild = (high > low) & (plain.scale > _WILD * (high - low))
        faint = np.empty((n_columns, 0))
        if n_rows >= _FAINT_FEWEST_ROWS and n_columns <= _FAINT_MOST_COLUMNS and not wild.any():
            standard = plain.apply(values)
            variances, axes = np.linalg.eigh(standard.T @ standard / n_rows)
            kept = (variances > _FAINT[0]) & (variances < _FAINT[1])
            faint = axes[:, kept] / np.sqrt(variances[kept])
        scale = np.where(wild, (high - low) / 2, plain.scale)
        return cls(np.where(wild, middle, plain.mean), scale, faint)

    def apply(self, values: np.ndarray) -> np.ndarray:
        standard = super().apply(values)
        return np.hstack([standard, standard @ self.faint]) if self.faint.size else standard
