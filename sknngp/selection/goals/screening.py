"""The rule for many good rows."""

from functools import cached_property, partial

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_ndtr, ndtr, softmax

from sknngp.models.belief import Moments
from sknngp.selection.blocks import Scored, Scorer
from sknngp.selection.forecasts import Forecast
from sknngp.selection.goals.aim import Aim
from sknngp.selection.goals.greedy import moments_at
from sknngp.selection.goals.normal import std_of
from sknngp.selection.problem import REFERENCE_ROWS, Problem
from sknngp.selection.rules.base import Rule
from sknngp.selection.unwrap import without_copies


class Screening(Rule):
    """The rows most likely to be feasible and among the `top` best, in one pass over the pool.

    The expected number of such rows in a batch is the sum of their chances, however alike they
    are. So no pick depends on another, or on the pending rows.
    """

    needs_variance, weighs_cost, unit = False, True, 1.0

    def __init__(self, problem: Problem, forecast: Forecast, aim: Aim, top: int) -> None:
        super().__init__(problem)
        self.forecast, self.aim, self.top = forecast, aim, top

    def utility(self, picked: np.ndarray | None = None) -> Scorer:
        return partial(_exp, self._log_chance)

    def select(self, size: int) -> Scored:
        picks = self.pool.top(self._log_chance, size, self.problem.anchor_keys, per_cost=True)
        return picks._replace(scores=np.exp(picks.scores))

    @cached_property
    def _log_chance(self) -> Scorer:
        return partial(_log_chance, self.forecast, self.aim, self._threshold())

    def _threshold(self) -> float:
        """Return the value that `top` feasible rows, labelled or not, are expected to exceed."""
        problem = self.problem
        n_pool = len(problem.reference or self.pool)
        sample = (
            chunk for part in problem.sample() for chunk in without_copies([part], problem.anchors)
        )
        parts = [moments_at(self.forecast, c) for c in (*problem.anchors, *sample) if len(c)]
        moments = Moments.joined(parts)
        log_rows = self.aim.log_feasible(moments)
        log_rows[problem.n_anchors :] += np.log(max(n_pool / REFERENCE_ROWS, 1))
        # If few rows are feasible, the better half of those are sought.
        share = np.exp(min(np.log(self.top) - np.logaddexp.reduce(log_rows), np.log(0.5)))
        value, std, weight = *_objective(self.aim, moments), softmax(log_rows)
        margin = 10 * std.max() + 1e-9 * np.abs(value).max()
        low, high = value.min() - margin, value.max() + margin

        def excess(threshold: float) -> float:
            return float(weight @ ndtr((value - threshold) / std) - share)

        return float(brentq(excess, low, high, xtol=1e-12 * (high - low)))


def _objective(aim: Aim, moments: Moments) -> tuple[np.ndarray, np.ndarray]:
    return aim.value(moments.mean), std_of((moments.epistemic + moments.noise)[:, aim.target])


def _log_chance(forecast: Forecast, aim: Aim, threshold: float, inputs: np.ndarray) -> np.ndarray:
    value, std = _objective(aim, moments := moments_at(forecast, inputs))
    return np.asarray(log_ndtr((value - threshold) / std) + aim.log_feasible(moments))


def _exp(scorer: Scorer, inputs: np.ndarray) -> np.ndarray:
    return np.asarray(np.exp(scorer(inputs)))
