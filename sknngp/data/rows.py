"""Rows of any container: counting, slicing, chunking and recognising copies."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from sklearn import get_config
from torch.utils.data import Dataset

from sknngp._sklearn import num_samples, safe_indexing

Rows: TypeAlias = Any
"""An array, list, sparse matrix, frame, dict of arrays or torch data set, with a row per sample."""

RECORD = np.dtype([("key", np.uint64), ("size", np.int64), ("object", object)])
"""A row that is an object, as models hold it; see `objects`."""
# For want of knowing better, a record counts as so many numbers.
_RECORD_VALUES = 2048


def is_records(rows: Rows) -> bool:
    """Say whether these rows are records."""
    return isinstance(dtype := getattr(rows, "dtype", None), np.dtype) and dtype == RECORD


def is_dict(rows: Rows) -> bool:
    """Say whether this is a dict of arrays. One kind of sparse matrix is a dict too."""
    return isinstance(rows, Mapping) and not sparse.issparse(rows)


def is_dataset(rows: Rows) -> bool:
    """Say whether this is a torch data set, whose rows may be read from disk."""
    return isinstance(rows, Dataset)


def count(rows: Rows) -> int:
    """Return the number of rows."""
    if not is_dict(rows):
        return int(num_samples(rows))
    lengths = {
        name: len(values) if hasattr(values, "__len__") else None for name, values in rows.items()
    }
    if len(set(lengths.values())) != 1 or None in lengths.values():
        raise ValueError(
            f"Each entry of a dict of rows needs a value per row; they have {lengths}."
        )
    return int(num_samples(next(iter(rows.values()))))


def width(rows: Rows) -> int:
    """Return the number of values in a row, or 1 if the container does not say."""
    if is_records(rows):
        return _RECORD_VALUES
    return max(1, int(np.prod(getattr(rows, "shape", (0,))[1:])))


def column_names(table: Any) -> list[Any]:
    """Return a frame's column names, or an empty list."""
    return list(getattr(table, "column_names" if _is_arrow(table) else "columns", ()))


def target_names(y: Any) -> list[Any]:
    """Return the names of a frame's columns or of a Series, or an empty list."""
    name = getattr(y, "name", None)
    return column_names(y) or ([name] if isinstance(name, str) and name else [])


def without_arrow(table: Any) -> Any:
    """Return a pyarrow table as a pandas frame, and anything else as it is."""
    return table.to_pandas() if _is_arrow(table) else table


def _is_arrow(table: Any) -> bool:
    return hasattr(type(table), "column_names") and hasattr(table, "to_pandas")


def check_order(table: Any, expected: list[Any], name: str) -> None:
    """Refuse a frame that has the expected columns in another order."""
    if (names := column_names(table)) != expected and set(names) == set(expected):
        raise ValueError(f"The columns of {name} must be in the same order as {expected}.")


def sliceable(rows: Rows) -> Rows:
    """Return the rows in a container that `take` can index, copying only if it must."""
    if sparse.issparse(rows):
        return rows.tocsr()
    if isinstance(rows, list) or is_dict(rows) or is_dataset(rows) or hasattr(rows, "columns"):
        return without_arrow(rows)
    if isinstance(rows, tuple):
        return list(rows)
    return np.asanyarray(rows)


def take(rows: Rows, positions: np.ndarray | slice) -> Rows:
    """Return the rows at these positions, whatever a frame's index says."""
    if is_dict(rows):
        return {name: safe_indexing(values, positions) for name, values in rows.items()}
    if is_dataset(rows):
        return [rows[position] for position in np.arange(len(rows))[positions].tolist()]
    return safe_indexing(rows, positions)


def dense(X: Any) -> np.ndarray:
    """Return checked rows as a new float64 array, laid out the same whatever they came in.

    Records stay records.
    """
    if is_records(X):
        return X[:]
    return np.array(X.toarray() if sparse.issparse(X) else X, dtype=np.float64, order="C")


def slices(n_rows: int, size: int) -> Iterator[slice]:
    """Cut ``range(n_rows)`` into runs of at most `size`."""
    return (slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size))


def thinned(n_rows: int, limit: int) -> slice:
    """Return a slice that takes at most `limit` evenly spaced rows."""
    return slice(None, None, -(-n_rows // limit))


def rows_in_memory(row_bytes: int) -> int:
    """Return how many rows of this size fit in scikit-learn's ``working_memory``."""
    return max(1, int(get_config()["working_memory"] * 2**20) // max(1, row_bytes))


def mix(bits: np.ndarray) -> np.ndarray:
    """Scramble 64-bit integers (the SplitMix64 finaliser)."""
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)


def row_keys(values: np.ndarray) -> np.ndarray:
    """Return one 64-bit key per row of a float array; equal rows get equal keys."""
    if is_records(values):
        return values["key"]
    flat = values.reshape(len(values), int(np.prod(values.shape[1:])))
    salt = mix(np.arange(1, flat.shape[1] + 1, dtype=np.uint64))
    keys = np.empty(len(flat), dtype=np.uint64)
    for part in slices(len(flat), max(1, 2**15 // len(salt))):
        # Adding 0.0 turns -0.0 into 0.0.
        bits = np.add(flat[part], 0.0, dtype=np.float64).view(np.uint64)
        keys[part] = mix(bits ^ salt).sum(axis=1)
    return keys


def labelled_keys(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return one key per row, which is equal only if both the inputs and the labels are."""
    return np.asarray(mix(row_keys(X)) ^ row_keys(y))


def first_of_each(keys: np.ndarray) -> np.ndarray:
    """Return the position at which each key first occurs, in ascending order."""
    return np.sort(np.unique(keys, return_index=True)[1])


def dense_chunks(X: Any) -> Iterator[np.ndarray]:
    """Yield a table's rows as dense arrays, in runs of which several copies fit in memory."""
    size = min(1024, rows_in_memory(32 * X.shape[1]))
    return (dense(X[rows]) for rows in slices(X.shape[0], size))
