"""When two rows, or two ids, are the same after a trip through text, Excel or float32."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Any, Self

import numpy as np
import pandas as pd

from sknngp.data.rows import Rows, count, thinned
from sknngp.loop.cells import Cells, Inputs, cell, inputs_of

TOLERANCE = 1e-5
# Rounding moves a value at most half way to its neighbour, and a shift moves it all the way.
_SHIFT = 0.75
_SAMPLE_ROWS = 256
# pandas reads these words as gaps.
_READ_AS_GAPS = {"", "NA", "N/A", "n/a", "NaN", "nan", "None", "NULL", "null"}


@dataclass(frozen=True)
class Tolerance:
    """A number may be off by `TOLERANCE` times its own size, or its column's `typical` size."""

    typical: np.ndarray

    @classmethod
    def of(cls, rows: Rows) -> Self:
        """Take the median size of each column."""
        some = np.arange(count(rows))[thinned(max(count(rows), 1), _SAMPLE_ROWS)]
        sample = [_numbers(cells) for cells in inputs_of(rows, some) if isinstance(cells, list)]
        if not sample:
            return cls(np.zeros(1))
        return cls(np.ma.median(np.ma.masked_invalid(np.abs(sample)), axis=0).filled(0))

    def first_difference(self, stored: Inputs, now: Inputs) -> int | None:
        """Return the first column that really differs, if any. A gap may have been filled."""
        if isinstance(stored, str) or isinstance(now, str):
            return None if stored == now else 0
        old, new = _numbers(stored), _numbers(now)
        with np.errstate(invalid="ignore"):
            close = np.abs(new - old) / np.fmax(np.abs(old), self.typical + 1e-300) <= TOLERANCE
        for column in np.flatnonzero(~close).tolist():
            was, value = stored[column], now[column]
            if not (was is None or was == value or (value is None and was in _READ_AS_GAPS)):
                return int(column)
        return None


def is_shifted(stored: Cells, now: Cells, neighbours: Iterable[Inputs]) -> bool:
    """Say whether a row has moved about as far as to a row beside it, as in a fine sweep."""
    new = _numbers(now)
    with np.errstate(invalid="ignore"):
        moved = np.abs(new - _numbers(stored))
        steps = [np.abs(new - _numbers(cells)) for cells in neighbours if isinstance(cells, list)]
    return any((step > 0).any() and (moved >= _SHIFT * step)[step > 0].all() for step in steps)


def fills_gap(stored: Inputs, now: Inputs) -> bool:
    """Say whether the row now has a value that the store lacks."""
    if isinstance(stored, str) or isinstance(now, str):
        return False
    return any(old is None and new is not None for old, new in zip(stored, now, strict=True))


def id_text(value: Any) -> str | None:
    """Return an id as text. 7 and 7.0 are one id."""
    value = cell(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return None if value is None else str(value).strip()


def as_ids(names: Sequence[str | None]) -> pd.Series:
    """Return whole numbers if that is what all the ids are, as far as Excel can hold them."""
    whole = all(n is None or (n.isdecimal() and len(n) <= 15 and n == str(int(n))) for n in names)
    return pd.Series([n and int(n) for n in names], dtype="Int64") if whole else pd.Series(names)


class Ids:
    """One distinct name for each row of a pool."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._positions: dict[str, int] = {}
        self._by_number: dict[Decimal, list[int]] = {}

    @staticmethod
    def checked(values: Iterable[Any], n_rows: int) -> list[str]:
        """Return the ids of `n_rows` rows as text."""
        names: dict[str, int] = {}
        for position, value in enumerate(values):
            if not (name := id_text(value)):
                raise ValueError(f"The row at position {position} has no id.")
            if names.setdefault(name, position) != position:
                raise ValueError(f"ids must be distinct, but {name!r} is given twice.")
        if len(names) != n_rows:
            raise ValueError(f"There are {len(names)} ids for {n_rows} rows.")
        return list(names)

    def extend(self, names: list[str]) -> None:
        """Name the next rows."""
        for position, name in enumerate(names, len(self.names)):
            self._positions[name] = position
            if (number := _decimal(name)) is not None:
                self._by_number.setdefault(number, []).append(position)
        self.names += names

    def exactly(self, name: str) -> int | None:
        """Return the position of this id, if the pool has it."""
        return self._positions.get(name)

    def find(self, name: str) -> int | None:
        """Return the position of this id, even if a spreadsheet has made 7 of 007."""
        found = [self._positions[name]] if name in self._positions else self.alike(name)
        return found[0] if len(found) == 1 else None

    def alike(self, name: str) -> list[int]:
        """Return the positions of the ids that are the same number as this one."""
        return [] if (number := _decimal(name)) is None else self._by_number.get(number, [])


def _decimal(name: str) -> Decimal | None:
    with suppress(InvalidOperation):
        if (number := Decimal(name)).is_finite():
            return number
    return None


def _numbers(cells: Cells) -> np.ndarray:
    """Return the cells as numbers, with NaN for gaps and words."""
    with suppress(ValueError):
        return np.array(cells, dtype=float)
    return np.array([_number(value) for value in cells])


def _number(value: Any) -> float:
    with suppress(TypeError, ValueError):
        return float(value)
    return np.nan
