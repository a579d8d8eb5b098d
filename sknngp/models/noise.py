"""How the noise varies with the input."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import GammaRegressor
from sklearn.preprocessing import SplineTransformer

from sknngp._threads import one_thread
from sknngp.data.scaling import Scaling

MOST_ROWS = 20_000
# In standard deviations of a column.
_KNOTS = np.array([-2.0, -1.0, -0.35, 0.35, 1.0, 2.0, 3.5])
_MOST_COLUMNS = 64
_PRIOR_PRECISION = 10.0
# Curves that each dip could add up to a noise lower than any that was seen.
_FLOOR_QUANTILE = 0.1


@dataclass(frozen=True)
class NoiseShape:
    """An additive model of the log size of a network's residuals, for one target.

    Each input column, the predicted mean and the log prior variance add one linear spline,
    which is flat beyond the data: far away it is the epistemic variance that grows. Wide
    tables and images use the last two alone.
    """

    scaling: Scaling
    splines: SplineTransformer
    steps: np.ndarray
    level: float
    floor: float

    @classmethod
    def fit(cls, x: np.ndarray, mean: np.ndarray, prior: np.ndarray, y: np.ndarray) -> Self:
        """Fit the residuals at these inputs of the network."""
        columns = _columns(x, mean, prior)
        scaling = Scaling(columns.mean(axis=0), columns.std(axis=0) + 1e-12)
        knots = np.tile(_KNOTS[:, None], columns.shape[1])
        splines = SplineTransformer(degree=1, knots=knots).fit(knots)
        ramps = _ramps(splines, scaling.apply(columns))
        # Absolute residuals give one outlier less say than squared ones would.
        size = np.abs(y - mean)
        size += 0.01 * size.mean() + 1e-12
        model = GammaRegressor(alpha=_PRIOR_PRECISION / len(size), tol=1e-3)
        with one_thread(), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(ramps, size)
        floor = np.quantile(ramps @ model.coef_, _FLOOR_QUANTILE)
        return cls(scaling, splines, model.coef_, model.intercept_, floor)

    def variance(self, x: np.ndarray, mean: np.ndarray, prior: np.ndarray) -> np.ndarray:
        """Return the variance of a Gaussian with the modelled mean absolute residual."""
        ramps = _ramps(self.splines, self.scaling.apply(_columns(x, mean, prior)))
        return np.pi / 2 * np.exp(2 * (self.level + np.maximum(ramps @ self.steps, self.floor)))


def _columns(x: np.ndarray, mean: np.ndarray, prior: np.ndarray) -> np.ndarray:
    inputs = [x] if x.ndim == 2 and x.shape[1] <= _MOST_COLUMNS else []
    return np.column_stack([*inputs, mean, np.log(prior + 1e-30)])


def _ramps(splines: SplineTransformer, columns: np.ndarray) -> np.ndarray:
    """Return a ramp across each gap between knots, so that the prior is on a curve's steps."""
    hats = splines.transform(np.nan_to_num(columns)).reshape(*columns.shape, len(_KNOTS))
    return (0.5 - hats.cumsum(axis=2)[:, :, :-1]).reshape(len(columns), -1)
