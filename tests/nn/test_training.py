import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from skorch.callbacks import Callback, EarlyStopping, EpochScoring, LRScheduler
from torch.distributions import Normal, kl_divergence

from sknngp import ScoreOverTime
from sknngp.metrics import neg_nll_scorer
from sknngp.nn.bayesian import GaussianNetwork, MeanFieldLinear
from sknngp.nn.callbacks import StopAfterWarnings
from sknngp.nn.losses import NegativeELBO
from sknngp.nn.recipe import Recipe
from tests.helpers import WITH_STACK, small, smooth


class Rates(Callback):
    def initialize(self):
        self.rates, self.sizes = [], []

    def on_batch_end(self, net, batch, training, **kwargs):
        if training:
            self.rates.append(net.optimizer_.param_groups[0]["lr"])
            self.sizes.append(len(batch[1]))


def test_the_papers_rate_decays_in_steps_to_a_floor(data, pool):
    recipe = {
        "learning_rate": 0.01,
        "lr_decay": 0.5,
        "lr_decay_steps": 2,
        "min_learning_rate": 0.002,
    }
    model = small(**recipe, max_steps=8, batch_size=20, callbacks=[seen := Rates()])
    model.fit(*data, X_val=pool, y_val=smooth(pool))
    assert_allclose(seen.rates, [0.01, 0.01, 0.005, 0.005, 0.0025, 0.0025, 0.002, 0.002])
    assert seen.sizes == [20] * 8


def test_warnings_stop_training_as_in_the_paper():
    stopper = StopAfterWarnings(Recipe())
    stopper.on_train_begin(None)
    errors = [1.0, 1.009, 1.03, 1.03, 1.03, 1.0, 1.02, 1.02, 1.02, 1.02]
    assert [stopper.should_stop(error) for error in errors] == [False] * 9 + [True]


@pytest.mark.parametrize("own_rows", [True, False])
def test_early_stopping_ends_an_overfit_after_the_mandatory_steps(own_rows):
    X, y = np.split(np.random.default_rng(0).normal(size=(700, 21)), [20], axis=1)
    stop = {"early_stopping": True, "stop_check_steps": 5, "min_steps": 30, "stop_warnings": 1}
    model = small(max_steps=5000, lr_decay=1.0, dropout=0, callbacks=[seen := Rates()], **stop)
    model.fit(X[:600], y[:600], **({"X_val": X[600:], "y_val": y[600:]} if own_rows else {}))
    assert 35 <= len(seen.rates) < 500


def test_l2_shrinks_the_weights(data):
    plain, shrunk = (small(l2=l2, max_steps=60, calibrate=False).fit(*data) for l2 in (0, 1))
    assert shrunk.module_[-1].weight.norm() < plain.module_[-1].weight.norm() / 2


def test_a_skorch_scheduler_replaces_ours(data, pool):
    callbacks = [LRScheduler("StepLR", step_size=1, gamma=0.5), seen := Rates()]
    small(max_steps=3, batch_size=80, learning_rate=0.1, callbacks=callbacks).fit(
        *data, X_val=pool, y_val=smooth(pool)
    )
    assert_allclose(seen.rates, [0.1, 0.05, 0.025])


def test_skorch_early_stopping_is_not_mistaken_for_ctrl_c(data):
    model = small(max_steps=500, callbacks=[EarlyStopping(patience=1, threshold=0.9)]).fit(*data)
    assert len(model.history_) < 10


@pytest.mark.parametrize("weight", [None, np.arange(1, 61)])
def test_skorch_scoring_is_in_the_targets_units(data, weight):
    X, y = data[0], 1000 * data[1] + 5000
    model = small(callbacks=[EpochScoring("neg_mean_absolute_error", name="mae")])
    model.fit(X[:60], y[:60], weight, X_val=X[60:], y_val=y[60:])
    assert_allclose(-model.history_[-1]["mae"], np.abs(model.predict(X[60:]) - y[60:]).mean(), 1e-5)


@pytest.mark.parametrize("name", WITH_STACK)
def test_any_scorer_can_be_recorded_against_time(data, name):
    X, y = data
    model = WITH_STACK[name](callbacks=[ScoreOverTime(neg_nll_scorer, X[60:], y[60:])])
    model.fit(X[:60], y[:60])
    assert np.all(np.diff([row["seconds"] for row in model.history_]) > 0)
    assert_allclose(model.history_[-1]["score"], neg_nll_scorer(model, X[60:], y[60:]))
    assert_allclose(model.predict(X), WITH_STACK[name]().fit(X[:60], y[:60]).predict(X))


def test_verbose_shows_a_bar_and_the_default_is_silent(data, capsys):
    small().fit(*data)
    assert capsys.readouterr() == ("", "")
    small(verbose=True).fit(*data)
    assert "100%" in capsys.readouterr().err


def test_local_reparameterisation_matches_weight_draws():
    torch.manual_seed(0)
    layer, h, rng = MeanFieldLinear(3, 1), torch.randn(1, 3), np.random.default_rng(0)
    layer.log_deviation.data.uniform_(-2, 0)
    drawn = torch.cat([layer.draw(rng) for _ in range(4000)]) @ torch.cat([h[0], torch.ones(1)])
    local = layer(h.expand(4000, 3)).detach()
    assert_allclose([local.mean(), local.std()], [drawn.mean(), drawn.std()], atol=0.06)


def test_the_penalty_is_the_two_kl_divergences():
    network, x, y = GaussianNetwork(torch.nn.Identity(), 3, 1), torch.randn(5, 3), torch.randn(5, 1)
    head, heads = network.mean_head, (network.mean_head, network.noise_head)
    head.log_deviation.data.fill_(-1)
    weights = sum(kl_divergence(Normal(h.loc, h.deviation), Normal(0, 1)).sum() for h in heads)
    outputs = kl_divergence(Normal(y, 1), Normal(head.mean(x), head.variance(x).sqrt())).mean()
    penalty = NegativeELBO(1.0, 0.1, 1e-9).penalty(network, x, y, 50)
    torch.testing.assert_close(penalty, weights / 50 + 0.1 * outputs)
