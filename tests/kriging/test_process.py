import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sknngp.data.labelled import Labelled
from sknngp.kriging import process as module
from sknngp.kriging.jackknife import Jackknife
from sknngp.kriging.process import Process
from sknngp.kriging.search import Likelihood
from sknngp.kriging.warps import PowerFamily
from sknngp.models.kriging import ADDITIVE

RNG = np.random.default_rng(0)
X, NEW = RNG.uniform(1, 3, (40, 2)), RNG.uniform(1, 3, (70, 2))
DATA = Labelled(X, np.exp(np.sin(3 * X).sum(axis=1, keepdims=True)), RNG.uniform(0.5, 2, 40))


def model(power):
    likelihood = Likelihood(ADDITIVE(X), PowerFamily.of(DATA.y), True, DATA)
    parameters = {name: prior.centre for name, prior in likelihood.priors.items()}
    changes = {"target_power": np.array([power]), "log_lengths": np.zeros(2)}
    return likelihood.hyperparameters(parameters | changes)


def textbook(model, data, rows):
    """Return the posterior mean and covariance of the warped target."""
    known, new = model.kernel.points(data.X), model.kernel.points(rows)
    inverse = np.linalg.inv(model.kernel(known, known) + np.diag(model.noise / data.weights))
    cross = model.kernel(new, known)
    mean = cross @ inverse @ model.warp.apply(data.y)[:, 0]
    return mean, model.kernel(new, new) - cross @ inverse @ cross.T


def test_without_a_target_warp_it_is_the_textbook_posterior():
    plain, centre, scale = model(1.0), DATA.y.mean(), DATA.y.std()
    process, (mean, covariance) = Process.conditioned(plain, DATA), textbook(plain, DATA, X)
    expected = [
        centre + scale * mean,
        scale**2 * covariance.diagonal(),
        [scale**2 * plain.noise] * 40,
    ]
    assert_allclose(process.moments(X).T, expected, rtol=1e-6)
    assert_allclose(process.covariance(X[:5], X), scale**2 * covariance[:5], atol=1e-8)


def test_with_a_logarithm_the_moments_are_lognormal():
    logged, logs = model(0.0), np.log(DATA.y)
    mean, covariance = textbook(logged, DATA, NEW)
    mean, noise = logs.mean() + logs.std() * mean, logs.var() * logged.noise
    total = logs.var() * covariance.diagonal() + noise
    centre = np.exp(mean + noise / 2)
    squared_error = np.exp(2 * mean + 2 * total) - 2 * centre * np.exp(mean + total / 2) + centre**2
    process = Process.conditioned(logged, DATA)
    moments = process.moments(NEW)
    assert_allclose(process.mean(NEW), centre, rtol=1e-4)
    assert_allclose(moments[:, 1] + moments[:, 2], squared_error, rtol=1e-2)
    assert_allclose(process.covariance(NEW, NEW).diagonal(), moments[:, 1])
    assert np.linalg.eigvalsh(process.covariance(NEW, NEW)).min() > -1e-10


@pytest.mark.parametrize("variance_rows", [100, 25])
def test_leaving_a_group_out_is_conditioning_on_the_rest(monkeypatch, variance_rows):
    monkeypatch.setattr(module, "VARIANCE_ROWS", variance_rows)
    groups, warped = np.arange(40) % 17, model(0.5)
    rows, theirs = np.vstack([X, NEW[:1]]), np.r_[groups, -1]
    actual = Process.conditioned(warped, DATA).left_out(rows, theirs, groups)
    for row, group, moments in zip(rows, theirs, actual, strict=True):
        rest = Process.conditioned(warped, DATA.take(groups != group))
        kept = np.sum(groups[:variance_rows] != group)
        rest = Process(rest.model, rest.points, rest.alpha, rest.anchors.first(kept))
        assert_allclose(moments, rest.moments(row[None])[0], rtol=1e-6)


@pytest.mark.parametrize("n_anchors", [0, 9])
def test_other_anchors_change_the_variance_alone(n_anchors):
    plain, anchors = model(1.0), Labelled(NEW, np.ones((70, 1))).take(slice(max(n_anchors, 1)))
    process = Process.conditioned(plain, DATA)
    moments = process.anchored(NEW[:n_anchors]).moments(X)
    points = plain.kernel.points(X)
    covariance = textbook(plain, anchors, X)[1] if n_anchors else plain.kernel(points, points)
    assert_allclose(moments[:, 0], process.mean(X))
    assert_allclose(moments[:, 1], DATA.y.var() * covariance.diagonal(), rtol=1e-2)


def test_a_row_does_not_depend_on_its_company_to_the_last_bit():
    process = Process.conditioned(model(0.5), DATA)
    assert_array_equal(process.moments(NEW[66:67]), process.moments(NEW)[66:67])


@pytest.mark.parametrize(("rows", "inflation"), [(np.arange(16), 4), (np.arange(20, 40), 0.5)])
def test_the_jackknife_is_the_scatter_of_the_refits_outside_the_labels_only(rows, inflation):
    own, *others = map(model, (0.5, 0.4, 0.6))
    searches = [(own, np.arange(20)), *((other, rows) for other in others)]
    jackknife, far = Jackknife.of(DATA, own.kernel.warp, searches), NEW[:, ::-1] + [2.5, 0]
    means = np.array([Process.conditioned(each, DATA).mean(far) for each in (own, *others)])
    moves, factor = means[1:] - means[0], jackknife.factor(far)
    assert_allclose(factor @ factor.T, inflation * moves.T @ moves / 2, atol=1e-9)
    assert factor.any(axis=1).all()
    assert not jackknife.factor(np.column_stack([X[:, 0], X[::-1, 1]])).any()
