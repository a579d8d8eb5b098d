"""A Gaussian process that lives inside the unit ball, for a peak at its centre."""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax

from sknngp.kriging.profiles import matern

# It keeps near-copies of a row from making K singular.
_NUGGET = 1e-10
# The peak's possible widths, and its length scales as shares of the width.
_WIDTHS, _LENGTHS = 2.0 ** np.arange(-2, 1, 0.5), (0.125, 0.35, 0.7, 1.4)
# The std of the peak's own noise as a share of the prior's, each with its prior probability.
_NOISES = {0: 0.96, 0.003: 0.01, 0.01: 0.01, 0.03: 0.01, 0.1: 0.01}
_LEAST_PROBABILITY = 1e-3


class FadingKernel(NamedTuple):
    """A Matérn kernel whose std is 1 at the centre of the ball, and 0 from its surface on."""

    width: float
    length: float

    def std(self, points: np.ndarray) -> np.ndarray:
        """A faster decay would let one ordinary label rule out the peak on all its other sides."""
        squares = np.square(points).sum(axis=1)
        return np.asarray(np.maximum(1 - squares**2, 0) / (1 + squares / self.width**2))

    def __call__(self, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        squares = cdist(A, B, "sqeuclidean") / (self.width * self.length) ** 2
        return np.asarray(np.outer(self.std(A), self.std(B)) * matern(squares)[0])


class _Posterior(NamedTuple):
    """One kernel's process, given values r at `points`. With K = LLᵀ, `whitened` is L⁻¹r."""

    kernel: FadingKernel
    points: np.ndarray
    root: np.ndarray
    whitened: np.ndarray

    @classmethod
    def of(cls, kernel: FadingKernel, points: np.ndarray, r: np.ndarray, noise: np.ndarray) -> Self:
        root = np.linalg.cholesky(kernel(points, points) + np.diag(noise + _NUGGET))
        return cls(kernel, points, root, solve_triangular(root, r, lower=True))

    @property
    def log_evidence(self) -> float:
        return float(-np.square(self.whitened).sum() / 2 - np.log(np.diag(self.root)).sum())

    def explained(self, points: np.ndarray) -> np.ndarray:
        """Return L⁻¹k for each point."""
        return np.asarray(
            solve_triangular(self.root, self.kernel(self.points, points), lower=True).T
        )


@dataclass(frozen=True)
class LocalProcess:
    """A few labels cannot settle a kernel, so this is a mixture of many, weighed by their evidence.

    The targets share it. `heights` holds each one's prior std at the centre.
    """

    posteriors: list[_Posterior]
    probabilities: np.ndarray
    heights: np.ndarray
    noise_share: float

    @classmethod
    def of(cls, points: np.ndarray, y: np.ndarray, noise: np.ndarray, weights: np.ndarray) -> Self:
        """`noise` is each label's known variance. A row's own noise is divided by its weight."""
        heights = np.abs(y).max(axis=0)
        r, known = y / _unit(heights), noise.sum(axis=1) / _unit(heights) ** 2
        kernels = [FadingKernel(*each) for each in product(_WIDTHS, _LENGTHS)]

        def given(kernel: FadingKernel, share: float) -> _Posterior:
            own = (share * kernel.std(points)) ** 2 / weights
            return _Posterior.of(kernel, points, r, known + own)

        evidence = {share: [given(k, share).log_evidence for k in kernels] for share in _NOISES}
        share = max(_NOISES, key=lambda s: logsumexp(evidence[s]) + np.log(_NOISES[s]))
        kept = np.flatnonzero(softmax(evidence[share]) > _LEAST_PROBABILITY)
        probabilities = softmax(np.take(evidence[share], kept))
        return cls([given(kernels[i], share) for i in kept], probabilities, heights, share)

    def moments(self, points: np.ndarray) -> np.ndarray:
        """Return the mean, its variance and that of the noise, as (3, n_points, n_targets)."""
        explained, mean, offsets = self._parts(points)
        prior = np.square([posterior.kernel.std(points) for posterior in self.posteriors])
        left = self.probabilities @ np.maximum(prior - np.square(explained).sum(axis=2), 0)
        variance = np.outer(left, self.heights**2) + np.square(offsets).sum(axis=0)
        noise = np.outer(self.probabilities @ prior, (self.noise_share * self.heights) ** 2)
        return np.array([mean, variance, noise])

    def covariance(self, A: np.ndarray, B: np.ndarray, targets: list[int] | slice) -> np.ndarray:
        """Return it without the noise, as (n_targets, len(A), len(B))."""
        (left, _, u), (right, _, v) = self._parts(A), self._parts(B)
        parts = zip(self.probabilities, self.posteriors, left, right, strict=True)
        within = sum(p * (own.kernel(A, B) - a @ b.T) for p, own, a, b in parts)
        between = u[:, :, targets].T @ v[:, :, targets].transpose(2, 0, 1)
        return np.asarray(self.heights[targets, None, None] ** 2 * within + between)

    def _parts(self, points: np.ndarray) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
        """Return each kernel's L⁻¹k, the mixture's mean, and each one's weighted offset from it."""
        explained = [posterior.explained(points) for posterior in self.posteriors]
        pairs = zip(explained, self.posteriors, strict=True)
        means = _unit(self.heights) * np.array([each @ own.whitened for each, own in pairs])
        mean = np.tensordot(self.probabilities, means, 1)
        return explained, mean, (means - mean) * np.sqrt(self.probabilities)[:, None, None]


def _unit(heights: np.ndarray) -> float:
    """In this unit the values of a whole curve count as one in the evidence."""
    return max(float(np.linalg.norm(heights)), 1e-150)
