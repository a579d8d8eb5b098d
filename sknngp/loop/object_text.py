"""Rows that are objects, as text for the store. No code is run to read them back."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from sknngp.data.objects import as_array, digest, graph_parts, is_graph
from sknngp.loop.cells import Inputs

# A spreadsheet's cell holds little more.
MOST_CHARACTERS = 32_000


def text_of(value: Any) -> Inputs:
    """Return one cell of JSON, or a digest if the row is too large or of an unknown class."""
    try:
        text = json.dumps(_plain(value), separators=(",", ":"))
    except (TypeError, OverflowError):
        return digest(value).hex()
    return [text] if len(text) <= MOST_CHARACTERS else digest(value).hex()


def object_from(text: str) -> Any:
    """Return the row that has this text."""
    return _rebuilt(json.loads(text))


def _plain(value: Any) -> Any:
    """Every container is a JSON object whose first key says what it is."""
    if isinstance(value, torch.Tensor | np.ndarray | np.generic):
        is_tensor = isinstance(value, torch.Tensor)
        array = as_array(value) if isinstance(value, torch.Tensor) else np.asarray(value)
        if array.dtype.kind not in "biufU" or array.size > MOST_CHARACTERS:
            raise TypeError
        kind = "tensor" if is_tensor else "array"
        return {kind: array.ravel().tolist(), "dtype": array.dtype.str, "shape": array.shape}
    if is_graph(value) and type(value).__name__ == "Data":
        return {"graph": _plain(graph_parts(value))}
    if isinstance(value, Mapping) and all(isinstance(name, str) for name in value):
        return {"dict": {name: _plain(value[name]) for name in sorted(value)}}
    if type(value) in (list, tuple):
        return {type(value).__name__: list(map(_plain, value))}
    if not isinstance(value, int | float | str | None):
        raise TypeError
    return value


def _rebuilt(plain: Any) -> Any:
    if not isinstance(plain, dict):
        return plain
    kind, content = next(iter(plain.items()))
    if kind in ("tensor", "array"):
        array = np.array(content, plain["dtype"]).reshape(plain["shape"])
        return torch.from_numpy(array) if kind == "tensor" else array[()]
    if kind == "graph":
        from torch_geometric.data import Data

        return Data(**_rebuilt(content))
    if kind == "dict":
        return {name: _rebuilt(part) for name, part in content.items()}
    return (list if kind == "list" else tuple)(map(_rebuilt, content))
