"""Measures of predictive uncertainty, scorers for model selection, and performance profiles."""

from sknngp.metrics.calibration import (
    calibration_curve,
    interval_coverage,
    mace,
    miscalibration_area,
    msce,
    rmsce,
)
from sknngp.metrics.profiles import performance_profile
from sknngp.metrics.scorers import (
    make_uncertainty_scorer,
    neg_crps_scorer,
    neg_msce_scorer,
    neg_nll_scorer,
)
from sknngp.metrics.scores import crps, dispersion, gaussian_nll, sharpness

__all__ = [
    "calibration_curve",
    "crps",
    "dispersion",
    "gaussian_nll",
    "interval_coverage",
    "mace",
    "make_uncertainty_scorer",
    "miscalibration_area",
    "msce",
    "neg_crps_scorer",
    "neg_msce_scorer",
    "neg_nll_scorer",
    "performance_profile",
    "rmsce",
    "sharpness",
]
