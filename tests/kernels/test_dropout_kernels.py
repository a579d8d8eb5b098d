import copy

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

from sknngp import NNGPRegressor
from sknngp.kernels.sketch import Sketch

DROPOUTS = (nn.Dropout, nn.Dropout1d, nn.Dropout2d)


def wrap(module, X, n_targets=1, **params):
    model = NNGPRegressor(module, prefit=True, calibrate=False, random_state=0, **params)
    return model.fit(X, np.zeros((len(X), n_targets)))


def brute_force(module, X, n_passes=20_000):
    """Torch's own dropout, one row at a time from the same seed, so rows share their masks."""
    module = copy.deepcopy(module).eval()
    for layer in module.modules():
        if isinstance(layer, DROPOUTS):
            layer.train()
    outputs = []
    with torch.no_grad(), torch.random.fork_rng():
        for row in torch.tensor(X, dtype=torch.float32):
            torch.manual_seed(0)
            outputs.append(module(row.expand(n_passes, *row.shape).clone()).reshape(n_passes, -1))
    return torch.stack(outputs).numpy()


def relative_error(features, outputs):
    return np.linalg.norm(features @ features.T - np.cov(outputs)) / np.linalg.norm(np.cov(outputs))


class Twice(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b, self.c = nn.Linear(3, 24), nn.Linear(24, 24), nn.Linear(24, 1)
        self.drop = nn.Dropout(0.1)

    def forward(self, x):
        return self.c(self.drop(torch.tanh(self.b(self.drop(torch.tanh(self.a(x))))))).squeeze()


def mlp(n_out=1):
    return nn.Sequential(
        *(nn.Linear(3, 32), nn.BatchNorm1d(32), nn.Dropout(0.04, inplace=True), nn.ReLU(True)),
        *(nn.Linear(32, 32), nn.SiLU(), nn.Dropout(0.1), nn.Linear(32, n_out)),
    )


def convolutional():
    layers = nn.Conv2d(2, 12, 3), nn.BatchNorm2d(12), nn.Tanh(), nn.Dropout2d(0.2)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(48, 1))


@pytest.mark.parametrize("covariance", ["linearized", "sampled"])
@pytest.mark.parametrize(
    ("make", "shape"), [(mlp, (3,)), (Twice, (3,)), (convolutional, (2, 4, 4))]
)
def test_kernel_is_the_monte_carlo_covariance(make, shape, covariance):
    torch.manual_seed(0)
    module, X = make(), np.random.default_rng(0).normal(size=(8, *shape))
    features = wrap(module, X, covariance=covariance, n_passes=1000).kernel_features(X)
    tolerance = 0.08 if covariance == "linearized" else 0.15
    assert relative_error(features, brute_force(module, X)[..., 0]) < tolerance


def test_each_target_has_its_own_kernel(data):
    torch.manual_seed(0)
    module, X = mlp(2), data[0][:8]
    features, outputs = wrap(module, X, n_targets=2).kernel_features(X), brute_force(module, X)
    assert max(relative_error(features[:, t], outputs[..., t]) for t in range(2)) < 0.08


@pytest.mark.parametrize(
    ("own", "asked", "used"), [(0.3, None, 0.3), (0, 0.5, 0.5), (0, None, 0.1)]
)
def test_linearized_is_exact_before_a_linear_output(data, own, asked, used):
    module = nn.Sequential(nn.Linear(3, 9), nn.Tanh(), nn.Dropout(own), nn.Linear(9, 1)).double()
    X = data[0]
    expected = (module[:2](torch.tensor(X)) * module[3].weight).detach() * np.sqrt(
        used / (1 - used)
    )
    assert_allclose(wrap(module, X, inference_dropout=asked).kernel_features(X), expected)


def test_wide_features_are_sketched(data):
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(3, 3000), nn.Tanh(), nn.Dropout(0.1), nn.Linear(3000, 1))
    X = data[0]
    full, short = (wrap(module, X, max_kernel_features=n).kernel_features(X) for n in (3000, 700))
    assert short.shape == (80, 700)
    assert np.linalg.norm(short @ short.T - full @ full.T) < 0.15 * np.linalg.norm(full @ full.T)


def test_sketch_keeps_each_feature_once():
    sketched = Sketch(10, 4, np.random.default_rng(0))(torch.eye(10))
    assert sketched.abs().sum(dim=1).tolist() == [1] * 10


class Forward(nn.Module):
    def __init__(self, forward, drop=None):
        super().__init__()
        self.linear, self.drop, self.function = nn.Linear(3, 6), drop or nn.Dropout(0.2), forward

    def forward(self, x):
        return self.function(self, self.linear(x))


def in_sorted_order(m, h):
    order = h[:, 0].argsort()
    return m.drop(h[order])[order.argsort()].sum(dim=1)


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (nn.Sequential(nn.LayerNorm(3), nn.AvgPool1d(3)), "Name the layers"),
        (nn.Sequential(nn.Dropout(1.0), nn.Linear(3, 1)), "p=1"),
        (Forward(lambda m, h: m.drop(h.reshape(-1, 2)).reshape(h.shape).sum(1)), "first axis"),
        (Forward(lambda m, h: m.drop(h).sum(1), nn.Dropout1d(0.2)), "first axis"),
        (Forward(in_sorted_order), "keep the rows in order"),
        (Forward(lambda m, h: m.drop(h - h.mean(0)).sum(1)), "other rows"),
        (Forward(lambda m, h: nn.functional.dropout(m.drop(h)).sum(1)), "F.dropout"),
        (Forward(lambda m, h: m.drop(h).sum(1).detach()), "no gradient"),
        (Forward(lambda m, h: m.drop(h)[:, :, None]), "one tensor"),
        (Forward(lambda m, h: {"energy": m.drop(h)}), r"\['energy'\].*Set output"),
        (Forward(lambda m, h: m.drop(h)), "6 outputs"),
    ],
)
def test_a_module_that_would_give_wrong_features_is_refused(data, module, message):
    with pytest.raises(ValueError, match=message):
        wrap(module, data[0])


def test_a_module_with_float32_written_in_works(data):
    module = nn.Sequential(Forward(lambda m, h: m.drop(h).float()), nn.Linear(6, 1)).eval()
    expected = module(torch.tensor(data[0]).float()).detach().ravel()
    assert_allclose(wrap(module, data[0]).predict(data[0]), expected, atol=1e-6)
