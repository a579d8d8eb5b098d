"""A campaign's model: fitted again when the labels change, with a record of each fit."""

import threading
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from sknngp.data.outliers import OutlierWarning
from sknngp.data.rows import Rows, take
from sknngp.data.words import as_categories
from sknngp.estimators.base import BaseRegressor
from sknngp.loop.campaign import State
from sknngp.loop.database import StoreUnavailable
from sknngp.loop.labels import Labels
from sknngp.loop.records import (
    are_alike,
    cross_validated_rmse,
    own_cv_rmse,
    pool_variance,
    scores_on,
)
from sknngp.loop.rehearsal import takes_words
from sknngp.loop.standings import best_record, standings
from sknngp.models.suspects import Suspects
from sknngp.selection import BatchQuery
from sknngp.selection.goals.optimum import Optimum
from sknngp.selection.goals.targets import Targets
from sknngp.selection.strategies import as_goal
from sknngp.selection.unwrap import unwrap

_TIMES = ("select_seconds", "oracle_seconds", "fit_seconds")


class Surrogate:
    """Hold `lock` while the query is in use, since `refit` changes it."""

    def __init__(
        self,
        query: BatchQuery,
        warm_start: bool,
        test: tuple[Rows, Labels] | None,
        scorer: Callable,
    ) -> None:
        self.query, self.warm_start, self.test, self.scorer = query, warm_start, test, scorer
        self.goal, self.lock = as_goal(query.strategy), threading.RLock()
        self.needs_cv_rmse = False
        """Whether to cross-validate a model that has no held-out error of its own."""
        self.record: dict[str, Any] = {}
        self.data: tuple[Rows, np.ndarray] | None = None
        """What the query is fitted on, or None while the labels do not suffice."""
        self._revision = self._n_amendments = 0
        self._outliers = self._outlier_rows = np.empty(0, np.intp)
        self._awaits_probe = False
        self._seconds: dict[str, float] = defaultdict(float)
        self._unsaved: dict[int, dict[str, Any]] = {}

    @property
    def can_rank(self) -> bool:
        """Whether there is a model of labels that differ."""
        return self.data is not None and bool((pd.DataFrame(self.data[1]).nunique() > 1).any())

    def refit(self, state: State) -> bool:
        """Fit the query if the labels have changed and suffice, and say whether it was fitted."""
        if state.revision == self._revision:
            return False
        X, y = state.training()
        estimator = self.query.make_estimator()
        if self.goal is not None and state.n_labels:
            self.goal.check(Targets(y.shape[1], state.targets))
        X = as_categories(X) if takes_words(estimator) else X
        rows = np.arange(len(y))
        if not _takes_gaps(estimator):
            rows = np.flatnonzero(~np.isnan(y).any(axis=1))
            X, y = take(X, rows), y[rows]
        # Weights that have learned a wrong label are no place to start from.
        warm = self.data is not None and state.n_amendments == self._n_amendments
        data = None if np.isnan(y).all(axis=0).any() else (X, y[:, 0] if y.shape[1] == 1 else y)
        if data is not None:
            # The model's own warning has positions among the labels, which nobody sees.
            quiet = warnings.catch_warnings(action="ignore", category=OutlierWarning)
            with self.timing("fit_seconds"), quiet:
                fit = self.query.refit if warm and self._goes_on() else self.query.fit
                fit(X, _named(data[1], state.targets) if self.goal is not None else data[1])
        elif state.n_labels:
            warnings.warn(
                f"There is no model yet, since it needs labels of all of {state.targets}. Until "
                "then batches are spread over the pool, and no stop rule fires.",
                stacklevel=2,
            )
        self.data, self.record = data, {}
        self._revision, self._n_amendments = state.revision, state.n_amendments
        if data is not None:
            self._note_outliers(state, rows, data[1])
        return data is not None

    def describe(self, state: State, unlabelled: Rows, spent: float | None) -> None:
        """Make the record of the fit that has just been made."""
        assert self.data is not None
        record: dict[str, Any] = {"n_labels": state.n_labels}
        if spent is not None:
            record["cost"] = spent
        if isinstance(self.goal, Optimum):
            record |= best_record(self.standings(state))
        if self.test:
            X, labels = self.test
            record |= scores_on(self.query, X, labels.ordered(state.targets), self.scorer)
        record["cv_rmse"] = own_cv_rmse(self.query, self.data[0])
        if self.needs_cv_rmse and np.isnan(record["cv_rmse"]):
            record["cv_rmse"] = cross_validated_rmse(self.query, *self.data)
        record["pool_variance"] = pool_variance(self.query, unlabelled)
        seconds = {name: self._seconds[name] for name in _TIMES}
        self.record = self._unsaved[state.revision] = (
            record | seconds | {"seconds": sum(seconds.values())}
        )
        self._seconds.clear()

    def standings(self, state: State) -> pd.DataFrame:
        """Return the feasible rows of the state that was fitted, best first."""
        assert isinstance(self.goal, Optimum)
        return standings(self.query, self.goal, state, self._outlier_rows)

    def save_records(self, save: Callable[[int, dict[str, Any]], None]) -> None:
        """Store the records. An unwritable store must not keep anyone from predicting."""
        with suppress(StoreUnavailable):
            for revision in list(self._unsaved):
                save(revision, self._unsaved[revision])
                del self._unsaved[revision]

    def meets(self, score: float | None, variance: float | None, rmse: float | None) -> bool:
        """Say whether the model reaches any of the limits that are set."""
        record = self.record
        if self.data is None or not record or self._awaits_probe:
            return False
        if are_alike(np.delete(self.data[1], self._outliers, axis=0)):
            return False
        return bool(
            (score is not None and record["test_score"] >= score)
            or (variance is not None and record["pool_variance"] <= variance)
            or (rmse is not None and record["cv_rmse"] <= rmse)
        )

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        """Add the block's time to the next record."""
        start = time.perf_counter()
        yield
        self._seconds[name] += time.perf_counter() - start

    def _note_outliers(self, state: State, rows: np.ndarray, y: np.ndarray) -> None:
        """Warn of them, and hold the stop rules until a batch has looked beside each lone one.

        `y` are the labels that were fitted, and `rows` their places in the state's training.
        """
        inside = unwrap(self.query)
        if isinstance(model := inside.model, BaseRegressor) and not inside.frozen:
            self._outliers, self._outlier_rows = model.outliers_, rows[model.outliers_]
            recent = (state.labels_since(rows[n]) < self.query.batch_size for n in model.outliers_)
            lone = any(isinstance(doubt, Suspects) and doubt.lone.any() for doubt in model.doubts_)
            self._awaits_probe = lone and any(recent)
            places = [state.place_of(rows[n]) for n in model.outliers_]
            pairs = zip(y[model.outliers_], places, strict=True)
            if named := [f"{label} at {place}" for label, place in pairs]:
                warnings.warn(OutlierWarning.of(named), stacklevel=2)

    def _goes_on(self) -> bool:
        inside = unwrap(self.query)
        if inside.frozen or not isinstance(model := inside.model, BaseRegressor):
            return False
        model.warm_start = self.warm_start or model.warm_start
        return model.warm_start

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, lock=threading.RLock())


def _named(y: np.ndarray, names: list[str]) -> Any:
    """Return the labels with any names, by which a goal may refer to them."""
    if not names:
        return y
    return pd.Series(y, name=names[0]) if y.ndim == 1 else pd.DataFrame(y, columns=names)


def _takes_gaps(estimator: Any) -> bool:
    """Say whether the estimator learns from rows with only some of their targets."""
    while isinstance(estimator, Pipeline):
        estimator = estimator[-1]
    return isinstance(estimator, BaseRegressor) and estimator.takes_missing_targets
