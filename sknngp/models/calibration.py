"""From errors on unseen rows to variances that fit them."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, logit, softmax

from sknngp.data.scaling import Scaling
from sknngp.models.belief import HeldOut, capped

# The powers γ to which a model g(x) of the noise may be believed; 0 ignores it.
_POWERS = np.linspace(0, 1.25, 6)[:, None]
# Errors have heavier tails than a Gaussian, so its likelihood is surer than it should be.
_TEMPERING = 0.3
# A stack's std is narrowed at most tenfold. Errors far below the members' own variances are at the
# limit of float64, where the next search may end elsewhere.
_LEAST_FACTOR = 0.01
# As a share of the labels' variance.
_SMALLEST_VARIANCE = 1e-24
# The shares of the held-out errors that may be a group's own offset, which no input explains.
_OFFSET_SHARES = np.linspace(0.0, 0.9, 4)
# The weights and shapes that were chosen on the same errors use up about so many of them.
_SPENT_ERRORS = 3
# The true variance of new errors is taken to be at most so many times that of the held-out ones.
_MOST_LUCK = 30.0


@dataclass(frozen=True)
class Curve:
    """Σ_γ b_γ g^γ for each target. `scales` holds b, of shape (n_powers, n_targets)."""

    scales: np.ndarray

    @classmethod
    def plain(cls, scale: np.ndarray, power: int) -> Self:
        """Return the curve with one power, 0 or 1."""
        return cls(np.isclose(_POWERS, power) * scale)

    def __call__(self, g: np.ndarray) -> np.ndarray:
        return np.asarray(sum(b * g**power for b, power in zip(self.scales, _POWERS, strict=True)))


@dataclass(frozen=True)
class Rescaling:
    """The factor on a stack's whole variance: a `Curve` of the network's model g of the noise.

    A factor below 1 narrows the members' own variances, so it needs proof. It is raised by the
    `margin` of its estimate. And it was borne out only among the labels, and up to the `largest`
    variance of a held-out row. Beyond either it rises to 1, or a close fit would look certain
    everywhere.

    `offset` is added to the noise. It is the variance of what the rows of a new group share.
    """

    curve: Curve
    largest: np.ndarray
    margin: np.ndarray
    offset: np.ndarray

    @classmethod
    def none(cls, n_targets: int) -> Self:
        """Return the factor 1."""
        ones = np.ones(n_targets)
        return cls(Curve.plain(ones, power=0), ones, ones, 0 * ones)

    @classmethod
    def fit(
        cls,
        held: HeldOut,
        g: np.ndarray,
        y: np.ndarray,
        independence: float = 1.0,
        grouped: bool = False,
    ) -> Self:
        """Fit the residuals of a model of the labels y; the last two are as in `Task`."""
        variance, samples, fits = held.epistemic + held.noise, _samples(y, independence), []
        shares = (_OFFSET_SHARES if grouped else np.zeros(1))[:, None, None]
        targets = held._replace(epistemic=variance, noise=g).targets(Scaling.of(y).scale)
        for (residuals, v, own_g, weight), sample in zip(targets, samples, strict=True):
            a, b = (1 - shares) / np.median(own_g) ** _POWERS, shares * v.mean()
            shapes, squares = a * v * own_g**_POWERS + b, residuals**2 + sample.floor
            mixture = _mixture(residuals, weight, shapes, sample)[:, :, None]
            fitted = (mixture * shapes).sum(axis=(0, 1))
            mixture *= _shortfall(squares, fitted, weight)
            margin = _margin(squares / fitted, sample.independence)
            fits.append(((mixture * a).sum(axis=(0, 2)), margin, (mixture * b).sum()))
        scales, margins, offsets = map(np.array, zip(*fits, strict=True))
        return cls(Curve(scales.T), variance.max(axis=0), margins, offsets)

    def __call__(
        self, variance: np.ndarray, g: np.ndarray, remoteness: np.ndarray | float = 0.0
    ) -> np.ndarray:
        factor = self.curve(g)
        proven = np.clip(factor * self.margin, _LEAST_FACTOR, 1)
        beyond = np.minimum(proven * (variance / self.largest) ** 2, 1)
        return np.maximum(factor, np.maximum(proven ** (1 - remoteness), beyond))


@dataclass(frozen=True)
class Calibration:
    """A network's variance, a · v(x) + `noise`(g(x)), from its raw variances v and g.

    Dropout gives v no useful scale, so the split between the two parts is fitted too.
    """

    epistemic_scale: np.ndarray
    noise: Curve

    @classmethod
    def fit(cls, held: HeldOut, y: np.ndarray, independence: float = 1.0) -> Self:
        """Fit the residuals of a network of the labels y; `independence` is as in `Task`."""
        # The epistemic share stays above zero, so that the std grows away from the data.
        shares = expit(np.linspace(logit(min(0.3, 300 / len(y))), logit(0.9), 9))[:, None, None]
        epistemic_scales, noise_scales = [], []
        targets, samples = held.targets(Scaling.of(y).scale), _samples(y, independence)
        for (residuals, v, g, weight), sample in zip(targets, samples, strict=True):
            a = shares / (v.mean() or 1.0)
            b = (1 - shares) / np.median(g) ** _POWERS
            shapes = a * v + b * g**_POWERS
            mixture = _mixture(residuals, weight, shapes, sample)[:, :, None]
            epistemic_scales.append((mixture * a).sum())
            noise_scales.append((mixture * b).sum(axis=(0, 2)))
        return cls(np.array(epistemic_scales), Curve(np.column_stack(noise_scales)))

    def variances(self, epistemic: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the calibrated epistemic and aleatoric variances."""
        return self.epistemic_scale * epistemic, self.noise(noise)


