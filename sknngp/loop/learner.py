"""A labelling campaign: ask and tell, or run an oracle."""

import os
from collections.abc import Callable
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils import check_scalar
from tqdm.auto import tqdm

from sknngp.data.objects import holds_objects
from sknngp.data.rows import Rows, column_names, count, sliceable
from sknngp.loop.arguments import (
    as_query,
    check_alignment,
    check_limits,
    check_pair,
    check_positions,
)
from sknngp.loop.campaign import Campaign, State
from sknngp.loop.catalogue import Catalogue
from sknngp.loop.chooser import Chooser
from sknngp.loop.claims import Claims
from sknngp.loop.frames import Columns, frame_of
from sknngp.loop.inbox import Inbox
from sknngp.loop.labels import Labels
from sknngp.loop.leases import Lease
from sknngp.loop.object_catalogue import ObjectCatalogue
from sknngp.loop.prices import Prices
from sknngp.loop.run import Run
from sknngp.loop.sheets import Sheet
from sknngp.loop.space import Space
from sknngp.loop.standings import as_frame
from sknngp.loop.surrogate import Surrogate
from sknngp.loop.workers import workers_for
from sknngp.selection import BatchQuery
from sknngp.selection.goals.optimum import Optimum
from sknngp.selection.strategies import check_strategy


