"""A campaign as a table, for people and their spreadsheets."""

import json
import math
import os
from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from sknngp.loop.cells import MOST_CELLS
from sknngp.loop.labels import as_array
from sknngp.loop.ledger import Layout, Ledger, Measurement
from sknngp.loop.matching import as_ids
from sknngp.loop.store import read_ledger


class Columns(NamedTuple):
    """The names of the table's columns. Ours get an underscore where an input has the same name."""

    id: str | None
    position: str
    inputs: list[str]
    targets: list[str]
    state: str
    reason: str
    asked_at: str
    told_at: str

    @classmethod
    def of(cls, ledger: Ledger) -> "Columns":
        """Name the columns for this campaign."""
        layout = ledger.layout or Layout([], [0], None)
        width = math.prod(layout.shape)
        inputs = (
            ["digest"] if width > MOST_CELLS else layout.names or [f"x{n}" for n in range(width)]
        )
        taken = {*inputs, layout.id_column}

        def free(name: str) -> str:
            while name in taken:
                name += "_"
            taken.add(name)
            return name

        numbered = [f"target_{n}" for n in range(ledger.n_targets)]
        targets = list(map(free, ledger.targets or (numbered if numbered[1:] else ["target"])))
        rest = map(free, ("state", "reason", "asked_at", "told_at"))
        return cls(layout.id_column, free("position"), inputs, targets, *rest)


def read_store(path: str | os.PathLike) -> pd.DataFrame:
    """Return a label store as a table, with no pool and no model. The file is left as it is.

    Returns
    -------
    frame : pandas.DataFrame
        As from `ActiveLearner.to_frame`. A position is the one that the row had when it was
        last asked or told. A store of format 1 has no inputs and no times.
    """
    ledger = read_ledger(path)
    positions = {n: row.position for n, row in enumerate(ledger.rows) if row.origin != "initial"}
    return frame_of(ledger, positions)


def frame_of(ledger: Ledger, positions: Mapping[int, int]) -> pd.DataFrame:
    """Return a line per label, and one for each other touched row; initial rows come first."""
    touched = [n for n in sorted(positions, key=positions.__getitem__) if ledger.rows[n].touched]
    lines = [
        (positions.get(number), ledger.rows[number], measurement)
        for number in ledger.initial + touched
        for measurement in ledger.rows[number].measurements or [Measurement([], 0, None)]
    ]
    rows, names = [row for _, row, _ in lines], Columns.of(ledger)
    cells = [json.loads(row.inputs or "[]") for row in rows]
    cells = [[each] if isinstance(each, str) else each for each in cells]
    labels = as_array([measurement.label for _, _, measurement in lines], ledger.n_targets)
    front = {names.position: pd.array([position for position, _, _ in lines], dtype="Int64")}
    if names.id is not None and names.id not in names.inputs:
        front = {names.id: as_ids([row.id for row in rows])} | front
    back = {
        names.state: [row.state for row in rows],
        names.reason: [row.reason for row in rows],
        names.asked_at: _times([row.asked_at for row in rows]),
        names.told_at: _times([measurement.time for _, _, measurement in lines]),
    }
    inputs, targets = (
        pd.DataFrame(cells, columns=names.inputs),
        pd.DataFrame(labels, columns=names.targets),
    )
    return pd.concat([pd.DataFrame(front), inputs, targets, pd.DataFrame(back)], axis=1)


def _times(times: list[str | None]) -> pd.Series:
    """Return UTC with no zone attached, since Excel takes none."""
    return pd.to_datetime(pd.Series(times, dtype=object), utc=True).dt.tz_localize(None)
