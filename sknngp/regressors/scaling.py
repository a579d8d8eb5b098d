"""Standardising in float64, so that timestamps and total energies survive float32."""

from dataclasses import dataclass

import numpy as np
from sklearn.preprocessing import StandardScaler

# A warm start keeps its scaling until the data's spread or centre moves by this factor.
_MOST_DRIFT = 5.0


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
        return bool(np.all(np.maximum(stretch, np.abs(self.apply(other.mean))) < _MOST_DRIFT))
