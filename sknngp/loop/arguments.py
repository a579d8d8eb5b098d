"""Checks on what the user passes to a campaign."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import check_scalar

from sknngp.selection import BatchQuery


def as_query(query: Any) -> BatchQuery:
    """Return an unfitted copy, with a Pipeline's transformers moved inside the query."""
    last = query[-1] if isinstance(query, Pipeline) else query
    if not isinstance(last, BatchQuery):
        raise TypeError(f"query must be a BatchQuery, such as BatchQuery(model); got {query!r}.")
    inner = clone(last)
    inner._validate_params()
    if last is not query:
        steps = [*clone(query).steps[:-1], (query.steps[-1][0], inner._template())]
        inner.estimator = Pipeline(steps)
    return inner


def check_positions(positions: Any, n_rows: int) -> np.ndarray:
    """Return distinct positions in a pool of `n_rows`."""
    values = np.atleast_1d(positions)
    if values.ndim != 1 or values.dtype.kind not in "iuf" or (values % 1 != 0).any():
        raise ValueError(f"positions must be whole numbers, as ask returns; got {positions!r}.")
    if len(unknown := values[(values < 0) | (values >= n_rows)]):
        raise ValueError(f"Unknown positions {unknown.tolist()}: the pool has {n_rows} rows.")
    if len(np.unique(values)) < len(values):
        raise ValueError("A position is given twice; a row can have only one label.")
    return values.astype(np.intp)


def check_alignment(y: Any, positions: np.ndarray, n_rows: int) -> None:
    """Refuse labels whose pandas index holds the same positions in another order."""
    if hasattr(y, "iloc") and len(positions) < n_rows:
        index, told = y.index.tolist(), positions.tolist()
        if index not in (told, list(range(len(told)))) and set(index) == set(told):
            raise ValueError(
                "Labels are matched to positions in order, but the index of y has them in "
                "another. Pass y.loc[positions], or y.to_numpy() if the order is right."
            )


def check_limits(oracle: Any, n_rounds: Any, max_labels: Any, score: Any, variance: Any) -> None:
    """Check the arguments of a run."""
    if not callable(oracle):
        raise TypeError(f"oracle must be a function of one row; got {oracle!r}.")
    for name, value, kind, least in [
        ("n_rounds", n_rounds, Integral, 0),
        ("max_labels", max_labels, Integral, 0),
        ("target_score", score, Real, None),
        ("variance_threshold", variance, Real, 0),
    ]:
        if value is not None:
            check_scalar(value, name, kind, min_val=least)
