"""Choosing a campaign's next rows: from a pool or a space, with a model or before there is one."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from sknngp.data.containers import concatenate
from sknngp.data.rows import Rows, count, take
from sknngp.data.words import word_columns
from sknngp.loop.campaign import Campaign, State
from sknngp.loop.claims import Claims
from sknngp.loop.feasibility import Feasibility
from sknngp.loop.rehearsal import rehearse, takes_words
from sknngp.loop.space import Space
from sknngp.loop.surrogate import Surrogate
from sknngp.selection.problem import REFERENCE_ROWS
from sknngp.selection.select import make_rule, pick
from sknngp.selection.spread import DistanceKernel
from sknngp.selection.unwrap import unwrap

# A space offers so many fresh candidates, or for a large batch so many for each pick.
_FRESH_ROWS, _FRESH_PER_PICK = 4096, 16
_VARIANCE_ROWS = 2048
# Rows that test for an outage come from this share of the candidates, the likeliest to succeed.
_SAFEST_SHARE = 0.1


class Candidates(NamedTuple):
    """The pool's rows, then any fresh ones from a space, and the positions that may be picked."""

    rows: Rows
    free: np.ndarray

    @property
    def barred(self) -> np.ndarray:
        """The other positions."""
        return np.delete(np.arange(count(self.rows)), self.free)

    def sample(self, size: int) -> Rows:
        """Return some of the free rows, the same ones each time."""
        return take(self.rows, np.sort(np.random.default_rng(0).permutation(self.free)[:size]))


class Chooser:
    """Brings the model up to date, picks rows with it, and claims them."""

    def __init__(self, campaign: Campaign, surrogate: Surrogate, space: Space | None) -> None:
        self.campaign, self.surrogate, self.space = campaign, surrogate, space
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
                self.surrogate.describe(state, self._unlabelled(state))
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
                    rows, picks = self._choose(state, size, safest)
                known = picks < count(state.pool)
                fresh = None if known.all() else take(rows, picks[~known])
                if (positions := claims.reserve(picks[known], fresh)) is not None:
                    return positions

    def check_new(self, X: Rows) -> None:
        """Refuse candidates that the model cannot take, which would block every later ask."""
        with self.surrogate.lock:
            if self.surrogate.data is not None:
                unwrap(self.surrogate.query).preprocessor(X)
                return
        state = self.campaign.state()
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

    def _choose(self, state: State, size: int, safest: bool) -> tuple[Rows, np.ndarray]:
        candidates = self._candidates(state, size)
        size = min(size, len(candidates.free))
        if not size:
            return candidates.rows, candidates.free
        promising = self._promising(state, candidates, size, safest)
        # Failed rows count as pending, so that nobody tries to learn about them from close by.
        pending = take(state.pool, state.waiting) if len(state.waiting) else None
        options: dict[str, Any] = {"pending": pending, "used": promising.barred}
        if len(promising.free) < len(candidates.free):
            options["reference"] = promising.sample(REFERENCE_ROWS)
        query, rows = self.surrogate.query, candidates.rows
        if self.surrogate.can_rank:
            return rows, pick(make_rule(query, rows, **options), size)[0]
        if self.space and not count(state.pool) and state.X_initial is None:
            picks = candidates.free[:size]
        else:
            options["anchors"] = state.training()[0] if state.n_labels else None
            spread = DistanceKernel(self.random_state).fit(rows)
            picks = pick(make_rule(spread, rows, random_state=self.random_state, **options), size)[
                0
            ]
        if not self._rehearsed:
            rehearse(query, rows, picks, state.n_targets)
            self._rehearsed = True
        return rows, picks

    def _candidates(self, state: State, size: int) -> Candidates:
        rows, n_known = state.pool, count(state.pool)
        if self.space:
            seed = self._seed(n_known)
            fresh = self.space.sample(max(_FRESH_ROWS, _FRESH_PER_PICK * size), seed)[rows.columns]
            rows = concatenate(rows, fresh)
            rows = rows[~rows.duplicated() | (np.arange(len(rows)) < n_known)]
        return Candidates(rows, np.delete(np.arange(count(rows)), state.used))

    def _promising(
        self, state: State, candidates: Candidates, size: int, safest: bool = False
    ) -> Candidates:
        """Leave out the rows that are likely to fail, but keep the best `size` in any case."""
        feasibility = _feasibility(state, [*state.failed, *state.erred])
        if feasibility is None or not len(candidates.free):
            return candidates
        chance = feasibility.chance(candidates.rows)[candidates.free]
        least = np.quantile(chance, 1 - _SAFEST_SHARE) if safest else feasibility.least
        least = min(least, np.sort(chance)[-min(size, len(chance))])
        return candidates._replace(free=candidates.free[chance >= least])

    def _unlabelled(self, state: State) -> Rows:
        """Return a sample of the rows that are still to be labelled."""
        rows, free = self._candidates(state, 1)
        unlabelled = Candidates(rows, np.union1d(free, state.pending))
        return self._promising(state, unlabelled, 1).sample(_VARIANCE_ROWS)

    def _seed(self, n_rows: int) -> Any:
        """Return a seed that a resumed campaign would have too, and that differs at each ask."""
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        return int(np.random.SeedSequence([seed, n_rows]).generate_state(1)[0])


def _feasibility(state: State, failed: list[int]) -> Feasibility | None:
    if not failed:
        return None
    X = take(state.pool, np.r_[np.unique(state.labelled), failed].astype(np.intp))
    X = X if state.X_initial is None else concatenate(state.X_initial, X)
    return Feasibility.fit(X, np.arange(count(X)) < count(X) - len(failed))
