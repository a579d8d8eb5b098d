"""Taking back a campaign's table after a person has filled it in."""

import math
import warnings
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from sknngp.data.rows import column_names
from sknngp.loop.catalogue import Catalogue
from sknngp.loop.cells import cell
from sknngp.loop.frames import Columns
from sknngp.loop.ledger import Label, Row
from sknngp.loop.matching import id_text
from sknngp.loop.store import Draft

# Excel keeps 15 significant digits. pandas' quick CSV parser keeps 16 decimals, zeros included.
_UNCHANGED = 1e-12
_MOST_PROBLEMS_SHOWN = 10


class Sheet:
    """A frame whose lines are matched to the pool's rows by id, or else by position."""

    def __init__(self, frame: Any, draft: Draft, catalogue: Catalogue) -> None:
        if not column_names(frame):
            raise TypeError(
                f"tell_frame takes a frame, as from to_frame; got {type(frame).__name__}."
            )
        self.draft, self.catalogue, self.tolerance = draft, catalogue, catalogue.tolerance()
        catalogue.record_layout(draft)
        self.names = names = Columns.of(draft.ledger)
        if isinstance(frame, pd.DataFrame) and frame.index.name in {names.id, names.position} - {
            None
        }:
            frame = frame.reset_index(drop=frame.index.name in frame.columns)
        self.columns = {str(name): list(map(cell, frame[name])) for name in column_names(frame)}
        if names.position not in self.columns and names.id not in self.columns:
            wanted = " or ".join(repr(name) for name in (names.id, names.position) if name)
            raise ValueError(f"The frame needs the column {wanted}; it has {list(self.columns)}.")
        self.n_seen: Counter[tuple[int, int, float]] = Counter()
        self.n_lines, self.targets = len(frame), self._targets()

    def store(self) -> np.ndarray:
        """Store the labels that are new, and return their positions. Any bad line refuses all."""
        told, problems = [], []
        for index in range(self.n_lines):
            line = {name: values[index] for name, values in self.columns.items()}
            try:
                told += self._store_line(line)
            except ValueError as error:
                problems.append(f"{self._name(line, index)}: {error}")
        if problems:
            shown, n_more = problems[:_MOST_PROBLEMS_SHOWN], len(problems) - _MOST_PROBLEMS_SHOWN
            more = [f"and {n_more} more."] if n_more > 0 else []
            raise ValueError("\n  ".join(["Nothing was stored.", *shown, *more]))
        if not told and (
            unread := [
                n for n in self._their_columns() if n not in self.targets and self._holds_numbers(n)
            ]
        ):
            warnings.warn(
                f"The frame has no new label in {self.targets}. Its columns {unread} hold numbers, "
                "but were taken for notes.",
                stacklevel=3,
            )
        return np.array(list(dict.fromkeys(told)), dtype=np.intp)

    def _targets(self) -> list[str]:
        """Return the columns of labels. Before any label, a person's own may replace "target"."""
        targets, theirs = self.names.targets, self._their_columns()
        lacking = [name for name in targets if name not in self.columns]
        numbers = list(filter(self._holds_numbers, theirs))
        if lacking and numbers and not self.draft.ledger.n_targets:
            own = [name for name in theirs if name in numbers or set(self.columns[name]) == {None}]
            self.draft.add(None, "targets", own)
            return own
        if lacking and len(targets) == 1 and "target" in theirs:
            return ["target"]  # The sheet was made before the target had a name.
        if lacking == targets or (lacking and numbers):
            raise ValueError(f"The frame lacks the columns of labels {lacking}; it has {theirs}.")
        return targets

    def _their_columns(self) -> list[str]:
        names = self.names
        ours = {"index", names.id, names.position, *names.inputs, *names[-4:], *names.targets}
        return [n for n in self.columns if n not in ours and not n.startswith("Unnamed: ")]

    def _holds_numbers(self, name: str) -> bool:
        return bool(pd.to_numeric(pd.Series(self.columns[name]), errors="coerce").notna().any())

    def _store_line(self, line: dict[str, Any]) -> list[int]:
        label = [_number(line.get(name), name) for name in self.targets]
        if set(label) == {None}:
            return []
        if (position := self._position(line)) is None:
            self._check_initial(label)
            return []
        self._check_inputs(line, position)
        (number,) = self.catalogue.enter(self.draft, np.array([position]))
        if set(news := self._news(label, self.draft.ledger.rows[number])) == {None}:
            return []
        self.draft.add(number, "told", news)
        return [position]

    def _position(self, line: dict[str, Any]) -> int | None:
        """Return the line's position, or None if it can only be an initial row."""
        name, place = id_text(line.get(self.names.id or "")), line.get(self.names.position)
        ledger, ids = self.draft.ledger, self.catalogue.ids
        if name and place is None and name in {ledger.rows[n].id for n in ledger.initial}:
            return None
        if name and ids:
            # Once they have been read as numbers, 1.1 and 1.10 can be told apart by position only.
            alike = [] if isinstance(line[self.names.id or ""], str) else ids.alike(name)
            if len(alike) > 1 and place not in alike:
                raise ValueError("as a number, this id fits several rows. Read the ids as text.")
            if (position := place if len(alike) > 1 else ids.find(name)) is None:
                raise ValueError("no row has this id.")
            return int(position)
        if place is None:
            return None
        if _number(place, self.names.position) not in range(len(self.catalogue)):
            raise ValueError(f"the pool has no such position; it has {len(self.catalogue)} rows.")
        return int(float(place))

    def _check_initial(self, label: Label) -> None:
        ledger = self.draft.ledger
        stored = (ledger.padded(ledger.rows[n].measurements[0].label) for n in ledger.initial)
        if not any(all(map(_unchanged, label, old)) for old in stored):
            raise ValueError(
                "it is not in the pool, and no initial row has this label. Change those through "
                "y_initial, and add new rows with add_candidates."
            )

    def _check_inputs(self, line: dict[str, Any], position: int) -> None:
        """Inputs that do not fit the position show that only some of the columns were sorted."""
        (stored,) = self.catalogue.inputs(self.catalogue.X, np.array([position]))
        if isinstance(stored, str):
            return
        pairs = zip(self.names.inputs, stored, strict=True)
        now = [old if line.get(name) is None else line[name] for name, old in pairs]
        if (column := self.tolerance.first_difference(stored, now)) is not None:
            raise ValueError(
                f"{self.names.inputs[column]!r} is {now[column]!r}, but the pool has "
                f"{stored[column]!r}. If the label does belong to the pool's row, drop that column."
            )

    def _news(self, label: Label, row: Row) -> Label:
        """Return the values that the row lacks."""
        padded, news = self.draft.ledger.padded, list(label)
        for target, (name, value) in enumerate(zip(self.targets, label, strict=True)):
            earlier = [v for m in row.measurements if (v := padded(m.label)[target]) is not None]
            same = [old for old in earlier if _unchanged(value, old)]
            if value is not None and same and len(earlier) > 1:  # Each repeat has one line.
                self.n_seen[key := (row.position, target, same[0])] += 1
                same = same[self.n_seen[key] - 1 :]
            if value is None or same:
                news[target] = None
            elif earlier:
                raise ValueError(
                    f"{name!r} has changed from {' and '.join(map(repr, earlier))} to {value!r}. "
                    "To correct it or add a measurement, call tell with replace or repeat."
                )
            elif any(_unchanged(value, padded(old)[target]) for old in row.withdrawn):
                raise ValueError(f"the label {value!r} was withdrawn. To bring it back, call tell.")
        return news

    def _name(self, line: dict[str, Any], index: int) -> str:
        for column in (self.names.id, self.names.position):
            if column and (value := id_text(line.get(column))):
                return f"{column} {value}"
        return f"line {index + 1}"


def _unchanged(value: float | None, old: float | None) -> bool:
    return value is None or (old is not None and math.isclose(value, old, rel_tol=_UNCHANGED))


def _number(value: Any, name: str) -> float | None:
    """Return a cell's number, or None if it is empty. One word makes a whole column text."""
    if value is None or not str(value).strip():
        return None
    if not np.isfinite(pd.to_numeric(str(value), errors="coerce")):
        raise ValueError(f"{name!r} holds {value!r}, which is not a finite number.")
    return float(value)
