"""The Gaussian process in feature space. It knows no network."""

from sknngp.gp.evidence import ridge_by_evidence
from sknngp.gp.posterior import Posterior, gram_matrix, relative_jitter

__all__ = ["Posterior", "gram_matrix", "relative_jitter", "ridge_by_evidence"]
