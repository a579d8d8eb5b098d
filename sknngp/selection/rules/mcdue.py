"""Monte Carlo dropout uncertainty estimation (Tsymbalov et al. 2018)."""

import numpy as np

from sknngp.selection.blocks import Scorer
from sknngp.selection.rules.base import FeatureScorer, Rule, squared_norm


class MCDUE(Rule):
    """The rows of largest prior variance k(x, x)."""

    def utility(self, picked: np.ndarray | None = None) -> Scorer:
        return FeatureScorer(self.problem.source, squared_norm, self.problem.always_precise)
