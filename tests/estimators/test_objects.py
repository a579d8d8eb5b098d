"""Rows that are dicts, graphs and other objects, through every way of using a model."""

import copy
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.model_selection import cross_val_score
from skorch.helper import SliceDict
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch_geometric.data import InMemoryDataset

from sknngp import BatchQuery, Maximize, NeuralLinearRegressor, NNGPRegressor, select_batch
from sknngp.data.containers import concatenate
from sknngp.data.rows import take
from sknngp.selection import RULES
from tests.networks import PooledGIN, Tabular, entries, graphs, schnet


class Letters(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(128, 8, padding_idx=0)
        self.drop, self.out = nn.Dropout(0.02), nn.Linear(8, 1)

    def forward(self, tokens):
        return {"score": self.out(self.drop(self.embed(tokens)).sum(dim=1))}


def tokenise(texts):
    return pad_sequence([torch.tensor(list(text.encode())) for text in texts], batch_first=True)


def words(n_rows):
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list("CNO"), rng.integers(6, 12))) for _ in range(n_rows)]
    return texts, np.array([text.count("C") for text in texts], dtype=float)


KINDS = {
    "dict": (entries, Tabular, {}),
    "graphs": (graphs, PooledGIN, {}),
    "words": (words, Letters, {"collate": tokenise, "output": "score"}),
}


@pytest.fixture(scope="module", params=KINDS)
def case(request):
    make, module, options = KINDS[request.param]
    X, y = make(140)
    model = NNGPRegressor(module, max_steps=80, learning_rate=0.03, random_state=0, **options)
    return model.fit(take(X, slice(80)), y[:80]), X, y


def test_it_learns_with_error_bars(case):
    model, X, y = case
    mean, std = model.predict(take(X, slice(80, None)), return_std=True)
    assert np.std(mean - y[80:]) < 0.4 * y.std()
    assert np.mean(np.abs(mean - y[80:]) < 1.645 * std) > 0.75


def test_no_result_depends_on_the_batch(case):
    model, X, _ = case
    rows = take(X, slice(80, 86))
    together = model.predict(rows, return_std=True)
    with config_context(working_memory=0):
        assert_allclose(pickle.loads(pickle.dumps(model)).predict(rows, True), together, 1e-3, 1e-5)
    assert_allclose(model.predict(rows, return_cov=True)[1].diagonal(), together[1] ** 2)
    assert model.sample_y(rows, 3).shape == (6, 3)
    assert (
        model.posterior_variance(rows, rows) < model.posterior_variance(rows, take(X, slice(0)))
    ).all()


@pytest.mark.parametrize("strategy", [*RULES, Maximize()], ids=repr)
def test_copies_and_pending_rows_are_not_picked(case, strategy):
    model, X, _ = case
    pool = concatenate(take(X, slice(92)), copy.deepcopy(take(X, slice(80, 92))))
    picks = select_batch(model, pool, 9, strategy, pending=take(X, slice(80, 83)))
    assert sorted(80 + (picks - 80) % 12) == list(range(83, 92))
    assert picks.min() >= 80


