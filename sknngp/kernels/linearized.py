"""The dropout covariance for infinitely many passes, to first order."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from sknngp.kernels.dropout import DropoutKernel
from sknngp.kernels.sites import Site
from sknngp.nn.calling import Calling, Inputs


class LinearizedKernel(DropoutKernel):
    """φⱼ(x) = √(p/(1−p)) · ∂f/∂mⱼ, where the mask entry mⱼ has mean 1 and variance p/(1−p).

    ∂f/∂mⱼ is hⱼ · ∂f/∂hⱼ, summed over the positions that share mⱼ. The entries of a site that
    stretches are sketched, each always into the same feature.
    """

    def __init__(
        self,
        module: nn.Module,
        probe: np.ndarray,
        calling: Calling,
        rate: float | None,
        layers: Sequence[str] | None,
        max_width: int,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(module, calling, probe, rate, layers)
        sizes = [math.prod(site.shape) for site in self.sites]
        self.widths = [
            min(n, max_width) if s.stretches else n for n, s in zip(sizes, self.sites, strict=True)
        ]
        self.deviations = [(site.rate / (1 - site.rate)) ** 0.5 for site in self.sites]
        self.finish(probe, max_width, rng)

    def evaluate(self, x: Inputs) -> tuple[Tensor, Tensor]:
        masks: list[Tensor] = []

        # Rows do not interact, so with a mask per row one backward pass serves them all.
        def make(number: int, shape: tuple[int, ...], h: Tensor) -> Tensor:
            ones = torch.ones(shape, dtype=h.real.dtype, device=h.device)
            masks.append(ones.expand(len(x), *shape).requires_grad_())
            return masks[-1]

        with torch.inference_mode(False), torch.enable_grad(), self.masked(x, make) as output:
            if not output.requires_grad:
                raise ValueError(
                    f"The module's output has no gradient with respect to {list(self.rates)}. Use "
                    "what they return, with no detach or no_grad after them, or name other layers "
                    "in dropout_layers."
                )
            features = masks[0].new_empty(len(x), output.shape[1], sum(self.widths))
            for target, column in enumerate(output.unbind(dim=1)):
                flat = map(self._folded, range(len(masks)), self._slopes(column.sum(), masks))
                places = features[:, target].split(self.widths, dim=1)
                for part, deviation, place in zip(flat, self.deviations, places, strict=True):
                    torch.mul(part.to(features), deviation, out=place)
        return output.detach(), features

    def _slopes(self, total: Tensor, masks: list[Tensor]) -> Sequence[Tensor]:
        if not self.recomputes:
            return torch.autograd.grad(total, masks, retain_graph=True, materialize_grads=True)
        # Reentrant checkpointing allows only a whole backward pass.
        for mask in masks:
            mask.grad = None
        total.backward(retain_graph=True)
        self.module.zero_grad()
        return [torch.zeros_like(mask) if mask.grad is None else mask.grad for mask in masks]

    def _folded(self, number: int, slopes: Tensor) -> Tensor:
        flat, site, width = (
            slopes.detach().reshape(len(slopes), -1),
            self.sites[number],
            self.widths[number],
        )
        if not site.stretches:
            return flat
        places, signs = _sketch(site, number, tuple(slopes.shape[1:]), width)
        signed = flat * torch.from_numpy(signs).to(flat)
        return flat.new_zeros(len(flat), width).index_add_(
            1, torch.from_numpy(places).to(flat.device), signed
        )


@lru_cache(256)
def _sketch(
    site: Site, number: int, shape: tuple[int, ...], width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each entry's feature and sign. Entries of the first batch's shape collide least."""
    strides = np.cumprod([1, *site.shape[:0:-1]])[::-1]
    places = np.tensordot(strides, np.indices(shape), axes=1).ravel() % width
    return places.astype(np.int32), 1 - 2 * (site.keys(shape, number).ravel() >> 63).astype(np.int8)
