"""The rule for a contour: stepwise uncertainty reduction (Bect et al. 2012)."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import log_ndtr, logsumexp, owens_t

from sknngp.selection.blocks import Scored
from sknngp.selection.forecasts import Forecast
from sknngp.selection.goals.greedy import Batch, Conditional, Greedy, moments_at
from sknngp.selection.goals.normal import std_of
from sknngp.selection.pool import Pool
from sknngp.selection.problem import Problem
from sknngp.selection.rules.base import uniform

_SAMPLE_ROWS = 384
# Beyond so many stds from the level a row's doubt would underflow, so its weight stands in.
_FARTHEST = 20.0


class Boundary(Greedy):
    """The largest expected fall in Σ p(1 − p) over the pool, where p is P(target > level).

    Most rows add nothing to that sum. So it runs over a priority sample (Duffield et al. 2007),
    whose weights keep it unbiased, and the candidates are drawn in the same way.
    """

    def __init__(self, problem: Problem, forecast: Forecast, target: int, level: float) -> None:
        super().__init__(problem, forecast)
        self.target, self.level = target, level
        self._priority = partial(_log_priority, forecast, target, level, problem.seed)

    def shortlist(self, size: int) -> Scored:
        return self._scored_pool.best(_SAMPLE_ROWS + size, self.problem.anchor_keys)

    def batch(self, inputs: np.ndarray, n_picks: int) -> Batch:
        sample, least = self._sample
        moments, (target,) = self.posterior(np.concatenate([inputs, sample]), [self.target])
        rows = slice(len(inputs), None)
        distance = _distance(moments.mean[rows, 0], target.std[rows], self.level)
        nearer = np.minimum(distance, _FARTHEST)
        log_weight = np.maximum(least, _log_doubt(distance)) - _log_doubt(nearer)
        return _Reduction(target, moments.noise[:, 0], rows, target.std[rows], nearer, log_weight)

    @cached_property
    def _scored_pool(self) -> Pool:
        self.pool.score(self._priority)
        return self.pool

    @cached_property
    def _sample(self) -> tuple[np.ndarray, float]:
        """The inputs of the sample, and the log priority that it took to get in."""
        if (pool := self.problem.reference) is None:
            pool = self._scored_pool
        else:
            pool.score(self._priority)
        rows = pool.best(_SAMPLE_ROWS + 1, np.empty(0, np.uint64))
        least = rows.scores[-1] if len(rows.keys) > _SAMPLE_ROWS else -np.inf
        return pool.inputs(rows.positions[:_SAMPLE_ROWS]), least


@dataclass
class _Reduction(Batch):
    """The sample's `rows` have this `std` and lie at this `distance`, in stds, before the batch."""

    target: Conditional
    noise: np.ndarray
    rows: slice
    std: np.ndarray
    distance: np.ndarray
    log_weight: np.ndarray

    def gains(self, n_candidates: int) -> np.ndarray:
        candidates, std = slice(n_candidates), self.target.std
        total = std[candidates] ** 2 + self.noise[candidates]
        explained = (self.target.covariance(candidates, self.rows) / self.std) ** 2 / total[:, None]
        left = (std[self.rows] / self.std) ** 2
        falls = self._doubt(left) - self._doubt(np.maximum(left - explained, 0))
        return np.asarray(logsumexp(np.log(np.maximum(falls, 1e-300)) + self.log_weight, axis=1))

    def add(self, row: int) -> None:
        self.target.observe(row, self.noise[row])

    def _doubt(self, left: np.ndarray) -> np.ndarray:
        """Return the expected p(1 − p) once only this share of the variance is left."""
        return np.asarray(2 * owens_t(self.distance, np.sqrt(left / (2 - left))))


def _distance(mean: np.ndarray, std: np.ndarray, level: float) -> np.ndarray:
    return np.minimum(np.abs(mean - level) / std, 1e100)


def _log_doubt(distance: np.ndarray) -> np.ndarray:
    return np.asarray(log_ndtr(distance) + log_ndtr(-distance))


def _log_priority(
    forecast: Forecast, target: int, level: float, seed: int, inputs: np.ndarray
) -> np.ndarray:
    """Return log(p(1 − p) / u), with u uniform."""
    mean, epistemic, _ = moments_at(forecast, inputs)
    distance = _distance(mean[:, target], std_of(epistemic[:, target]), level)
    return np.asarray(_log_doubt(distance) - np.log(uniform(seed, inputs)))
