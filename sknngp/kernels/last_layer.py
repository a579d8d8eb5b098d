"""The kernels of a Bayesian last layer on a deterministic trunk."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from sknngp.kernels.base import Kernel
from sknngp.nn.bayesian import GaussianNetwork
from sknngp.nn.calling import Calling, Inputs
from sknngp.nn.modules import hooked


class _HeadKernel(Kernel):
    """A kernel that needs nothing but the network."""

    def __init__(
        self,
        module: nn.Module,
        probe: np.ndarray,
        calling: Calling,
        max_width: int,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(module, calling)
        self.finish(probe, max_width, rng)


class LastLayerKernel(_HeadKernel):
    """φ(x) is the input of the last ``nn.Linear`` that the network calls, and a constant."""

    def evaluate(self, x: Inputs) -> tuple[Tensor, Tensor]:
        inputs: list[Tensor] = []
        layers = [layer for layer in self.module.modules() if isinstance(layer, nn.Linear)]
        with hooked(layers, lambda layer, args, output: inputs.append(args[0].detach())):
            output = self._plain(x)
        if not inputs or inputs[-1].ndim != 2 or len(inputs[-1]) != len(x):
            raise ValueError(
                "A neural linear model needs a module that ends in an nn.Linear layer whose "
                "input has shape (rows, units). NNGPRegressor takes others too."
            )
        features = pad(inputs[-1], (0, 1), value=1.0)
        return output, features[:, None].expand(-1, output.shape[1], -1)


class VariationalHeadKernel(_HeadKernel):
    """φ(x) is the last hidden layer and a constant, times the mean head's weight deviations."""

    module: GaussianNetwork

    def evaluate(self, x: Tensor) -> tuple[Tensor, Tensor]:
        with torch.no_grad():
            hidden = self.module.trunk(x)
            features = pad(hidden, (0, 1), value=1.0)[:, None] * self.module.mean_head.deviation
            return self.module.heads(hidden), features
