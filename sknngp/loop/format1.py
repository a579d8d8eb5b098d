"""Stores of format 1, which knew rows by their position in one exact pool."""

import hashlib
import json
import sqlite3
from collections.abc import Iterator

from sknngp.loop.ledger import Fact


def pool_of(db: sqlite3.Connection) -> tuple[str, int]:
    """Return the fingerprint of the store's pool, and its number of rows."""
    if len(rows := db.execute("SELECT fingerprint, n_rows FROM pool").fetchall()) != 1:
        raise sqlite3.DatabaseError("its record of the pool is missing")
    return rows[0]


def facts_of(db: sqlite3.Connection) -> Iterator[Fact]:
    """Yield what the store holds as facts. They have no times, and the rows have no inputs."""
    for (targets,) in db.execute("SELECT targets FROM pool WHERE targets IS NOT NULL").fetchall():
        yield Fact(None, None, "targets", targets)
    events = []
    labels = db.execute("SELECT arrival, position, label, checksum FROM labels ORDER BY 1")
    for number, (arrival, position, label, checksum) in enumerate(labels, 1):
        expected = hashlib.sha256(f"{position}:{label}".encode()).hexdigest()[:16]
        if (arrival, checksum) != (number, expected):
            raise sqlite3.DatabaseError(f"label number {number} is missing or altered")
        events.append((position, "told", label))
    for position, failure in db.execute("SELECT position, failure FROM asked ORDER BY 1"):
        events.append((position, "asked" if failure is None else "failed", json.dumps(failure)))
    for row, (position, kind, value) in enumerate(events):
        yield Fact(
            None, row, "row", json.dumps({"origin": "pool", "position": position, "id": None})
        )
        yield Fact(None, row, kind, value)


def clear(db: sqlite3.Connection) -> None:
    """Drop the tables that facts replace. Each label was one revision, so the history stays."""
    for table in ("pool", "asked", "labels"):
        db.execute(f"DROP TABLE {table}")
    db.execute("ALTER TABLE history RENAME COLUMN n_labels TO revision")
