"""Validation shared by the measures."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_array


def check_values(values: Any, name: str) -> np.ndarray:
    """Return finite float64 values; a single column counts as flat."""
    if np.isscalar(values):
        raise ValueError(f"{name} must hold one value per row; got the scalar {values!r}.")
    array = check_array(values, ensure_2d=False, dtype=np.float64, input_name=name)
    return array[:, 0] if array.shape[1:] == (1,) else array


def check_std(std: Any) -> np.ndarray:
    """Return standard deviations that are finite and positive."""
    std = check_values(std, "std")
    if std.min() <= 0:
        raise ValueError(f"std must be positive; its smallest value is {std.min()}.")
    return std


def standardised(y: Any, mean: Any, std: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return z = (y − mean)/std and std, flattened over rows and targets."""
    y, mean, std = check_values(y, "y"), check_values(mean, "mean"), check_std(std)
    if not y.shape == mean.shape == std.shape:
        raise ValueError(
            f"y, mean and std must have the same shape; got {y.shape}, {mean.shape}, {std.shape}."
        )
    return ((y - mean) / std).ravel(), std.ravel()
