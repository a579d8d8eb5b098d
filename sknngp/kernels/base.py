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

from sknngp.data.rows import rows_in_memory, slices
from sknngp.kernels.sketch import Sketch
from sknngp.nn.modules import as_columns, dtype_of, hooked

# On a CPU, chunks of about this size stay in cache.
_CPU_CHUNK_ROWS = 1024
_GPU_CHUNK_ROWS = 65_536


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

    def __init__(self, module: nn.Module) -> None:
        self.module = copy.deepcopy(module).cpu().eval().requires_grad_(False)
        self.module.zero_grad()
        self.device = torch.device("cpu")
        self.dtype = dtype_of(self.module)

    @abstractmethod
    def evaluate(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the output, (n_rows, n_outputs), and φ, (n_rows, n_targets, any width)."""

    def output(self, x: Tensor) -> Tensor:
        """Return the deterministic network's output, of shape (n_rows, n_outputs)."""
        with torch.no_grad():
            return as_columns(self.module(x), len(x))

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return `evaluate`, with the features sketched down to `width`."""
        output, features = self.evaluate(x)
        return output, self.sketch(features)

    def finish(self, probe: Tensor, max_width: int, rng: np.random.Generator) -> None:
        """Measure the network on a few rows, and check that it treats each row alone."""
        probe = probe.to(self.dtype)
        sizes: list[int] = []

        def record(layer: nn.Module, inputs: tuple, output: object) -> None:
            if isinstance(output, Tensor):
                sizes.append(output.numel())

        with hooked(self.module.modules(), record):
            self.output(probe.clone())
        features = self.evaluate(probe.clone())[1]
        self.n_targets = features.shape[1]
        self.sketch = Sketch(features.shape[2], max_width, rng)
        self.width = self.sketch.width
        # Activations, their gradients and the features, in float64.
        self.row_bytes = 16 * ((sum(sizes) + 2 * features.numel()) // len(probe) + probe[0].numel())
        self.finest_dtype = torch.float64 if self._runs_in_float64(probe) else self.dtype
        self._check_rows_are_independent(probe)

    def to(self, device: torch.device | str, dtype: torch.dtype | None = None) -> Self:
        """Return a copy that computes on `device`, by default as precisely as it can."""
        kernel = copy.copy(self)
        kernel.device, kernel.dtype = torch.device(device), dtype or self.finest_dtype
        # A small network takes longer to copy than to run. A GPU's memory is given back.
        copies = _PRIVATE.copies.setdefault(self.module, {}) if kernel.device.type == "cpu" else {}
        if kernel.dtype not in copies:
            with torch.inference_mode(False):
                copies[kernel.dtype] = copy.deepcopy(self.module).to(kernel.device, kernel.dtype)
        kernel.module = copies[kernel.dtype].eval()
        return kernel

    def chunks(self, n_rows: int) -> Iterator[slice]:
        """Cut rows into runs that fit the cache and ``working_memory``."""
        limit = _CPU_CHUNK_ROWS if self.device.type == "cpu" else _GPU_CHUNK_ROWS
        return slices(n_rows, min(limit, rows_in_memory(self.row_bytes)))

    def tensor(self, inputs: np.ndarray | Tensor) -> Tensor:
        """Return a copy of the inputs that the network can take, and may write to."""
        with torch.inference_mode(False):
            return torch.asarray(inputs, dtype=self.dtype, device=self.device, copy=True)

    def _runs_in_float64(self, probe: Tensor) -> bool:
        # Float64 keeps a row's result the same whatever rows share its chunk. A forward
        # method with float32 written into it cannot have that.
        try:
            self.to("cpu", torch.float64)(probe.to(torch.float64, copy=True))
        except RuntimeError:
            return False
        return True

    def _check_rows_are_independent(self, probe: Tensor) -> None:
        kernel = self.to("cpu")
        rows = torch.arange(len(probe) - 1, 0, -1)
        together, apart = kernel(kernel.tensor(probe)), kernel(kernel.tensor(probe[rows]))
        if not all(result.isfinite().all() for result in together):
            raise ValueError("The module's output or its gradient holds NaN or infinity.")
        tolerance = torch.finfo(kernel.dtype).eps ** 0.4
        for whole, part in zip(together, apart, strict=True):
            if (whole[rows] - part).abs().max() > tolerance * whole.abs().max() + 1e-7:
                raise ValueError(
                    "In eval mode the module's result for a row changes between calls or with "
                    "the other rows. Use nn.Dropout layers rather than F.dropout, BatchNorm with "
                    "track_running_stats=True, and keep the rows in order along the first axis."
                )


def centred(draws: list[Tensor]) -> Tensor:
    """Return features whose dot product is the sample covariance of random outputs."""
    stacked = torch.stack(draws, dim=2)
    return (stacked - stacked.mean(dim=2, keepdim=True)) / (len(draws) - 1) ** 0.5
