"""Sampling in proportion to variance."""

from functools import partial

import numpy as np

from sknngp.selection.blocks import Scored, Scorer
from sknngp.selection.rules.base import Rule, uniform, variance_scorer


class Proportional(Rule):
    """A draw without replacement, with probability proportional to the posterior variance."""

    def utility(self, picked: np.ndarray | None = None) -> Scorer:
        return variance_scorer(self.problem, self.problem.posterior)

    def select(self, size: int) -> Scored:
        # Rows left over from an earlier round lost that draw, so each round needs new numbers.
        seed = self.problem.seed + 2**32 * self.problem.n_anchors
        self.pool.score(partial(_race, variance := self.utility(), seed))
        picks = self.candidates(size, [])
        if not len(picks.positions):
            return picks
        return picks._replace(scores=variance(self.pool.inputs(picks.positions)))


def _race(variance: Scorer, seed: int, inputs: np.ndarray) -> np.ndarray:
    """The largest v/E, with E exponential, falls on a row with probability ∝ v."""
    return variance(inputs) / -np.log(uniform(seed, inputs))