class _Sample(NamedTuple):
    """One target's labels: their variance, and their `independence` as in `Task`.

    `floor` is added to each squared residual.
    """

    variance: float
    floor: float
    independence: float


def _samples(y: np.ndarray, independence: float) -> list[_Sample]:
    """Labels that are all alike are fitted exactly, which proves nothing.

    They are treated as if one more label had differed by their own size, or by 1 if they are zero.
    """
    differ, n_labels = np.nanmax(y, axis=0) > np.nanmin(y, axis=0), (~np.isnan(y)).sum(axis=0)
    variances = Scaling.of(y).scale ** 2
    floors = variances * np.where(differ, _SMALLEST_VARIANCE, 1 / n_labels)
    return [_Sample(*pair, independence) for pair in zip(variances, floors, strict=True)]


def _mixture(
    residuals: np.ndarray, weight: np.ndarray, shapes: np.ndarray, sample: _Sample
) -> np.ndarray:
    """Return a coefficient for each candidate shape of the variance; rows are their last axis.

    Each candidate is scaled to fit the residuals, and they are averaged by their likelihood.
    Weights count in the scale alone: the shape must also show where light rows were fitted badly.
    """
    squares, weight = residuals**2 + sample.floor, capped(weight)
    ratios = squares / shapes
    log_likelihood = -(len(weight) * np.log(ratios.mean(axis=-1)) + np.log(shapes).sum(axis=-1)) / 2
    mixture = softmax(_TEMPERING * sample.independence * log_likelihood) * (ratios @ weight)
    z2 = squares / np.tensordot(mixture, shapes, axes=mixture.ndim)
    luck = _luck(sample.independence * len(weight), squares @ weight / sample.variance)
    return mixture * (z2 @ weight) * luck


def _shortfall(squares: np.ndarray, variance: np.ndarray, weight: np.ndarray) -> float:
    """Return the factor, at least 1, by which the rows with the larger variances need more.

    Where labels come in clumps most held-out rows have a close neighbour, as new rows do not.
    """
    z2 = squares / variance
    return max(float(z2 @ capped(capped(weight) * variance) / (z2 @ capped(weight))), 1.0)


def _margin(z2: np.ndarray, independence: float) -> float:
    """Return the factor from the mean of these squared z-scores to one standard error above it."""
    return float(1 + z2.std() / z2.mean() / (independence * len(z2)) ** 0.5)


def _luck(n_errors: float, unexplained: float) -> float:
    """Return the expected variance of new errors, over the mean square of so many held-out ones.

    `unexplained` is that mean square over the labels' variance. A few small errors may be chance,
    so it is the posterior mean under a flat prior, up to the error of guessing with another label.
    It is never below m/(m − 2), the variance of Student's t for a scale from m errors.
    """
    factors = np.geomspace(0.1, np.clip(2 / unexplained, 1, _MOST_LUCK), 500)
    log_likelihood = -max(n_errors - _SPENT_ERRORS, 1) * (np.log(factors) + 1 / factors) / 2
    expected = softmax(log_likelihood + np.log(factors)) @ factors
    return float(max(expected, max(n_errors, 1) / max(n_errors - 2, 0.5)))
