"""What a goal is."""

import numpy as np
from sklearn.base import BaseEstimator

from sknngp.selection.forecasts import Forecast
from sknngp.selection.goals.believer import Believer
from sknngp.selection.goals.targets import Targets
from sknngp.selection.problem import Problem
from sknngp.selection.rules import Rule


class Goal(BaseEstimator):
    """The base class of goals. Subclass it and define `utility` to make your own.

    As for any scikit-learn object, ``__init__`` stores its arguments under their own names.

    Examples
    --------
    >>> class UpperBound(Goal):
    ...     def __init__(self, width=2.0):
    ...         self.width = width
    ...
    ...     def utility(self, mean, std):
    ...         return mean[:, 0] + self.width * std[:, 0]
    """

    def utility(self, mean: np.ndarray, std: np.ndarray) -> np.ndarray:
        """Return how much each row is worth labelling; higher is better.

        Parameters
        ----------
        mean, std : ndarray of shape (n_rows, n_targets)
            In the targets' units. The std leaves out the noise, and allows for the labels that
            pending rows and earlier picks will bring.

        Returns
        -------
        utility : ndarray of shape (n_rows,)
            It is divided by any cost, and then must not be negative.
        """
        raise NotImplementedError(f"{type(self).__name__} has no utility(mean, std) method.")

    def check(self, targets: Targets | None = None) -> None:
        """Refuse wrong parameters and, once they are known, targets that the labels lack."""

    def rule(self, problem: Problem, forecast: Forecast, targets: Targets) -> Rule:
        """Return the rule that picks a batch. By default it takes the best `utility` in turn."""
        return Believer(problem, forecast, self.utility)

    @property
    def seeks_one_row(self) -> bool:
        """Whether a pick from a `Space` gains from being moved to where its utility peaks."""
        return False
