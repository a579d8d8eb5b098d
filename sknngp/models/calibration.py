"""Scaling the kernel and the noise to fit residuals that the network had not trained on."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, softmax
from scipy.stats import chi2

_POWERS = np.linspace(0, 1.25, 6)[:, None]
# Errors have heavier tails than a Gaussian, so its likelihood is surer than it should be.
_TEMPERING = 0.3
_SMALLEST_VARIANCE = 1e-12


class HeldOut(NamedTuple):
    """Residuals, and the two raw variances at their rows; each is (n_rows, n_targets)."""

    residuals: np.ndarray
    epistemic: np.ndarray
    noise: np.ndarray


@dataclass(frozen=True)
class Calibration:
    """Per target, variance = a · raw epistemic + Σ_γ b_γ · (raw noise)^γ, for a few powers γ.

    `epistemic_scale` holds a, and `noise_scales` holds b, of shape (n_powers, n_targets).
    """

    epistemic_scale: np.ndarray
    noise_scales: np.ndarray

    @classmethod
    def plain(
        cls, epistemic_scale: np.ndarray, noise_scale: np.ndarray, power: int
    ) -> "Calibration":
        """Return the calibration with one power, 0 or 1."""
        return cls(epistemic_scale, np.isclose(_POWERS, power) * noise_scale)

    @classmethod
    def fit(
        cls, held: HeldOut, weight: np.ndarray, units: np.ndarray, n_rows: int
    ) -> "Calibration":
        """Fit the residuals of a model of `n_rows` labels, whose variances are `units`."""
        # The epistemic share stays above zero, so that the std grows away from the data.
        shares = expit(np.linspace(logit(min(0.3, 300 / n_rows)), logit(0.9), 9))
        per_target = [
            _fit_one(HeldOut(*columns), weight / weight.sum(), shares, _SMALLEST_VARIANCE * unit)
            for *columns, unit in zip(*(part.T for part in held), units, strict=True)
        ]
        epistemic, noise = zip(*per_target, strict=True)
        return cls(np.array(epistemic), np.column_stack(noise))

    def variances(self, epistemic: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the calibrated epistemic and aleatoric variances."""
        terms = zip(self.noise_scales, _POWERS, strict=True)
        return self.epistemic_scale * epistemic, np.asarray(sum(b * noise**g for b, g in terms))


def _fit_one(
    held: HeldOut, weight: np.ndarray, shares: np.ndarray, floor: float
) -> tuple[float, np.ndarray]:
    """Average a grid of epistemic shares and noise powers by their likelihood, then scale."""
    squares, n_held = held.residuals**2, len(weight)
    # A typical value, which one far-away row must not set.
    typical = np.minimum(held.epistemic, np.quantile(held.epistemic, 0.95)).mean() or 1.0
    a = shares[:, None, None] / typical
    b = (1 - shares[:, None, None]) / np.median(held.noise) ** _POWERS
    shapes = a * held.epistemic + b * held.noise**_POWERS
    scales = np.maximum(squares / shapes @ weight, floor)
    log_likelihood = -n_held / 2 * (np.log(scales) + np.log(shapes) @ weight)
    mixture = (softmax(_TEMPERING * log_likelihood) * scales)[:, :, None]
    z2 = squares / (mixture * shapes).sum(axis=(0, 1))
    # Under heavy tails the scale of best likelihood and the one that makes the 90% interval
    # right differ. We take their geometric mean.
    covering = np.quantile(z2, 0.9, weights=weight, method="inverted_cdf") / chi2.ppf(0.9, 1)
    likely = z2 @ weight
    factor = np.sqrt(likely * np.clip(covering, likely / 4, None)) if likely > 1e-3 else 1.0
    # A scale estimated from m residuals gives a Student's t, whose variance is m/(m − 2).
    mixture *= factor * n_held / max(n_held - 2, 0.5)
    return float((mixture * a).sum()), (mixture * b).sum(axis=(0, 2))
