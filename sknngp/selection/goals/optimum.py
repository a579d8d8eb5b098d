"""What `Maximize` and `Minimize` share."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_scalar

from sknngp.selection.forecasts import Forecast
from sknngp.selection.goals.aim import Aim
from sknngp.selection.goals.base import Goal
from sknngp.selection.goals.improvement import Improvement
from sknngp.selection.goals.screening import Screening
from sknngp.selection.goals.targets import Targets, check_target
from sknngp.selection.problem import Problem
from sknngp.selection.rules import Rule

_ON_ITSELF = (
    "The constraint on {!r} bounds the objective itself, target={!r}. Constraints are for the "
    "other targets."
)


class Optimum(Goal):
    """The rows where `sign` times a target is largest."""

    sign: ClassVar[int]

    def __init__(
        self,
        target: int | str = 0,
        constraints: Mapping[int | str, tuple[float | None, float | None]] | None = None,
        top: int = 1,
    ) -> None:
        self.target = target
        self.constraints = constraints
        self.top = top

    def check(self, targets: Targets | None = None) -> None:
        """Refuse wrong parameters and, once they are known, targets that the labels lack."""
        check_target(self.target)
        check_scalar(self.top, "top", Integral, min_val=1)
        if not isinstance(self.constraints, Mapping | None):
            raise ValueError(
                f"constraints must be a dict, such as {{'stress': (None, 250)}}; got "
                f"{self.constraints!r}."
            )
        for target, bounds in (self.constraints or {}).items():
            check_target(target)
            _ends(target, bounds)
            if target == self.target:
                raise ValueError(_ON_ITSELF.format(target, target))
        if targets is not None:
            self.aim(targets)

    def aim(self, targets: Targets) -> Aim:
        """Return the objective and the constraints, by position."""
        objective, bounds = targets.position(self.target), {}
        for target, ends in (self.constraints or {}).items():
            if (position := targets.position(target)) == objective:
                raise ValueError(_ON_ITSELF.format(target, self.target))
            if position in bounds:
                raise ValueError(f"Target {target!r} has two constraints; give it one pair.")
            bounds[position] = _ends(target, ends)
        return Aim(objective, self.sign, bounds)

    def rule(self, problem: Problem, forecast: Forecast, targets: Targets) -> Rule:
        """Return the rule that picks a batch."""
        if self.top == 1:
            return Improvement(problem, forecast, self.aim(targets))
        return Screening(problem, forecast, self.aim(targets), self.top)

    @property
    def seeks_one_row(self) -> bool:
        """Whether `top` is 1, so that picks from a `Space` are refined."""
        return self.top == 1


def _ends(target: Any, bounds: Any) -> tuple[float, float]:
    """Return the bounds, with infinity for None."""
    pair = isinstance(bounds, tuple | list | np.ndarray) and len(bounds) == 2
    if not (pair and all(isinstance(end, Real | None) for end in bounds)):
        raise ValueError(
            f"The constraint on {target!r} must be a pair (low, high), with None for no bound; "
            f"got {bounds!r}."
        )
    low, high = (
        limit if end is None else float(end)
        for end, limit in zip(bounds, (-np.inf, np.inf), strict=True)
    )
    if not low < high:
        raise ValueError(f"The bounds of {target!r} must have the lower first; got {bounds!r}.")
    return low, high
