"""Dolan-Moré curves."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_array


def performance_profile(errors: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each method, the share of problems on which it is within τ of the best.

    Parameters
    ----------
    errors : array-like of shape (n_problems, n_methods)
        Positive; lower is better.

    Returns
    -------
    taus : ndarray of shape (n_steps,)
        The ratios to the best error at which any curve rises, starting from 1.
    shares : ndarray of shape (n_steps, n_methods)

    Examples
    --------
    >>> taus, shares = performance_profile([[1.0, 2.0], [3.0, 2.0]])
    >>> taus.tolist(), shares.tolist()
    ([1.0, 1.5, 2.0], [[0.5, 0.5], [1.0, 0.5], [1.0, 1.0]])
    """
    errors = check_array(errors, dtype=np.float64, input_name="errors")
    if errors.min() <= 0:
        raise ValueError(f"errors must be positive; the smallest is {errors.min()}.")
    ratios = np.sort(errors / errors.min(axis=1, keepdims=True), axis=0)
    taus = np.unique(ratios)
    counts = [np.searchsorted(column, taus, side="right") for column in ratios.T]
    return taus, np.column_stack(counts) / len(ratios)
