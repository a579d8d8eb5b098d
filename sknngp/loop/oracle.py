"""Calling an oracle on a batch, and storing each label as it arrives."""

import copy
import pickle
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from sknngp.data.checks import refuse_non_numbers, split_names
from sknngp.data.rows import Rows, take
from sknngp.loop.store import LabelMismatch, Store


class OracleWarning(UserWarning):
    """The oracle failed on some rows, which will not be asked again."""


def label_batch(
    oracle: Callable,
    pool: Rows,
    positions: np.ndarray,
    store: Store,
    n_jobs: int | None,
    bar: tqdm,
    tolerate_all: bool,
) -> bool:
    """Label the rows, mark those that fail, and say whether any succeeded.

    If all fail, the fault is likely the oracle's and not theirs: they stay pending and the
    first error is raised, unless `tolerate_all`.
    """
    calls = (delayed(_call)(oracle, int(p), _row(pool, p)) for p in positions)
    errors: dict[int, Exception] = {}
    parallel = Parallel(n_jobs, return_as="generator_unordered", batch_size=1)
    for position, result in parallel(calls):
        if isinstance(result, _Failure):
            errors[position] = result.error
            continue
        label, names = result
        try:
            store.add_labels(np.array([position]), label[None], names, repeat_ok=True)
            bar.update()
        except LabelMismatch as mismatch:  # The values stay in the reason for the failure.
            errors[position] = ValueError(f"The oracle returned {label.tolist()}. {mismatch}")
    if not errors:
        return True
    position, error = next(iter(errors.items()))
    if len(errors) == len(positions) and not tolerate_all:
        error.add_note(
            f"The oracle failed on the whole batch; its {len(errors)} rows stay pending."
        )
        raise error
    store.add_failures(np.array(list(errors)), [repr(error) for error in errors.values()])
    warnings.warn(
        f"The oracle failed on positions {sorted(errors)}, which will not be asked again. "
        f"At {position}: {error!r}",
        OracleWarning,
        stacklevel=3,
    )
    return len(errors) < len(positions)


class _Failure:
    """An oracle's error, on its way back from a worker."""

    def __init__(self, error: Exception) -> None:
        self.error = error

    def __reduce__(self) -> tuple:
        # An error that cannot be rebuilt from its pickle would break the pool of workers, and
        # lose the labels that the others are working on.
        try:
            error = pickle.loads(pickle.dumps(self.error))
        except Exception:
            error = RuntimeError(repr(self.error))
        return _Failure, (error,)


def _call(oracle: Callable, position: int, row: Any) -> tuple[int, Any]:
    try:
        answer, names = split_names(oracle(row))
        refuse_non_numbers(answer, "The oracle's answer")
        label: np.ndarray = np.ma.filled(np.ma.asarray(answer, dtype=float), np.nan).ravel()
        if not label.size or not np.isfinite(label).all():
            raise ValueError(f"The oracle returned {answer!r}; a label must be finite, not NaN.")
    except Exception as error:
        return position, _Failure(error)
    return position, (label, names)


def _row(pool: Rows, position: int) -> Any:
    """Return a copy of one row: an array, a pandas Series, or a dict from a polars frame."""
    rows = take(pool, np.array([position]))
    if hasattr(rows, "iloc"):
        # Without this, a frame of integer and float columns gives a row of floats.
        return (rows if rows.dtypes.nunique() == 1 else rows.astype(object)).iloc[0]
    if hasattr(rows, "row"):
        return rows.row(0, named=True)
    return rows.toarray()[0] if sparse.issparse(rows) else copy.deepcopy(rows[0])
