"""Error against labels."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from sknngp.plotting._base import Display

_NAMES = {
    "test_rmse": "Test RMSE",
    "test_mae": "Test MAE",
    "test_max_error": "Maximum test error",
    "best": "Best row, predicted",
    "best_label": "Best row, measured",
}


class LearningCurveDisplay(Display):
    """Error against the number of labels for several strategies, with bands over seeds.

    The line is the mean over runs, and the band one standard error to either side.

    Parameters
    ----------
    curves : mapping of str to (n_labels, errors)
        For each strategy, label counts of shape (n_rounds,) and errors of shape
        (n_runs, n_rounds).
    metric_name : str, default="Error"

    Attributes
    ----------
    ax_, figure_, lines_, bands_
        The matplotlib objects.
    """

    def __init__(self, curves: Mapping[str, tuple[Any, Any]], metric_name: str = "Error") -> None:
        self.curves, self.metric_name = curves, metric_name

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        ax, self.bands_ = self._start(ax), []
        for name, (n_labels, errors) in self.curves.items():
            errors = np.atleast_2d(errors)
            mean = errors.mean(axis=0)
            (line,) = ax.plot(n_labels, mean, marker="o", markersize=3.5, label=name)
            self.lines_.append(line)
            if len(errors) > 1:
                half = errors.std(axis=0, ddof=1) / np.sqrt(len(errors))
                style = {"color": line.get_color(), "alpha": 0.2, "linewidth": 0}
                self.bands_.append(ax.fill_between(n_labels, mean - half, mean + half, **style))
        ax.set(xlabel="Labels", ylabel=self.metric_name)
        ax.legend()
        return self

    @classmethod
    def from_histories(
        cls, histories: Mapping[str, Sequence[Any]], metric: str = "test_rmse", ax: Any = None
    ) -> Self:
        """Plot the ``history_`` of one or several `ActiveLearner` runs per strategy.

        `metric` is a key of the records, such as "best" for a goal. Runs with different label
        counts are interpolated over the range that they share.
        """
        curves = {}
        needs = "Maximize or Minimize" if metric.startswith("best") else "X_test and y_test"
        for name, runs in histories.items():
            runs = [runs] if runs and isinstance(runs[0], Mapping) else runs
            if not runs or not all(run and all(metric in r for r in run) for run in runs):
                raise ValueError(f"{name!r} has no {metric!r}; give the learner {needs}.")
            points = [np.array([(r["n_labels"], r[metric]) for r in run]).T for run in runs]
            grid = np.unique(np.concatenate([x for x, _ in points]))
            grid = grid[np.all([(x[0] <= grid) & (grid <= x[-1]) for x, _ in points], axis=0)]
            if not len(grid):
                raise ValueError(f"The runs of {name!r} share no range of label counts.")
            curves[name] = grid, np.array([np.interp(grid, x, y) for x, y in points])
        return cls(curves, _NAMES.get(metric, metric)).plot(ax)
