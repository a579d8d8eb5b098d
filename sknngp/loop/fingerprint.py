"""A digest of a pool's values, by which a label store of format 1 knows its pool."""

import hashlib
from typing import Any

import numpy as np
from scipy import sparse

from sknngp.data.rows import Rows, slices, take

_VALUES_AT_ONCE = 2**20


def fingerprint(pool: Rows, n_rows: int) -> str:
    """Return a SHA-256 of the shape and the values of the first rows, in order.

    The container, the numeric dtype, the index and the column names do not count. A number
    is its little-endian float64, and so is a missing value, as NaN. Any other value stands as
    NaN among the numbers and adds its place and its text to a second digest.
    """
    row_shape = _array(take(pool, slice(0, 1))).shape[1:]
    width = int(np.prod(row_shape))
    numbers, texts = hashlib.sha256(repr((n_rows, *row_shape)).encode()), hashlib.sha256()
    for part in slices(n_rows, max(1, _VALUES_AT_ONCE // max(width, 1))):
        values = _array(take(pool, part)).ravel()
        if values.dtype.kind not in "biuf":
            values = np.array(list(values), dtype=object)
            for place, value in enumerate(values):
                if not isinstance(value, int | float | np.number | np.bool_):
                    values[place] = np.nan
                    if (text := _text(value)) is not None:
                        texts.update(f"{part.start * width + place}:{len(text)}:{text}".encode())
        values = values.astype("<f8") + 0.0
        numbers.update(np.where(np.isnan(values), np.nan, values).astype("<f8").tobytes())
    return hashlib.sha256(numbers.digest() + texts.digest()).hexdigest()


def _array(rows: Rows) -> np.ndarray:
    if sparse.issparse(rows):
        return rows.toarray()
    array = np.asarray(rows)
    # NumPy turns a list that mixes numbers and text into text alone.
    return np.asarray(rows, dtype=object) if array.dtype.kind == "U" else array


def _text(value: Any) -> str | None:
    """Return the value as text, or None if it stands for a gap."""
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
    return None if value is None or type(value).__name__ in ("NAType", "NaTType") else str(value)
