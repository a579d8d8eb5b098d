"""Selection on a shortlist's exact covariance: for Kriging, and for a stack led by it."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sknngp import ActiveLearner, BatchQuery, select_batch
from sknngp.selection import RULES
from sknngp.selection.rules import shortlisted
from tests.helpers import stacked


def process(noise="alpha"):
    options = {"optimizer": None, "normalize_y": True}
    if noise == "alpha":
        return GaussianProcessRegressor(RBF(1.5), alpha=0.05, **options)
    return GaussianProcessRegressor(RBF(1.5) + WhiteKernel(0.05), **options)


def refitting_loop(X, pool, size, strategy):
    """Condition scikit-learn's own process on each pick."""
    picks, scores = [], []
    for _ in range(size):
        rows = np.vstack([X, pool[picks]])
        cov = process().fit(rows, np.zeros(len(rows))).predict(pool, return_cov=True)[1]
        if not picks:
            weights = 1 / (cov.diagonal() + 0.05)
        gains = cov.diagonal().copy()
        if strategy == "variance_reduction":
            gains = cov**2 @ weights / (gains + 0.05)
        gains[picks] = -1
        picks.append(gains.argmax())
        scores.append(gains.max())
    return picks, np.array(scores)


@pytest.mark.parametrize("noise", ["alpha", "white"])
@pytest.mark.parametrize("strategy", ["variance_reduction", "max_variance"])
def test_picks_are_those_of_refitting_after_each(data, pool, strategy, noise):
    X, y = data[0], 30 * data[1]
    picks, scores = select_batch(process(noise).fit(X, y), pool, 12, strategy, return_scores=True)
    expected = refitting_loop(X, pool, 12, strategy)
    assert_array_equal(picks, expected[0])
    assert_allclose(scores, expected[1] * (y.var() if strategy == "max_variance" else 1), rtol=1e-4)


def test_pending_rows_are_conditioned_on(data, pool):
    fitted = process().fit(*data)
    picks = select_batch(fitted, pool, 10, "max_variance")
    later = select_batch(fitted, pool, 6, "max_variance", pending=pool[picks[:4]])
    assert_array_equal(later, picks[4:])


def test_a_rare_unknown_region_of_a_large_pool_is_found(data):
    pool = np.random.default_rng(0).normal(size=(30_000, 3)) / 3
    pool[[7, 29_000]] = [[9, 9, 9], [-9, 9, 9]]
    assert set(select_batch(process().fit(*data), pool, 2, "max_variance")) == {7, 29_000}


def test_any_object_with_return_cov_serves(data, pool):
    class Bare:
        def predict(self, X, return_cov=False):
            return fitted.predict(X, return_cov=return_cov)

    fitted = process("white").fit(*data)
    assert_array_equal(
        select_batch(Bare(), pool, 5, anchors=data[0]), select_batch(fitted, pool, 5)
    )


@pytest.mark.filterwarnings("error")
def test_frames_pipelines_and_several_targets(data, pool):
    X, table = (pd.DataFrame(rows, columns=list("abc")) for rows in (data[0], pool))
    expected = select_batch(process().fit(*data), pool, 5)
    fitted = process().fit(X, np.column_stack([data[1], -data[1]]))
    assert_array_equal(select_batch(fitted, table, 5), expected)
    with pytest.raises(ValueError, match="same order"):
        select_batch(fitted, table[list("cab")], 5)
    query = BatchQuery(make_pipeline(StandardScaler(), process()), 5)
    assert len(set(ActiveLearner(query, table).run(np.sum, 3, verbose=False).labels()[0])) == 15


@pytest.fixture(scope="module")
def outweighed(data):
    model = stacked().fit(*data)
    assert model.member_weights_["network"] == 0
    return model


@pytest.fixture(params=["process", "stack"])
def fitted(request, data, outweighed):
    return process().fit(*data) if request.param == "process" else outweighed


@pytest.mark.parametrize("strategy", RULES)
def test_copies_come_last_and_the_order_does_not_matter(fitted, data, pool, strategy):
    rows = np.vstack([data[0][:5], np.tile(pool[:12], (2, 1))])
    picks = select_batch(fitted, rows, 29, strategy, pending=pool[:2], random_state=0)
    assert sorted(picks) == list(range(29))
    assert_array_equal(np.unique(rows[picks[:10]], axis=0), np.unique(pool[2:12], axis=0))
    assert sorted(select_batch(fitted, data[0][:4], 4, strategy)) == [0, 1, 2, 3]
    forwards, backwards = (
        select_batch(fitted, p, 6, strategy, random_state=0) for p in (pool, pool[::-1])
    )
    assert_array_equal(299 - backwards, forwards)


@pytest.mark.parametrize("strategy", ["variance_reduction", "max_variance"])
def test_score_samples_is_the_first_picks_utility(fitted, data, pool, strategy):
    query = BatchQuery(FrozenEstimator(fitted), 1, strategy).fit(*data)
    (position,), (score,) = query.select(pool, return_scores=True)
    utilities = query.score_samples(pool, reference=pool)
    assert utilities.argmax() == position
    assert_allclose(utilities.max(), score, rtol=1e-3)


def test_a_dask_pool_gives_the_picks_of_one_machine(fitted, pool, monkeypatch):
    monkeypatch.setattr(shortlisted, "_RANDOM_ROWS", 50)
    monkeypatch.setattr(shortlisted, "_NOMINATED_ROWS", 20)
    picks = select_batch(fitted, da.from_array(pool, (70, 3)), 8, random_state=0)
    assert_array_equal(picks, select_batch(fitted, pool, 8, random_state=0))


def test_a_network_with_no_weight_does_not_choose(outweighed, pool):
    others = outweighed.belief_.others.items()
    variance = sum(
        outweighed.member_weights_[k] * m.moments(pool).epistemic[:, 0] for k, m in others
    )
    (position,), (score,) = select_batch(outweighed, pool, 1, "max_variance", return_scores=True)
    assert position == variance.argmax()
    assert_allclose(score, variance.max(), rtol=1e-4)


def test_a_network_that_would_ask_for_the_same_places_again_is_overruled(monkeypatch):
    monkeypatch.setattr("sknngp.selection.joint._LEAST_NETWORK_WEIGHT", 0)
    X, pool = np.split(np.random.default_rng(0).random((1060, 2)), [60])
    y, gaps = np.exp(-20 * np.sum((X - 0.5) ** 2, axis=1)) - X[:, 0], []
    for members in ("auto", "network"):
        model = stacked(members=members, hidden_layer_sizes=(6,)).fit(X, y)
        picked = pool[select_batch(model, pool, 60, random_state=0)]
        gaps.append(cdist(pool, np.vstack([X, picked])).min(axis=1).mean())
    assert gaps[0] < 0.85 * gaps[1]


def test_a_batch_too_large_for_a_shortlist(outweighed, data, pool, monkeypatch):
    monkeypatch.setattr(shortlisted, "MOST_PICKS", 5)
    assert len(set(select_batch(outweighed, pool, 6))) == 6
    with pytest.raises(ValueError, match="at most 5 rows"):
        select_batch(process().fit(*data), pool, 6)


def test_a_campaign_records_the_stacks_variance(pool):
    learner = ActiveLearner(BatchQuery(stacked(), 15, random_state=0), pool)
    learner.run(lambda row: np.sin(row).sum(), 2, verbose=False)
    rest = np.delete(pool, learner.labels()[0], axis=0)
    expected = learner.query_.estimator_.posterior_variance(rest).mean()
    assert_allclose(learner.history_[-1]["pool_variance"], expected)
