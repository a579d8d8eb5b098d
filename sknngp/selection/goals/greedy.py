"""Building a batch a pick at a time, from the joint posterior of a shortlist."""

from abc import ABC, abstractmethod
from functools import cached_property, partial

import numpy as np

from sknngp.data.rows import slices, thinned
from sknngp.models.belief import Moments
from sknngp.selection.blocks import Scored, Scorer
from sknngp.selection.forecasts import Forecast
from sknngp.selection.problem import Problem
from sknngp.selection.rules.base import Rule, zeros

# The memory is quadratic in the shortlist, which grows with the picks and the pending rows.
MOST_PICKS = _MOST_PENDING = 1000
_LONG_LIST, _SHORTLIST = 65_536, 192
_OVERFLOW = "The model overflows on the pool: rows lie too far from its data."


class Conditional:
    """One target's covariance among some rows, as their values or labels become known."""

    def __init__(self, covariance: np.ndarray) -> None:
        self.prior, self.variance = covariance, np.maximum(covariance.diagonal(), 0)
        # Whatever is left below this is rounding.
        self._least = 1e-9 * self.variance + 1e-200
        self._updates, self._count = np.empty_like(covariance), 0

    @property
    def std(self) -> np.ndarray:
        """Each row's std now."""
        return np.asarray(np.sqrt(self.variance + self._least))

    def covariance(self, left: slice | int, right: slice) -> np.ndarray:
        """Return a part of the covariance now."""
        updates = self._updates[: self._count]
        return np.asarray(self.prior[left, right] - updates[:, left].T @ updates[:, right])

    def observe(self, row: int, noise: float = 0.0) -> np.ndarray:
        """Condition on a row, and return how far each mean moves if it comes out one std high."""
        update = self.covariance(row, slice(None)) / np.sqrt(self.std[row] ** 2 + noise)
        # A close fit's covariance is not quite positive definite.
        update = np.clip(update, -np.sqrt(self.variance), np.sqrt(self.variance))
        self.variance = np.maximum(self.variance - update**2, 0)
        self._updates[self._count] = update
        self._count += 1
        return np.asarray(update)


class Batch(ABC):
    """Picks so far, among rows that are known by their numbers. Candidates come first."""

    logarithmic = True
    """Whether `gains` gives their logarithms."""

    @abstractmethod
    def gains(self, n_candidates: int) -> np.ndarray:
        """Return what each candidate would add."""

    @abstractmethod
    def add(self, row: int) -> None:
        """Take a row into the batch."""


class Greedy(Rule):
    """Takes the candidate that adds most to the batch for its cost, again and again."""

    needs_variance, weighs_cost, unit = False, True, 1.0

    def __init__(self, problem: Problem, forecast: Forecast) -> None:
        super().__init__(problem)
        self.forecast = forecast

    @abstractmethod
    def shortlist(self, size: int) -> Scored:
        """Return the candidates for a batch of this size."""

    @abstractmethod
    def batch(self, inputs: np.ndarray, n_picks: int) -> Batch:
        """Return an empty batch on these rows, to which at most `n_picks` will be added."""

    def utility(self, picked: np.ndarray | None = None) -> Scorer:
        return partial(self._utilities, self.pending[:0] if picked is None else picked)

    def select(self, size: int) -> Scored:
        if size > MOST_PICKS:
            raise ValueError(
                f"This goal can choose at most {MOST_PICKS:,} rows at once; got "
                f"batch_size={size}. Maximize and Minimize take more with top above 1."
            )
        rows = self.shortlist(size)
        if not (n_rows := len(rows.keys)):
            return rows
        batch = self._after(self.pool.inputs(rows.positions), self.pending[:0], size)
        costs, free = self.pool.costs(rows.positions), np.ones(n_rows, dtype=bool)
        chosen, scores = [], []
        for _ in range(min(size, n_rows)):
            gains = batch.gains(n_rows)
            gains = gains - np.log(costs) if batch.logarithmic else gains / costs
            chosen.append(best := np.flatnonzero(free)[gains[free].argmax()])
            scores.append(np.exp(gains[best]) if batch.logarithmic else gains[best])
            free[best] = False
            batch.add(best)
        return rows.at(np.array(chosen))._replace(scores=np.array(scores))

    def ranked(self, size: int, scorer: Scorer) -> Scored:
        """Return the best rows by `scorer` and cost, and then ever fewer of the next best.

        In a dense pool the very best are all alike, and one pick spoils the rest.
        """
        length = _SHORTLIST + size
        self.pool.score(
            scorer if len(self.pool) - len(self.pool.used) > 2 * length else zeros, True
        )
        rows = self.candidates(_LONG_LIST, [])
        if (n_rows := len(rows.keys)) <= 2 * length:
            return rows
        skipped = np.geomspace(1, n_rows - 2 * length + 1, length).astype(int) - 1
        return rows.at(np.arange(2 * length) + np.r_[np.zeros(length, int), skipped])

    def posterior(
        self, inputs: np.ndarray, targets: list[int]
    ) -> tuple[Moments, list[Conditional]]:
        """Return the moments and the covariances of these targets."""
        moments, covariance = self.forecast.joint(inputs, targets)
        if not (np.isfinite(moments).all() and np.isfinite(covariance).all()):
            raise ValueError(_OVERFLOW)
        return Moments(*(part[:, targets] for part in moments)), list(map(Conditional, covariance))

    @cached_property
    def pending(self) -> np.ndarray:
        """The inputs of the pending rows."""
        inputs = np.concatenate([self.pool.first[:0], *self.problem.pending])
        return inputs[thinned(max(len(inputs), 1), _MOST_PENDING)]

    def _after(self, candidates: np.ndarray, picked: np.ndarray, n_more: int) -> Batch:
        """Return the batch of the pending and the picked rows."""
        inputs = np.concatenate([candidates, self.pending, picked])
        batch = self.batch(inputs, len(inputs) - len(candidates) + n_more)
        for row in range(len(candidates), len(inputs)):
            batch.add(row)
        return batch

    def _utilities(self, picked: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        scores = []
        for part in slices(len(inputs), 2 * _SHORTLIST):
            batch = self._after(inputs[part], picked, 0)
            gains = batch.gains(part.stop - part.start)
            scores.append(np.exp(gains) if batch.logarithmic else gains)
        return np.concatenate(scores)


def moments_at(forecast: Forecast, inputs: np.ndarray) -> Moments:
    """Return the forecast's moments, unless some are NaN or infinite."""
    moments = forecast.moments(inputs)
    if not np.isfinite(moments).all():
        raise ValueError(_OVERFLOW)
    return moments