class ActiveLearner:
    """Decide which rows to label, keep their labels, and keep a model up to date.

    Parameters
    ----------
    query : BatchQuery, or a Pipeline that ends in one
        The model, the batch size and the strategy. It is cloned.
    X_pool : array-like, memory map or Space
        All the rows that could be labelled, or the region that they are drawn from. For a module
        of your own they may be a dict of arrays, or a list or data set of objects.
    store : path, optional
        An SQLite file to which each label is committed as it arrives, with its row. Opening it
        again resumes the campaign. Without it the labels live in memory only.
    ids : column name or array-like of shape (n_rows,), optional
        A distinct name for each row, which the model never sees. With ids, a campaign resumes
        even if rows of the pool are reordered or dropped.
    cost : array-like of shape (n_rows,), or callable, optional
        What each row costs to label, or a function that takes some rows and returns theirs. A
        `Space` needs a function. Batches then seek the most gain per unit of cost.
    X_initial, y_initial : array-like, optional
        Labelled rows from outside the pool. The store keeps them: passed again they count once,
        and others replace them. For labelled rows of the pool itself, call `tell`.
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
        X_pool: Rows | Space,
        store: str | os.PathLike | None = None,
        ids: Any = None,
        *,
        cost: Any = None,
        X_initial: Rows | None = None,
        y_initial: Any = None,
        X_test: Rows | None = None,
        y_test: Any = None,
        scoring: str | Callable = "r2",
        warm_start: bool = False,
    ) -> None:
        query, scorer = as_query(query), get_scorer(scoring)
        space = X_pool if isinstance(X_pool, Space) else None
        if hasattr(X_pool, "to_delayed"):
            raise TypeError("ActiveLearner takes no Dask pool; use a memory map, or select_batch.")
        if space and ids is not None:
            raise ValueError("A Space takes no ids: its rows are known by their positions.")
        if not space and not count(X_pool):
            raise ValueError("The pool is empty: there are no rows to label.")
        if space and not (cost is None or callable(cost)):
            raise ValueError("With a Space, cost must be a function of the rows.")
        check_strategy(query.strategy, query.n_steps, priced=cost is not None)
        initial, test = (
            check_pair(X_initial, y_initial, "initial"),
            check_pair(X_test, y_test, "test"),
        )
        kind = ObjectCatalogue if holds_objects(X_pool) else Catalogue
        self._catalogue = kind(space.empty() if space else X_pool, ids)
        self._campaign = Campaign(self._catalogue, store, initial, test and test[1])
        test = test and (
            self._catalogue.for_model(self._catalogue.conformed(test[0], "X_test")),
            test[1],
        )
        self._surrogate = Surrogate(query, warm_start, test, scorer)
        self._prices = None if cost is None else Prices(cost, self._campaign, X_pool)
        self._chooser = Chooser(self._campaign, self._surrogate, space, self._prices)
        self._unsaved: dict[int, Labels] = {}

    def ask(self, batch_size: int | None = None) -> np.ndarray:
        """Return the positions to label next, and mark them as pending.

        Retried rows come first. The model is refitted if the labels have changed. Until there
        are two different labels, the batch is spread over the pool. It is short, or empty, when
        rows run out.
        """
        wanted = self._chooser.batch_size if batch_size is None else batch_size
        check_scalar(wanted, "batch_size", Integral, min_val=1)
        claims = self._caught_up()
        retried = claims.take_retried(wanted)
        return np.r_[retried, self._chooser.ask(wanted - len(retried), claims)]

    def tell(self, positions: Any, y: Any, replace: bool = False, repeat: bool = False) -> None:
        """Store labels, in any order and any number; after an error none of them is stored.

        Parameters
        ----------
        positions : int or array-like of shape (n,)
            Positions in `X_pool`, whether asked or not.
        y : float or array-like of shape (n,) or (n, n_targets)
            Targets may come by name, in a frame, a dict or for one row a Series. One that is
            then left out, or NaN, is not measured yet, and a later call may fill it.
        replace : bool, default=False
            Correct earlier labels of these targets. The store keeps the old values on record.
        repeat : bool, default=False
            Add a measurement beside the earlier ones. Repeats show the model the noise.
        """
        if replace and repeat:
            raise ValueError("A label either replaces the old one or repeats it; pass only one.")
        if self._catalogue.id_column in column_names(y):
            raise ValueError("y has the column of ids. To match labels by id, use tell_frame.")
        checked = check_positions(positions, count(self.X_pool), repeat)
        if np.ndim(positions) == 0:
            labels = Labels.of_one(y)
        elif len(checked) or np.size(y):
            labels = Labels.of(y, len(checked))
            check_alignment(y, positions, self._catalogue.indexes())
        else:
            return
        self._campaign.tell(
            checked, labels, "corrected" if replace else "repeated" if repeat else "told"
        )

    def retract(self, positions: Any) -> None:
        """Withdraw the rows' labels, or call off pending rows. They may then be asked again."""
        self._campaign.change(self._positions(positions), "withdrawn", {"labelled", "pending"})

    def mark_failed(self, positions: Any, reason: str = "") -> None:
        """Give up on rows. Selection learns to avoid their like; `tell` still takes them."""
        unlabelled = {"unasked", "pending", "failed", "withdrawn"}
        self._campaign.change(self._positions(positions), "failed", unlabelled, str(reason))

    def retry(self, positions: Any = None) -> np.ndarray:
        """Make failed rows, by default all, pending again, and first in the next `ask` or `run`.

        Returns
        -------
        positions : ndarray
        """
        positions = self._positions(list(self.failed_) if positions is None else positions)
        self._campaign.change(positions, "retried", {"failed"})
        return positions

    def add_candidates(self, X: Rows, ids: Any = None) -> np.ndarray:
        """Put rows at the end of `X_pool`, and in the store, so that they are there on resuming.

        Parameters
        ----------
        X : array-like
            Rows like the pool's. One that was added before keeps its position.
        ids : array-like, optional
            Their names, if the pool's ids are not one of its columns.

        Returns
        -------
        positions : ndarray
        """
        if not count(X):
            return np.empty(0, np.intp)
        rows = self._catalogue.conformed(X, "X")
        self._chooser.check_new(self._catalogue.for_model(rows))
        if self._prices:
            self._prices.of_new(rows)
        return self._campaign.add(X, ids)

    def to_frame(self) -> pd.DataFrame:
        """Return a line for each label, and for each other row that was asked.

        Returns
        -------
        frame : pandas.DataFrame
            Any id, then ``position``, the inputs, the targets, ``state``, ``reason``, and
            ``asked_at`` and ``told_at`` in UTC. An unnamed label's column is ``target``. Initial
            rows come first, and have no position.
        """
        with self._campaign.reading() as ledger:
            return frame_of(ledger, self._catalogue.positions)

    def best(self) -> pd.DataFrame:
        """Return the feasible labelled rows, best first, for the goal `Maximize` or `Minimize`.

        They are ranked by the model's prediction, so one lucky measurement does not win. A row is
        feasible if both its labels and the model keep to the constraints.

        Returns
        -------
        frame : pandas.DataFrame
            As from `to_frame`, with repeats averaged, and two more columns. ``predicted`` is the
            objective by the model. ``outlier`` marks a better label that the model set aside;
            such lines come right after the first.
        """
        if not isinstance(strategy := self._surrogate.query.strategy, Optimum):
            raise ValueError(f"best needs strategy=Maximize() or Minimize(); got {strategy!r}.")
        with self._surrogate.lock:
            ranked = self._surrogate.standings(self._fitted_state())
        with self._campaign.reading() as ledger:
            names = Columns.of(ledger)
            return as_frame(ranked, self.to_frame(), names.position, names.targets)

    def tell_frame(self, frame: Any) -> np.ndarray:
        """Store the labels that a person has filled into the frame of `to_frame`.

        Lines are matched by id, or else by position, in any order. Empty cells stay pending, and
        unchanged labels are skipped. If a label has changed, an id is unknown, a cell holds a word
        or the inputs belong to another row, the error names those lines and nothing is stored.

        Returns
        -------
        positions : ndarray
            The rows that gained a label.
        """
        with self._campaign.writing() as draft:
            return Sheet(frame, draft, self._catalogue).store()

    def run(
        self,
        oracle: Callable,
        n_rounds: int | None = None,
        *,
        max_labels: int | None = None,
        target_score: float | None = None,
        variance_threshold: float | None = None,
        target_rmse: float | None = None,
        max_cost: float | None = None,
        n_jobs: int | None = None,
        executor: Any = None,
        verbose: bool = True,
    ) -> Self:
        """Ask, label and refit until a limit is met or the pool is empty.

        Pending rows that no live run has, as after a crash, make up the first round. A row on
        which the oracle raises or returns NaN is marked failed, with an `OracleWarning`. If a
        whole batch fails, and then five other rows, all stay pending and the error is raised.

        Parameters
        ----------
        oracle : callable
            ``oracle(row) -> label``. The row is an array, a pandas Series (also from a `Space`),
            or a dict if the pool is a polars frame.
        n_rounds : int, optional
            The number of batches in this call.
        max_labels : int, optional
            Stop at this many labels in all, initial and earlier ones included.
        target_score : float, optional
            Stop when ``test_score`` reaches this.
        variance_threshold : float, optional
            Stop when ``pool_variance`` falls to this.
        target_rmse : float, optional
            Stop when ``cv_rmse`` falls to this. It needs no test set.
        max_cost : float, optional
            Stop when no row is left that keeps the total `cost` within this. Earlier labels count,
            as do failed and pending rows.
        n_jobs : int, optional
            The number of oracle calls at once. Without `executor` they go through joblib's active
            backend, and each batch ends before the next is asked.
        executor : concurrent.futures.Executor, optional
            Run the calls on this, and ask for more as its workers come free. If it does not say
            how many workers it has, `n_jobs` or else the batch size stands in.
        verbose : bool, default=True
            Show a progress bar.
        """
        limits = target_score, variance_threshold, target_rmse
        check_limits(
            oracle,
            n_rounds=n_rounds,
            max_labels=max_labels,
            target_score=target_score,
            variance_threshold=variance_threshold,
            target_rmse=target_rmse,
            max_cost=max_cost,
        )
        if target_score is not None and not self._surrogate.test:
            raise ValueError("target_score needs the learner to have X_test and y_test.")
        budget = None
        if max_cost is not None:
            if self._prices is None:
                raise ValueError("max_cost needs the learner to have a cost.")
            budget = self._prices, max_cost
        workers = workers_for(executor, n_jobs, self._chooser.batch_size)
        claims = Claims(self._campaign, Lease(self._campaign.path), max_labels, budget)
        inbox = Inbox(claims, self._unsaved)
        self._surrogate.needs_cv_rmse = target_rmse is not None

        def is_good_enough() -> bool:
            with self._surrogate.lock:
                return limits != (None,) * 3 and self.refit()._surrogate.meets(*limits)

        total = self._chooser.most_labels(n_rounds, max_labels)
        with tqdm(total=total, desc="Labelling", unit="label", disable=not verbose) as bar:
            Run(oracle, workers, self._chooser, inbox, n_rounds, is_good_enough, bar).go()
        return self.refit()

    def refit(self) -> Self:
        """Bring the model and `history_` up to date with the labels; `ask` and `run` do so too."""
        self._chooser.refit()
        return self

    def labels(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a position for each label, and the labels, in order of arrival."""
        state = self._campaign.state()
        return state.labelled, state.y[:, 0] if state.y.shape[1] == 1 else state.y

    def predict(self, X: Rows, **params: Any) -> Any:
        """Predict with a model of all the labels so far. A column of ids is left out."""
        with self._surrogate.lock:
            return self.query_.predict(self._catalogue.for_model(sliceable(X)), **params)

    @property
    def X_pool(self) -> Rows:
        """The rows that positions refer to. With a `Space`, those that were asked so far."""
        return self._campaign.refresh()

    @property
    def query_(self) -> BatchQuery:
        """The query, fitted on all the labels so far. Its ``estimator_`` is the model."""
        self._fitted_state()
        return self._surrogate.query

    @property
    def pending_(self) -> np.ndarray:
        """The positions that were asked, and neither told nor marked failed."""
        return self._campaign.state().pending

    @property
    def failed_(self) -> dict[int, str]:
        """The reason for each failed position."""
        return self._campaign.state().failed

    @property
    def history_(self) -> list[dict[str, Any]]:
        """One record per refit; ``pandas.DataFrame(history_)`` makes a table of them."""
        return [{"round": n, **record} for n, record in enumerate(self._campaign.history())]

    def __repr__(self) -> str:
        state, last = self._campaign.state(), (self.history_ or [{}])[-1]
        n_labelled = len(np.unique(state.labelled)) + len(state.y_initial)
        parts = [
            f"{n_labelled} labelled",
            f"{len(state.pending)} pending",
            f"{len(state.failed)} failed",
        ]
        errors = [
            f"{k} {last[k]:.3g}" for k in ("cv_rmse", "test_rmse") if last.get(k, np.nan) >= 0
        ]
        fit = f"; {', '.join(errors)} at {last['n_labels']} labels" if errors else ""
        return f"<ActiveLearner: {', '.join(parts)}{fit}>"

    def _fitted_state(self) -> State:
        state = self._chooser.refit()
        if self._surrogate.data is None:
            what = "Some target has" if state.n_labels else "There are"
            raise NotFittedError(f"{what} no labels yet to fit on: call ask and tell, or run.")
        return state

    def _positions(self, positions: Any) -> np.ndarray:
        return check_positions(positions, count(self.X_pool))

    def _caught_up(self) -> Claims:
        """Store any answers that a full disk kept out, and return a person's claims."""
        Inbox(claims := Claims(self._campaign), self._unsaved).save()
        return claims
