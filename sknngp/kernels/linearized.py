"""The dropout covariance for infinitely many passes, to first order."""

import numpy as np
import torch
from torch import Tensor, nn

from sknngp.kernels.dropout import DropoutKernel


class LinearizedKernel(DropoutKernel):
    """φⱼ(x) = √(p/(1−p)) · ∂f/∂mⱼ, where the mask entry mⱼ has mean 1 and variance p/(1−p).

    ∂f/∂mⱼ is hⱼ · ∂f/∂hⱼ, summed over the positions that share mⱼ.
    """

    def __init__(
        self,
        module: nn.Module,
        probe: Tensor,
        rate: float | None,
        max_width: int,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(module, probe, rate)
        self.deviations = torch.cat(
            [
                torch.full(site.mask_shape, site.rate / (1 - site.rate), dtype=torch.float64)
                .sqrt()
                .flatten()
                for site in self.sites
            ]
        )
        self.finish(probe, max_width, rng)

    def evaluate(self, x: Tensor) -> tuple[Tensor, Tensor]:
        with torch.inference_mode(False), torch.enable_grad():
            # Rows do not interact, so with a mask per row one backward pass serves them all.
            masks = [
                x.new_ones(site.mask_shape).expand(len(x), *site.mask_shape).requires_grad_()
                for site in self.sites
            ]
            output = self.masked(x, masks.__getitem__)
            if not output.requires_grad:
                raise ValueError(
                    "The module's output has no gradient with respect to its dropout layers. "
                    "Use what they return, and no detach or no_grad after them."
                )
            features = x.new_empty(len(x), output.shape[1], len(self.deviations))
            for target, column in enumerate(output.unbind(dim=1)):
                slopes = torch.autograd.grad(
                    column.sum(), masks, retain_graph=True, materialize_grads=True
                )
                flat = [slope.detach().reshape(len(x), -1) for slope in slopes]
                torch.cat(flat, dim=1, out=features[:, target])
        return output.detach(), features.mul_(self.deviations.to(features))
