"""Observed against predicted probability."""

from typing import Any, Self

from sknngp.metrics import calibration_curve
from sknngp.metrics.scorers import predict_with_std
from sknngp.plotting._base import Display

_DIAGONAL = "Perfectly calibrated"


class CalibrationDisplay(Display):
    """The calibration curve of a regressor. Draw several on one `ax` to compare them.

    Parameters
    ----------
    expected, observed : ndarray
        As `sknngp.metrics.calibration_curve` returns them.
    name : str, default="Model"

    Attributes
    ----------
    ax_, figure_, lines_
        The matplotlib objects.
    """

    def __init__(self, expected: Any, observed: Any, name: str = "Model") -> None:
        self.expected, self.observed, self.name = expected, observed, name

    def plot(self, ax: Any = None, **line_style: Any) -> Self:
        """Draw on `ax`, or on a new figure."""
        ax = self._start(ax)
        if _DIAGONAL not in ax.get_legend_handles_labels()[1]:
            ax.plot([0, 1], [0, 1], "k:", label=_DIAGONAL)
        self.lines_ = ax.plot(self.expected, self.observed, label=self.name, **line_style)
        ax.set(xlabel="Predicted quantile", ylabel="Share of labels below it")
        ax.legend(loc="upper left")
        return self

    @classmethod
    def from_predictions(
        cls, y: Any, mean: Any, std: Any, name: str = "Model", ax: Any = None
    ) -> Self:
        """Plot Gaussian predictions."""
        return cls(*calibration_curve(y, mean, std), name).plot(ax)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        recalibrate: bool = False,
        name: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot a fitted estimator on test rows; `recalibrate` needs one of our regressors."""
        name = name or type(estimator).__name__
        if not recalibrate:
            return cls.from_predictions(y, *predict_with_std(estimator, X), name=name, ax=ax)
        cdf = estimator.predict_cdf(X, y, recalibrate=True)
        return cls(*calibration_curve(cdf=cdf), name).plot(ax)
