"""Choosing a campaign's next rows: from a pool or a space, with a model or before there is one."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from sknngp.data.containers import concatenate
from sknngp.data.rows import Rows, count, take
from sknngp.data.words import word_columns
from sknngp.loop.campaign import Campaign, State
from sknngp.loop.candidates import Candidates
from sknngp.loop.claims import Claims
from sknngp.loop.feasibility import Feasibility
from sknngp.loop.prices import Prices
from sknngp.loop.rehearsal import rehearse, takes_words, try_rows
from sknngp.loop.space import Space
from sknngp.loop.surrogate import Surrogate
from sknngp.selection.goals import Goal
from sknngp.selection.goals.optimum import Optimum
from sknngp.selection.problem import REFERENCE_ROWS
from sknngp.selection.select import make_rule, pick
from sknngp.selection.spread import DistanceKernel

# A space offers so many fresh candidates, or for a large batch so many for each pick.
_FRESH_ROWS, _FRESH_PER_PICK = 4096, 16
_VARIANCE_ROWS = 2048
# Each step of a local search tries so many rows, at up to these shares of the ranges from the
# picks and from the best few labelled rows.
_NEAR_ROWS, _RADII, _BEST_ROWS = 380, (0.3, 0.2, 0.1, 0.04, 0.01), 3


class Chooser:
    """Brings the model up to date, picks rows with it, and claims them."""

    def __init__(
        self, campaign: Campaign, surrogate: Surrogate, space: Space | None, prices: Prices | None
    ) -> None:
        self.campaign, self.surrogate, self.space = campaign, surrogate, space
        self.prices = prices
        self.batch_size = surrogate.query.batch_size
        self.random_state = surrogate.query.random_state
        self._rehearsed = False
        if takes_words(surrogate.query.make_estimator()):
            word_columns(campaign.state().pool)  # It refuses names and mistyped numbers.

    def refit(self) -> State:
        """Fit the model if the labels have changed, and return the state that it knows."""
        with self.surrogate.lock:
            state = self.campaign.state()
            if self.surrogate.refit(state):
                with self.campaign.reading() as ledger:
                    spent = None if self.prices is None else self.prices.spent(ledger, False)
                self.surrogate.describe(state, self._unlabelled(state), spent)
            self.surrogate.save_records(self.campaign.add_record)
            return state

    def ask(self, wanted: int, claims: Claims, safest: bool = False) -> np.ndarray:
        """Return up to `wanted` positions, now pending; if `safest`, of rows sure to succeed."""
        while True:
            room = claims.room()
            size = wanted if room is None else min(wanted, room)
            state = self.campaign.state()
            if not size or not (self.space or len(state.used) < count(state.pool)):
                return np.empty(0, np.intp)
            with self.surrogate.lock:
                state = self.refit()
                with self.surrogate.timing("select_seconds"):
                    candidates, picks = self._choose(state, size, safest, funds := claims.funds())
                picks, cost = candidates.within(picks, funds)
                known = picks < count(state.pool)
                fresh = None if known.all() else take(candidates.rows, picks[~known])
                if (positions := claims.reserve(picks[known], fresh, cost)) is not None:
                    return positions

    def check_new(self, X: Rows) -> None:
        """Refuse candidates that the model cannot take, which would block every later ask."""
        state = self.campaign.state()
        with self.surrogate.lock:
            if self.surrogate.data is not None:
                # They must also go in one batch with the rows that are there.
                try_rows(self.surrogate.query, concatenate(take(state.pool, slice(1)), X))
                return
        rows = concatenate(self._candidates(state, 1).rows, X)
        rehearse(self.surrogate.query, rows, np.empty(0, np.intp), state.n_targets)

    def most_labels(self, n_rounds: int | None, max_labels: int | None) -> int | None:
        """Return how many labels a run can add, if anything bounds that."""
        state = self.campaign.state()
        limits = [] if self.space else [count(state.pool) - len(state.used) + len(state.pending)]
        limits += [] if n_rounds is None else [n_rounds * self.batch_size]
        limits += [] if max_labels is None else [max(0, max_labels - state.n_labels)]
        return min(limits, default=None)

    def bound_to_fail(self, positions: list[int]) -> list[int]:
        """Return those of the rows that lie where the oracle was known to fail."""
        state = self.campaign.state()
        if (feasibility := _feasibility(state, list(state.failed))) is None:
            return []
        chance = feasibility.chance(take(state.pool, np.array(positions)))
        return np.compress(chance < feasibility.least, positions).tolist()

    def _choose(
        self, state: State, size: int, safest: bool, funds: float
    ) -> tuple[Candidates, np.ndarray]:
        candidates = self._candidates(state, size).affordable(funds)
        size = min(size, len(candidates.free))
        if not size:
            return candidates, candidates.free
        feasibility = _feasibility(state, [*state.failed, *state.erred])
        promising = candidates.promising(feasibility, size, safest)
        reference = None
        if len(promising.free) < len(candidates.free):
            reference = promising.sample(REFERENCE_ROWS)
        if not self.surrogate.can_rank:
            return promising, self._spread(state, promising, size, reference)
        query, goal = self.surrogate.query, self.surrogate.goal
        picks = _pick(query, state, promising, size, reference=reference)
        if not self.space or safest or goal is None or not goal.seeks_one_row:
            return promising, picks
        # A local search: the batch is chosen again among its own rows and ever nearer ones.
        best, n_near = self._best_rows(state), max(_NEAR_ROWS, _FRESH_PER_PICK * size)
        for seed, radius in enumerate(_RADII, self._seed(count(state.pool)) + 1):
            chosen = take(promising.rows, picks)
            near = self.space.near(concatenate(chosen, best), n_near, radius, seed)
            candidates = Candidates.of(state, concatenate(chosen, near), self.prices)
            promising = candidates.affordable(funds).promising(feasibility, size)
            picks = _pick(query, state, promising, size)
        return promising, picks

    def _spread(
        self, state: State, candidates: Candidates, size: int, reference: Rows | None
    ) -> np.ndarray:
        """Return picks that need no model, after making sure that the model will serve later."""
        if self.space and not count(state.pool) and state.X_initial is None:
            picks = candidates.free[:size]
        else:
            spread = DistanceKernel(self.random_state).fit(candidates.rows)
            anchors = state.training()[0] if state.n_labels else None
            options = {
                "anchors": anchors,
                "reference": reference,
                "random_state": self.random_state,
            }
            picks = _pick(spread, state, candidates, size, **options)
        if not self._rehearsed:
            rehearse(self.surrogate.query, candidates.rows, picks, state.n_targets)
            self._rehearsed = True
        return picks

    def _best_rows(self, state: State) -> Rows:
        """Return the best few labelled rows, if the goal ranks them."""
        places = np.empty(0, np.intp)
        if isinstance(self.surrogate.goal, Optimum):
            places = self.surrogate.standings(state).index.to_numpy()[:_BEST_ROWS]
        # An initial row's place counts back from the end.
        rows = state.pool if state.X_initial is None else concatenate(state.pool, state.X_initial)
        return take(rows, places)

    def _candidates(self, state: State, size: int) -> Candidates:
        fresh = None
        if self.space:
            seed = self._seed(count(state.pool))
            fresh = self.space.sample(max(_FRESH_ROWS, _FRESH_PER_PICK * size), seed)
        return Candidates.of(state, fresh, self.prices)

    def _unlabelled(self, state: State) -> Rows:
        """Return a sample of the rows that are still to be labelled."""
        candidates = self._candidates(state, 1)
        unlabelled = candidates._replace(free=np.union1d(candidates.free, state.pending))
        feasibility = _feasibility(state, [*state.failed, *state.erred])
        return unlabelled.promising(feasibility, 1).sample(_VARIANCE_ROWS)

    def _seed(self, n_rows: int) -> Any:
        """Return a seed that a resumed campaign would have too, and that differs at each ask."""
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        return int(np.random.SeedSequence([seed, n_rows]).generate_state(1)[0])


def _pick(
    model: Any, state: State, candidates: Candidates, size: int, **options: Any
) -> np.ndarray:
    # Failed rows count as pending, so that nobody tries to learn about them from close by. A goal
    # would take them for values that it is about to reach.
    for_goal = isinstance(getattr(model, "strategy", None), Goal)
    waiting = np.setdiff1d(state.pending, state.erred) if for_goal else state.waiting
    pending = take(state.pool, waiting) if len(waiting) else None
    rows, used, cost = candidates.rows, candidates.barred, candidates.costs
    return pick(make_rule(model, rows, pending=pending, used=used, cost=cost, **options), size)[0]


def _feasibility(state: State, failed: list[int]) -> Feasibility | None:
    if not failed:
        return None
    X = take(state.pool, np.r_[np.unique(state.labelled), failed].astype(np.intp))
    X = X if state.X_initial is None else concatenate(state.X_initial, X)
    return Feasibility.fit(X, np.arange(count(X)) < count(X) - len(failed))
