"""Where a network applies dropout, and running it with masks of our choosing."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from sknngp.kernels.base import Kernel
from sknngp.nn.modules import as_columns, dropout_layers, hooked

# The rate at inference when no layer has one and none was asked for.
_DEFAULT_RATE = 0.1
# The axes that torch's channel dropout needs to read the first one as the rows.
_BATCHED_NDIM = {nn.Dropout1d: 3, nn.Dropout3d: 5}


@dataclass(frozen=True)
class Site:
    """One call of a dropout layer. A layer that is called twice is two sites, as in torch."""

    name: str
    rate: float
    mask_shape: tuple[int, ...]


def _mask_shape(name: str, layer: nn.Module, h: Tensor, n_rows: int) -> tuple[int, ...]:
    """Return the shape of one row's mask; it has length 1 along axes that share a value."""
    unbatched = any(isinstance(layer, cls) and h.ndim != n for cls, n in _BATCHED_NDIM.items())
    if h.ndim == 0 or len(h) != n_rows or unbatched:
        raise ValueError(
            f"The dropout layer {name!r} got shape {tuple(h.shape)} for {n_rows} rows, so its "
            "first axis is not the rows. Give it (rows, ...); for atoms or time steps that share "
            "a mask, use nn.Dropout1d on (rows, channels, positions)."
        )
    if isinstance(layer, nn.Dropout):
        return tuple(h.shape[1:])
    return (h.shape[1],) + (1,) * (h.ndim - 2)


class DropoutKernel(Kernel):
    """The part common to the kernels of a dropout network.

    The network stays in eval mode, so BatchNorm statistics do not move, and masks go in
    through hooks. `rate` replaces the layers' own rates.
    """

    def __init__(self, module: nn.Module, probe: Tensor, rate: float | None) -> None:
        super().__init__(module)
        own = {name: float(layer.p) for name, layer in dropout_layers(self.module).items()}
        if rate is None and any(own.values()):
            self.rates = {name: p for name, p in own.items() if p > 0}
        else:
            self.rates = dict.fromkeys(own, rate or _DEFAULT_RATE)
        if max(self.rates.values()) >= 1:
            raise ValueError("A dropout layer has p=1 and drops everything; use a rate below 1.")
        self.sites: list[Site] = []

        def record(site: Site, h: Tensor) -> Tensor:
            self.sites.append(site)
            return h

        with torch.no_grad():
            self._run(probe.to(self.dtype, copy=True), record)
        if not self.sites:
            raise ValueError(
                "The module's forward method never calls its dropout layers. Pass a hidden "
                "layer's output through one, as in h = self.dropout(h)."
            )

    def masked(self, x: Tensor, mask: Callable[[int], Tensor]) -> Tensor:
        """Return the output with the activations at site i multiplied by ``mask(i)``."""
        seen: list[Site] = []

        def apply(site: Site, h: Tensor) -> Tensor:
            seen.append(site)
            self._expect(seen, self.sites[: len(seen)])
            return h * mask(len(seen) - 1)

        output = self._run(x, apply)
        self._expect(seen, self.sites)
        return output

    def _run(self, x: Tensor, visit: Callable[[Site, Tensor], Tensor]) -> Tensor:
        names = {self.module.get_submodule(name): name for name in self.rates}

        def hook(layer: nn.Module, inputs: tuple, h: Tensor) -> Tensor:
            name = names[layer]
            return visit(Site(name, self.rates[name], _mask_shape(name, layer, h, len(x))), h)

        with hooked(names, hook):
            return as_columns(self.module(x), len(x))

    @staticmethod
    def _expect(seen: list[Site], expected: list[Site]) -> None:
        if seen != expected:
            raise ValueError(
                "The module's dropout calls, or the shapes of their masks, change with the "
                f"input, so rows cannot share a mask: expected {expected}, got {seen}."
            )