def test_weights_groups_validation_rows_outliers_and_warm_starts(case):
    model, X, y = case
    model, rows = copy.deepcopy(model).set_params(max_steps=4, warm_start=True), take(X, slice(60))
    with pytest.warns(UserWarning, match="-999"):
        model.fit(rows, np.r_[y[:59], -999], np.arange(60), groups=np.arange(60) // 5)
    assert model.outliers_.tolist() == [59]
    assert model.predict(take(X, slice(59, 60)), return_std=True)[1] > 100
    query = BatchQuery(model, 4).fit(rows, y[:60], X_val=take(X, slice(60, 80)), y_val=y[60:80])
    assert query.select(X).min() >= 60


def test_the_model_keeps_its_own_copy_of_the_rows():
    X, y = graphs(20)
    model = NNGPRegressor(PooledGIN, max_steps=3).fit(X, y)
    before = model.X_train_["object"][0].x.clone()
    X[0].x += 1
    assert torch.equal(model.X_train_["object"][0].x, before)


def test_every_container_of_the_same_rows_gives_the_same_model():
    (X, y), (molecules, energy) = entries(30), graphs(30)
    dataset = InMemoryDataset()
    dataset.data, dataset.slices = dataset.collate(molecules)
    labelled = [row.clone().update({"y": torch.ones(1)}) for row in molecules[:15]] + molecules[15:]
    as_rows = [{"kind": int(kind), "x": x.tolist()} for x, kind in zip(*X.values(), strict=True)]
    for module, labels, containers in [
        (Tabular, y, [X, SliceDict(**X), as_rows]),
        (schnet(), energy, [molecules, tuple(molecules), dataset, labelled]),
    ]:
        model = NNGPRegressor(module, max_steps=3, random_state=0)
        results = [model.fit(rows, labels).predict(rows, return_std=True) for rows in containers]
        assert_allclose(results[1:], results[:1] * (len(results) - 1), rtol=1e-5)
        for rows in containers[1:3]:
            assert np.isfinite(
                cross_val_score(model, rows, labels, cv=2, error_score="raise")
            ).all()


def test_a_series_and_a_frame_go_to_collate():
    texts, y = words(20)
    model = NNGPRegressor(Letters, collate=tokenise, output="score", max_steps=3, random_state=0)
    expected = model.fit(texts, y).predict(texts)
    series = pd.Series(texts, index=range(20, 0, -1), name="smiles")
    assert_array_equal(model.fit(series, y).predict(series), expected)
    model.set_params(collate=lambda rows: tokenise([row["smiles"] for row in rows]))
    assert_array_equal(model.fit(series.to_frame(), y).predict(series.to_frame()), expected)


def test_a_neural_linear_model_takes_graphs():
    X, y = graphs(90)
    model = NeuralLinearRegressor(PooledGIN, max_steps=40, random_state=0).fit(X[:40], y[:40])
    assert model.update(X[40:60], y[40:60]).score(X[60:], y[60:]) > 0.7


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (NNGPRegressor(), entries(9)[0], "takes a table"),
        (NNGPRegressor(collate=tokenise), words(9)[0], "module of your own"),
        (NNGPRegressor(Tabular), entries(9)[0] | {"kind": [1]}, "a value per row"),
        (NNGPRegressor(Letters), [torch.ones(n) for n in range(1, 10)], "Pass collate"),
        (NNGPRegressor(Tabular), graphs(9)[0], r"needs \['kind'\]"),
        (NeuralLinearRegressor(schnet), graphs(9)[0], "NNGPRegressor takes others"),
    ],
)
def test_rows_that_cannot_work_are_refused(model, X, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, np.arange(9))


class LastStep(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru, self.out = nn.GRU(1, 4, batch_first=True), nn.Linear(4, 1)

    def forward(self, x):
        return self.out(self.gru(x)[0][:, -1])


def test_padding_that_changes_a_result_is_refused_whenever_it_shows():
    torch.manual_seed(0)
    rows = [torch.randn(n, 1) for n in [5] * 20 + [2] + [5] * 19]
    model = NNGPRegressor(LastStep(), collate=partial(pad_sequence, batch_first=True), max_steps=1)
    with pytest.raises(ValueError, match="with the other rows"):
        model.fit(rows, np.arange(40))
    model.fit(rows[:20], np.arange(20))
    for use in (model.predict, partial(select_batch, model, batch_size=2)):
        with pytest.raises(ValueError, match="with the other rows"):
            use(rows)


def test_a_gap_is_named():
    X, y = entries(20)
    model = NNGPRegressor(Tabular, max_steps=1).fit(X, y)
    X["x"][7, 0] = np.nan
    with pytest.raises(ValueError, match=r"NaN or infinity, in \['x'\]"):
        model.predict(X)
