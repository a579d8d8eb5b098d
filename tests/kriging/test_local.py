import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn.gaussian_process.kernels import Matern

from sknngp.kriging.local import LocalProcess

RNG = np.random.default_rng(0)
POINTS, NEW = RNG.uniform(-0.5, 0.5, (5, 2)), RNG.uniform(-0.8, 0.8, (30, 2))


def bell(points):
    return 7 * np.exp(-8 * (points**2).sum(axis=1, keepdims=True))


def naive_kernel(A, B, width, length):
    a, b = (
        np.clip(1 - d**4, 0, 1) / (1 + (d / width) ** 2) for d in (np.hypot(*A.T), np.hypot(*B.T))
    )
    return np.outer(a, b) * Matern(width * length, nu=2.5)(A, B)


@pytest.mark.parametrize("noise", [0, 0.3])
def test_it_is_a_mixture_of_processes_weighed_by_their_evidence(noise):
    y = bell(POINTS)
    process = LocalProcess.of(POINTS, y, np.full_like(y, noise), np.ones(5))
    evidence, means, moments = [], [], []
    for posterior in process.posteriors:
        K, k, prior = (
            y.max() ** 2 * naive_kernel(A, B, *posterior.kernel)
            for A, B in [(POINTS, POINTS), (NEW, POINTS), (NEW, NEW)]
        )
        K += noise * np.eye(5)
        evidence.append(multivariate_normal(cov=K).pdf(y[:, 0]))
        means.append(mean := k @ np.linalg.solve(K, y[:, 0]))
        moments.append(prior - k @ np.linalg.solve(K, k.T) + np.outer(mean, mean))
    mean = np.average(means, 0, evidence)
    cov = np.average(moments, 0, evidence) - np.outer(mean, mean)
    assert len(means) > 3
    assert_allclose(process.moments(NEW)[..., 0], [mean, np.diag(cov), 0 * mean], atol=1e-5)
    assert_allclose(process.covariance(NEW, NEW, [0])[0], cov, atol=1e-5)


def test_scatter_between_repeats_is_taken_for_noise():
    points = np.repeat(POINTS, 4, axis=0)
    y = bell(points) * np.random.default_rng(1).normal(1, 0.05, (20, 1))
    noise = LocalProcess.of(points, y, 0 * y, np.ones(20)).moments(POINTS)[2]
    assert 0.5 < np.median(np.sqrt(noise) / (0.05 * bell(POINTS))) < 2
