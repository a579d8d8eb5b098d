"""The posterior covariance φ(x)ᵀ (I + ΦᵀΦ/λ)⁻¹ φ(x')."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

# A jitter under this share of the trace of ΦᵀΦ is lost in float64 rounding.
_RESOLUTION = 1e-14


def gram_matrix(features: Tensor) -> Tensor:
    """Return ΦᵀΦ in float64, for features of shape (..., n_rows, width)."""
    features = features.double()
    return features.mT @ features


def relative_jitter(gram: Tensor, n_rows: int, share: float) -> float:
    """Return λ as a share of the anchors' mean prior variance."""
    mean_variance = float(gram.trace()) / max(n_rows, 1)
    return share * (mean_variance if mean_variance > 0 else 1.0)


@dataclass(frozen=True)
class Posterior:
    """A Gaussian process with kernel φ(x)·φ(x'), conditioned on anchor rows.

    By the Woodbury identity its variance equals k(x,x) − kᵀ(K + λI)⁻¹k, at a cost per row
    that does not depend on the number of anchors.

    Parameters
    ----------
    gram : Tensor of shape (width, width)
        ΦᵀΦ of the anchors, in float64.
    jitter : float
        λ.
    """

    gram: Tensor
    jitter: float

    def condition(self, features: Tensor) -> "Posterior":
        """Return the posterior with these rows added to the anchors."""
        return Posterior(self.gram + gram_matrix(features), self.jitter)

    @cached_property
    def root(self) -> Tensor:
        """The upper triangular W with W Wᵀ = (I + ΦᵀΦ/λ)⁻¹."""
        eye = torch.eye(len(self.gram), dtype=self.gram.dtype, device=self.gram.device)
        jitter = max(self.jitter, _RESOLUTION * float(self.gram.trace()))
        upper = torch.linalg.cholesky(eye + self.gram / jitter, upper=True)
        return torch.linalg.solve_triangular(upper, eye, upper=True).contiguous()

    @property
    def condition_number(self) -> float:
        """An upper bound on the condition number of I + ΦᵀΦ/λ."""
        return 1 + float(self.gram.trace()) / self.jitter

    def whiten(self, features: Tensor) -> Tensor:
        """Return ψ = Wᵀφ for each row, so that the posterior covariance is ψ(x)·ψ(x')."""
        return features.double() @ self.root.to(features.device)

    def variance(self, features: Tensor) -> Tensor:
        """Return the posterior variance of each row."""
        return self.whiten(features).square().sum(dim=1)

    def weights(self, moment: Tensor) -> Tensor:
        """Return the posterior mean weights (ΦᵀΦ + λI)⁻¹ Φᵀy, given `moment` = Φᵀy."""
        return self.root @ (self.root.T @ moment) / self.jitter
