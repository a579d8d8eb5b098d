"""Strategies that choose labels for a purpose, one to a file, and the rules that serve them."""

from sknngp.selection.goals.base import Goal
from sknngp.selection.goals.contour import Contour
from sknngp.selection.goals.maximize import Maximize
from sknngp.selection.goals.minimize import Minimize

__all__ = ["Contour", "Goal", "Maximize", "Minimize"]
