import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn.gaussian_process.kernels import RBF, Matern

from sknngp.data.labelled import Labelled
from sknngp.kriging.search import Likelihood
from sknngp.kriging.warps import PowerFamily
from sknngp.kriging.wide import WideCovariance
from sknngp.models.kriging import ADDITIVE, ROUGH, SMOOTH

RNG = np.random.default_rng(0)
TABLE = np.column_stack(
    [RNG.lognormal(size=25), RNG.normal(size=25), RNG.integers(2, size=25), RNG.random(25)]
)
BITS = RNG.integers(2, size=(25, 40)).astype(float)
CASES = {
    "smooth": (SMOOTH, TABLE),
    "additive": (ADDITIVE, TABLE),
    "rough": (ROUGH, TABLE),
    "tanimoto": (WideCovariance, BITS),
    "isotropic": (WideCovariance, RNG.normal(size=(25, 40))),
}
Y, WEIGHT = RNG.lognormal(size=(25, 1)), RNG.uniform(0.5, 2, 25)
KNOWN = RNG.uniform(0, 0.3, (25, 1)) ** 2


def setting(name, seed=0):
    """Return a likelihood, and random parameters for it."""
    (family, X), rng = CASES[name], np.random.default_rng(seed)
    likelihood = Likelihood(family(X), PowerFamily.of(Y), True, Labelled(X, Y, WEIGHT, KNOWN))
    priors = likelihood.priors.items()
    return likelihood, {k: p.centre + 0.4 * rng.normal(size=len(p.centre)) for k, p in priors}


def matrix(name):
    likelihood, parameters = setting(name)
    kernel = likelihood.covariance.kernel(parameters)
    points = kernel.points(CASES[name][1])
    assert_allclose(kernel.diagonal(points), kernel(points, points).diagonal(), rtol=1e-6)
    return kernel, kernel(points, points)


@pytest.mark.parametrize("name", CASES)
def test_the_cost_is_minus_the_log_posterior_up_to_a_constant(name):
    def gap(seed):
        likelihood, parameters = setting(name, seed)
        model = likelihood.hyperparameters(parameters)
        points = model.kernel.points(CASES[name][1])
        slopes = (model.warp.apply(Y * (1 + 1e-6)) - model.warp.apply(Y * (1 - 1e-6))) / (2e-6 * Y)
        assert_allclose(model.warp.stretch(Y[:9]), slopes[:9], rtol=1e-5)
        noise = model.noise / WEIGHT + (KNOWN * slopes**2)[:, 0]
        covariance = model.kernel(points, points) + np.diag(noise)
        density = multivariate_normal(cov=covariance).logpdf(model.warp.apply(Y)[:, 0])
        penalty = sum(p.penalty(parameters[k])[0] for k, p in likelihood.priors.items())
        return likelihood.cost(parameters)[0] + density + np.log(slopes).sum() - penalty

    assert_allclose(gap(0), gap(1), atol=1e-4)


@pytest.mark.parametrize("name", CASES)
def test_the_gradient_is_that_of_finite_differences(name):
    likelihood, parameters = setting(name)
    for key, gradient in likelihood.cost(parameters)[1].items():
        costs = [
            [likelihood.cost(parameters | {key: parameters[key] + s * step})[0] for s in (1, -1)]
            for step in 1e-5 * np.eye(len(gradient))
        ]
        assert_allclose(gradient, [(up - down) / 2e-5 for up, down in costs], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "smoothness"),
    [("smooth", [np.inf, 2.5]), ("additive", [np.inf, 2.5]), ("rough", [0.5])],
)
def test_a_column_kernel_is_the_sum_of_scikit_learns(name, smoothness):
    kernel, actual = matrix(name)
    u = kernel.warp.apply(TABLE)
    expected = 1 + kernel.slope**2 * u @ u.T
    for amplitude, nu in zip(kernel.amplitudes, smoothness, strict=True):
        expected += amplitude * Matern(kernel.lengths, nu=nu)(u)
    assert list(kernel.curved) == ([0, 1, 3] if name == "additive" else [])
    for column, heights, length in zip(
        kernel.curved, kernel.heights, kernel.curve_lengths, strict=True
    ):
        expected += (heights**2).sum() * RBF(length)(u[:, [column]])
    assert_allclose(actual, expected, atol=3e-4)


def test_the_kernel_for_bits_counts_those_that_rows_share():
    kernel, actual = matrix("tanimoto")
    sets = [set(np.flatnonzero(row)) for row in BITS]
    shared = np.array([[len(a & b) for b in sets] for a in sets])
    similarity = shared / [[len(a | b) for b in sets] for a in sets]
    terms = [shared / BITS.sum(axis=1).mean(), similarity, similarity**3]
    assert_allclose(actual, 1 + np.tensordot(kernel.amplitudes, terms, axes=1))
