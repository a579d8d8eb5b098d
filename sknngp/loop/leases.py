"""Telling a live run from a dead one, by a lock that the system frees when its process ends."""

import re
import secrets
import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path


class Lease:
    """An empty file beside the store, locked for as long as one run may have rows in flight.

    SQLite takes the lock, because its locks hold between threads too, and are not inherited by
    forked workers that could outlive the run.
    """

    def __init__(self, store: Path | None) -> None:
        self.worker = secrets.token_hex(8)
        self._path = _path(store, self.worker)
        self._db: sqlite3.Connection | None = None

    def hold(self) -> None:
        """Take the lock, unless we have it."""
        if self._db is None:
            self._db = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
            self._db.execute("PRAGMA journal_mode = OFF")
            self._db.execute("BEGIN EXCLUSIVE")

    def close(self) -> None:
        """Give up the lock."""
        if self._db is not None:
            self._db.close()
            _remove(self._path)


def is_alive(store: Path | None, worker: str) -> bool:
    """Say whether a run holds its lease, and clear away the file of one that has died."""
    if not re.fullmatch("[0-9a-f]+", worker) or not (path := _path(store, worker)).exists():
        return False
    try:
        with closing(sqlite3.connect(path, timeout=0)) as db:
            db.execute("PRAGMA user_version")
    except sqlite3.OperationalError as error:
        # A file that we may not open is another user's, and we cannot know that it is stale.
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY or path.exists()
    _remove(path)
    return False


def _path(store: Path | None, worker: str) -> Path:
    return Path(f"{store or Path(tempfile.gettempdir(), 'sknngp')}-run-{worker}")


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
