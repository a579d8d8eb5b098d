"""Running a network with dropout masks of our choosing."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from sknngp.data.rows import is_records
from sknngp.kernels.base import Kernel
from sknngp.kernels.layers import DROPOUTS, mask_rates
from sknngp.kernels.sites import Layout, Site, layouts_of, row_indexes, spread
from sknngp.nn.calling import Calling, Inputs
from sknngp.nn.derivatives import InnerGradients
from sknngp.nn.modules import as_inputs

MakeMask: TypeAlias = Callable[[int, tuple[int, ...], Tensor], Tensor]
"""Takes a site's number, a row's shape and the tensor to one mask per row, or one for all."""

_CHANGING = (
    "The module's calls of its dropout layers change with the input, so rows cannot share a mask. "
    "Name layers that are always called alike in dropout_layers."
)


class DropoutKernel(Kernel):
    """The part common to the kernels of a dropout network.

    The network stays in eval mode, so BatchNorm statistics do not move, and masks go in through
    hooks: on the output of a dropout layer, and on the input of any other. `rate` replaces the
    layers' own rates.
    """

    def __init__(
        self,
        module: nn.Module,
        calling: Calling,
        probe: np.ndarray,
        rate: float | None,
        layers: Sequence[str] | None,
    ) -> None:
        super().__init__(module, calling)
        self.rates = mask_rates(self.module, calling, as_inputs(probe, self.module), layers, rate)
        # A size that matches the rows by chance does not on three batches.
        first, *others = (self._calls(part) for part in (probe, probe[1:], probe[-2:]))
        if any([call[0] for call in calls] != [call[0] for call in first] for calls in others):
            raise ValueError(_CHANGING)
        self.sites = []
        for (name, h, layouts), *again in zip(first, *others, strict=True):
            always = [each for each in layouts if all(each in call[2] for call in again)]
            layer = self.module.get_submodule(name)
            self.sites.append(Site.of(name, layer, self.rates[name], h, always, is_records(probe)))

    @contextmanager
    def masked(self, x: Inputs, make: MakeMask) -> Iterator[Tensor]:
        """Give the output with a mask at each site. A backward pass belongs inside the block."""
        batch = self.calling.batch(self.module, x)
        flattened = any(isinstance(each, str) for site in self.sites for each in site.layouts)
        masks = _Masks(self.sites, len(x), row_indexes(batch, len(x)) if flattened else {}, make)
        with self._visiting(masks):
            with InnerGradients() if self.differentiates else ExitStack():
                output = self.calling(self.module, x, batch)
            masks.finish()
            yield output

    def _calls(self, rows: np.ndarray) -> list[tuple[str, Tensor, list[Layout]]]:
        """Return each call's layer, its tensor, and how the rows could lie in that."""
        batch = self.calling.batch(self.module, x := as_inputs(rows, self.module))
        indexes, calls = row_indexes(batch, len(x)), []

        def record(name: str, h: Tensor) -> Tensor:
            calls.append((name, h, layouts_of(h, len(x), indexes)))
            # Reentrant checkpointing runs a block with no graph, and again in the backward pass.
            self.recomputes |= not torch.is_grad_enabled()
            return h

        with self._visiting(record), InnerGradients() as inner, torch.no_grad():
            self.calling(self.module, x, batch)
        self.differentiates = inner.seen
        return calls

    @contextmanager
    def _visiting(self, visit: Callable[[str, Tensor], Tensor]) -> Iterator[None]:
        with ExitStack() as stack:
            for name in self.rates:
                if isinstance(layer := self.module.get_submodule(name), DROPOUTS):
                    hook = layer.register_forward_hook(partial(_after, visit, name))
                else:
                    hook = layer.register_forward_pre_hook(partial(_before, visit, name))
                stack.enter_context(hook)
            yield


class _Masks:
    """The masks of one forward pass. Checkpointing repeats calls later, and gets the same ones."""

    def __init__(
        self, sites: list[Site], n_rows: int, indexes: dict[str, Tensor], make: MakeMask
    ) -> None:
        self.sites, self.n_rows, self.indexes, self.make = sites, n_rows, indexes, make
        self.made: dict[str, list[tuple[int | Tensor, Tensor, Tensor]]] = defaultdict(list)
        self.count, self.finished = 0, False

    def __call__(self, name: str, h: Tensor) -> Tensor:
        if self.finished:
            rows, mask, _ = min(self.made[name], key=lambda made: _distance(made[2], h))
        elif self.count < len(self.sites) and (site := self.sites[self.count]).name == name:
            shape, rows = site.fit(h, self.n_rows, self.indexes)
            mask = self.make(self.count, shape, h)
            self.made[name].append((rows, mask, h.detach()))
            self.count += 1
        else:
            raise ValueError(_CHANGING)
        return h * spread(mask, rows)

    def finish(self) -> None:
        if self.count != len(self.sites):
            raise ValueError(_CHANGING)
        self.finished = True


def _distance(a: Tensor, b: Tensor) -> float:
    return float((a - b.detach()).abs().sum()) if a.shape == b.shape else torch.inf


def _after(visit: Callable, name: str, layer: nn.Module, inputs: tuple, output: Tensor) -> Tensor:
    return visit(name, output)


def _before(visit: Callable, name: str, layer: nn.Module, inputs: tuple) -> tuple[Any, ...]:
    if not (inputs and isinstance(inputs[0], Tensor) and inputs[0].is_floating_point()):
        raise ValueError(
            f"The layer {name!r} takes no tensor of floats as its first argument, so that cannot "
            "be masked. Name other layers in dropout_layers."
        )
    return visit(name, inputs[0]), *inputs[1:]
