"""The paper's Monte Carlo covariance over dropout masks."""

import numpy as np
import torch
from torch import Tensor, nn

from sknngp.kernels.base import centred
from sknngp.kernels.dropout import DropoutKernel


class SampledKernel(DropoutKernel):
    """φ(x) is the centred output of T passes, each with one mask shared by all rows."""

    def __init__(
        self,
        module: nn.Module,
        probe: Tensor,
        rate: float | None,
        n_passes: int,
        max_width: int,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(module, probe, rate)
        self.kept = [
            torch.from_numpy(rng.random((n_passes, *site.mask_shape)) >= site.rate)
            for site in self.sites
        ]
        self.finish(probe, max_width, rng)

    def evaluate(self, x: Tensor) -> tuple[Tensor, Tensor]:
        masks = [
            kept.to(x) / (1 - site.rate) for kept, site in zip(self.kept, self.sites, strict=True)
        ]
        with torch.no_grad():
            passes = [
                self.masked(x.clone(), one_pass.__getitem__)
                for one_pass in zip(*masks, strict=True)
            ]
        return self.output(x), centred(passes)
