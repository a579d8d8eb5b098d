import copy

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from skorch import NeuralNetRegressor
from skorch.callbacks import EarlyStopping
from torch import nn

from sknngp import BatchQuery, NeuralLinearRegressor, NNGPRegressor


class Net(nn.Sequential):
    def __init__(self, width=16):
        layers = nn.Linear(3, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(0.05)
        super().__init__(*layers, nn.Linear(width, 1))


def skorch_net(module=Net, **params):
    return NeuralNetRegressor(
        module, optimizer=torch.optim.Adam, max_epochs=40, verbose=0, **params
    )


class Flat(Net):
    def forward(self, x):
        return super().forward(x)[:, 0]


@pytest.mark.parametrize("kind", [NNGPRegressor, NeuralLinearRegressor])
@pytest.mark.parametrize(
    "make",
    [
        lambda: Net,
        Net,
        Flat,
        lambda: skorch_net(module__width=24, lr=0.05),
        lambda: skorch_net(Flat(), lr=0.05, callbacks=[EarlyStopping(patience=20)]),
    ],
)
def test_trains_a_copy_the_same_way_each_time(kind, make, data):
    torch.manual_seed(0)
    X, y, module = data[0] * 50, data[0][:, 0] * 1e4, make()
    inner = getattr(module, "module", module)
    before = copy.deepcopy(inner.state_dict()) if isinstance(inner, nn.Module) else {}
    model = kind(module, max_steps=60, random_state=0).fit(X, y)
    first = model.predict(X)
    assert model.score(X, y) > 0.9
    assert_allclose(model.fit(X, y).predict(X), first)
    assert all(torch.equal(inner.state_dict()[name], value) for name, value in before.items())
    assert not getattr(module, "initialized_", False)


@pytest.mark.parametrize("as_net", [False, True])
def test_prefit_is_neither_trained_nor_scaled_nor_lost_by_clone(data, pool, as_net):
    X, y = data[0].astype(np.float32), data[1].astype(np.float32)
    net = skorch_net().fit(X[:40], y[:40, None])
    expected = net.predict(pool.astype(np.float32)).ravel()
    net.module_.train()
    query = BatchQuery(NNGPRegressor(net if as_net else net.module_, prefit=True))
    query.fit(X[:40], y[:40], X_val=X[40:], y_val=y[40:])
    assert_allclose(query.predict(pool), expected, atol=1e-5)
    assert net.module_.training
    assert len(query.select(pool)) == 10


def test_prefit_without_unseen_rows_says_so(data):
    with pytest.warns(UserWarning, match="X_val"):
        NNGPRegressor(Net(), prefit=True).fit(*data)


@pytest.mark.parametrize("module", [None, Net, skorch_net()])
def test_prefit_needs_something_trained(data, module):
    with pytest.raises(ValueError, match="prefit=True needs"):
        NNGPRegressor(module, prefit=True).fit(*data)


def test_images():
    X = np.random.default_rng(0).uniform(0, 255, size=(120, 1, 5, 5))
    y = X.mean(axis=(1, 2, 3))
    torch.manual_seed(0)
    module = nn.Sequential(nn.Conv2d(1, 8, 3), nn.Dropout2d(0.05), nn.Flatten(), nn.Linear(72, 1))
    query = BatchQuery(NNGPRegressor(module, max_steps=60, random_state=0), 4).fit(X[:90], y[:90])
    assert query.score(X[90:], y[90:]) > 0.9
    assert len(query.select(X[90:])) == 4
    with pytest.raises(ValueError, match="rows of shape"):
        query.predict(X[:, :, :4])


def test_a_skorch_net_takes_weights(data):
    X, y, weight = np.tile(data[0], (2, 1)), np.repeat([0.0, 10], 80), np.repeat([1, 9], 80)
    model = NNGPRegressor(skorch_net(), random_state=0).fit(X, y, weight)
    assert abs(model.predict(X).mean() - 9) < 1


def test_a_module_class_can_be_inspected_and_printed():
    assert NNGPRegressor(Net).get_params()["module"] is Net
    assert "Net" in repr(NNGPRegressor(Net))


class Ending(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.net, self.function = Net(), function

    def forward(self, x):
        return self.function(self.net(x))


@pytest.mark.parametrize(
    "function",
    [torch.exp, torch.tanh, lambda h: 5 * h.sigmoid().flatten(), lambda h: h.relu()[:, 0]],
)
def test_an_output_bounded_by_a_function_is_refused(data, function):
    with pytest.raises(ValueError, match="scale_targets=False"):
        NNGPRegressor(Ending(function)).fit(*data[:2])


@pytest.mark.parametrize("function", [lambda h: 5 * h.tanh(), lambda h: h * h.sigmoid().add(1)])
def test_an_output_that_reaches_the_targets_is_accepted(data, function):
    torch.manual_seed(0)
    X, y = data[0], data[0][:, 0]
    assert NNGPRegressor(Ending(function), calibrate=False).fit(X, y).score(X, y) > 0.9


def test_a_bounded_output_needs_unscaled_targets(data):
    torch.manual_seed(0)
    X, y, module = data[0], np.exp(data[0][:, 0] / 2), Net().append(nn.Softplus())
    with pytest.raises(ValueError, match="scale_targets=False"):
        NNGPRegressor(module).fit(X, y)
    assert NNGPRegressor(module, scale_targets=False, calibrate=False).fit(X, y).score(X, y) > 0.9
