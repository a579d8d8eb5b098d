"""What every kernel shares: a frozen network, chunking, sketching and sanity checks."""

import copy
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from sknngp.data.objects import gaps_in
from sknngp.data.rows import is_records, rows_in_memory, slices, width
from sknngp.kernels.sketch import Sketch
from sknngp.nn.calling import Calling, Inputs
from sknngp.nn.modules import as_inputs, copied, dtype_of, frozen, hooked
from sknngp.nn.seeding import full_precision

# On a CPU, chunks of about this size stay in cache.
_CPU_CHUNK_ROWS = 1024
_GPU_CHUNK_ROWS = 65_536
# A network with more parameters than this would be too slow in float64.
_MOST_DOUBLED = 1_000_000


class AmbiguousBatch(Exception):
    """A tensor's lines could belong to the rows in two ways. For a single row they cannot."""


class _Private(threading.local):
    """Each thread's copies of each network, by type. Hooks must not reach another thread's."""

    def __init__(self) -> None:
        self.copies: WeakKeyDictionary[nn.Module, dict] = WeakKeyDictionary()


_PRIVATE = _Private()


class Kernel(ABC):
    """A frozen copy of a network, and the map from its inputs to features.

    A subclass gives `evaluate`, then calls `finish` at the end of its constructor. The
    kernel is kept on the CPU; `to` makes a private copy to compute with.
    """

    differentiates = recomputes = False
    """Whether the module takes gradients itself, and whether it runs parts again for them."""

    def __init__(self, module: nn.Module, calling: Calling) -> None:
        self.module, self.calling = frozen(module), calling
        self.device = torch.device("cpu")
        self.dtype = dtype_of(self.module)

    @abstractmethod
    def evaluate(self, x: Inputs) -> tuple[Tensor, Tensor]:
        """Return the output, (n_rows, n_outputs), and φ, (n_rows, n_targets, any width)."""

    def output(self, x: Inputs) -> Tensor:
        """Return the deterministic network's output, of shape (n_rows, n_outputs)."""
        return self._checked(x, self._plain(x))

    def __call__(self, x: Inputs) -> tuple[Tensor, Tensor]:
        """Return `evaluate`, with the features sketched down to `width`."""
        with torch.inference_mode(False), full_precision():
            output, features = self._evaluated(x)
        return self._checked(x, output), self.sketch(features)

    def finish(self, probe: np.ndarray, max_width: int, rng: np.random.Generator) -> None:
        """Measure the network on a few rows, and check that it treats each row alone."""
        kernel, sizes = self.to("cpu", self.dtype), [width(probe) * len(probe)]

        def record(layer: nn.Module, inputs: tuple, output: object) -> None:
            if isinstance(output, Tensor):
                sizes.append(output.numel())

        with hooked(kernel.module.modules(), record):
            self.output_size = float(kernel._plain(kernel.tensor(probe)).nan_to_num().abs().max())
        features = kernel._evaluated(kernel.tensor(probe))[1]
        self.n_targets = features.shape[1]
        self.sketch = Sketch(features.shape[2], max_width, rng)
        self.width = self.sketch.width
        # Activations, their gradients and the features, in float64.
        self.row_bytes = 16 * ((sum(sizes) + 2 * features.numel()) // len(probe))
        self.finest_dtype = torch.float64 if self._runs_in_float64(probe) else self.dtype
        self._check_rows_are_independent(probe)

    def to(self, device: torch.device | str, dtype: torch.dtype | None = None) -> Self:
        """Return a copy that computes on `device`, by default as precisely as it can."""
        kernel = copy.copy(self)
        kernel.device, kernel.dtype = torch.device(device), dtype or self.finest_dtype
        # A small network takes longer to copy than to run. A GPU's memory is given back.
        copies = _PRIVATE.copies.setdefault(self.module, {}) if kernel.device.type == "cpu" else {}
        if kernel.dtype not in copies:
            copies[kernel.dtype] = self._private(kernel.device, kernel.dtype)
        kernel.module = copies[kernel.dtype]
        return kernel

    def chunks(self, n_rows: int) -> Iterator[slice]:
        """Cut rows into runs that fit the cache and ``working_memory``."""
        limit = _CPU_CHUNK_ROWS if self.device.type == "cpu" else _GPU_CHUNK_ROWS
        return slices(n_rows, min(limit, rows_in_memory(self.row_bytes)))

    def tensor(self, inputs: np.ndarray) -> Inputs:
        """Return the inputs as the network takes them, in a copy that it may write to."""
        return as_inputs(inputs, self.module)

    def _private(self, device: torch.device, dtype: torch.dtype) -> nn.Module:
        with torch.inference_mode(False):
            module = copied(self.module).to(device).eval().requires_grad_(self.recomputes)
            # Unlike `to`, this leaves complex weights complex.
            module = module if dtype == self.dtype else module.double()
        for layer in module.modules():
            if isinstance(layer, nn.RNNBase):  # cuDNN has no backward pass in eval mode.
                layer.train().dropout = 0.0
        return module

    def _runs_in_float64(self, probe: np.ndarray) -> bool:
        # Float64 keeps a row's result the same whatever rows share its chunk. A forward method
        # with float32 written into it cannot have that, nor can the tensors inside objects.
        if is_records(probe) or sum(p.numel() for p in self.module.parameters()) > _MOST_DOUBLED:
            return False
        try:
            (kernel := self.to("cpu", torch.float64))(kernel.tensor(probe))
        except (RuntimeError, ValueError):
            return False
        return True

    def _plain(self, x: Inputs) -> Tensor:
        with torch.inference_mode(False), torch.no_grad(), full_precision():
            return self.calling(self.module, x)

    def _evaluated(self, x: Inputs) -> tuple[Tensor, Tensor]:
        try:
            return self.evaluate(x)
        except AmbiguousBatch:
            outputs, features = zip(*map(self._evaluated, np.array_split(x, 2)), strict=True)
            return torch.cat(outputs), torch.cat(features)

    def _checked(self, x: Inputs, output: Tensor) -> Tensor:
        """Objects are padded anew in each batch, so its smallest and largest are run alone too."""
        if not is_records(x):
            return output
        for row in x["object"][~output.isfinite().all(dim=1).cpu().numpy()]:
            if names := gaps_in(row):
                raise ValueError(f"A row of X contains NaN or infinity, in {names}.")
        for row in np.argsort(x["size"], kind="stable")[[0, -1]] if len(x) > 1 else ():
            _check_same(output[[row]], self._plain(x[[row]]), self.output_size)
        return output

    def _check_rows_are_independent(self, probe: np.ndarray) -> None:
        kernel, rows = self.to("cpu"), list(range(len(probe) - 1, 0, -1))
        together, apart = kernel(kernel.tensor(probe)), kernel(kernel.tensor(probe[rows]))
        if not all(result.isfinite().all() for result in together):
            raise ValueError("The module's output or its gradient holds NaN or infinity.")
        for whole, part in zip(together, apart, strict=True):
            _check_same(whole[rows], part, float(whole.abs().max()), kernel.dtype)


def _check_same(
    first: Tensor, second: Tensor, size: float, dtype: torch.dtype | None = None
) -> None:
    tolerance = torch.finfo(dtype or first.dtype).eps ** 0.4
    if (first - second).abs().max() > tolerance * max(size, first.abs().max()) + 1e-7:
        raise ValueError(
            "In eval mode the module's result for a row changes between calls or with the other "
            "rows. Use nn.Dropout layers rather than F.dropout, and BatchNorm with "
            "track_running_stats=True; keep the rows in order along the first axis, also in "
            "collate; and pad on the right, with a mask."
        )


def centred(draws: list[Tensor]) -> Tensor:
    """Return features whose dot product is the sample covariance of random outputs."""
    stacked = torch.stack(draws, dim=2)
    return (stacked - stacked.mean(dim=2, keepdim=True)) / (len(draws) - 1) ** 0.5
