"""The Monte Carlo covariance of a mean-field Bayesian network."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call

from sknngp.kernels.base import Kernel, centred
from sknngp.nn.bayesian import MeanFieldLinear
from sknngp.nn.calling import Calling


class WeightDrawKernel(Kernel):
    """φ(x) is the centred mean output under T draws of the weights, shared by all rows."""

    def __init__(
        self,
        module: nn.Module,
        probe: np.ndarray,
        calling: Calling,
        n_draws: int,
        max_width: int,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(module, calling)
        layers = {
            f"{name}.loc": layer
            for name, layer in self.module.named_modules()
            if isinstance(layer, MeanFieldLinear)
        }
        self.draws = [
            {name: layer.draw(rng) for name, layer in layers.items()} for _ in range(n_draws)
        ]
        self.finish(probe, max_width, rng)

    def evaluate(self, x: Tensor) -> tuple[Tensor, Tensor]:
        means = []
        with torch.no_grad():
            for draw in self.draws:
                weights = {name: value.to(x) for name, value in draw.items()}
                means.append(functional_call(self.module, weights, x).chunk(2, dim=1)[0])
        return self.output(x), centred(means)
