"""Choosing a batch from a pool. It knows features and forecasts, not networks."""

from sknngp.selection.goals import Contour, Goal, Maximize, Minimize
from sknngp.selection.query import BatchQuery
from sknngp.selection.rules import RULES, Rule
from sknngp.selection.select import select_batch

__all__ = ["RULES", "BatchQuery", "Contour", "Goal", "Maximize", "Minimize", "Rule", "select_batch"]
