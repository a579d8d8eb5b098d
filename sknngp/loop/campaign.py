"""A pool and its store: everything that can happen to a row, with no model."""

import json
import os
import threading
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

import numpy as np

from sknngp.data.containers import concatenate
from sknngp.data.rows import Rows, column_names, count, take
from sknngp.loop.catalogue import Catalogue
from sknngp.loop.initial import replace_initial
from sknngp.loop.labels import Labels, as_array, completes
from sknngp.loop.ledger import Ledger, Row
from sknngp.loop.matching import Ids
from sknngp.loop.store import Draft, Store


class State(NamedTuple):
    """The campaign at one moment. `labelled` has a position for each label, in order of arrival.

    `erred` are the pending rows on which a run's oracle has just failed. Labels have one column
    per target, and the initial rows have no ids.
    """

    pool: Rows
    labelled: np.ndarray
    y: np.ndarray
    pending: np.ndarray
    failed: dict[int, str]
    erred: np.ndarray
    dropped: np.ndarray
    X_initial: Rows | None
    y_initial: np.ndarray
    targets: list[str]
    revision: int
    n_amendments: int

    @property
    def n_labels(self) -> int:
        """The number of labels, initial ones and repeats included."""
        return len(self.y) + len(self.y_initial)

    @property
    def n_targets(self) -> int | None:
        """The number of targets, once a label has shown it."""
        return self.y.shape[1] if self.n_labels else None

    @property
    def waiting(self) -> np.ndarray:
        """The positions that were asked and have no label."""
        return np.union1d(self.pending, np.fromiter(self.failed, np.intp))

    @property
    def used(self) -> np.ndarray:
        """The positions that are not to be asked."""
        return np.unique(np.concatenate([self.labelled, self.waiting, self.dropped]))

    def training(self) -> tuple[Rows, np.ndarray]:
        """Return all the labelled rows, in an order that does not depend on how labels arrived."""
        order = np.argsort(self.labelled, kind="stable")
        X, y = take(self.pool, self.labelled[order]), np.vstack([self.y_initial, self.y[order]])
        if self.X_initial is None:
            return X, y
        return concatenate(self.X_initial, X) if len(order) else self.X_initial, y

    def labels_since(self, row: int) -> int:
        """Return how many labels have arrived after that of a row of `training`."""
        if row < len(self.y_initial):
            return len(self.y)
        arrival = np.argsort(self.labelled, kind="stable")[row - len(self.y_initial)]
        return len(self.y) - 1 - int(arrival)

    def place_of(self, row: int) -> str:
        """Say where a row of `training` comes from."""
        if row < len(self.y_initial):
            return f"initial row {row}"
        return f"position {np.sort(self.labelled)[row - len(self.y_initial)]}"


