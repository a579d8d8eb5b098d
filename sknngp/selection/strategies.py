"""What may be passed as a strategy."""

from numbers import Integral
from typing import Any, TypeAlias

from sklearn.utils import check_scalar

from sknngp.selection.goals import Goal
from sknngp.selection.rules import RULES, Random, Rule

Strategy: TypeAlias = str | Goal | type[Rule]


def check_strategy(strategy: Strategy, n_steps: int | None, priced: bool = False) -> None:
    """Refuse an unknown strategy, and steps or a cost for one that cannot use them."""
    if (goal := as_goal(strategy)) is not None:
        goal.check()
    elif not (kind := rule_class(strategy)).weighs_cost and priced and kind is not Random:
        raise ValueError(f"cost needs a goal or strategy='variance_reduction'; got {strategy!r}.")
    if n_steps is not None:
        check_scalar(n_steps, "n_steps", Integral, min_val=1)
        if strategy != "max_variance":
            raise ValueError(f"n_steps needs strategy='max_variance'; got {strategy!r}.")


def as_goal(strategy: Any) -> Goal | None:
    """Return the strategy if it is a goal."""
    return strategy if isinstance(strategy, Goal) else None


def rule_class(strategy: Strategy) -> type[Rule]:
    """Return the rule with this name, or a user's own as it is."""
    if isinstance(strategy, str) and strategy in RULES:
        return RULES[strategy]
    if isinstance(strategy, type) and issubclass(strategy, Rule):
        return strategy
    raise ValueError(
        f"strategy must be one of {list(RULES)}, a goal such as Maximize(), or a subclass of "
        f"Rule; got {strategy!r}."
    )
