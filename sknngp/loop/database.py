"""Transactions on one SQLite database, with errors that name their cause."""

import os
import sqlite3
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

_LOCK_TIMEOUT_SECONDS = 600
_CAUSES = {
    sqlite3.SQLITE_FULL: "the disk is full",
    sqlite3.SQLITE_IOERR: "the disk is full, over its quota or failing",
    sqlite3.SQLITE_READONLY: "the file or its folder is read-only",
    sqlite3.SQLITE_CANTOPEN: "the file or its folder is read-only, or may not be opened",
    sqlite3.SQLITE_PERM: "access to it is denied",
    sqlite3.SQLITE_BUSY: "another program has kept it locked",
}


class StoreError(ValueError):
    """The label store cannot be used: it is damaged, too new, unwritable, or for another pool."""


class StoreUnavailable(StoreError):
    """The store is sound, but the disk does not let us at it."""


class Database:
    """A file, or with no path a database in memory. That one takes one thread at a time."""

    def __init__(self, path: str | os.PathLike | None) -> None:
        self.path = None if path is None else Path(path).expanduser().resolve()
        self._memory = self._in_memory() if path is None else None

    @property
    def is_blank(self) -> bool:
        """Whether nothing has been written yet."""
        if self.path is None:
            return True
        # On FAT drives, SQLite begins a new file with the one byte "S".
        size = self.path.stat().st_size
        return size == 0 or (size == 1 and self.path.read_bytes() == b"S")

    @contextmanager
    def transaction(
        self, write: bool = False, create: bool = False
    ) -> Iterator[sqlite3.Connection]:
        """Commit if the block ends well, and otherwise change nothing."""
        with self._connection(create) as db, db:
            db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield db

    def in_memory(self) -> "Database":
        """Return a copy whose changes go nowhere."""
        copy = Database(None)
        with self._connection() as source, copy._connection() as target:
            source.backup(target)
        copy.path = self.path
        return copy

    @contextmanager
    def _connection(self, create: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            if self._memory is not None:
                yield self._memory
            elif self.path is not None and (create or self.path.exists()):
                # A connection per transaction is safe across threads and forks.
                with closing(_connect(self.path)) as db:
                    yield db
            else:
                raise StoreUnavailable(f"The label store {self.path} does not exist.")
        except sqlite3.DatabaseError as error:
            cause = _CAUSES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)
            if cause is None:
                raise StoreError(f"The label store {self.path} is damaged: {error}.") from error
            raise StoreUnavailable(
                f"The label store {self.path} cannot be used now: {cause} ({error}). The labels "
                "in it are safe."
            ) from error

    def __getstate__(self) -> dict[str, Any]:
        return {"path": self.path, "image": self._memory and self._memory.serialize()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.path, self._memory = state["path"], None
        if state["image"]:
            self._memory = self._in_memory()
            self._memory.deserialize(state["image"])

    def _in_memory(self) -> sqlite3.Connection:
        """Return a database that lasts as long as this object."""
        db = _connect(":memory:")
        # Not at exit, where another handler may still want to save the labels.
        weakref.finalize(self, db.close).atexit = False
        return db


def _connect(address: str | Path) -> sqlite3.Connection:
    db = sqlite3.connect(
        address, timeout=_LOCK_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
    )
    db.execute("PRAGMA synchronous = EXTRA")
    db.execute("PRAGMA fullfsync = ON")  # On macOS a plain sync leaves data in the drive's cache.
    return db
