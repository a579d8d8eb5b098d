from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

from sknngp import NNGPRegressor, select_batch
from sknngp.estimators import nngp
from sknngp.metrics import interval_coverage
from sknngp.models import sampling, stack
from sknngp.models.kriging import SMOOTH, Kriging
from sknngp.models.rein import Rein
from sknngp.models.weights import convex_weights
from tests.helpers import small, smooth, stacked

RNG = np.random.default_rng(0)
X, X_TEST = RNG.uniform(-2, 2, (80, 3)), RNG.uniform(-2, 2, (1000, 3))
Y, Y_TEST = (np.abs(smooth(rows)) + 0.1 * RNG.normal(size=len(rows)) for rows in (X, X_TEST))


@pytest.fixture(scope="module")
def noisy():
    model = stacked(max_steps=300, hidden_layer_sizes=(48, 48)).fit(X, Y)
    assert sum(weight > 0.1 for weight in model.member_weights_.values()) > 1
    return model


def weights_of(errors):
    return convex_weights(errors, np.ones(len(errors)), np.random.default_rng(0))


def test_with_many_rows_the_weights_are_those_of_constrained_least_squares():
    errors = np.random.default_rng(0).normal(size=(20_000, 4)) @ np.triu(np.ones((4, 4))).T
    errors[:, 1] *= -0.5
    best = minimize(
        lambda w: np.mean((errors @ w) ** 2),
        np.full(4, 0.25),
        bounds=[(0, 1)] * 4,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
    )
    assert_allclose(weights_of(errors), best.x, atol=0.015)


def test_a_far_better_member_gets_all_the_weight():
    errors = np.random.default_rng(0).normal(size=(50, 3)) * [1, 1e-9, 1e-7]
    assert weights_of(errors).tolist() == [0, 1, 0]


def test_a_few_rows_do_not_choose_between_equals():
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(20, 15, 1)) + 0.3 * rng.normal(size=(20, 15, 3))
    assert np.std([weights_of(errors) for errors in draws]) < 0.1


def test_one_row_cannot_take_a_members_weight_away():
    errors = np.random.default_rng(0).normal(size=(100, 2))
    errors[0, 0] = 100
    assert weights_of(errors)[0] > 0.02


def test_the_variance_is_that_of_the_mixture_times_the_calibration(noisy):
    belief, rows = noisy.belief_, X_TEST[:50]
    members = {"network": belief.network, **belief.others}
    weights = np.array([noisy.member_weights_[name] for name in members])
    means, epistemic, noise = np.array([m.moments(rows) for m in members.values()])[
        ..., 0
    ].swapaxes(0, 1)
    raw = belief.network.process.moments(rows).epistemic
    rest = weights[1:] @ means[1:] / weights[1:].sum()
    means[0] = belief.rein(means[0, :, None], raw, rest[:, None])[:, 0]
    disagreement = weights @ means**2 - (weights @ means) ** 2
    total = weights @ (epistemic + noise) + disagreement
    scale = belief.calibration(total[:, None], belief.network.process.moments(rows).noise)[:, 0]
    assert_allclose(noisy.predict(rows), weights @ means)
    posterior = np.array([m.posterior_variance(rows)[:, 0] for m in members.values()])
    assert_allclose(noisy.posterior_variance(rows), scale * (weights @ posterior))
    inside = (np.clip(rows, X.min(axis=0), X.max(axis=0)) == rows).all(axis=1)
    assert_allclose(posterior[:, inside], epistemic[:, inside])
    expected = scale * [weights @ epistemic + disagreement, weights @ noise]
    assert_allclose(noisy.predict_variance(rows), expected)
    assert_allclose(belief.covariance(rows, rows)[0].diagonal(), expected[0])
    assert_allclose(belief.covariance(rows[:9], rows), belief.covariance(rows, rows)[:, :9])


def test_anchors_lower_the_variance_and_are_the_training_rows_by_default(noisy):
    rows = X_TEST[:50]
    prior, some, default = (noisy.posterior_variance(rows, a) for a in ([], X[:20], X))
    assert (prior > some).all()
    assert (some > default).all()
    assert_allclose(default, noisy.posterior_variance(rows), rtol=1e-6)


def test_results_follow_the_units_of_the_data():
    signed = Y - Y.mean()
    mean, std = (
        stacked().fit(X * 1e3 + 1.7e9, signed * 1e-3 - 4e4).predict(X_TEST * 1e3 + 1.7e9, True)
    )
    expected = stacked().fit(X, signed).predict(X_TEST, True)
    assert_allclose([(mean + 4e4) * 1e3, std * 1e3], expected, atol=5e-3)


def test_the_held_out_error_is_honest(noisy):
    mean, std = noisy.predict(X_TEST, return_std=True)
    assert 0.75 < noisy.cv_rmse_ / np.sqrt(np.mean((mean - Y_TEST) ** 2)) < 1.35
    assert 0.84 < interval_coverage(Y_TEST, mean, std) < 0.96


def test_cv_rmse_is_that_of_the_validation_rows_or_nan_without_any():
    model = stacked().fit(X, Y, X_val=X_TEST[:60], y_val=Y_TEST[:60])
    assert_allclose(model.cv_rmse_, np.sqrt(np.mean((model.predict(X_TEST) - Y_TEST)[:60] ** 2)))
    assert np.isnan(small().fit(X[:1], Y[:1]).cv_rmse_)


