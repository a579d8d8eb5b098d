"""The selection rules, one to a file."""

from sknngp.selection.rules.base import Rule
from sknngp.selection.rules.lcmd import LCMD
from sknngp.selection.rules.max_variance import MaxVariance
from sknngp.selection.rules.mcdue import MCDUE
from sknngp.selection.rules.proportional import Proportional
from sknngp.selection.rules.random import Random
from sknngp.selection.rules.variance_reduction import VarianceReduction

RULES: dict[str, type[Rule]] = {
    "variance_reduction": VarianceReduction,
    "max_variance": MaxVariance,
    "mcdue": MCDUE,
    "proportional": Proportional,
    "lcmd": LCMD,
    "random": Random,
}

__all__ = [
    "LCMD",
    "MCDUE",
    "RULES",
    "MaxVariance",
    "Proportional",
    "Random",
    "Rule",
    "VarianceReduction",
]
