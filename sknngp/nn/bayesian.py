"""Networks with a mean-field Gaussian posterior over weights."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear, softplus

_SMALLEST_NOISE = 0.01


class MeanFieldLinear(nn.Module):
    """A linear layer whose weights are independent Gaussians, with N(0, 1) priors.

    The last column of `loc` and of `deviation` is the bias. In eval mode the layer uses the
    means; in train mode each row gets its own draw (local reparameterisation).
    """

    def __init__(self, n_in: int, n_out: int) -> None:
        super().__init__()
        self.loc = nn.Parameter(torch.empty(n_out, n_in + 1).uniform_(-1, 1) / n_in**0.5)
        self.log_deviation = nn.Parameter(torch.full_like(self.loc, -6.0))

    @property
    def deviation(self) -> Tensor:
        """The posterior standard deviation of each weight."""
        return self.log_deviation.exp()

    def mean(self, h: Tensor) -> Tensor:
        """Return the mean of the output."""
        return linear(h, self.loc[:, :-1], self.loc[:, -1])

    def variance(self, h: Tensor) -> Tensor:
        """Return the variance of the output."""
        variance = self.deviation.square()
        return linear(h.square(), variance[:, :-1], variance[:, -1])

    def forward(self, h: Tensor) -> Tensor:
        mean = self.mean(h)
        return mean + self.variance(h).sqrt() * torch.randn_like(mean) if self.training else mean

    def draw(self, rng: np.random.Generator) -> Tensor:
        """Return one draw of the weights, to stand in for `loc`."""
        noise = torch.from_numpy(rng.standard_normal(tuple(self.loc.shape)))
        return (self.loc + self.deviation * noise.to(self.loc)).detach()

    def divergence(self) -> Tensor:
        """Return KL(posterior ‖ prior)."""
        return ((self.deviation.square() + self.loc.square() - 1) / 2 - self.log_deviation).sum()


class GaussianNetwork(nn.Module):
    """A trunk with Bayesian heads. Its output is each target's mean, then each one's noise."""

    def __init__(self, trunk: nn.Module, n_hidden: int, n_targets: int) -> None:
        super().__init__()
        self.trunk = trunk
        self.mean_head = MeanFieldLinear(n_hidden, n_targets)
        self.noise_head = MeanFieldLinear(n_hidden, n_targets)
        # With small noise at the start, the network learns the mean before it explains
        # errors away as noise.
        self.noise_head.loc.data[:, :-1] = 0.0
        self.noise_head.loc.data[:, -1] = -2.0

    def heads(self, hidden: Tensor) -> Tensor:
        """Return the output, given the last hidden layer."""
        noise = softplus(self.noise_head(hidden)) + _SMALLEST_NOISE
        return torch.cat([self.mean_head(hidden), noise], dim=1)

    def forward(self, x: Tensor) -> Tensor:
        return self.heads(self.trunk(x))
