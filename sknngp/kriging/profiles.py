"""Correlation as a function of the squared distance r². Each returns it and its slope in r²."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import torch

Profile: TypeAlias = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

# Rounds off the peak of exp(−r), where the square root would magnify rounding errors.
_ROUNDING = 1e-4
# Beyond this the correlation is zero for all purposes, and exp is slow on denormal numbers.
_FARTHEST = 200.0


def gaussian(squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """exp(−r²/2), for responses with derivatives of every order."""
    values = _decay(squares / 2)
    return values, values / -2


def matern(squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Matérn 5/2, for responses with two derivatives."""
    r = np.sqrt(5 * squares)
    decay = _decay(r)
    part = (1 + r) * decay
    return part + 5 / 3 * squares * decay, -5 / 6 * part


def exponential(squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """exp(−r), for rough responses."""
    r = np.sqrt(squares + _ROUNDING**2)
    values = _decay(r - _ROUNDING)
    return values, values / (-2 * r)


def _decay(exponents: np.ndarray) -> np.ndarray:
    negative = np.maximum(-exponents, -_FARTHEST)
    return torch.from_numpy(negative).exp_().numpy()  # Up to thrice as fast as NumPy's.
