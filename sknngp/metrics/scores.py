"""Proper scores of Gaussian predictions, and summaries of their spread.

`y`, `mean` and `std` have one shape, (n_rows,) or (n_rows, n_targets); targets are pooled.
"""

from typing import Any

import numpy as np
from scipy.stats import norm

from sknngp.metrics._checks import check_std, standardised


def gaussian_nll(y: Any, mean: Any, std: Any) -> float:
    """Return the mean negative log density of y under N(mean, std²); lower is better.

    Examples
    --------
    >>> round(gaussian_nll([0.0], [0.0], [1.0]), 4)
    0.9189
    """
    z, std = standardised(y, mean, std)
    return float(np.mean(np.log(std) - norm.logpdf(z)))


def crps(y: Any, mean: Any, std: Any) -> float:
    """Return the mean continuous ranked probability score, in y's units; lower is better."""
    z, std = standardised(y, mean, std)
    return float(np.mean(std * (z * (2 * norm.cdf(z) - 1) + 2 * norm.pdf(z) - np.pi**-0.5)))


def sharpness(std: Any) -> float:
    """Return the root of the mean predictive variance."""
    return float(np.sqrt(np.mean(check_std(std) ** 2)))


def dispersion(std: Any) -> float:
    """Return the coefficient of variation of the predictive std."""
    std = check_std(std)
    return float(std.std() / std.mean())
