"""Logarithms of Gaussian chances and expectations, which still rank rows far out in a tail."""

import numpy as np
from scipy.special import erfcx, log_ndtr

_FARTHEST = 1e100


def std_of(variance: np.ndarray) -> np.ndarray:
    """Return the root of a variance that rounding may have taken to zero or below."""
    return np.sqrt(np.maximum(variance, 1e-200))


def log_improvement(margin: np.ndarray, std: np.ndarray) -> np.ndarray:
    """Return log E max(f, 0) for a Gaussian f with the mean `margin`."""
    z = np.clip(margin / std, -_FARTHEST, _FARTHEST)
    size = np.abs(z)
    # Below zero it is φ(z) (1 − |z| Φ(z)/φ(z)). Two bounds on the bracket outlast its rounding.
    bracket = 1 - size * np.sqrt(np.pi / 2) * erfcx(size / np.sqrt(2))
    bracket = np.clip(bracket, 1 / (z * z + 3), 1 / (z * z + 1))
    result = np.log(bracket) - (z * z + np.log(2 * np.pi)) / 2
    above = z > 0
    result[above] = np.log(z[above] + np.exp(result[above]))
    return np.asarray(result + np.log(std))


def log_between(mean: np.ndarray, std: np.ndarray, low: float, high: float) -> np.ndarray:
    """Return the log chance of a value between the bounds, one of which may be infinite."""
    lower, upper = (np.clip((end - mean) / std, -_FARTHEST, _FARTHEST) for end in (low, high))
    if np.isinf(low) or np.isinf(high):
        return np.asarray(log_ndtr(upper if np.isinf(low) else -lower))
    # Mirrored into the lower tail, where Φ keeps its digits.
    near, far = log_ndtr(np.minimum(upper, -lower)), log_ndtr(np.minimum(lower, -upper))
    return np.asarray(near + np.log(np.maximum(-np.expm1(far - near), 1e-300)))
