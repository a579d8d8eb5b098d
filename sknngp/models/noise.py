"""How the noise varies with the input."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import GammaRegressor

_KNOTS = np.array([-2.0, -1.0, -0.35, 0.35, 1.0, 2.0, 3.5])
_MOST_COLUMNS = 64
_PRIOR_PRECISION = 10.0
# Curves that each dip could add up to a noise lower than any that was seen.
_FLOOR_QUANTILE = 0.1
MOST_ROWS = 20_000


class NoiseShape:
    """An additive model of the log size of a network's residuals, for each target.

    Each input column, the predicted mean and the log prior variance add one piecewise linear
    curve, which is flat beyond the data: far away it is the epistemic variance that grows.
    Wide tables and images use the last two alone.
    """

    def __init__(
        self, x: np.ndarray, mean: np.ndarray, prior: np.ndarray, residuals: np.ndarray
    ) -> None:
        self.curves = []
        for target, residual in enumerate(residuals.T):
            columns = self._columns(x, mean[:, target], prior[:, target])
            centre, spread = columns.mean(axis=0), columns.std(axis=0) + 1e-12
            # Absolute residuals give one outlier less say than squared ones would.
            size = np.abs(residual) + 0.01 * np.abs(residual).mean() + 1e-12
            model = GammaRegressor(alpha=_PRIOR_PRECISION / len(size), tol=1e-3)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                model.fit(ramps := _ramps((columns - centre) / spread), size)
            least = np.quantile(ramps @ model.coef_, _FLOOR_QUANTILE)
            self.curves.append((centre, spread, model.coef_, least, model.intercept_))

    def variance(self, x: np.ndarray, mean: np.ndarray, prior: np.ndarray) -> np.ndarray:
        """Return the variance of a Gaussian with the modelled mean absolute residual."""
        log_sizes = []
        for target, (centre, spread, slopes, least, level) in enumerate(self.curves):
            columns = self._columns(x, mean[:, target], prior[:, target])
            log_sizes.append(
                level + np.maximum(_ramps((columns - centre) / spread) @ slopes, least)
            )
        return np.pi / 2 * np.exp(2 * np.column_stack(log_sizes))

    @staticmethod
    def _columns(x: np.ndarray, mean: np.ndarray, prior: np.ndarray) -> np.ndarray:
        inputs = [x] if x.ndim == 2 and x.shape[1] <= _MOST_COLUMNS else []
        return np.column_stack([*inputs, mean, np.log(prior + 1e-30)])


def _ramps(columns: np.ndarray) -> np.ndarray:
    """Return, for each gap between knots, a ramp from −½ to ½ across it."""
    ramps = np.clip((columns[:, :, None] - _KNOTS[:-1]) / np.diff(_KNOTS), 0, 1) - 0.5
    return ramps.reshape(len(columns), -1)
