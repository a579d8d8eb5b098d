"""The paper's NNGP and M-step NNGP."""

from collections import deque

import numpy as np
import torch

from sknngp.gp import Posterior
from sknngp.selection.blocks import Scored, Scorer
from sknngp.selection.rules.base import Rule, joined, squared_norm, variance_scorer

_SHORTLIST = 2048
_PICKS_PER_SHORTLIST = 256
# A refresh covers the rows whose bound exceeds this share of the shortlist's best.
_DEPTH = 0.85
# The pool's bounds may be in float32; a pick must clear them by more than their rounding.
_MARGIN = 1 + 1e-5


class MaxVariance(Rule):
    """The largest posterior variance, conditioning after each pick or each sub-batch.

    Variance only falls, so a row's last score bounds its present one. The loop runs on a
    shortlist until its best drops below the bound of the best row left out. Then the rows
    that could matter are scored again. The picks are those of the loop over the whole pool.
    """

    def utility(self, picked: np.ndarray | None = None) -> Scorer:
        return variance_scorer(self.problem, self.given(picked))

    def select(self, size: int) -> Scored:
        n_steps = min(self.problem.n_steps or size, size)
        steps = deque(len(part) for part in np.array_split(np.arange(size), n_steps))
        posterior = self.problem.posterior
        picks: list[Scored] = []
        self.pool.score(self.utility())
        length = max(_SHORTLIST, _PICKS_PER_SHORTLIST + 2 * steps[0])
        while steps:
            shortlist = self.candidates(length + 1, picks)
            if not len(shortlist.positions):
                break
            bound = shortlist.scores[length] if len(shortlist.scores) > length else -np.inf
            shortlist = shortlist.at(slice(length))
            features = self.problem.features(self.pool.inputs(shortlist.positions))
            chosen, scores, level = _greedy(posterior, features, steps, bound * _MARGIN)
            picks.append(shortlist.at(chosen)._replace(scores=scores))
            posterior = posterior.condition(features[chosen])
            if steps and bound > -np.inf:
                self.pool.rescore(variance_scorer(self.problem, posterior), _DEPTH * level)
        return joined(picks)


def _greedy(
    posterior: Posterior, features: torch.Tensor, steps: deque[int], bound: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Take steps from a shortlist while they beat `bound`.

    The first step is always right, because the scores that made the shortlist were fresh.
    Returns the picks, their variances, and the variance at which the shortlist gave out.
    """
    psi = posterior.whiten(features)
    variance = squared_norm(psi)
    # The covariance is now ψ(x)ᵀ (I − UᵀU) ψ(x'), with one row of U per pick.
    updates = psi.new_empty(_PICKS_PER_SHORTLIST + steps[0], psi.shape[1])
    chosen: list[int] = []
    scores: list[float] = []
    level = 0.0
    while steps and len(chosen) < len(psi):
        top = variance.topk(min(steps[0], len(psi) - len(chosen)))
        level = max(float(top.values[-1]), 0.0)
        if chosen and (level < bound or len(chosen) >= _PICKS_PER_SHORTLIST):
            break
        steps.popleft()
        scores += top.values.clamp(min=0).tolist()
        start = len(chosen)
        chosen += top.indices.tolist()
        if not steps:
            break
        # v(x) ← v(x) − c(x, x')² / (v(x') + λ), for all the rows x' of the step at once.
        earlier, new = updates[:start], psi[top.indices]
        covariance = new - (new @ earlier.T) @ earlier
        block = covariance @ new.T
        block.diagonal().clamp_(min=0).add_(posterior.jitter)
        update = torch.linalg.solve_triangular(
            torch.linalg.cholesky(block), covariance, upper=False
        )
        updates[start : len(chosen)] = update
        variance -= (update @ psi.T).square().sum(dim=0)
        variance[top.indices] = -torch.inf
    return np.array(chosen), np.array(scores), level