def test_each_target_has_its_own_weights():
    model = stacked().fit(X, np.column_stack([smooth(X), Y]))
    weights = model.member_weights_
    assert list(weights) == ["network", "smooth", "additive", "rough", "constant"]
    assert_allclose(sum(weights.values()), [1, 1])
    assert weights["network"][0] == weights["rough"][0] == 0
    assert abs(weights["additive"][0] - weights["additive"][1]) > 0.1
    assert model.cv_rmse_[0] < 0.01 < 0.1 < model.cv_rmse_[1]


@pytest.mark.parametrize("alone", [{"members": "network"}, {"embedding": False}])
def test_alone_the_mean_is_the_network(alone):
    model = stacked(scale_inputs=False, scale_targets=False, **alone).fit(X, Y)
    assert model.member_weights_ == {"network": 1}
    assert_allclose(model.predict(X), model.module_(torch.tensor(X).float())[:, 0], atol=1e-5)


def test_the_kernel_stays_the_networks():
    both, alone = stacked().fit(X, Y), small().fit(X, Y)
    assert_allclose(both.kernel_features(X), alone.kernel_features(X))
    assert_allclose(both.jitter_, alone.jitter_)


@dataclass
class Singular:
    def fit(self, task):
        np.linalg.cholesky(np.zeros((2, 2)))


def test_a_member_whose_factorisation_fails_drops_out(monkeypatch):
    members = {"singular": Singular(), "smooth": Kriging(SMOOTH)}
    monkeypatch.setattr(nngp, "kriging_members", lambda X: members)
    weights = stacked().fit(X, smooth(X)).member_weights_
    assert weights == {"network": 0, "singular": 0, "smooth": 1, "constant": 0}
    del members["smooth"]
    assert_allclose(stacked().fit(X, Y).predict(X, True), small().fit(X, Y).predict(X, True))


@pytest.mark.parametrize("make", [stacked, small])
@pytest.mark.parametrize("case", ["plain", "X_val", "warm", "warm with few new rows"])
def test_calibration_changes_neither_the_mean_nor_the_picks(make, case):
    results = []
    for on in (True, False):
        model = make(calibrate=on, heteroscedastic=on, warm_start=True)
        if case.startswith("warm"):
            model.fit(*(part[: 25 if case == "warm" else 75] for part in (X, Y)))
        valid = {"X_val": X_TEST[-40:], "y_val": Y_TEST[-40:]} if case == "X_val" else {}
        model.fit(X, Y, **valid)
        results.append(
            (model.predict(X_TEST), select_batch(model, X_TEST[:200], 9, random_state=0))
        )
    assert_allclose(results[0][0], results[1][0], atol=1e-9)
    assert_array_equal(results[0][1], results[1][1])


def test_samples_of_many_rows_keep_each_variance_and_nearby_correlations(noisy, monkeypatch):
    monkeypatch.setattr(sampling, "EXACT_ROWS", 60)
    line = np.linspace(-1, 1, 150)[:, None] * [3, 1, 1]
    covariance = noisy.predict(line, return_cov=True)[1]
    std = np.sqrt(covariance.diagonal())
    gap = (np.cov(noisy.sample_y(line, 20_000)) - covariance) / np.outer(std, std)
    assert np.abs(gap).max() < 0.06


def test_the_bar_moves_through_every_member(monkeypatch):
    class Spy(stack.Stack):
        def fit(self, task):
            update = task.progress.bar.update
            task.progress.bar.update = lambda n: (update(n), positions.append(task.progress.bar.n))
            return super().fit(task)

    positions = []
    monkeypatch.setattr("sknngp.estimators.base.Stack", Spy)
    NNGPRegressor(max_steps=20, verbose=True).fit(X[:30], Y[:30])
    assert np.diff([0, *positions]).max() < 0.1
    assert positions[-1] == pytest.approx(1)


def test_a_network_that_blows_up_does_not_take_the_mean_with_it():
    belief = stacked(max_steps=200).fit(X, Y).belief_
    assert belief.weights["network"] > 0.02
    network = belief.network.process.network
    scalings = network.scalings._replace(y=replace(network.scalings.y, scale=np.array([1e6])))
    process = replace(belief.network.process, network=replace(network, scalings=scalings))
    wild = replace(belief, network=replace(belief.network, process=process))
    assert np.abs(wild.network.mean(X_TEST)).max() > 1e5
    assert np.abs(wild.mean(X_TEST) - belief.mean(X_TEST)).max() < 2 * np.ptp(Y)
    assert_allclose(wild.moments(X_TEST).mean, wild.mean(X_TEST))


@pytest.mark.parametrize(
    ("lead", "error", "kept"), [(0.5, 9, 0.5), (-2, 0, -2), (2, 1, 1.5), (-2, 9, -1), (99, 0, 3)]
)
def test_a_far_lead_of_the_network_counts_as_far_as_its_variance_bears_it_out(lead, error, kept):
    rein, one = Rein(spread=1, reach=3, error_scale=4), np.ones((1, 1))
    assert_allclose(rein((7 + lead) * one, error**2 / 4 * one, 7 * one), 7 + kept)
