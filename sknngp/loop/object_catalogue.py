"""A pool whose rows are objects."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from sknngp.data.objects import digest, is_graph, objects_in
from sknngp.data.rows import Rows, count, sliceable, slices, take
from sknngp.loop.catalogue import Catalogue
from sknngp.loop.cells import Inputs, cell
from sknngp.loop.database import StoreError
from sknngp.loop.ledger import Layout, Row
from sknngp.loop.matching import Tolerance
from sknngp.loop.object_text import object_from, text_of

_ROWS_AT_ONCE = 256


class ObjectCatalogue(Catalogue):
    """The store sees each row as one cell of text."""

    def inputs(self, rows: Rows, positions: np.ndarray | None = None) -> list[Inputs]:
        positions = np.arange(count(rows)) if positions is None else positions
        parts = (take(rows, positions[part]) for part in slices(len(positions), _ROWS_AT_ONCE))
        return [text_of(value) for part in parts for value in objects_in(part)]

    def tolerance(self) -> Tolerance:
        return Tolerance(np.zeros(1))

    def conformed(self, rows: Rows, name: str) -> Rows:
        if is_graph(rows):
            raise ValueError(f"{name} must hold several rows; put this graph in a list.")
        return self._like_pool(objects_in(take(sliceable(rows), slice(None))), name)

    def stored_rows(self, rows: list[Row], remedy: str) -> Rows:
        cells = [json.loads(row.inputs or "null") for row in rows]
        if not all(isinstance(each, list) for each in cells):
            raise StoreError(
                "The label store keeps only a digest of rows that are very large, or are objects "
                f"of other classes than dicts, arrays and graphs. {remedy}"
            )
        return self._like_pool([object_from(text) for (text,) in cells], "A stored row")

    def _like_pool(self, values: list[Any], name: str) -> Rows:
        if not isinstance(self.X, Mapping):
            return np.fromiter(values, object) if isinstance(self.X, np.ndarray) else values
        if not all(isinstance(value, Mapping) and set(value) == set(self.X) for value in values):
            raise ValueError(f"{name} must have the pool's entries, {list(self.X)}.")
        return {key: _stacked([value[key] for value in values], own) for key, own in self.X.items()}

    def _layout(self) -> Layout:
        return Layout([], [], None)

    def _difference(
        self, row: Row, position: int, stored: Inputs, now: Inputs, tolerance: Tolerance
    ) -> str | None:
        (value,) = objects_in(take(self.X, np.array([position])))
        # Format 2 also allows the object's own text.
        if stored == [cell(value)] or _same_content(stored, value):
            return None
        return super()._difference(row, position, "stored", "now", tolerance)


def _same_content(stored: Inputs, value: Any) -> bool:
    """Say whether only the types of the row's numbers and arrays have changed."""
    try:
        return (
            bytes.fromhex(stored)
            if isinstance(stored, str)
            else digest(object_from(str(stored[0])))
        ) == digest(value)
    except ValueError:
        return False


def _stacked(values: list[Any], like: Any) -> Any:
    if isinstance(like, list) or len({np.shape(value) for value in values}) > 1:
        return values
    if isinstance(like, torch.Tensor):
        return torch.stack([torch.as_tensor(value, dtype=like.dtype) for value in values])
    return np.array(values, dtype=like.dtype if like.dtype.kind in "biuf" else None)
