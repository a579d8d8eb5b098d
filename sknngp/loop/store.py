"""The label store: facts that are only ever added to. docs/store.md describes the format."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sknngp.loop import format1
from sknngp.loop.database import Database, StoreError, StoreUnavailable
from sknngp.loop.ledger import Fact, Ledger

FORMAT_VERSION = 2
_APPLICATION_ID = int.from_bytes(b"nnGP")
_FACTS = """CREATE TABLE facts (
    number INTEGER PRIMARY KEY,
    time TEXT,
    row INTEGER,
    kind TEXT NOT NULL,
    value TEXT NOT NULL,
    checksum TEXT NOT NULL
)"""
_HISTORY = "CREATE TABLE history (revision INTEGER PRIMARY KEY, record TEXT NOT NULL)"


@dataclass(frozen=True)
class Draft:
    """A transaction under way. Its `ledger` shows each fact as soon as it is added."""

    db: sqlite3.Connection
    ledger: Ledger

    def add(self, row: int | None, kind: str, value: Any = None) -> None:
        """Add a fact about a row, or with None about the campaign."""
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        self.add_fact(Fact(now, row, kind, json.dumps(value, separators=(",", ":"))))

    def add_fact(self, fact: Fact) -> None:
        """Add a fact that has its own time."""
        self.ledger.apply(fact)
        entry = (self.ledger.n_facts, *fact)
        self.db.execute("INSERT INTO facts VALUES (?, ?, ?, ?, ?, ?)", (*entry, _checksum(*entry)))


class Store:
    """The facts on disk, or with no path in memory, and their ledger. One thread at a time.

    `prepare` runs in the transaction that opens, creates or migrates the store. `is_pool` says
    whether a format 1 store's fingerprint and number of rows are those of the pool at hand.
    A store that cannot be written is read as it is now, and refuses changes.
    """

    def __init__(
        self,
        path: str | os.PathLike | None,
        prepare: Callable[[Draft], None],
        is_pool: Callable[[str, int], bool],
    ) -> None:
        self._database, self._refusal = Database(path), ""
        self.path = self._database.path
        self._ledger = Ledger()
        if self.path is not None and not self.path.parent.is_dir():
            raise FileNotFoundError(f"The store's folder {self.path.parent} does not exist.")
        try:
            self._open(prepare, is_pool)
        except StoreUnavailable as error:
            if self.path is None or not self.path.is_file() or self._database.is_blank:
                raise
            self._database = self._database.in_memory()
            self._open(prepare, is_pool)
            self._refusal = f"{error} Open it again when that is mended."

    def read(self) -> Ledger:
        """Return the ledger, brought up to date. Later calls change it."""
        with self._transaction() as draft:
            return draft.ledger

    @contextmanager
    def writing(self) -> Iterator[Draft]:
        """Store all of the block's facts, or none."""
        if self._refusal:
            raise StoreUnavailable(self._refusal)
        with self._transaction(write=True) as draft:
            yield draft

    def add_record(self, revision: int, record: dict[str, Any]) -> None:
        """Keep a round's record, unless there is one of the same labels."""
        with self.writing() as draft:
            entry = (revision, json.dumps(record))
            draft.db.execute("INSERT OR IGNORE INTO history VALUES (?, ?)", entry)

    def history(self) -> list[dict[str, Any]]:
        """Return the rounds' records in order."""
        with self._database.transaction() as db:
            rows = db.execute("SELECT record FROM history ORDER BY revision")
            return [json.loads(record) for (record,) in rows]

    @contextmanager
    def _transaction(self, write: bool = False) -> Iterator[Draft]:
        # The ledger is put back only if it matches the disk. Otherwise it is read anew.
        ledger, self._ledger, on_disk = self._ledger, Ledger(), None
        try:
            with self._database.transaction(write) as db:
                _catch_up(db, ledger)
                on_disk = ledger.n_facts
                yield Draft(db, ledger)
            on_disk = ledger.n_facts
        finally:
            if ledger.n_facts == on_disk:
                self._ledger = ledger

    def _open(self, prepare: Callable[[Draft], None], is_pool: Callable[[str, int], bool]) -> None:
        with self._database.transaction(write=True, create=True) as db:
            draft = Draft(db, Ledger())
            if self._database.is_blank:
                db.execute(_HISTORY)
                _begin_format(db)
            elif _version(db, self.path) == 1:
                if not is_pool(*format1.pool_of(db)):
                    raise StoreError(
                        f"The label store {self.path} has format 1 and belongs to a different "
                        "pool. Open it once with exactly its original pool; after that, rounding "
                        "does no harm. read_store gives its labels without a pool."
                    )
                facts = list(format1.facts_of(db))
                format1.clear(db)
                _begin_format(db)
                for fact in facts:
                    draft.add_fact(fact)
            _catch_up(db, draft.ledger)
            prepare(draft)
        self._ledger = draft.ledger


def read_ledger(path: str | os.PathLike) -> Ledger:
    """Return what a store of any format holds, and leave it as it is."""
    database, ledger = Database(path), Ledger()
    if database.is_blank:
        return ledger
    with database.transaction() as db:
        if _version(db, database.path) > 1:
            _catch_up(db, ledger)
        else:
            for fact in format1.facts_of(db):
                ledger.apply(fact)
    return ledger


def _begin_format(db: sqlite3.Connection) -> None:
    db.execute(_FACTS)
    db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
    db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _version(db: sqlite3.Connection, path: os.PathLike | None) -> int:
    """Return the format of a sound store that we can read."""
    application, version, verdict = (
        db.execute(f"PRAGMA {key}").fetchone()[0]
        for key in ("application_id", "user_version", "integrity_check(1)")
    )
    if application != _APPLICATION_ID:
        raise StoreError(f"{path} is damaged, or is not a label store.")
    if version > FORMAT_VERSION:
        raise StoreError(
            f"The label store {path} has format version {version}, newer than the "
            f"{FORMAT_VERSION} that this sknngp reads. Upgrade sknngp."
        )
    if verdict != "ok":
        raise sqlite3.DatabaseError(verdict)
    return int(version)


def _catch_up(db: sqlite3.Connection, ledger: Ledger) -> None:
    if (db.execute("SELECT max(number) FROM facts").fetchone()[0] or 0) < ledger.n_facts:
        raise sqlite3.DatabaseError("it has lost facts since it was opened")
    query = "SELECT * FROM facts WHERE number > ? ORDER BY number"
    for number, *fact, checksum in db.execute(query, (ledger.n_facts,)):
        if number != ledger.n_facts + 1 or checksum != _checksum(number, *fact):
            raise sqlite3.DatabaseError(f"fact number {ledger.n_facts + 1} is missing or altered")
        ledger.apply(Fact(*fact))


def _checksum(*columns: Any) -> str:
    """SQLite checks its own structure, but not the values in it."""
    text = ":".join("" if column is None else str(column) for column in columns)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
