"""Modules and skorch nets as people write them."""

import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from skorch import NeuralNetRegressor
from skorch.callbacks import Callback, Checkpoint, LoadInitState, LRScheduler
from skorch.dataset import Dataset, ValidSplit
from skorch.helper import predefined_split
from torch import nn

from sknngp import BatchQuery, NNGPRegressor, select_batch
from tests.helpers import small
from tests.networks import PooledGIN, Potential, graphs, schnet


def mlp(wrap=lambda layer: layer):
    return nn.Sequential(wrap(nn.Linear(3, 16)), nn.Tanh(), nn.Dropout(0.02), nn.Linear(16, 1))


def net(module=mlp, kind=NeuralNetRegressor, **params):
    return kind(module, **{"optimizer": torch.optim.Adam, "lr": 0.03, "verbose": 0} | params)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.drop, self.lstm = nn.Dropout(0.01), nn.LSTM(1, 8, 2, dropout=0.1, batch_first=True)
        self.out = nn.Linear(8, 1)

    def forward(self, x):
        return self.out(self.lstm(self.drop(x.flip(1)[:, :, None]).float())[0][:, -1])


class Fourier(nn.Module):
    def __init__(self):
        super().__init__()
        self.spectrum, self.rest = nn.Parameter(torch.full((2,), 0.5 + 0.5j)), mlp()

    def forward(self, x):
        return self.rest(torch.fft.irfft(torch.fft.rfft(x) * self.spectrum, 3))


@pytest.mark.filterwarnings("ignore:.*weight_norm.*deprecated")
@pytest.mark.parametrize(
    "make",
    [Recurrent, Fourier, lambda: mlp(nn.utils.weight_norm), lambda: mlp(nn.utils.spectral_norm)],
    ids=["lstm", "complex", "weight_norm", "spectral_norm"],
)
def test_it_trains_and_is_predicted_as_it_is(data, make):
    torch.manual_seed(0)
    module, (X, y) = make(), (data[0], data[0][:, 0])
    module(torch.tensor(X).float())  # As after training, it now has cached weights with a graph.
    for given in (module, net(module, max_epochs=40)):
        model = clone(NNGPRegressor(given, max_steps=60, learning_rate=0.03, calibrate=False))
        assert pickle.loads(pickle.dumps(model.fit(X, y))).score(X, y) > 0.8
    expected = module.eval()(torch.tensor(X).float()).detach().ravel()
    model = NNGPRegressor(module, prefit=True, calibrate=False).fit(X, y)
    assert_allclose(model.predict(X, return_std=True)[0], expected, atol=1e-5)


def test_autocast_changes_nothing(data, pool):
    def results():
        query = BatchQuery(small(module=Recurrent, max_steps=10), 8, random_state=0).fit(*data)
        return np.r_[query.select(pool), query.score_samples(pool), *query.predict(pool, True)]

    with torch.autocast("cpu", torch.bfloat16):
        inside = results()
    assert_array_equal(inside, results())


def spring(n_rows):
    X = np.random.default_rng(0).normal(size=(n_rows, 2)) * [1, 0.5] + [0.5, 0]
    return X, np.c_[(X**2) @ [1, 6] - 1e4, 2 * X * [1, 6]]


def test_forces_stay_the_gradient_of_the_energy():
    X, y = spring(100)
    model = NNGPRegressor(
        Potential, max_steps=300, learning_rate=0.05, weight_decay=0.0, random_state=0
    ).fit(X, y)
    assert model.score(X, y) > 0.95
    slopes = [(model.predict(X + h) - model.predict(X - h))[:, 0] / 2e-4 for h in 1e-4 * np.eye(2)]
    assert_allclose(model.predict(X)[:, 1:], np.transpose(slopes), atol=1e-3)
    assert len(select_batch(model, X + 1, 5)) == 5


class Parts(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(3, 16), nn.Tanh(), nn.Linear(16, 2))

    def forward(self, x):
        parts = self.layers(x)
        return torch.cat([parts, 100 - parts.sum(dim=1, keepdim=True)], dim=1)


def test_parts_keep_their_sum(data, pool):
    parts = data[0][:, :2] * [1, 8] + [10, 50]
    y = np.c_[parts, 100 - parts.sum(axis=1)] + np.random.default_rng(0).normal(0, 0.1, (80, 3))
    model = NNGPRegressor(Parts, max_steps=150, random_state=0).fit(data[0], y)
    assert_allclose(model.predict(pool).sum(axis=1), 100, rtol=1e-4)
    assert model.score(data[0], y) > 0.9


class WithForces(Potential):
    def forward(self, x, forces=None):
        return self.both(x)


class ForceNet(NeuralNetRegressor):
    def get_loss(self, y_pred, y_true, X=None, training=False):
        return self.criterion_(y_pred[0], y_true) + self.criterion_(y_pred[1], X["forces"])


def test_a_skorch_net_trains_on_forces_with_its_own_loss():
    X, y = (part.astype("f4") for part in spring(80))
    theirs = net(WithForces, ForceNet, max_epochs=150, lr=0.1, train_split=None)
    model = NNGPRegressor(theirs, random_state=0).fit({"x": X, "forces": y[:, 1:]}, y[:, 0] + 1e4)
    assert model.score({"x": X}, y[:, 0] + 1e4) > 0.95
    assert_allclose(model.module_(torch.tensor(X))[1].std(dim=0), y[:, 1:].std(axis=0), rtol=0.1)


