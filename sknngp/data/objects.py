"""Rows that are no table: dicts of arrays, graphs, or any objects that a function can collate.

Inside a model each is a *record*: the object, its size, and a key that is equal for its copies.
"""

import copy
import hashlib
import sys
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Number
from typing import Any

import joblib
import numpy as np
import pandas as pd
import torch

from sknngp.data.rows import RECORD, Rows, count, is_dataset, is_dict, is_records, sliceable, take

_DEEPEST = 8
# A summary has this many places for a row's arrays, by their names.
_PLACES = 11


@dataclass(frozen=True)
class Records:
    """The user's rows, which become an array of records a slice at a time."""

    rows: Rows
    dtype = RECORD

    @classmethod
    def of(cls, X: Rows) -> "Records":
        """Refuse what has no rows."""
        if isinstance(X, pd.DataFrame):
            X = X.to_dict("records")
        if isinstance(X, str) or is_graph(X):
            raise ValueError(f"X must hold several rows; put this {type(X).__name__} in a list.")
        if not count(X):
            raise ValueError("X has no rows.")
        return cls(X if isinstance(X, torch.Tensor) else sliceable(X))

    @property
    def shape(self) -> tuple[int]:
        """The number of rows."""
        return (count(self.rows),)

    def __getitem__(self, positions: slice | np.ndarray) -> np.ndarray:
        if is_records(self.rows):
            return self.rows[positions]
        return _records(objects_in(take(self.rows, positions)))

    def copied(self) -> np.ndarray:
        """Return all the records, with objects that the user can no longer change."""
        return _records([_copied(value) for value in objects_in(take(self.rows, slice(None)))])


def holds_objects(X: Rows) -> bool:
    """Say whether these rows cannot be one array of numbers or words."""
    if is_dict(X) or is_dataset(X) or is_records(X):
        return True
    if not isinstance(X, list | tuple | pd.Series | np.ndarray) or getattr(X, "ndim", 1) != 1:
        return False
    if isinstance(first := next(iter(X), None), np.ndarray | torch.Tensor | list | tuple):
        return len({_length(row) for row in X}) > 1
    return not (pd.api.types.is_scalar(first) or isinstance(first, pd.Series))


def is_graph(value: Any) -> bool:
    """Say whether this is a graph, or a batch of them, of PyTorch Geometric."""
    module = sys.modules.get("torch_geometric.data")
    return module is not None and isinstance(value, module.Data | module.HeteroData)


def objects_in(rows: Rows) -> list[Any]:
    """Return each row by itself; that of a dict of arrays is a dict."""
    if is_dict(rows):
        return [dict(zip(rows, values, strict=True)) for values in zip(*rows.values(), strict=True)]
    return list(rows["object"] if is_records(rows) else rows)


def leaves(value: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yield each array and each other plain part of an object, with the way to it."""
    if isinstance(value, torch.Tensor):
        value = as_array(value)
    parts = None if depth == _DEEPEST else _parts(value)
    if parts is None:
        yield path, np.asarray(value) if isinstance(value, Number | np.generic) else value
    for name, part in parts or ():
        yield from leaves(part, f"{path}/{name}", depth + 1)


def graph_parts(graph: Any) -> dict[Any, Any]:
    """Return a graph's attributes, except for its label, which it may gain or lose at any time."""
    return {name: part for name, part in graph.to_dict().items() if name != "y"}


def as_array(tensor: torch.Tensor) -> np.ndarray:
    """Return a tensor's values, whatever its layout and device."""
    tensor = tensor.detach().cpu().to_dense()
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()


def digest(value: Any) -> bytes:
    """Return a SHA-256 of an object's content, the same in any process.

    Fractions count as float32, and whole numbers as int64.
    """
    return _digest(leaves(value))


def gaps_in(value: Any) -> list[str]:
    """Return the names of an object's arrays that hold NaN or infinity."""
    arrays = [pair for pair in leaves(value) if isinstance(pair[1], np.ndarray)]
    return [p.strip("/") for p, a in arrays if a.dtype.kind == "f" and not np.isfinite(a).all()]


def _digest(parts: Iterable[tuple[str, Any]]) -> bytes:
    total = hashlib.sha256()
    for path, leaf in parts:
        if isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biuf":
            with np.errstate(over="ignore"):
                numbers = (
                    leaf.astype("<f4") + np.float32(0)
                    if leaf.dtype.kind == "f"
                    else leaf.astype("<i8")
                )
            total.update(f"{path}{leaf.shape}".encode() + numbers.tobytes())
        else:
            text = str(leaf) if isinstance(leaf, str | None) else joblib.hash(leaf)
            total.update(f"{path}:{text}".encode())
    return total.digest()


def summaries(X: np.ndarray) -> np.ndarray:
    """Return numbers that are close for like rows: the size, mean and std of each one's arrays.

    Rows that are numbers already are returned as they are.
    """
    if not is_records(X):
        return X
    table = np.zeros((len(X), _PLACES, 3))
    for line, value in zip(table, X["object"], strict=True):
        for path, leaf in leaves(value):
            if isinstance(leaf, str):
                leaf = np.frombuffer(leaf.encode(), np.uint8)
            if isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biuf" and leaf.size:
                numbers = np.nan_to_num(leaf.astype(float), posinf=0, neginf=0)
                line[zlib.crc32(path.encode()) % _PLACES] += (
                    leaf.size,
                    numbers.mean(),
                    numbers.std(),
                )
    # The last column keeps different rows apart, such as two orders of the same letters.
    return np.column_stack([np.arcsinh(table.reshape(len(X), 3 * _PLACES)), X["key"] / 2**64])


def _size(leaf: Any) -> int:
    return leaf.size if isinstance(leaf, np.ndarray) else len(leaf) if isinstance(leaf, str) else 1


def _length(row: Any) -> Any:
    return (
        tuple(row.shape)
        if hasattr(row, "shape")
        else (len(row),)
        if hasattr(row, "__len__")
        else ()
    )


def _records(values: list[Any]) -> np.ndarray:
    records = np.empty(len(values), RECORD)
    each = [list(leaves(value)) for value in values]
    records["key"] = np.frombuffer(b"".join(_digest(parts)[:8] for parts in each), "<u8")
    records["size"] = [sum(_size(leaf) for _, leaf in parts) for parts in each]
    records["object"] = np.fromiter(values, object, len(values))
    return records


def _parts(value: Any) -> list[tuple[Any, Any]] | None:
    """Return the named parts of a container, or None if the value is a leaf."""
    if isinstance(value, np.ndarray | Number | np.generic | str | None):
        return None
    if isinstance(value, list | tuple):
        numbers = all(isinstance(each, Number) for each in value)
        return [("", np.array(value))] if numbers else list(enumerate(value))
    if is_graph(value):
        value = graph_parts(value)
    elif hasattr(value, "todict"):  # ASE's atoms, without their calculator.
        value = value.todict()
    parts = value if isinstance(value, Mapping) else getattr(value, "__dict__", None)
    return sorted(parts.items(), key=lambda item: str(item[0])) if parts else None


def _copied(value: Any) -> Any:
    # A deep copy of a tensor would take along all of the one that it is a view of.
    if isinstance(value, torch.Tensor) or is_graph(value):
        return value.clone().detach()
    if type(value) is dict:
        return {name: _copied(part) for name, part in value.items()}
    return copy.deepcopy(value)
