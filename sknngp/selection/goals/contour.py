"""The goal of knowing where a target crosses a level."""

from numbers import Real

import numpy as np

from sknngp.selection.forecasts import Forecast
from sknngp.selection.goals.base import Goal
from sknngp.selection.goals.boundary import Boundary
from sknngp.selection.goals.targets import Targets, check_target
from sknngp.selection.problem import Problem
from sknngp.selection.rules import Rule


class Contour(Goal):
    """Choose labels to learn on which side of a level each row of the pool lies.

    Parameters
    ----------
    level : float
        In the target's units.
    target : int or str, default=0
        The target's position, or its name if the labels have names.

    Examples
    --------
    >>> Contour(250, target="stress")
    Contour(level=250, target='stress')
    """

    def __init__(self, level: float, target: int | str = 0) -> None:
        self.level = level
        self.target = target

    def check(self, targets: Targets | None = None) -> None:
        """Refuse wrong parameters and, once they are known, a target that the labels lack."""
        check_target(self.target)
        if not (isinstance(self.level, Real) and np.isfinite(self.level)):
            raise ValueError(f"level must be a finite number; got {self.level!r}.")
        if targets is not None:
            targets.position(self.target)

    def rule(self, problem: Problem, forecast: Forecast, targets: Targets) -> Rule:
        """Return the rule that picks a batch."""
        return Boundary(problem, forecast, targets.position(self.target), float(self.level))
