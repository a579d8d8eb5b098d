"""The Gaussian process in feature space. It knows no network."""

from sknngp.gp.evidence import ridge_by_evidence
from sknngp.gp.posterior import Posterior, gram_matrix, relative_jitter
from sknngp.gp.root import covariance_root

__all__ = ["Posterior", "covariance_root", "gram_matrix", "relative_jitter", "ridge_by_evidence"]
