"""Learned power transforms. Physical laws are close to power laws, which these make linear."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import exprel

from sknngp.data.scaling import Scaling

# A power cannot bend a column whose values all lie within this ratio of each other.
_NARROWEST_RATIO = 1.1
# A value this many times above or below its column's median would overflow at some power.
_WIDEST_RATIO = 1e35
# The power law is trusted for this share of the labels' range beyond them, which for Box-Cox
# is a range of logarithms, but never for values over so many times the largest.
_REACH, _MOST_GROWTH = 0.5, 10.0
# The distance between a Gaussian's 10% and 90% quantiles.
_GAUSSIAN_RANGE = 2.56


class Warped(NamedTuple):
    """Warped columns with mean 0 and std 1, and what the likelihood needs to learn the powers.

    `slopes` and `shift_slopes` are the derivatives of `values` with respect to each column's power
    and to its argument of `PowerFamily.shifted`. `log_jacobian` is log(d value / d t) for each
    value, with t as in `PowerFamily`, and `jacobian_slope` its derivative by the power.
    """

    values: np.ndarray
    slopes: np.ndarray
    shift_slopes: np.ndarray
    scaling: Scaling
    log_jacobian: np.ndarray
    jacobian_slope: np.ndarray


@dataclass(frozen=True)
class PowerFamily:
    """Box-Cox for each column that keeps one sign, and Yeo-Johnson for the others.

    With t = (x − centre)/scale, both are s·(exp(pL) − 1)/p. Box-Cox has s = 1, L = log t and
    p = λ. Yeo-Johnson has s = sign t, L = log(1 + |t|) and p = 1 + s(λ − 1). The power λ = 1
    changes nothing. Outside `low` ≤ t ≤ `high` the warp goes on as a straight line, so it is
    defined and invertible for every value, zero and the other sign included.

    A Box-Cox column is `near_zero` if its logarithm has a long low tail, as on the unit interval.
    Any power bends it most sharply there, whether or not zero means anything, so it may be shifted.
    """

    box_cox: np.ndarray
    near_zero: np.ndarray
    unit: Scaling
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray) -> Self:
        """Choose each column's family and range from the labelled rows."""
        low, tenth, median, ninth, high = np.quantile(X, [0, 0.1, 0.5, 0.9, 1], axis=0)
        box_cox = ((low > 0) & (high > _NARROWEST_RATIO * low)) | (
            (high < 0) & (low < _NARROWEST_RATIO * high)
        )
        least, most = np.sort(np.abs([low, high]), axis=0)
        box_cox &= (least > np.abs(median) / _WIDEST_RATIO) & (
            most / _WIDEST_RATIO < np.abs(median)
        )
        # Quantiles keep a few huge values from squeezing the rest into the warp's straight part.
        std = Scaling.of(X).scale
        spread = np.clip((ninth - tenth) / _GAUSSIAN_RANGE, std * 1e-6, std)
        spread = np.where(ninth > tenth, spread, std)
        unit = Scaling(np.where(box_cox, 0, median), np.where(box_cox, median, spread))
        low, high = np.sort([unit.apply(low), unit.apply(high)], axis=0)
        ratio = np.divide(high, low, out=np.ones_like(low), where=box_cox) ** _REACH
        margin = np.where(box_cox, 0, _REACH * (high - low))
        ends = low / ratio - margin, high * np.minimum(ratio, _MOST_GROWTH) + margin
        # The median is at t = 1, so the low tail is over twice as long as the high one.
        return cls(box_cox, box_cox & (low * high**2 < 1), unit, *ends)

    def shifted(self, log_factors: np.ndarray) -> Self:
        """Return the family for t + c, where c multiplies `low` by these factors if `near_zero`."""
        shift = self.near_zero * self.low * np.expm1(log_factors)
        unit = Scaling(self.unit.undo(-shift), self.unit.scale * (1 + shift))
        low, high = ((end + shift) / (1 + shift) for end in (self.low, self.high))
        return replace(self, unit=unit, low=low, high=high)

    def standardised(self, X: np.ndarray, powers: np.ndarray) -> Warped:
        """Warp and standardise rows that lie within the range."""
        sign, logs = self._logs(self.unit.apply(X))
        exponent = (1 + sign * (powers - 1)) * logs
        ratio = exprel(exponent)
        values = sign * logs * ratio
        small = np.abs(exponent) < 1e-4  # The derivative of exprel cancels there.
        exact = (ratio * (exponent - 1) + 1) / np.where(small, 1, exponent)
        slopes = logs**2 * np.where(small, 0.5 + exponent / 3, exact)

        # On few rows the time goes on calls, and a product is a cheaper call than `mean`.
        average = np.full(len(X), 1 / len(X)).dot
        values = values - (mean := average(values))
        std = np.sqrt(average(values * values))
        std[std < 1e-12] = 1.0
        values, slopes = values / std, (slopes - average(slopes)) / std
        log_std_slope = average(values * slopes)
        by_shift = self.near_zero * self.low * np.exp(exponent - logs) / std
        by_shift -= average(by_shift) + values * average(values * by_shift)
        return Warped(
            values,
            slopes - values * log_std_slope,
            by_shift,
            Scaling(mean, std),
            log_jacobian=(powers - 1) * sign * logs - np.log(std),
            jacobian_slope=sign * logs - log_std_slope,
        )

    def forward(self, t: np.ndarray, powers: np.ndarray) -> np.ndarray:
        """Warp values of t, in or out of the range."""
        inside = np.clip(t, self.low, self.high)
        sign, logs = self._logs(inside)
        p = 1 + sign * (powers - 1)
        return sign * logs * exprel(p * logs) + np.exp((p - 1) * logs) * (t - inside)

    def inverse(self, values: np.ndarray, powers: np.ndarray) -> np.ndarray:
        """Return the t that `forward` takes to these values, if that lies within the range.

        A power above 1 or below 0 has a pole, which may lie just beyond. So out there the line is
        no steeper than for the nearer of those two powers.
        """
        inside = np.clip(values, self.forward(self.low, powers), self.forward(self.high, powers))
        sign = self._sign(inside)
        p = 1 + sign * (powers - 1)
        p[p == 0] = 1e-30
        logs = np.log1p(np.maximum(p * sign * inside, 1e-16 - 1)) / p
        t = np.where(self.box_cox, np.exp(logs), sign * np.expm1(logs))
        log_slope = np.minimum((1 - p) * logs, (1 - np.clip(p, 0, 1)) * logs)
        return t + (values - inside) * np.exp(log_slope)

    def _sign(self, values: np.ndarray) -> np.ndarray:
        return np.where(self.box_cox | (values >= 0), 1.0, -1.0)

    def _logs(self, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._sign(t), np.log(np.where(self.box_cox, t, 1 + np.abs(t)))


@dataclass(frozen=True)
class Warp:
    """One member of the family, followed by standardising."""

    family: PowerFamily
    powers: np.ndarray
    scaling: Scaling

    def apply(self, X: np.ndarray) -> np.ndarray:
        """Return the warped columns."""
        return self.scaling.apply(self.family.forward(self.family.unit.apply(X), self.powers))

    def stretch(self, X: np.ndarray) -> np.ndarray:
        """Return the size of the derivative of `apply`, for rows that lie within the range."""
        own = self.family.standardised(X, self.powers)
        scale = own.scaling.scale / np.abs(self.scaling.scale * self.family.unit.scale)
        return np.asarray(np.exp(own.log_jacobian) * scale)

    @property
    def ends(self) -> np.ndarray:
        """The ends of the range in which the power law holds, in the columns' own units."""
        return np.sort(self.family.unit.undo(np.stack([self.family.low, self.family.high])), axis=0)

    def undo(self, values: np.ndarray) -> np.ndarray:
        """Return warped columns in their own units."""
        return self.family.unit.undo(self.family.inverse(self.scaling.undo(values), self.powers))
