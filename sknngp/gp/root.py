"""Features for a process that is known only by its covariance."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, solve_triangular

# What is left of a row's variance counts as rounding below this share of it.
_TOLERANCE = 1e-8


@dataclass(frozen=True)
class CovarianceRoot:
    """The Cholesky factor of the covariance among `pivots`, rows that explain all the others."""

    pivots: np.ndarray
    factor: np.ndarray

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.pivots)

    def features(self, cross: np.ndarray) -> np.ndarray:
        """Return ψ, given each row's covariance with the original rows.

        For the original rows ψ(x)·ψ(x') is the covariance. For others it is the part of it that
        the original rows explain.
        """
        if not self.width:
            return cross[:, :0]
        return solve_triangular(self.factor, cross[:, self.pivots].T, lower=True).T


def covariance_root(covariance: np.ndarray) -> CovarianceRoot:
    """Factorise a covariance that may be singular, or slightly indefinite through rounding."""
    std = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
    # Pivoting on the correlation treats rows of small and of large variance alike.
    factor, order, rank, _ = lapack.dpstrf(covariance / std / std[:, None], _TOLERANCE, lower=True)
    pivots = order[:rank] - 1
    return CovarianceRoot(pivots, std[pivots, None] * np.tril(factor[:rank, :rank]))