@pytest.mark.parametrize("module", [PooledGIN, schnet])
def test_a_skorch_net_takes_graphs(module):
    X, y = graphs(60)
    model = NNGPRegressor(net(module, max_epochs=20, batch_size=20), random_state=0).fit(X, y)
    assert model.score(X, y) > 0.5


def test_folds_do_not_load_each_others_weights(tmp_path, data):
    saved = Checkpoint(dirname=tmp_path, monitor=None, f_pickle="net.pickle")
    plain, resuming = (
        net(callbacks=callbacks) for callbacks in (None, [saved, LoadInitState(saved)])
    )
    results = [
        NNGPRegressor(n, random_state=0).fit(*data).cv_rmse_ for n in (plain, resuming, resuming)
    ]
    assert results == results[:1] * 3


def test_a_checkpoint_of_our_net_holds_the_optimisers_moments(tmp_path, data):
    small(callbacks=[Checkpoint(dirname=tmp_path, monitor=None, f_pickle="net")], verbose=True).fit(
        *data
    )
    assert torch.load(tmp_path / "optimizer.pt")["state"][0]["exp_avg_sq"].any()
    assert len(pickle.loads((tmp_path / "net").read_bytes()).history) > 1


class Shifted(NeuralNetRegressor):
    def infer(self, x, **fit_params):
        return 3 * super().infer(x - 1, **fit_params)


class Rounded(NeuralNetRegressor):
    def predict(self, X):
        return super().predict(X).round()


@pytest.mark.parametrize("params", [{"predict_nonlinearity": torch.exp}, {"kind": Shifted}])
def test_a_fitted_net_predicts_as_it_does_alone(data, params):
    X, y = data[0].astype("f4"), data[1].astype("f4")
    fitted = net(**params).fit(X, y[:, None])
    model = pickle.loads(
        pickle.dumps(NNGPRegressor(fitted, prefit=True, calibrate=False).fit(X, y))
    )
    assert_allclose(model.predict(X, return_std=True)[0], fitted.predict(X).ravel(), atol=1e-5)


def test_a_net_with_its_own_infer_trains(data):
    X, y = data[0], data[0][:, 0]
    assert (
        NNGPRegressor(net(kind=Shifted, max_epochs=40), random_state=0).fit(X, y).score(X, y) > 0.9
    )


class Watch(Callback):
    def __init__(self, stop=None):
        self.stop = stop

    def on_batch_end(self, net, batch, training, **kwargs):
        net.history.record(
            "rate" if training else "n_valid",
            net.optimizer_.param_groups[0]["lr"] if training else len(batch[1]),
        )

    def on_epoch_end(self, net, **kwargs):
        if self.stop and len(net.history) >= self.stop:
            raise KeyboardInterrupt


def test_a_callback_may_stop_training_and_all_may_be_disabled(data):
    for model in (
        NNGPRegressor(net(callbacks=[Watch(2)])),
        small(callbacks=[Watch(2)], max_steps=99),
    ):
        assert len(model.fit(*data).history_) == 3  # The last cycle has one epoch.
    for model in (NNGPRegressor(net(callbacks="disable")), small(callbacks="disable")):
        assert np.isfinite(model.fit(*data).cv_rmse_)


def test_a_schedule_by_batch_runs_once_through(data):
    callbacks = [Watch(), LRScheduler("CosineAnnealingLR", T_max=50, step_every="batch")]
    for model in (
        NNGPRegressor(net(callbacks=callbacks, batch_size=16)),
        small(callbacks=callbacks, max_steps=50),
    ):
        assert (np.diff([epoch["rate"] for epoch in model.fit(*data).history_]) < 0).all()


@pytest.mark.parametrize(
    ("split", "n_valid"), [(ValidSplit(5), 16), (ValidSplit(10), 8), (None, None)]
)
def test_a_nets_own_split_is_honoured(data, split, n_valid):
    model = NNGPRegressor(net(callbacks=[Watch()], train_split=split)).fit(*data)
    assert model.history_[-1].get("n_valid") == n_valid


def test_what_a_net_cannot_have_is_refused(data):
    X, y = data[0].astype("f4"), data[1].astype("f4")
    with pytest.raises(ValueError, match="X_val"):
        NNGPRegressor(net(train_split=predefined_split(Dataset(X, y)))).fit(X, y)
    with pytest.raises(ValueError, match="predict differs"):
        NNGPRegressor(net(kind=Rounded).fit(X, y[:, None]), prefit=True, calibrate=False).fit(X, y)
    with pytest.raises(ValueError, match="'mps'"):
        NNGPRegressor(net(device="mps")).fit(X, y)


def test_lazy_layers_take_their_sizes_from_the_rows(data):
    def lazy():
        return nn.Sequential(nn.LazyLinear(16), nn.Tanh(), nn.Linear(16, 1))

    X, y = data[0], data[0][:, 0]
    for module in (lazy, lazy(), net(lazy, max_epochs=30)):
        assert (
            clone(NNGPRegressor(module, max_steps=60, calibrate=False, random_state=0))
            .fit(X, y)
            .score(X, y)
            > 0.8
        )
