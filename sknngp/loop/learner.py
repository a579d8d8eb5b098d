"""A labelling campaign: ask and tell, or run an oracle."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils import check_scalar
from tqdm.auto import tqdm

from sknngp.data.checks import check_targets, split_names
from sknngp.data.rows import Rows, check_order, column_names, concatenate, count, sliceable, take
from sknngp.estimators.base import BaseRegressor
from sknngp.loop.arguments import as_query, check_alignment, check_limits, check_positions
from sknngp.loop.fingerprint import fingerprint
from sknngp.loop.oracle import label_batch
from sknngp.loop.records import pool_variance, scores_on
from sknngp.loop.store import State, Store
from sknngp.selection import BatchQuery
from sknngp.selection.select import make_rule, pick
from sknngp.selection.spread import DistanceKernel
from sknngp.selection.unwrap import unwrap


class ActiveLearner:
    """Decide which rows of a pool to label, keep their labels, and keep a model up to date.

    Parameters
    ----------
    query : BatchQuery, or a Pipeline that ends in one
        The model, the batch size and the strategy. It is cloned.
    X_pool : array-like or memory map
        All the rows that could be labelled. Positions always refer to this whole pool.
    store : path, optional
        An SQLite file to which each label is committed as it arrives. Opening it again
        resumes the campaign. Without it the labels live in memory only.
    X_initial, y_initial : array-like, optional
        Labelled rows from outside the pool. They are not stored, so pass them again to resume.
        For labelled rows of the pool itself, call `tell`.
    X_test, y_test : array-like, optional
        Rows on which to score each round.
    scoring : str or callable, default="r2"
        The scikit-learn scorer behind ``test_score`` and ``target_score``; higher is better.
    warm_start : bool, default=False
        Go on from the last round's weights. A regressor's own ``warm_start`` does the same.

    Examples
    --------
    >>> import numpy as np
    >>> from sknngp import NNGPRegressor
    >>> pool = np.random.default_rng(0).uniform(-3, 3, (500, 2))
    >>> learner = ActiveLearner(BatchQuery(NNGPRegressor(max_steps=50), batch_size=8), pool)
    >>> positions = learner.ask()
    >>> learner.tell(positions, np.sin(pool[positions]).sum(axis=1))
    >>> learner = learner.run(lambda row: np.sin(row).sum(), n_rounds=2, verbose=False)
    >>> [record["n_labels"] for record in learner.history_]
    [8, 16, 24]
    """

    def __init__(
        self,
        query: BatchQuery | Pipeline,
        X_pool: Rows,
        store: str | os.PathLike | None = None,
        *,
        X_initial: Rows | None = None,
        y_initial: Any = None,
        X_test: Rows | None = None,
        y_test: Any = None,
        scoring: str | Callable = "r2",
        warm_start: bool = False,
    ) -> None:
        if hasattr(X_pool, "to_delayed"):
            raise TypeError("ActiveLearner takes no Dask pool; use a memory map, or select_batch.")
        if not count(X_pool):
            raise ValueError("The pool is empty: there are no rows to label.")
        self.X_pool, self.warm_start = sliceable(X_pool), warm_start
        self._query, self._scorer = as_query(query), get_scorer(scoring)
        self._n_fitted = 0
        self._seconds: dict[str, float] = defaultdict(float)
        self._store = Store(store, fingerprint(self.X_pool), count(self.X_pool))
        self._initial = self._check_pair(X_initial, y_initial, "initial")
        self._test = self._check_pair(X_test, y_test, "test")

    def ask(self, batch_size: int | None = None) -> np.ndarray:
        """Return the positions to label next, and mark them as pending.

        The model is refitted first if labels have arrived. Until there are two different
        labels, the batch is spread over the pool. It is short, or empty, when rows run out.
        """
        wanted = self._query.batch_size if batch_size is None else batch_size
        check_scalar(wanted, "batch_size", Integral, min_val=1)
        while True:
            state = self._store.state()
            size = min(wanted, count(self.X_pool) - len(state.used))
            if not size:
                return np.empty(0, np.intp)
            self._refit(state)
            with self._timing("select_seconds"):
                positions = self._select(state, size)
            if self._store.reserve(positions):
                return positions

    def tell(self, positions: Any, y: Any) -> None:
        """Store labels, in any order and any number; after an error none of them is stored.

        Parameters
        ----------
        positions : int or array-like of shape (n,)
            Positions in the pool that have no label yet, whether asked or not.
        y : float or array-like of shape (n,) or (n, n_targets)
        """
        names = column_names(y)
        if np.ndim(positions) == 0:
            label, names = split_names(y)
            y = [label]
        positions = check_positions(positions, count(self.X_pool))
        if len(positions) or np.size(y):
            check_alignment(y, positions, count(self.X_pool))
            y = check_targets(y, len(positions))
            if self._initial and y.shape[1] != self._initial[1].shape[1]:
                raise ValueError(f"y has {y.shape[1]} targets, unlike y_initial.")
            self._store.add_labels(positions, y, names)

    def mark_failed(self, positions: Any, reason: str = "") -> None:
        """Give up on rows: they are not asked again, though `tell` still takes their labels."""
        positions = check_positions(positions, count(self.X_pool))
        self._store.add_failures(positions, [str(reason)] * len(positions))

    def run(
        self,
        oracle: Callable,
        n_rounds: int | None = None,
        *,
        max_labels: int | None = None,
        target_score: float | None = None,
        variance_threshold: float | None = None,
        n_jobs: int | None = None,
        verbose: bool = True,
    ) -> Self:
        """Ask, label and refit until a limit is met or the pool is empty.

        Rows that are pending, as after a crash, make up the first round. A row on which the
        oracle raises or returns NaN is marked failed, with an `OracleWarning`. If a whole batch
        fails, its rows stay pending and the oracle's error is raised.

        Parameters
        ----------
        oracle : callable
            ``oracle(row) -> label``. The row is an array, a pandas Series, or a dict if the
            pool is a polars frame.
        n_rounds : int, optional
            The number of batches in this call.
        max_labels : int, optional
            Stop at this many labels in all, initial and earlier ones included.
        target_score : float, optional
            Stop when ``test_score`` reaches this.
        variance_threshold : float, optional
            Stop when ``pool_variance`` falls to this.
        n_jobs : int, optional
            The number of oracle calls at once, through joblib's active backend.
        verbose : bool, default=True
            Show a progress bar.
        """
        check_limits(oracle, n_rounds, max_labels, target_score, variance_threshold)
        if target_score is not None and not self._test:
            raise ValueError("target_score needs the learner to have X_test and y_test.")
        rounds, healthy, state = 0, True, self._store.state()
        limits = [count(self.X_pool) - len(state.labelled) - len(state.failed)]
        limits += [] if n_rounds is None else [n_rounds * self._query.batch_size]
        limits += [] if max_labels is None else [max(0, max_labels - self._n_labels(state))]
        with tqdm(total=min(limits), desc="Labelling", unit="label", disable=not verbose) as bar:
            while True:
                state = self._store.state()
                room = None if max_labels is None else max_labels - self._n_labels(state)
                done = rounds == n_rounds or (room is not None and room <= 0)
                if done or not len(state.pending):
                    self._refit(state)
                    if done or self._is_good_enough(target_score, variance_threshold):
                        return self
                size = min(self._query.batch_size, room or self._query.batch_size)
                positions = state.pending[:room] if len(state.pending) else self.ask(size)
                if not len(positions):
                    return self
                # One failure in a batch of one says little about the oracle; two in a row do.
                lone = len(positions) == 1 and healthy and len(state.labelled) > 0
                with self._timing("oracle_seconds"):
                    healthy = label_batch(
                        oracle, self.X_pool, positions, self._store, n_jobs, bar, lone
                    )
                rounds += 1

    def refit(self) -> Self:
        """Bring the model and `history_` up to date with the labels; `ask` and `run` do so too."""
        self._refit(self._store.state())
        return self

    def labels(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the labelled positions and their labels, in order of arrival."""
        state = self._store.state()
        return state.labelled, state.y

    def predict(self, X: Rows, **params: Any) -> Any:
        """Predict with a model of all the labels so far."""
        return self.query_.predict(X, **params)

    @property
    def query_(self) -> BatchQuery:
        """The query, fitted on all the labels so far. Its ``estimator_`` is the model."""
        if not self.refit()._n_fitted:
            raise NotFittedError("There are no labels yet: call ask and tell, or run.")
        return self._query

    @property
    def pending_(self) -> np.ndarray:
        """The positions that were asked, and neither told nor marked failed."""
        return self._store.state().pending

    @property
    def failed_(self) -> dict[int, str]:
        """The reason for each failed position."""
        return self._store.state().failed

    @property
    def history_(self) -> list[dict[str, Any]]:
        """One record per refit; ``pandas.DataFrame(history_)`` makes a table of them."""
        return [{"round": n, **record} for n, record in enumerate(self._store.history())]

    def _n_labels(self, state: State) -> int:
        return len(state.labelled) + (len(self._initial[1]) if self._initial else 0)

    def _labelled(self, state: State) -> tuple[Rows, np.ndarray]:
        """Return the training data, in an order that does not depend on how labels arrived."""
        order = np.argsort(state.labelled)
        X, y = take(self.X_pool, state.labelled[order]), state.y[order]
        if self._initial:
            X_initial, y_initial = self._initial
            X = concatenate(X_initial, X) if len(y) else X_initial
            y = np.concatenate([y_initial, y.reshape(len(y), y_initial.shape[1])])
        return X, y.ravel() if y.shape[1:] == (1,) else y

    def _refit(self, state: State) -> None:
        if (n_labels := self._n_labels(state)) == self._n_fitted:
            return
        with self._timing("fit_seconds"):
            model = unwrap(self._query).model if self._n_fitted else None
            if isinstance(model, BaseRegressor) and (self.warm_start or model.warm_start):
                model.warm_start = True
                self._query._fit(self._query.estimator_, *self._labelled(state))
            else:
                self._query.fit(*self._labelled(state))
        record: dict[str, Any] = {"n_labels": n_labels}
        if self._test:
            record |= scores_on(self._query, *self._test, self._scorer)
        record["pool_variance"] = pool_variance(self._query, self.X_pool, state)
        parts = {k: self._seconds[k] for k in ("select_seconds", "oracle_seconds", "fit_seconds")}
        self._store.add_record(record | parts | {"seconds": sum(parts.values())})
        self._n_fitted, self._record, self._seconds = n_labels, record, defaultdict(float)

    def _select(self, state: State, size: int) -> np.ndarray:
        # Failed rows count as pending, or a region where the oracle fails would be asked forever.
        waiting = np.setdiff1d(state.used, state.labelled)
        pending = take(self.X_pool, waiting) if len(waiting) else None
        X, y = self._labelled(state) if self._n_fitted else (None, np.empty(0))
        if len(np.unique(y, axis=0)) > 1:
            return pick(
                make_rule(self._query, self.X_pool, pending=pending, used=state.used), size
            )[0]
        seed = self._query.random_state
        spread = DistanceKernel(seed).fit(self.X_pool)
        rule = make_rule(spread, self.X_pool, None, X, pending, seed, used=state.used)
        return pick(rule, size)[0]

    def _is_good_enough(self, score: float | None, variance: float | None) -> bool:
        if not self._n_fitted:
            return False
        if score is not None and self._record["test_score"] >= score:
            return True
        return variance is not None and self._record["pool_variance"] <= variance

    def _check_pair(self, X: Rows | None, y: Any, name: str) -> tuple[Rows, np.ndarray] | None:
        if (X is None) != (y is None):
            raise ValueError(f"Pass both X_{name} and y_{name}, or neither.")
        if X is None or not count(X):
            return None
        check_order(X, column_names(self.X_pool), f"X_{name}")
        labels = check_targets(y, count(X), f"y_{name}")
        return sliceable(X), self._store.in_order(labels, column_names(y))

    @contextmanager
    def _timing(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._seconds[name] += time.perf_counter() - start
