"""A network's batch, unless the rest of its stack would learn more from random rows."""

import numpy as np

from sknngp.data.rows import thinned
from sknngp.selection.blocks import Scored, Scorer
from sknngp.selection.rules.base import Rule
from sknngp.selection.rules.shortlisted import Shortlisted, jitter

_MOST_ROWS = 256


class Vetted(Rule):
    """Takes the picks of the `second` rule's nominator, or lets `second` choose if they are poor.

    A network's kernel has few directions where few columns matter. Once the labels span those,
    it asks for the same few places again and again, which an exact process sees to be useless.
    """

    def __init__(self, second: Shortlisted) -> None:
        super().__init__(second.problem)
        self.first, self.second = second.nominator, second

    def utility(self, picked: np.ndarray | None = None) -> Scorer:
        return self.first.utility(picked)

    def select(self, size: int) -> Scored:
        picks = self.first.select(size)
        return self.second.select(size) if len(picks.keys) and self._poor(picks) else picks

    def _poor(self, picks: Scored) -> bool:
        """Say whether these labels would tell less than as many random ones usually do."""
        pending = self.second.anchors[:_MOST_ROWS]
        chosen = self.pool.inputs(picks.positions[thinned(len(picks.keys), _MOST_ROWS)])
        random = self.pool.inputs(self.second.random_rows.positions[:_MOST_ROWS])
        covariance, noise = self.second.joint.covariance(np.concatenate([pending, chosen, random]))
        covariance += jitter(covariance, noise) * np.eye(len(covariance))

        # The entropy of Gaussian labels is half the log determinant of their covariance.
        n_batches = 1 + len(random) // len(chosen)
        batches = len(pending) + np.arange(n_batches * len(chosen)).reshape(n_batches, -1)
        with_pending = (np.r_[: len(pending), batch] for batch in batches)
        own, *others = (np.linalg.slogdet(covariance[np.ix_(r, r)])[1] for r in with_pending)
        return bool(own < np.median(others))
