"""Scaling the kernel and the noise to fit residuals that the network had not trained on."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

# The epistemic share of the held-out variance. It stays above zero so that the std grows
# away from the data.
_SHARES = np.linspace(0.1, 0.9, 9)[:, None, None]
_POWERS = np.linspace(0, 1.25, 6)[None, :, None]
_SMALLEST_VARIANCE = 1e-12


class HeldOut(NamedTuple):
    """Residuals, and the two raw variances at their rows; each is (n_rows, n_targets)."""

    residuals: np.ndarray
    epistemic: np.ndarray
    noise: np.ndarray


@dataclass(frozen=True)
class Calibration:
    """Per target, variance = epistemic_scale · raw epistemic + noise_scale · raw noise^power."""

    epistemic_scale: np.ndarray
    noise_scale: np.ndarray
    power: np.ndarray

    @classmethod
    def fit(cls, held: HeldOut, weight: np.ndarray, units: np.ndarray) -> "Calibration":
        """Fit the Gaussian likelihood of the residuals; `units` is the labels' variance."""
        per_target = [
            _fit_one(*columns, weight / weight.sum(), _SMALLEST_VARIANCE * unit)
            for *columns, unit in zip(*(part.T for part in held), units, strict=True)
        ]
        return cls(*np.array(per_target).T)

    def variances(self, epistemic: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the calibrated epistemic and aleatoric variances."""
        return self.epistemic_scale * epistemic, self.noise_scale * noise**self.power


def _fit_one(
    residuals: np.ndarray,
    epistemic: np.ndarray,
    noise: np.ndarray,
    weight: np.ndarray,
    floor: float,
) -> tuple[float, float, float]:
    """Search a grid of shares and powers; the overall scale has a closed form."""
    # Typical values, which one far-away row must not set.
    typical = np.minimum(epistemic, np.quantile(epistemic, 0.95)).mean() or 1.0
    epistemic_scale = _SHARES / typical
    noise_scale = (1 - _SHARES) / np.median(noise) ** _POWERS
    shape = epistemic_scale * epistemic + noise_scale * noise**_POWERS
    scale = np.maximum(residuals**2 / shape @ weight, floor)
    share, power = np.unravel_index(np.argmin(np.log(scale) + np.log(shape) @ weight), scale.shape)
    # A scale estimated from m residuals gives a Student's t, whose variance is m/(m − 2).
    best = scale[share, power] * len(residuals) / max(len(residuals) - 2, 0.5)
    return (
        best * epistemic_scale[share, 0, 0],
        best * noise_scale[share, power, 0],
        _POWERS[0, power, 0],
    )
