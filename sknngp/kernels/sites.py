"""Where a mask goes, and how the rows of a batch lie in the tensor that it multiplies."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sknngp.data.objects import is_graph
from sknngp.data.rows import mix
from sknngp.kernels.base import AmbiguousBatch
from sknngp.kernels.layers import DROPOUTS

# The axes that torch's channel dropout needs to read the first one as the rows.
_BATCHED_NDIM = {nn.Dropout1d: 3, nn.Dropout3d: 5}

Layout = int | str
"""The axis that holds the rows, or the name of an index that gives each line's row."""


@dataclass(frozen=True)
class Site:
    """One call of a layer. A layer that is called twice is two sites, as in torch.

    `shape` is that of one row's mask on the first batch. With `channels`, it has length 1 along
    the axes that share a value. A site `stretches` if its shape may differ between batches.
    """

    name: str
    rate: float
    layouts: tuple[Layout, ...]
    shape: tuple[int, ...]
    channels: bool
    stretches: bool

    @classmethod
    def of(
        cls,
        name: str,
        layer: nn.Module,
        rate: float,
        h: Tensor,
        layouts: list[Layout],
        objects: bool,
    ) -> "Site":
        """Keep those of the `layouts` that suit the layer, and give a mask of one shape."""
        channels = isinstance(layer, DROPOUTS) and not isinstance(layer, nn.Dropout)
        unbatched = any(
            isinstance(layer, kind) and h.ndim != n for kind, n in _BATCHED_NDIM.items()
        )
        if not (
            layouts := [each for each in layouts if not (channels and (unbatched or each != 0))]
        ):
            raise ValueError(
                f"The layer {name!r} got shape {tuple(h.shape)}, in which the rows cannot be told "
                "apart: its first axis is neither the rows, nor the lines of an index in the batch "
                "such as `batch`. Give the batch such an index, or name other layers in "
                "dropout_layers."
            )
        shape = _mask_shape(h, layouts[0], channels)
        stretches = objects and isinstance(layouts[0], int) and h.ndim > 2 and not channels
        layouts = [each for each in layouts if (each == 1) == (layouts[0] == 1)]
        return cls(name, rate, tuple(layouts), shape, channels, stretches)

    def fit(
        self, h: Tensor, n_rows: int, indexes: dict[str, Tensor]
    ) -> tuple[tuple[int, ...], int | Tensor]:
        """Return the shape of one row's mask for this tensor, and its rows' axis or index."""
        shape = _mask_shape(h, self.layouts[0], self.channels)
        fits = shape == self.shape or (self.stretches and len(shape) == len(self.shape))
        layouts = [each for each in layouts_of(h, n_rows, indexes) if each in self.layouts]
        if not (fits and layouts):
            raise ValueError(
                f"The layer {self.name!r} got shape {tuple(h.shape)} for {n_rows} rows, unlike on "
                f"the training rows, where a row's mask had shape {self.shape}. Name other layers "
                "in dropout_layers."
            )
        if isinstance(layouts[0], int):
            return shape, layouts[0]
        index, *others = (indexes[str(name)] for name in layouts)
        if not all(torch.equal(index, other) for other in others):
            raise AmbiguousBatch
        return shape, index

    def keys(self, shape: tuple[int, ...], number: int) -> np.ndarray:
        """Return a random key for each entry of a mask, the same whatever the mask's shape."""
        return _keys(shape, zlib.crc32(f"{self.name} {number}".encode()))


def spread(masks: Tensor, rows: int | Tensor) -> Tensor:
    """Lay one mask per row, or one for all, along the rows' axis or by their index."""
    if isinstance(rows, int):
        return masks.movedim(0, rows)
    return masks if len(masks) == 1 else masks.index_select(0, rows)


def layouts_of(h: Tensor, n_rows: int, indexes: dict[str, Tensor]) -> list[Layout]:
    """Return the ways in which the rows could lie in this tensor, the likeliest first."""
    lengths = {name: len(index) for name, index in indexes.items()}
    axes: list[Layout] = [axis for axis, size in enumerate(h.shape[:2]) if size == n_rows]
    lines: list[Layout] = [name for name, size in lengths.items() if h.shape[:1] == (size,)]
    return [axis for axis in axes if axis == 0] + lines + [axis for axis in axes if axis != 0]


def row_indexes(batch: Any, n_rows: int) -> dict[str, Tensor]:
    """Return the tensors that could give the row of each node or edge of a flattened batch."""
    tensors = {n: t for n, t in _tensors(batch).items() if t.dtype in (torch.int32, torch.int64)}
    indexes = {
        name: t.long()
        for name, t in sorted(tensors.items(), key=lambda item: not item[0].endswith("batch"))
        if t.ndim == 1 and len(t) and t[0] == 0 and t[-1] == n_rows - 1 and (t.diff() >= 0).all()
    }
    if is_graph(batch):
        for store in batch.edge_stores:
            kind = getattr(store, "_key", None)
            nodes = batch[kind[0]].batch if kind else batch.batch
            if "edge_index" in store and nodes is not None:
                indexes[f"edges {kind}"] = nodes[store.edge_index[0]]
    return indexes


def _tensors(batch: Any, path: str = "") -> dict[str, Tensor]:
    if isinstance(batch, Tensor):
        return {path: batch}
    parts = batch.to_dict() if is_graph(batch) else batch
    if not isinstance(parts, Mapping):
        parts = (
            dict(enumerate(parts))
            if isinstance(parts, list | tuple)
            else getattr(parts, "__dict__", {})
        )
    nested = (
        part for part in parts.items() if isinstance(part[1], Tensor | Mapping) or is_graph(part[1])
    )
    return {n: t for name, part in nested for n, t in _tensors(part, f"{path}/{name}").items()}


def _mask_shape(h: Tensor, layout: Layout, channels: bool) -> tuple[int, ...]:
    if channels:
        return (h.shape[1],) + (1,) * (h.ndim - 2)
    return tuple(size for axis, size in enumerate(h.shape) if axis != (layout == 1))


@lru_cache(256)
def _keys(shape: tuple[int, ...], salt: int) -> np.ndarray:
    keys = np.full((), salt, np.uint64)
    for size in shape:
        keys = mix(keys[..., None] + np.arange(1, size + 1, dtype=np.uint64) * np.uint64(2**32 + 1))
    return keys
