"""Training objectives, on standardised targets."""

import torch
from torch import Tensor, nn

from sknngp.nn.bayesian import GaussianNetwork, MeanFieldLinear


class SquaredError(nn.Module):
    """The squared error of each entry, and no penalty."""

    def forward(self, output: Tensor, y: Tensor) -> Tensor:
        return (output - y).square()

    def penalty(self, module: nn.Module, x: Tensor, y: Tensor, n_rows: int) -> Tensor | None:
        """Return the term added once per training batch."""
        return None


class NegativeELBO(nn.Module):
    """Gaussian NLL + KL(posterior ‖ prior)/n, and optionally the noise contrastive prior.

    That prior (Hafner et al. 2018) adds γ·KL(N(y, 1) ‖ N(m(x'), s²(x'))) at perturbed inputs
    x' = x + N(0, σ²), where m and s² are the mean head's mean and variance.
    """

    def __init__(self, kl_weight: float, ncp_weight: float, ncp_noise: float) -> None:
        super().__init__()
        self.kl_weight, self.ncp_weight, self.ncp_noise = kl_weight, ncp_weight, ncp_noise

    def forward(self, output: Tensor, y: Tensor) -> Tensor:
        mean, noise = output.chunk(2, dim=1)
        return noise.log() + ((y - mean) / noise).square() / 2

    def penalty(self, module: GaussianNetwork, x: Tensor, y: Tensor, n_rows: int) -> Tensor:
        """Return the term added once per training batch, per row and target."""
        divergences = [m.divergence() for m in module.modules() if isinstance(m, MeanFieldLinear)]
        total = self.kl_weight * torch.stack(divergences).sum() / (n_rows * y.shape[1])
        if self.ncp_weight:
            hidden = module.trunk(x + self.ncp_noise * torch.randn_like(x))
            mean, variance = module.mean_head.mean(hidden), module.mean_head.variance(hidden)
            divergence = (variance.log() + (1 + (y - mean).square()) / variance - 1) / 2
            total = total + self.ncp_weight * divergence.mean()
        return total
