"""Bayesian linear regression's prior and noise, chosen by the marginal likelihood."""

import torch
from torch import Tensor


def ridge_by_evidence(gram: Tensor, moment: Tensor, sum_squares: float, n_rows: int) -> float:
    """Return the ratio r of noise variance to prior weight variance that best explains y.

    With the noise variance at its optimum, −2 log evidence is, up to a constant,
    n log(yᵀy − yᵀΦ (ΦᵀΦ + rI)⁻¹ Φᵀy) + log det(I + ΦᵀΦ/r).

    Parameters
    ----------
    gram, moment, sum_squares
        ΦᵀΦ, Φᵀy and yᵀy.
    n_rows
        n.
    """
    spectrum, basis = torch.linalg.eigh(gram)
    spectrum = spectrum.clamp(min=0)
    ratios = spectrum.sum() / n_rows * torch.logspace(-7, 2, 91, dtype=gram.dtype)[:, None]
    explained = ((basis.T @ moment).square() / (spectrum + ratios)).sum(dim=1)
    misfit = (sum_squares - explained).clamp(min=1e-12)
    cost = n_rows * misfit.log() + torch.log1p(spectrum / ratios).sum(dim=1)
    return float(ratios[cost.argmin(), 0])
