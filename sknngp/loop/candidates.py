"""The rows that a campaign's next batch may come from."""

from typing import NamedTuple, Self

import numpy as np

from sknngp.data.containers import concatenate
from sknngp.data.rows import Rows, count, take
from sknngp.loop.campaign import State
from sknngp.loop.feasibility import Feasibility
from sknngp.loop.prices import Prices

# Rows that test for an outage come from this share of the candidates, the likeliest to succeed.
_SAFEST_SHARE = 0.1


class Candidates(NamedTuple):
    """The pool's rows, then any fresh ones from a space, and the positions that may be picked."""

    rows: Rows
    free: np.ndarray
    costs: np.ndarray | None

    @classmethod
    def of(cls, state: State, fresh: Rows | None, prices: Prices | None) -> Self:
        """Return the unused rows of the pool, and the fresh ones that are new."""
        rows, n_known = state.pool, count(state.pool)
        costs = None if prices is None else prices.of_pool()[:n_known]
        if fresh is not None:
            rows = concatenate(rows, fresh[rows.columns].reset_index(drop=True))
            rows = rows[~rows.duplicated() | (np.arange(len(rows)) < n_known)]
            costs = None if prices is None else np.r_[costs, prices.of_new(rows.iloc[n_known:])]
        return cls(rows, np.delete(np.arange(count(rows)), state.used), costs)

    @property
    def barred(self) -> np.ndarray:
        """The other positions."""
        return np.delete(np.arange(count(self.rows)), self.free)

    def sample(self, size: int) -> Rows:
        """Return some of the free rows, the same ones each time."""
        return take(self.rows, np.sort(np.random.default_rng(0).permutation(self.free)[:size]))

    def affordable(self, funds: float) -> Self:
        """Leave out the rows that cost more than this."""
        if self.costs is None:
            return self
        return self._replace(free=self.free[self.costs[self.free] <= funds])

    def promising(self, feasibility: Feasibility | None, size: int, safest: bool = False) -> Self:
        """Leave out the rows that are likely to fail, but keep the best `size` in any case."""
        if feasibility is None or not len(self.free):
            return self
        chance = feasibility.chance(self.rows)[self.free]
        least = np.quantile(chance, 1 - _SAFEST_SHARE) if safest else feasibility.least
        least = min(least, np.sort(chance)[-min(size, len(chance))])
        return self._replace(free=self.free[chance >= least])

    def within(self, picks: np.ndarray, funds: float) -> tuple[np.ndarray, float]:
        """Return the first picks that the funds cover, and what those cost."""
        if self.costs is None:
            return picks, 0.0
        covered = (totals := np.cumsum(self.costs[picks])) <= funds
        return picks[covered], float(totals[covered].max(initial=0))
