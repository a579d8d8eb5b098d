import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skorch.callbacks import Callback

from sknngp import NeuralLinearRegressor, NNGPRegressor, select_batch
from sknngp.metrics import interval_coverage, msce
from tests.helpers import WITH_STACK, small, smooth, stacked, unseen_share


class Spy(Callback):
    """Records, for each network, the labels that each cycle trained on and held out."""

    def __init__(self):
        self.networks = []

    def initialize(self):
        self.networks.append([])

    def on_train_begin(self, net, **kwargs):
        self.trained, self.held = set(), set()
        self.networks[-1].append((self.trained, self.held))

    def on_batch_end(self, net, batch, training, **kwargs):
        (self.trained if training else self.held).update(batch[1].ravel().tolist())


@pytest.mark.parametrize("n_rows", [7, 900])
def test_held_out_rows_are_unseen_and_then_trained_on(n_rows):
    X = np.repeat(np.random.default_rng(0).normal(size=(n_rows, 2)), 2, axis=0)
    small(max_steps=50, callbacks=[spy := Spy()]).fit(X, X[:, 0])
    for (trained, held), *_ in spy.networks:
        assert held
        assert not held & trained
    assert spy.networks[-1][-1][0] == set(X[:, 0])


@pytest.mark.parametrize("scaler", ["passthrough", StandardScaler()])
def test_a_warm_network_is_calibrated_on_new_rows_only(scaler):
    X = np.random.default_rng(0).normal(size=(400, 2))
    model = make_pipeline(scaler, small(max_steps=40, warm_start=True)).fit(X[:200], X[:200, 0])
    model[-1].set_params(callbacks=[spy := Spy()], learning_rate=1e-9)
    before = model[-1].module_[-1].weight
    model.fit(X, X[:, 0])
    assert all(held and held <= set(X[200:, 0]) for (_, held), *_ in spy.networks)
    torch.testing.assert_close(model[-1].module_[-1].weight, before)


def test_with_few_new_rows_fresh_networks_calibrate_a_warm_one(data):
    model = small(warm_start=True).fit(*data)
    before = model.module_[-1].weight
    model.set_params(callbacks=[spy := Spy()], learning_rate=1e-9).fit(*data)
    assert [len(cycles) for cycles in spy.networks] == [1] * 6
    torch.testing.assert_close(model.module_[-1].weight, before)


def test_a_warm_start_begins_again_when_the_scale_changes(data):
    X, y = data
    warm = small(warm_start=True).fit(X, y * 1e-3).fit(X, y)
    assert_allclose(warm.predict(X), small().fit(X, y).predict(X))


@pytest.mark.parametrize("name", [name for name in WITH_STACK if name != "nngp-sampled"])
def test_intervals_cover_and_widen_far_away(name):
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, size=(4000, 3))
    y = smooth(X) + 0.2 * rng.normal(size=4000)
    model = WITH_STACK[name](max_steps=400, hidden_layer_sizes=(32, 32)).fit(X[:800], y[:800])
    mean, std = model.predict(X[800:], return_std=True)
    assert 0.84 < interval_coverage(y[800:], mean, std) < 0.96
    near, far = (np.median(model.predict_variance(X[800:] * k)[0]) for k in (1, 30))
    assert far > 3 * near


def test_the_default_fits_raw_data_well():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, size=(1500, 3))
    raw, y = X * [1e-6, 1, 1e4] + [0, 0, 1.7e9], smooth(X) * 1e-2 - 4e4
    model = NNGPRegressor(random_state=0).fit(raw[:700], y[:700])
    assert model.score(raw[700:], y[700:]) > 0.99
    near, far = (model.predict(rows, return_std=True)[1].mean() for rows in (raw, raw * [9, 9, 1]))
    assert far > 5 * near


@pytest.mark.parametrize("kind", [NNGPRegressor, NeuralLinearRegressor])
def test_noise_is_learnt_and_selection_goes_where_nothing_is_known(kind):
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 1, size=(600, 1))
    y = np.sin(2 * x[:, 0]) + np.where(x[:, 0] < -1.5, 1, 0.05) * rng.normal(size=600)
    model = kind(random_state=0, hidden_layer_sizes=(48, 48)).fit(x, y)
    noisy, quiet = np.sqrt(model.predict_variance([[-2.5], [0.3]])[1])
    assert noisy > 0.6
    assert quiet < 0.15
    pool = np.linspace(-3, 3, 400)[:, None]
    for strategy in ("variance_reduction", "max_variance"):
        assert (pool[select_batch(model, pool, 5, strategy)] > 1).all()


def test_recalibrated_quantiles_follow_skewed_errors():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(9000, 2))
    y = X[:, 0] + rng.lognormal(size=9000)
    model = small(max_steps=150).fit(X[:6000], y[:6000])
    gaussian, recalibrated = (msce(cdf=model.predict_cdf(X[6000:], y[6000:], r)) for r in (0, 1))
    assert recalibrated < 0.001 < 0.01 < gaussian