class Campaign:
    """Each method is one transaction, and may be called from any thread."""

    def __init__(
        self,
        catalogue: Catalogue,
        path: str | os.PathLike | None,
        initial: tuple[Rows, Labels] | None,
        test_labels: Labels | None,
    ) -> None:
        self.catalogue, self._lock = catalogue, threading.RLock()
        self._initial: tuple[list[int], Rows | None] = [], None
        self._inputs: tuple[Rows, Rows] = None, None

        def prepare(draft: Draft) -> None:
            catalogue.open(draft)
            if initial is not None:
                X = catalogue.conformed(initial[0], "X_initial")
                replace_initial(draft, catalogue, X, initial[1])
                self._initial = draft.ledger.initial, catalogue.for_model(X)
            if test_labels is not None:
                test_labels.arranged(draft)

        self._store = Store(path, prepare, catalogue.is_pool)
        self.path = self._store.path
        self._check_nothing_left_out()

    @contextmanager
    def reading(self) -> Iterator[Ledger]:
        """Give the ledger, and keep other threads from changing it."""
        with self._lock:
            self.catalogue.sync(ledger := self._store.read())
            yield ledger

    @contextmanager
    def writing(self) -> Iterator[Draft]:
        """Store all of the block's facts, or none."""
        with self._lock, self._store.writing() as draft:
            self.catalogue.sync(draft.ledger)
            yield draft

    def rows(self, ledger: Ledger) -> dict[int, Row]:
        """Return the pool's touched rows, by position."""
        each = sorted(self.catalogue.numbers.items())
        return {position: ledger.rows[n] for position, n in each if ledger.rows[n].touched}

    def state(self) -> State:
        """Return the campaign as it is now."""
        with self.reading() as ledger:
            rows, catalogue = self.rows(ledger), self.catalogue
            told = sorted((m.arrival, p, m.label) for p, r in rows.items() for m in r.measurements)
            pending = {p: row for p, row in rows.items() if row.state == "pending"}
            initial = [ledger.rows[number] for number in ledger.initial]
            if self._initial[0] != ledger.initial:
                X = catalogue.stored_rows(initial, "Pass X_initial and y_initial again.")
                self._initial = ledger.initial, catalogue.for_model(X)
            if self._inputs[0] is not catalogue.X:
                self._inputs = catalogue.X, catalogue.for_model(catalogue.X)
            return State(
                pool=self._inputs[1],
                labelled=_positions(position for _, position, _ in told),
                y=as_array([label for _, _, label in told], ledger.n_targets),
                pending=_positions(pending),
                failed={p: row.reason or "" for p, row in rows.items() if row.state == "failed"},
                erred=_positions(p for p, row in pending.items() if row.worker and row.reason),
                dropped=_positions(catalogue.dropped),
                X_initial=self._initial[1],
                y_initial=as_array([r.measurements[0].label for r in initial], ledger.n_targets),
                targets=ledger.targets,
                revision=ledger.revision,
                n_amendments=ledger.n_amendments,
            )

    def refresh(self) -> Rows:
        """Return the pool, with any rows that the store has gained."""
        with self.reading():
            return self.catalogue.X

    def tell(
        self, positions: np.ndarray, labels: Labels, kind: Literal["told", "repeated", "corrected"]
    ) -> None:
        """Store labels. One that is merely `told` may not contradict or repeat an earlier one."""
        with self.writing() as draft:
            self._refuse_stale(draft.ledger, positions)
            numbers = self.catalogue.enter(draft, positions)
            rows = [draft.ledger.rows[number] for number in numbers]
            arranged = labels.arranged(draft, kind == "told" and all(r.measurements for r in rows))
            for position, number, row, label in zip(
                positions, numbers, rows, arranged, strict=True
            ):
                if kind == "told" and not completes(label, row):
                    raise ValueError(
                        f"Position {position} already has the label {row.measurements[0].label}. "
                        "Pass replace=True to correct it or repeat=True to add a measurement, or "
                        "call retract to withdraw it."
                    )
                draft.add(number, kind if row.measurements else "told", label)

    def change(
        self, positions: np.ndarray, kind: str, allowed: set[str], value: Any = None
    ) -> None:
        """Add a fact to rows that are in one of the `allowed` states."""
        with self.writing() as draft:
            self._refuse_stale(draft.ledger, positions)
            for position, number in zip(
                positions, self.catalogue.enter(draft, positions), strict=True
            ):
                if (row := draft.ledger.rows[number]).state not in allowed:
                    what = f"is {row.state}"
                    if row.measurements:
                        what = f"already has the label {row.measurements[0].label}"
                    raise ValueError(f"Position {position} {what}, so it cannot be {kind}.")
                draft.add(number, kind, value)

    def add(self, X: Rows, ids: Any = None) -> np.ndarray:
        """Put rows at the end of the pool, unless they were added before, and say where."""
        catalogue = self.catalogue
        X = catalogue.conformed(X, "X")
        if catalogue.id_column in column_names(X):
            ids = X[catalogue.id_column]
        elif catalogue.id_column is not None:
            raise ValueError(f"The new rows need the column of ids, {catalogue.id_column!r}.")
        if (ids is None) != (catalogue.ids is None):
            raise ValueError("Pass ids for the new rows if, and only if, the pool has ids.")
        names = None if ids is None else Ids.checked(ids, count(X))
        with self._lock:
            with self.writing() as draft:
                positions = self.added_before(draft.ledger, X, names)
                new = np.flatnonzero(positions < 0)
                X, names = take(X, new), names and [names[place] for place in new]
                positions[new] = self.describe_added(draft, X, names)
            if len(new):
                catalogue.extend(X, names)
        return positions

    def add_record(self, revision: int, record: dict[str, Any]) -> None:
        """Keep a round's record."""
        with self._lock:
            self._store.add_record(revision, record)

    def history(self) -> list[dict[str, Any]]:
        """Return the rounds' records in order."""
        with self._lock:
            return self._store.history()

    def describe_added(self, draft: Draft, X: Rows, names: list[str] | None = None) -> np.ndarray:
        """Store rows that follow the pool's last, and return their positions."""
        positions = len(self.catalogue) + np.arange(count(X))
        for place, inputs in enumerate(self.catalogue.inputs(X)):
            name = names[place] if names else None
            self.catalogue.describe(draft, "added", int(positions[place]), name, inputs)
        return positions

    def added_before(self, ledger: Ledger, X: Rows, names: list[str] | None = None) -> np.ndarray:
        """Return each row's position, or -1. This lets a script add the same rows at each start."""
        catalogue, inputs = self.catalogue, self.catalogue.inputs(X)
        if names is None or catalogue.ids is None:
            earlier = defaultdict(list)
            for position, number in sorted(catalogue.numbers.items(), reverse=True):
                if (row := ledger.rows[number]).origin == "added":
                    earlier[tuple(json.loads(row.inputs or ""))].append(position)
            return _positions((earlier[tuple(cells)] or [-1]).pop() for cells in inputs)
        positions = _positions(-1 if (p := catalogue.ids.exactly(n)) is None else p for n in names)
        known, tolerance = np.flatnonzero(positions >= 0), catalogue.tolerance()
        for place, cells in zip(
            known, catalogue.inputs(catalogue.X, positions[known]), strict=True
        ):
            if tolerance.first_difference(cells, inputs[place]) is not None:
                raise ValueError(f"The pool already has another row with the id {names[place]!r}.")
        return positions

    def _refuse_stale(self, ledger: Ledger, positions: np.ndarray) -> None:
        """Refuse a position that a pending row had before the pool was reordered."""
        if not self.catalogue.ids:
            return
        rows = self.rows(ledger)
        moved = {r.position: p for p, r in rows.items() if r.state == "pending" and r.position != p}
        for position in sorted(moved.keys() & set(positions.tolist()) - rows.keys()):
            raise ValueError(
                f"The pool has changed since position {position} was asked: that row, "
                f"{rows[moved[position]].id!r}, is now at {moved[position]}. Take the positions "
                "from pending_ or to_frame, or use tell_frame."
            )

    def _check_nothing_left_out(self) -> None:
        state = self.state()
        before = max((record["n_labels"] for record in self.history()), default=0)
        if before > state.n_labels and not state.n_amendments:
            warnings.warn(
                f"This campaign's model once had {before} labels, but the store holds "
                f"{state.n_labels}. Format 1 did not keep X_initial and y_initial: pass them once.",
                stacklevel=4,
            )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())


def _positions(values: Iterable[int]) -> np.ndarray:
    return np.fromiter(values, np.intp)
