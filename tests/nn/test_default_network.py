"""What each part of the default network and of its training is for."""

import numpy as np
import torch
from numpy.testing import assert_allclose
from skorch.callbacks import Callback

from sknngp.nn.mlp import trunk
from sknngp.nn.recipe import Recipe
from tests.helpers import small

RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(1000, 4)), RNG.normal(size=1000)


def test_a_rough_column_gets_waves_and_the_others_do_not():
    y = np.sin(4 * X[:, 0]) + X[:, 1]
    model = small(max_steps=300, calibrate=False).fit(X, y)
    amplitudes = model.module_[0].amplitude.abs().amax(dim=0)
    assert model.score(X, y) > 0.97
    assert amplitudes[0] > 0.1
    assert amplitudes[2:].max() < 0.02


def test_the_first_layer_starts_as_if_it_had_no_silent_waves():
    x = torch.from_numpy(X).float()
    with_waves, plain = (trunk(4, [500], "silu", embedding) for embedding in (True, False))
    assert 0.7 < with_waves[:2](x).std() / plain[:1](x).std() < 1.3


def test_useless_columns_are_muted():
    wide = np.random.default_rng(0).normal(size=(300, 40))
    model = small(max_steps=600, calibrate=False).fit(wide, wide[:, 0] ** 2 + 0.1 * NOISE[:300])
    gate = model.module_[0].gate.abs()
    assert gate[1:].mean() < 0.11 * gate[0]


def test_a_typo_in_a_row_cannot_get_a_huge_mean():
    assert abs(small(max_steps=100).fit(X, X[:, 0]).predict([[1e6, 0, 0, 0]])[0]) < 300


def test_noisy_labels_are_regularised_more_than_clean_ones():
    class Strength(Callback):
        def on_train_end(self, net, **kwargs):
            rate = max(m.p for m in net.module_.modules() if isinstance(m, torch.nn.Dropout))
            self.values = np.array([net.optimizer_.param_groups[0]["weight_decay"], rate])

    clean, noisy = Strength(), Strength()
    for y, strength in ((X[:, 0], clean), (NOISE, noisy)):
        small(max_steps=150, calibrate=False, callbacks=[strength]).fit(X[:200], y[:200])
    assert (noisy.values > 2 * clean.values).all()


def test_the_rate_warms_up_and_then_falls_to_zero():
    rates = [Recipe(learning_rate=1.0).rate(step, step, 100) for step in (0, 4, 99)]
    assert_allclose(rates, [0.2, 1, 1 / 95])
