"""How well predicted probabilities match observed frequencies.

Each measure takes `y`, `mean` and `std` of a Gaussian prediction. For any other distribution,
pass instead ``cdf``: the predictive CDF at each observed y, as ``predict_cdf`` returns it.
"""

from typing import Any

import numpy as np
from scipy.integrate import trapezoid
from scipy.stats import norm

from sknngp.metrics._checks import check_values, standardised


def interval_coverage(y: Any, mean: Any, std: Any, level: float = 0.9) -> float:
    """Return the share of y inside the central Gaussian interval of probability `level`."""
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.9; got {level!r}.")
    return float(np.mean(np.abs(standardised(y, mean, std)[0]) <= norm.ppf((1 + level) / 2)))


def calibration_curve(
    y: Any = None, mean: Any = None, std: Any = None, *, cdf: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return p = 1/101, ..., 100/101, and the share of y below each predicted p-quantile."""
    if (cdf is None) == (y is None and mean is None and std is None):
        raise ValueError("Pass either y, mean and std, or cdf.")
    u = norm.cdf(standardised(y, mean, std)[0]) if cdf is None else check_values(cdf, "cdf").ravel()
    if u.min() < 0 or u.max() > 1:
        raise ValueError("cdf must hold probabilities between 0 and 1.")
    expected = np.arange(1, 101) / 101
    return expected, np.searchsorted(np.sort(u), expected) / len(u)


def msce(y: Any = None, mean: Any = None, std: Any = None, *, cdf: Any = None) -> float:
    """Return the mean squared gap between the calibration curve and the diagonal."""
    expected, observed = calibration_curve(y, mean, std, cdf=cdf)
    return float(np.mean((observed - expected) ** 2))


def rmsce(y: Any = None, mean: Any = None, std: Any = None, *, cdf: Any = None) -> float:
    """Return the root of `msce`."""
    return msce(y, mean, std, cdf=cdf) ** 0.5


def mace(y: Any = None, mean: Any = None, std: Any = None, *, cdf: Any = None) -> float:
    """Return the mean absolute gap between the calibration curve and the diagonal."""
    expected, observed = calibration_curve(y, mean, std, cdf=cdf)
    return float(np.mean(np.abs(observed - expected)))


def miscalibration_area(
    y: Any = None, mean: Any = None, std: Any = None, *, cdf: Any = None
) -> float:
    """Return the area between the diagonal and the curve, taken from (0, 0) to (1, 1)."""
    expected, observed = calibration_curve(y, mean, std, cdf=cdf)
    return float(trapezoid(np.pad(np.abs(observed - expected), 1), dx=expected[0]))
