"""Rows as the store keeps them: flat lists of plain values, or digests of those."""

import hashlib
import json
import math
from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from sknngp.data.containers import flat_table, like
from sknngp.data.rows import Rows, count, slices, take

Cells: TypeAlias = list[bool | int | float | str | None]
Inputs: TypeAlias = Cells | str
"""A row's cells, or their digest if there are more than `MOST_CELLS`."""

MOST_CELLS = 20_000
_CELLS_AT_ONCE = 2**20


def row_shape(rows: Rows) -> list[int]:
    """Return the shape of one row."""
    if hasattr(rows, "shape"):
        return list(rows.shape[1:])
    return list(np.asarray(rows[:1], dtype=object).shape[1:])


def inputs_of(rows: Rows, positions: np.ndarray | None = None) -> Iterator[Inputs]:
    """Yield the inputs of the rows at these positions, or of all."""
    positions = np.arange(count(rows)) if positions is None else positions
    width = math.prod(row_shape(rows))
    for part in slices(len(positions), max(1, _CELLS_AT_ONCE // max(width, 1))):
        table = flat_table(take(rows, positions[part]))
        if width > MOST_CELLS:
            yield from map(_digest, table)
        elif table.dtype.kind in "biuf":
            yield from np.where(np.isnan(table), None, table).tolist()  # type: ignore[call-overload]
        else:
            yield from ([cell(value) for value in row] for row in table)


def rows_from(cells: list[Cells], pool: Rows) -> Rows:
    """Return stored rows in a container like the pool's."""
    table = np.array(cells, dtype=object).reshape(len(cells), *row_shape(pool))
    if isinstance(pool, list) or hasattr(pool, "columns"):
        return like(table.tolist(), pool)
    return like(table.astype(float) if pool.dtype.kind in "biuf" else table, pool)


def cell(value: Any) -> bool | int | float | str | None:
    """Return a number, a truth value, text, or None for a gap."""
    if pd.isna(value) is True:
        return None
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    if isinstance(value, str):
        return str(value)
    # Midnight is dropped, as it is when dates are written to text.
    text = str(pd.Timestamp(value) if isinstance(value, np.datetime64) else value)
    return text.removesuffix(" 00:00:00")


def _digest(row: np.ndarray) -> str:
    """Numbers count as float32, so that a pool which was cast to that stays the same pool."""
    words = {}
    if row.dtype.kind not in "biuf":
        cells = [cell(value) for value in row]
        words = {place: value for place, value in enumerate(cells) if isinstance(value, str)}
        row = np.array([None if isinstance(value, str) else value for value in cells], dtype=float)
    with np.errstate(over="ignore"):
        numbers = np.where(np.isnan(row), np.nan, row + 0.0).astype("<f4")
    return hashlib.sha256(numbers.tobytes() + json.dumps(words).encode()).hexdigest()