def test_weights_decide_between_conflicting_labels(data):
    X, y, weight = np.tile(data[0], (2, 1)), np.repeat([0.0, 10], 80), np.repeat([1, 9], 80)
    for name in ("nngp", "linear-exact", "stack"):
        assert abs(WITH_STACK[name](max_steps=100).fit(X, y, weight).predict(X).mean() - 9) < 0.3


def test_one_heavy_row_does_not_set_the_std(data, pool):
    weight = np.where(np.arange(80) == 7, 1e4, 1)
    model = small(max_steps=100).fit(*data, weight)
    assert interval_coverage(smooth(pool / 1.3), *model.predict(pool / 1.3, return_std=True)) > 0.75


def test_a_row_of_weight_zero_is_as_if_absent(data):
    X, y = data
    kept = small().fit(X[:50], y[:50], np.ones(50))
    assert_allclose(small().fit(X, y, np.arange(80) < 50).predict(X), kept.predict(X))


def test_the_epistemic_variance_is_the_posterior_variance_among_the_labels(model, data, pool):
    share = unseen_share(pool, data[0])
    expected = model.posterior_variance(pool) + data[1].var() * share
    assert_allclose(model.predict_variance(pool)[0], expected)
    assert 0.3 < np.mean(share == 0) < 0.9


def test_calibration_changes_neither_the_mean_nor_the_picks(model, data, pool):
    raw = small(max_steps=120, calibrate=False, heteroscedastic=False).fit(*data)
    assert_allclose(raw.predict(pool), model.predict(pool))
    assert_allclose(select_batch(raw, pool, 9), select_batch(model, pool, 9))


def test_a_signal_between_nearly_collinear_columns_is_found():
    common, signal = np.random.default_rng(0).normal(size=(2, 3000))
    X = np.column_stack([common, common + 0.002 * signal])
    assert small(max_steps=100).fit(X, signal).score(X, signal) > 0.95


def test_the_std_follows_a_network_that_gets_worse_in_the_last_cycle():
    class Spoil(Callback):
        def on_train_end(self, net, X, **kwargs):
            if len(X) == 800:
                net.module_[-1].weight.data *= 0.5

    X = np.random.default_rng(0).normal(size=(1600, 2))
    model = small(max_steps=150, callbacks=[Spoil()]).fit(X[:800], X[:800, 0])
    assert interval_coverage(X[800:, 0], *model.predict(X[800:], return_std=True)) > 0.8


def test_one_far_row_does_not_hide_that_the_last_cycle_did_harm():
    class Spoil(Callback):
        def on_train_end(self, net, X, **kwargs):
            if len(X) == 200:
                net.module_[-1].bias.data += 0.15

    X = np.random.default_rng(0).uniform(-1, 1, size=(700, 2))
    X[0] = 7
    y = X[:, 0] + 0.1 * X[:, 1] ** 2
    model = small(max_steps=300, callbacks=[Spoil()]).fit(X[:200], y[:200])
    assert interval_coverage(y[200:], *model.predict(X[200:], return_std=True)) > 0.8


@pytest.mark.parametrize("make", [small, stacked])
def test_with_groups_the_std_holds_for_a_new_group(make):
    rng, groups = np.random.default_rng(0), np.arange(800) // 4
    X = rng.uniform(size=(200, 2))[groups] + rng.normal(0, 0.01, (800, 2))
    y = X[:, 0] + rng.choice([-0.5, 0.5], 200)[groups] + rng.normal(0, 0.01, 800)
    model = make(max_steps=100).fit(X[:120], y[:120], groups=[f"run {g}" for g in groups[:120]])
    assert interval_coverage(y[120:], *model.predict(X[120:], return_std=True)) > 0.8
    assert model.cv_rmse_ > 0.35


@pytest.mark.parametrize(
    ("groups", "message"), [([0], "one value for each"), ([0] * 80, "at least two")]
)
def test_groups_that_cannot_serve_are_refused(data, groups, message):
    with pytest.raises(ValueError, match=message):
        small().fit(*data, groups=groups)


def test_validation_rows_that_are_training_rows_do_not_count(data):
    X, y = data
    with pytest.raises(ValueError, match="20 of the 20 rows of X_val are in X"):
        small().fit(X, y, X_val=X[:20], y_val=y[:20])
    errors = [small().fit(X[:60], y[:60], X_val=X[n:], y_val=y[n:]).cv_rmse_ for n in (50, 60)]
    assert errors[0] == errors[1]


@pytest.mark.parametrize(("held", "span"), [(0.5, 1), (0, 1e-3), (101325, 1000)])
@pytest.mark.parametrize("name", ["stack", "linear-exact"])
def test_a_column_that_was_held_may_matter_as_much_as_the_others(name, held, span):
    X = np.random.default_rng(0).random((360, 3))
    X[:60, 0] = 0.5
    y = 3 * np.sin(3 * X[:, 0]) + 4 * X[:, 1] ** 2 + 2 * X[:, 2]
    X[:, 0] = held + span * (X[:, 0] - 0.5)
    model = WITH_STACK[name](max_steps=200).fit(X[:60], y[:60])
    assert interval_coverage(y[60:], *model.predict(X[60:], return_std=True)) > 0.8
    assert np.median(model.predict(np.c_[X[:60, 0], X[-60:, 1:]], return_std=True)[1]) < 0.3
