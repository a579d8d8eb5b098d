"""Any rule, after a look beside each label that was set aside as an outlier."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from sknngp.data.objects import summaries
from sknngp.selection.blocks import Scored, Scorer
from sknngp.selection.problem import Problem
from sknngp.selection.rules.base import Rule, joined

# Each probe takes a pass over the pool.
_MOST_PROBES = 4


class Probing(Rule):
    """Begins with the row nearest each suspect, unless a labelled or pending row is as near.

    Its label tells a mistake from a first hit. `suspects` are inputs, and `build` makes the rule
    that chooses the rest, which is at least half of a batch of two or more.
    """

    def __init__(
        self, problem: Problem, build: Callable[[Problem], Rule], suspects: np.ndarray
    ) -> None:
        super().__init__(problem)
        self.build, self.rule, self.suspects = build, build(problem), suspects
        self.needs_variance = self.rule.needs_variance

    @property
    def unit(self) -> float:
        return self.rule.unit

    def utility(self, picked: np.ndarray | None = None) -> Scorer:
        return self.rule.utility(picked)

    def select(self, size: int) -> Scored:
        probes, most = list[Scored](), max(size // 2, 1)
        rng = np.random.default_rng(self.problem.seed)
        for suspect in rng.permutation(self.suspects)[:_MOST_PROBES]:
            self.pool.score(nearness := partial(_nearness, suspect))
            known = np.concatenate([np.empty(0), *map(nearness, self.problem.anchors)])
            nearest = self.candidates(1, probes)
            if (nearest.scores > known[known < 0].max(initial=-np.inf)).any():
                probes.append(nearest)
            if len(probes) == most:
                break
        if not probes:
            return self.rule.select(size)
        inputs = self.pool.inputs((found := joined(probes)).positions)
        picks = [found._replace(scores=self.utility()(inputs))]
        if size > len(probes):
            rest = self.build(replace(self.problem, pending=(*self.problem.pending, inputs)))
            picks.append(rest.select(size - len(probes)))
        return joined(picks)


def _nearness(suspect: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    suspect = summaries(np.asarray(suspect)[None])
    return -cdist(suspect.reshape(1, -1), summaries(inputs).reshape(-1, suspect.size))[0]
