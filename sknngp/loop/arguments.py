"""Checks on what the user passes to a campaign."""

from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import check_scalar

from sknngp.data.checks import check_targets
from sknngp.data.containers import check_same_order
from sknngp.data.rows import Rows, count
from sknngp.loop.labels import Labels
from sknngp.selection import BatchQuery


def as_query(query: Any) -> BatchQuery:
    """Return an unfitted copy, with a Pipeline's transformers moved inside the query."""
    last = query[-1] if isinstance(query, Pipeline) else query
    if not isinstance(last, BatchQuery):
        raise TypeError(f"query must be a BatchQuery, such as BatchQuery(model); got {query!r}.")
    inner = clone(last)
    estimator = inner.make_estimator()
    if last is not query:
        steps = [*clone(query).steps[:-1], (query.steps[-1][0], estimator)]
        inner.estimator = Pipeline(steps)
    return inner


def check_positions(positions: Any, n_rows: int, repeats: bool = False) -> np.ndarray:
    """Return positions in a pool of `n_rows`; distinct ones, unless they may be `repeats`."""
    values = np.atleast_1d(positions)
    if values.ndim != 1 or values.dtype.kind not in "iuf" or (values % 1 != 0).any():
        raise ValueError(
            f"positions must be whole numbers, as ask returns; got {positions!r}. For ids, use "
            "tell_frame."
        )
    if len(unknown := values[(values < 0) | (values >= n_rows)]):
        raise ValueError(f"Unknown positions {unknown.tolist()}: the pool has {n_rows} rows.")
    if not repeats and len(np.unique(values)) < len(values):
        raise ValueError("A position is given twice. Several labels of one row need repeat=True.")
    return values.astype(np.intp)


def check_alignment(y: Any, given: Any, indexes: list[pd.Index]) -> None:
    """Refuse labels that their pandas index would put on other rows than the positions do.

    `indexes` are the ways in which the pool's rows are named: its own index, and its ids.
    """
    if not isinstance(y, pd.Series | pd.DataFrame):
        return
    index, positions = y.index, np.atleast_1d(given).astype(np.intp)
    names = [each[positions] for each in indexes]
    # Two columns of one frame belong together.
    if any(map(index.equals, [*names, given.index] if isinstance(given, pd.Series) else names)):
        return
    is_default = index.equals(pd.RangeIndex(len(index)))
    reordered = any(set(index) == set(each) for each in [*names, positions])
    in_pool = [index.isin(each) for each in indexes]
    elsewhere = any(found.all() if index.dtype.kind in "iu" else found.any() for found in in_pool)
    if index.equals(pd.Index(positions)):
        wrong = elsewhere
    else:
        wrong = reordered or (elsewhere and not is_default)
    if wrong:
        raise ValueError(
            "Labels are matched to positions in order, but the index of y names other rows of the "
            "pool, or the same ones in another order. To go by the index, pass "
            "X_pool.index.get_indexer(y.index) as the positions, or use tell_frame. If the order "
            "is right, pass y.to_numpy()."
        )


def check_limits(oracle: Any, **limits: Any) -> None:
    """Check the arguments of a run."""
    if not callable(oracle):
        raise TypeError(f"oracle must be a function of one row; got {oracle!r}.")
    for name, value in limits.items():
        if value is not None:
            kind = Integral if name in ("n_rounds", "max_labels") else Real
            check_scalar(value, name, kind, min_val=None if name == "target_score" else 0)


def check_pair(X: Rows | None, y: Any, name: str) -> tuple[Rows, Labels] | None:
    """Return rows with their labels, or None if there are none."""
    if (X is None) != (y is None):
        raise ValueError(f"Pass both X_{name} and y_{name}, or neither.")
    if X is None or not count(X):
        return None
    check_same_order(X, y, f"X_{name} and y_{name}")
    if name == "test":
        check_targets(y, count(X), "y_test")
    return X, Labels.of(y, count(X), f"y_{name}")
