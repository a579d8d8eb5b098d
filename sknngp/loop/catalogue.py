"""The pool, and where the store's rows stand in it."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from sknngp.data.containers import check_same_order, concatenate, like, select
from sknngp.data.rows import Rows, column_names, count, sliceable, slices
from sknngp.loop.cells import MOST_CELLS, Inputs, inputs_of, row_shape, rows_from
from sknngp.loop.database import StoreError
from sknngp.loop.fingerprint import fingerprint
from sknngp.loop.ledger import Layout, Ledger, Row
from sknngp.loop.matching import Ids, Tolerance, as_ids, fills_gap, is_shifted
from sknngp.loop.store import Draft

_ROWS_AT_ONCE = 256


class Catalogue:
    """The pool `X`, which only grows, and its map to the store's row numbers.

    A stored row that the pool lacks is put at its end, if it was added or has an id. `dropped`
    holds the positions of those that the user took out of the pool.
    """

    def __init__(self, X: Rows, ids: Any) -> None:
        self.X, self.id_column = sliceable(X), None
        self.ids: Ids | None = None
        self._index = X.index if isinstance(X, pd.Series) else None
        self.dropped: set[int] = set()
        self.positions: dict[int, int] = {}
        self.numbers: dict[int, int] = {}
        self._ledger, self._n_located, self._n_committed = Ledger(), 0, 0
        self._stored_columns: list[Any] = []
        if ids is not None:
            self._use_ids(ids)

    def __len__(self) -> int:
        return count(self.X)

    def is_pool(self, digest: str, n_rows: int) -> bool:
        """Say whether the pool begins with the one that a format 1 store describes."""
        pools = [self.X] if self.id_column is None else [self.X, self.for_model(self.X)]
        return n_rows <= len(self) and any(fingerprint(pool, n_rows) == digest for pool in pools)

    def open(self, draft: Draft) -> None:
        """Check the pool against the store, and record any ids and values that the store lacks."""
        ledger, self._n_committed = draft.ledger, 0
        self._take_layout(ledger.layout)
        news = self.sync(ledger)
        if ledger.rows:
            self.record_layout(draft)
        for number, inputs in news.items():
            draft.add(number, "inputs", inputs)
        for number, position in self.positions.items() if self.ids else ():
            if ledger.rows[number].id is None:
                self._record_place(draft, number, ledger.rows[number].origin, position)

    def sync(self, ledger: Ledger) -> dict[int, Inputs]:
        """Find the rows that are new in the ledger, and return inputs that say more than its."""
        if ledger is not self._ledger:  # A transaction failed, and its new rows are no more.
            self.positions = {n: p for n, p in self.positions.items() if n < self._n_committed}
            self.numbers = {position: number for number, position in self.positions.items()}
            self._ledger, self._n_located = ledger, self._n_committed
        self._n_committed = self._n_located
        if self._n_located == len(ledger.rows):
            return {}
        self._check_shape(ledger.layout)
        new = dict(enumerate(ledger.rows[self._n_located :], self._n_located))
        places = {n: self._place(row) for n, row in new.items() if row.origin != "initial"}
        found = {number: place for number, place in places.items() if place is not None}
        news = self._compare(new, found)
        self._restore({number: new[number] for number in places if number not in found}, found)
        for number, position in found.items():
            self.positions[number], self.numbers[position] = position, number
        self._n_located = self._n_committed = len(ledger.rows)
        return news

    def enter(self, draft: Draft, positions: np.ndarray) -> list[int]:
        """Return the store's numbers for these rows, and describe those that are new to it."""
        new = np.array(sorted(set(positions.tolist()) - self.numbers.keys()), dtype=np.intp)
        for position, inputs in zip(new.tolist(), self.inputs(self.X, new), strict=True):
            name = self.ids.names[position] if self.ids else None
            number = self.describe(draft, "pool", position, name, inputs)
            self.positions[number], self.numbers[position] = position, number
        self._n_located = len(draft.ledger.rows)
        numbers = [self.numbers[position] for position in positions.tolist()]
        for number in numbers:
            if (row := draft.ledger.rows[number]).position != self.positions[number]:
                self._record_place(draft, number, row.origin, self.positions[number])
        return numbers

    def describe(
        self, draft: Draft, origin: str, position: int, name: str | None, inputs: Inputs
    ) -> int:
        """Store a new row, and return its number."""
        self.record_layout(draft)
        number = len(draft.ledger.rows)
        draft.add(number, "row", {"origin": origin, "position": position, "id": name})
        draft.add(number, "inputs", inputs)
        return number

    def record_layout(self, draft: Draft) -> None:
        """Store the columns' names and shape, and the name of the ids, if those are news."""
        stored = draft.ledger.layout
        if stored is None or (self.ids and stored.id_column is None):
            layout = stored or self._layout()
            name = "id" if self.id_column is None else str(self.id_column)
            draft.add(None, "layout", layout._asdict() | {"id_column": name if self.ids else None})

    def extend(self, rows: Rows, names: list[str] | None) -> None:
        """Put rows, in a container like the pool's, at its end."""
        self.X = concatenate(self.X, rows)
        if self.ids and names is not None:
            self.ids.extend(names)

    def indexes(self) -> list[pd.Index]:
        """Return the ways in which pandas labels could name the pool's rows."""
        found = [self.X.index] if isinstance(self.X, pd.DataFrame) else []
        if self._index is not None and not found:
            found.append(self._index.append(pd.RangeIndex(len(self._index), len(self))))
        if self.ids:
            found.append(pd.Index(as_ids(self.ids.names)))
        return found

    def inputs(self, rows: Rows, positions: np.ndarray | None = None) -> list[Inputs]:
        """Return what the store keeps of rows that are like the pool's."""
        return list(inputs_of(self._stored_part(rows), positions))

    def tolerance(self) -> Tolerance:
        """Return how far the inputs of one row may differ."""
        return Tolerance.of(self._stored_part(self.X))

    def for_model(self, rows: Rows) -> Rows:
        """Return rows without their ids, and with named columns in the pool's order."""
        wanted = [name for name in column_names(self.X) if name != self.id_column]
        given = [name for name in column_names(rows) if name != self.id_column]
        return select(rows, wanted if set(given) == set(wanted) else given) if given else rows

    def conformed(self, rows: Rows, name: str) -> Rows:
        """Return more rows like the pool's. Unless they have a column of ids, it is left out."""
        rows = sliceable(rows)
        pool = self.X if self.id_column in column_names(rows) else self.for_model(self.X)
        wanted, given = column_names(pool), column_names(rows)
        if wanted and given and set(given) != set(wanted):
            raise ValueError(f"{name} has the columns {given}, but the pool has {wanted}.")
        if row_shape(rows) != row_shape(pool):
            raise ValueError(
                f"A row of {name} has shape {tuple(row_shape(rows))}, but one of the pool has "
                f"{tuple(row_shape(pool))}."
            )
        return like(rows, pool)

    def stored_rows(self, rows: list[Row], remedy: str) -> Rows:
        """Return rows from the store alone, like the pool's."""
        cells = [json.loads(row.inputs or "null") for row in rows]
        if not all(isinstance(each, list) for each in cells):
            raise StoreError(
                f"The label store keeps only a digest of rows with over {MOST_CELLS:,} values. "
                f"{remedy}"
            )
        columns = column_names(self.X)
        if self.id_column is not None and self.id_column not in self._stored_columns:
            for each, row in zip(cells, rows, strict=True):
                each.insert(columns.index(self.id_column), row.id)
        return rows_from(cells, self.X)

    def _use_ids(self, ids: Any) -> None:
        if np.ndim(ids) == 0:
            if ids not in column_names(self.X):
                raise ValueError(
                    f"ids={ids!r} is not one of the pool's columns; an index goes in as "
                    "ids=pool.index."
                )
            self.id_column, ids = ids, self.X[ids]
        check_same_order(self.X, ids, "X_pool and ids")
        self.ids = Ids()
        self.ids.extend(Ids.checked(ids, len(self)))

    def _take_layout(self, stored: Layout | None) -> None:
        """Put named columns in the store's order, so that the model sees what it saw before."""
        columns = {str(name): name for name in column_names(self.X)}
        if (
            stored is not None
            and not self.ids
            and stored.id_column in columns.keys() - stored.names
        ):
            self._use_ids(columns[stored.id_column])
        self._stored_columns = [name for name in columns.values() if name != self.id_column]
        if stored is not None and stored.names:
            rest = [name for text, name in columns.items() if text not in stored.names]
            if set(stored.names) <= columns.keys() and rest in ([], [self.id_column]):
                order = self._stored_columns = [columns[text] for text in stored.names]
                if order != [name for name in columns.values() if name not in rest]:
                    self.X = select(self.X, rest + order)

    def _stored_part(self, rows: Rows) -> Rows:
        present = column_names(rows)
        if self.id_column in self._stored_columns and self.id_column not in present:
            raise ValueError(f"The rows need the column {self.id_column!r}, as the pool has it.")
        return select(rows, self._stored_columns) if present else rows

    def _layout(self) -> Layout:
        rows = self._stored_part(self.X)
        return Layout(list(map(str, column_names(rows))), row_shape(rows), None)

    def _check_shape(self, stored: Layout | None) -> None:
        own = self._layout()
        if stored is not None and stored.shape != own.shape:
            what = "columns" if stored.names and own.names else "shape"
            was, now = (each.names if what == "columns" else each.shape for each in (stored, own))
            raise _different(f"its rows have the {what} {was}, and this pool's have {now}.")

    def _place(self, row: Row) -> int | None:
        if self.ids and row.id is not None:
            return self.ids.find(row.id)
        return row.position if row.position < len(self) else None

    def _compare(self, rows: dict[int, Row], found: dict[int, int]) -> dict[int, Inputs]:
        """Refuse a row in use that differs, and take such a candidate out of `found`."""
        numbers, tolerance, news = sorted(found, key=found.__getitem__), None, {}
        positions = np.array([found[number] for number in numbers], dtype=np.intp)
        for number, now in zip(numbers, self._each(positions), strict=True):
            row = rows[number]
            stored = json.loads(row.inputs or "null")
            if stored is not None and stored != now:
                tolerance = tolerance or self.tolerance()
                difference = self._difference(row, found[number], stored, now, tolerance)
                if difference and row.state not in ("unasked", "withdrawn"):
                    raise _different(difference)
                if difference and row.id is None and row.origin == "added":
                    del found[number]
                    continue
                if difference:
                    stored = None
            if stored is None or (stored != now and fills_gap(stored, now)):
                news[number] = now
        return news

    def _each(self, positions: np.ndarray) -> Iterator[Inputs]:
        """Yield the inputs of the pool's rows, without holding them all at once."""
        for part in slices(len(positions), _ROWS_AT_ONCE):
            yield from self.inputs(self.X, positions[part])

    def _difference(
        self, row: Row, position: int, stored: Inputs, now: Inputs, tolerance: Tolerance
    ) -> str | None:
        by_id = self.ids and row.id is not None
        which = f"the row {row.id!r}" if by_id else f"the row at position {position}"
        advice = " To correct a row's inputs, retract it first."
        if not by_id:
            advice += (
                " If rows have moved, pass ids." if row.id else " Only with ids may rows move."
            )
        column = tolerance.first_difference(stored, now)
        if isinstance(stored, str) or isinstance(now, str):
            return f"{which} has other values than it had.{advice}"
        if column is not None:
            name = self._stored_columns[column] if self._stored_columns else column
            return (
                f"{which} had {stored[column]!r} in column {name!r}, not {now[column]!r}.{advice}"
            )
        beside = np.array([p for p in (position - 1, position + 1) if 0 <= p < len(self)], np.intp)
        if not by_id and is_shifted(stored, now, self.inputs(self.X, beside)):
            return f"{which} has shifted by as much as the step to the next row.{advice}"
        return None

    def _restore(self, lacking: dict[int, Row], found: dict[int, int]) -> None:
        """Put the rows that the pool lacks at its end."""
        # A candidate that is too large to copy, and was never asked, is simply gone.
        kept = {n: r for n, r in lacking.items() if r.touched or (r.inputs or "").startswith("[")}
        places = dict(zip(kept, range(len(self), len(self) + len(kept)), strict=True))
        for number, row in kept.items():
            in_place = row.origin == "added" and (not row.touched or row.position == places[number])
            if not (row.id is not None if self.ids else in_place):
                raise _different(
                    f"it has a row at position {row.position}, and this pool has {len(self)} "
                    "rows. Rows may be dropped only if the campaign has ids."
                )
        if kept:
            rows = self.stored_rows(list(kept.values()), "The pool must hold all of those.")
            self.extend(rows, [str(row.id) for row in kept.values()])
            self.dropped |= {places[n] for n, row in kept.items() if row.origin == "pool"}
            found |= places

    def _record_place(self, draft: Draft, number: int, origin: str, position: int) -> None:
        name = self.ids.names[position] if self.ids else draft.ledger.rows[number].id
        draft.add(number, "row", {"origin": origin, "position": position, "id": name})


def _different(how: str) -> StoreError:
    return StoreError(f"The label store belongs to a different pool: {how}")
