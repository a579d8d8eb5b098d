import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

from sknngp import NeuralLinearRegressor
from tests.helpers import REGRESSORS, smooth, unseen_share


def closed_form(model, X, y, new):
    """The posterior mean of Bayesian linear regression with unit prior and noise λ."""
    features = model.kernel_features(X)
    kernel = features @ features.T + model.jitter_ * np.eye(len(X))
    return model.kernel_features(new) @ features.T @ np.linalg.solve(kernel, y)


def test_exact_inference_is_bayesian_linear_regression_before_and_after_an_update(data, pool):
    (X, y), model = data, REGRESSORS["linear-exact"](max_steps=60)
    model.fit(X[:50], y[:50])
    centre, features = y[:50].mean(), model.kernel_features(pool)
    assert_allclose(model.predict(pool) - centre, closed_form(model, X[:50], y[:50] - centre, pool))
    model.update(X[50:60], y[50:60]).update(X[60:], y[60:])
    assert_allclose(model.kernel_features(pool), features)
    assert_allclose(model.predict(pool) - centre, closed_form(model, X, y - centre, pool))
    expected = model.posterior_variance(pool, X) + y[:50].var() * unseen_share(pool, X[:50])
    assert_allclose(model.predict_variance(pool)[0], expected)


def test_an_update_does_not_make_a_range_certain_that_the_network_has_not_learnt():
    X = np.random.default_rng(0).random((500, 3))
    X[100:, 0] = 1 + X[100:, 0] / 2
    y = np.exp(1.5 * X[:, 0]) + X[:, 1]
    model = NeuralLinearRegressor(random_state=0).fit(X[:100], y[:100])
    lower, upper = model.update(X[100:110], y[100:110]).predict_interval(X[110:])
    assert np.mean((lower < y[110:]) & (y[110:] < upper)) > 0.8


def test_the_evidence_finds_the_noise_on_a_prefit_network_without_dropout():
    torch.manual_seed(0)
    module, rng = (
        nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1)),
        np.random.default_rng(0),
    )
    X = rng.normal(size=(2000, 3))
    y = module[:2](torch.tensor(X).float()).detach().numpy() @ rng.normal(size=8) + 5
    model = NeuralLinearRegressor(module, prefit=True, calibrate=False, heteroscedastic=False)
    model.fit(X, y + 0.3 * rng.normal(size=2000))
    assert_allclose(model.predict_variance(X)[1], 0.09, rtol=0.1)
    assert_allclose(model.predict(X), y, atol=0.15)


def test_the_kernel_is_the_covariance_over_weight_draws(data):
    X = data[0][:6]
    model = REGRESSORS["bayesian"](n_draws=1000, calibrate=False, max_steps=50).fit(*data)
    x = torch.tensor((X - data[0].mean(axis=0)) / data[0].std(axis=0)).float()
    torch.manual_seed(0)
    draws = model.module_.train()(x.repeat(4000, 1))[:, 0].reshape(4000, 6) * data[1].std()
    assert_allclose((model.kernel_features(X) ** 2).sum(axis=1), draws.var(dim=0), rtol=0.2)


@pytest.mark.parametrize("name", ["linear-variational", "bayesian"])
def test_the_noise_contrastive_prior_raises_the_variance_outside_the_data(name):
    X = np.random.default_rng(0).uniform(-1, 1, size=(200, 2))
    options = {"max_steps": 300, "calibrate": False, "ncp_noise": 1.0, "kl_weight": 0}
    plain, ncp = (REGRESSORS[name](ncp_weight=w, **options).fit(X, smooth(X)) for w in (0, 0.1))
    assert np.median(ncp.predict_variance(3 * X)[0]) > 10 * np.median(
        plain.predict_variance(3 * X)[0]
    )


def test_options_of_the_other_form_are_refused(data):
    with pytest.raises(ValueError, match="ncp_weight needs"):
        NeuralLinearRegressor(ncp_weight=1).fit(*data)
    with pytest.raises(ValueError, match="module and prefit need"):
        NeuralLinearRegressor(nn.Linear(3, 1), inference="variational").fit(*data)
    with pytest.raises(ValueError, match="update needs"):
        REGRESSORS["linear-variational"]().fit(*data).update(*data)
