"""Rows of any container: counting, slicing, chunking and recognising copies."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from sklearn import get_config

from sknngp._sklearn import num_samples, safe_indexing

Rows: TypeAlias = Any
"""An array, list, sparse matrix, or pandas or polars frame, with one row per sample."""


def count(rows: Rows) -> int:
    """Return the number of rows."""
    return int(num_samples(rows))


def width(rows: Rows) -> int:
    """Return the number of values in a row, or 1 if the container does not say."""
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
    if isinstance(rows, list) or hasattr(rows, "columns"):
        return without_arrow(rows)
    return np.asanyarray(rows)


def take(rows: Rows, positions: np.ndarray | slice) -> Rows:
    """Return the rows at these positions, whatever a frame's index says."""
    return safe_indexing(rows, positions)


def dense(X: Any) -> np.ndarray:
    """Return checked rows as a new float64 array, laid out the same whatever they came in."""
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
    flat = values.reshape(len(values), int(np.prod(values.shape[1:])))
    salt = mix(np.arange(1, flat.shape[1] + 1, dtype=np.uint64))
    keys = np.empty(len(flat), dtype=np.uint64)
    for part in slices(len(flat), max(1, 2**15 // len(salt))):
        # Adding 0.0 turns -0.0 into 0.0.
        bits = np.add(flat[part], 0.0, dtype=np.float64).view(np.uint64)
        keys[part] = mix(bits ^ salt).sum(axis=1)
    return keys
