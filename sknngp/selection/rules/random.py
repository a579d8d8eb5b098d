"""The baseline."""

from functools import partial

import numpy as np

from sknngp.selection.blocks import Scorer
from sknngp.selection.rules.base import Rule, uniform


class Random(Rule):
    """A uniform draw from the distinct rows."""

    needs_variance = False

    @property
    def unit(self) -> float:
        return 1.0

    def utility(self, picked: np.ndarray | None = None) -> Scorer:
        return partial(uniform, self.problem.seed)
