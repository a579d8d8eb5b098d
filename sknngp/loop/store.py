"""The label store: one SQLite file. docs/store.md describes the format."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"nnGP")
_LOCK_TIMEOUT_SECONDS = 600
_SCHEMA = (
    "CREATE TABLE pool (fingerprint TEXT NOT NULL, n_rows INTEGER NOT NULL, targets TEXT)",
    """CREATE TABLE asked (
        position INTEGER PRIMARY KEY,
        failure TEXT
    )""",
    """CREATE TABLE labels (
        arrival INTEGER PRIMARY KEY,
        position INTEGER NOT NULL UNIQUE,
        label TEXT NOT NULL,
        checksum TEXT NOT NULL
    )""",
    "CREATE TABLE history (n_labels INTEGER PRIMARY KEY, record TEXT NOT NULL)",
)


class StoreError(ValueError):
    """The label store cannot be used: it is damaged, too new, or for another pool."""


class LabelMismatch(ValueError):
    """A label has other targets than the earlier ones."""


class State(NamedTuple):
    """The campaign at one moment. `y` has shape (n_labels,) or (n_labels, n_targets)."""

    labelled: np.ndarray
    y: np.ndarray
    pending: np.ndarray
    failed: dict[int, str]

    @property
    def used(self) -> np.ndarray:
        """The positions that are not to be asked again."""
        return np.concatenate([self.labelled, self.pending, np.fromiter(self.failed, np.intp)])


class Store:
    """Which rows were asked, and their labels. Each method is one transaction.

    With no path, the database is in memory.
    """

    def __init__(self, path: str | os.PathLike | None, fingerprint: str, n_rows: int) -> None:
        self.path = None if path is None else Path(path).expanduser().absolute()
        self._memory = _connect(":memory:") if path is None else None
        if self.path is not None and not self.path.parent.is_dir():
            raise FileNotFoundError(f"The store's folder {self.path.parent} does not exist.")
        with self._transaction(write=True, create=True) as db:
            if self.path is None or not self.path.stat().st_size:
                for statement in _SCHEMA:
                    db.execute(statement)
                db.execute("INSERT INTO pool VALUES (?, ?, NULL)", (fingerprint, n_rows))
                db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            self._check(db, fingerprint, n_rows)

    def state(self) -> State:
        """Return the labels in order of arrival, and the rows that have none yet."""
        with self._transaction() as db:
            return self._state(db)

    def reserve(self, positions: np.ndarray) -> bool:
        """Mark rows as pending, unless another process has taken one of them meanwhile."""
        with self._transaction(write=True) as db:
            if np.isin(positions, self._state(db).used).any():
                return False
            db.executemany("INSERT INTO asked VALUES (?, NULL)", zip(positions.tolist()))
            return True

    def in_order(self, y: np.ndarray, names: list[Any]) -> np.ndarray:
        """Return labels with these names for their targets, in the store's order of targets."""
        with self._transaction(write=True) as db:
            return _in_order(db, y, names)

    def add_labels(
        self, positions: np.ndarray, y: np.ndarray, names: list[Any], repeat_ok: bool = False
    ) -> None:
        """Add all the labels or none. With `repeat_ok`, one that is there already is no error."""
        with self._transaction(write=True) as db:
            y = _in_order(db, y, names)
            for position, label in zip(
                positions.tolist(), map(json.dumps, y.tolist()), strict=True
            ):
                earlier = _label_at(db, position)
                if earlier is None:
                    db.execute(
                        "INSERT INTO labels VALUES (NULL, ?, ?, ?)",
                        (position, label, _checksum(position, label)),
                    )
                    db.execute("DELETE FROM asked WHERE position = ?", (position,))
                elif not (repeat_ok and earlier == label):
                    raise ValueError(f"Position {position} already has the label {earlier}.")

    def add_failures(self, positions: np.ndarray, reasons: Sequence[str]) -> None:
        """Mark all the rows as failed, or none."""
        with self._transaction(write=True) as db:
            for position, reason in zip(positions.tolist(), reasons, strict=True):
                if (label := _label_at(db, position)) is not None:
                    raise ValueError(f"Position {position} already has the label {label}.")
                db.execute("INSERT OR REPLACE INTO asked VALUES (?, ?)", (position, reason))

    def add_record(self, record: dict[str, Any]) -> None:
        """Keep a round's record, unless there is one with as many labels."""
        with self._transaction(write=True) as db:
            row = (record["n_labels"], json.dumps(record))
            db.execute("INSERT OR IGNORE INTO history VALUES (?, ?)", row)

    def history(self) -> list[dict[str, Any]]:
        """Return the rounds' records in order."""
        with self._transaction() as db:
            rows = db.execute("SELECT record FROM history ORDER BY n_labels")
            return [json.loads(record) for (record,) in rows]

    @contextmanager
    def _transaction(
        self, write: bool = False, create: bool = False
    ) -> Iterator[sqlite3.Connection]:
        try:
            with self._connection(create) as db, db:
                db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield db
        except sqlite3.DatabaseError as error:
            raise StoreError(
                f"The label store {self.path} is damaged or cannot be used: {error}."
            ) from error

    @contextmanager
    def _connection(self, create: bool) -> Iterator[sqlite3.Connection]:
        if self.path is None:
            yield cast(sqlite3.Connection, self._memory)
        else:
            # A connection per transaction is safe across threads and forks.
            with closing(_connect(f"{self.path.as_uri()}?mode={'rwc' if create else 'rw'}")) as db:
                yield db

    def _check(self, db: sqlite3.Connection, fingerprint: str, n_rows: int) -> None:
        application, version = _header(db)
        if application != _APPLICATION_ID:
            raise StoreError(f"{self.path} is damaged, or is not a label store.")
        if version > FORMAT_VERSION:
            raise StoreError(
                f"The label store {self.path} has format version {version}, newer than the "
                f"{FORMAT_VERSION} that this sknngp reads. Upgrade sknngp."
            )
        if (verdict := db.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(verdict)
        if db.execute("SELECT fingerprint, n_rows FROM pool").fetchall() != [(fingerprint, n_rows)]:
            raise StoreError(
                f"The label store {self.path} belongs to a different pool. Pass the same rows in "
                "the same order, or use a new path."
            )
        self._state(db)

    @staticmethod
    def _state(db: sqlite3.Connection) -> State:
        rows = db.execute(
            "SELECT arrival, position, label, checksum FROM labels ORDER BY 1"
        ).fetchall()
        for number, (arrival, position, label, checksum) in enumerate(rows, 1):
            if arrival != number or checksum != _checksum(position, label):
                raise sqlite3.DatabaseError(f"label number {number} is missing or altered")
        y = np.array([json.loads(row[2]) for row in rows], dtype=float)
        asked = db.execute("SELECT position, failure FROM asked ORDER BY position").fetchall()
        return State(
            labelled=np.array([row[1] for row in rows], dtype=np.intp),
            y=y[:, 0] if y.shape[1:] == (1,) else y,
            pending=np.array([p for p, failure in asked if failure is None], dtype=np.intp),
            failed={p: failure for p, failure in asked if failure is not None},
        )

    def __getstate__(self) -> dict[str, Any]:
        return {"path": self.path, "image": self._memory and self._memory.serialize()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.path, self._memory = state["path"], None
        if state["image"]:
            self._memory = _connect(":memory:")
            self._memory.deserialize(state["image"])


def _connect(address: str) -> sqlite3.Connection:
    db = sqlite3.connect(
        address, _LOCK_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False, uri=True
    )
    db.execute("PRAGMA synchronous = EXTRA")
    return db


def _header(db: sqlite3.Connection) -> list[int]:
    return [db.execute(f"PRAGMA {key}").fetchone()[0] for key in ("application_id", "user_version")]


def _in_order(db: sqlite3.Connection, y: np.ndarray, names: list[Any]) -> np.ndarray:
    """The first names of several targets to arrive fix their order."""
    first = db.execute("SELECT label FROM labels LIMIT 1").fetchone()
    if first and (width := len(json.loads(first[0]))) != y.shape[1]:
        raise LabelMismatch(f"Each label so far has {width} values; got {y.shape[1]}.")
    if len(names := list(map(str, names))) < 2 or len(set(names)) < len(names):
        return y
    db.execute("UPDATE pool SET targets = ? WHERE targets IS NULL", (json.dumps(names),))
    known = json.loads(db.execute("SELECT targets FROM pool").fetchone()[0])
    if set(names) != set(known):
        raise LabelMismatch(f"The targets so far are {known}; got {names}.")
    return y[:, [names.index(name) for name in known]]


def _label_at(db: sqlite3.Connection, position: int) -> str | None:
    row = db.execute("SELECT label FROM labels WHERE position = ?", (position,)).fetchone()
    return row[0] if row else None


def _checksum(position: int, label: str) -> str:
    """SQLite checks its own structure, but not the values in it."""
    return hashlib.sha256(f"{position}:{label}".encode()).hexdigest()[:16]
