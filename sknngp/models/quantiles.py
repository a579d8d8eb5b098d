"""Recalibrated quantiles, for errors that are not Gaussian (Kuleshov et al. 2018)."""

import numpy as np
from scipy.stats import norm, rankdata
from sklearn.isotonic import IsotonicRegression


class ErrorDistribution:
    """The distribution of (y − mean)/std on held-out rows, by isotonic regression.

    Beyond the held-out extremes its tails are Gaussian in shape.
    """

    def __init__(self, z: np.ndarray) -> None:
        gaussian = norm.ppf(rankdata(z) / (len(z) + 1))
        fit = IsotonicRegression().fit(z, gaussian)
        self.z, self.gaussian = fit.X_thresholds_, fit.y_thresholds_

    def cdf(self, z: np.ndarray) -> np.ndarray:
        """Return the probability of a standardised error below z."""
        return norm.cdf(_extended(z, self.z, self.gaussian))

    def ppf(self, probability: np.ndarray) -> np.ndarray:
        """Return the inverse of `cdf`."""
        return _extended(norm.ppf(probability), self.gaussian, self.z)


def _extended(x: np.ndarray, knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Interpolate, and go on with slope 1 outside the knots."""
    return np.interp(x, knots, values) + x - np.clip(x, knots[0], knots[-1])
