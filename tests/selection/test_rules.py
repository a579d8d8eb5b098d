import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from sknngp import select_batch
from sknngp.selection import RULES
from sknngp.selection.rules import max_variance, variance_reduction
from tests.helpers import Identity, dense_covariance, dense_variance, small


def naive_max_variance(pool, anchors, jitter, steps):
    picks, scores = [], []
    for size in steps:
        variance = dense_variance(pool, np.vstack([anchors, pool[picks]]), jitter)
        variance[picks] = -1
        picks += np.argsort(-variance)[:size].tolist()
        scores += variance[picks[-size:]].tolist()
    return picks, scores


def naive_variance_reduction(pool, anchors, jitter, size):
    covariance = dense_covariance(pool, pool, anchors, jitter)
    weights, picks, scores = 1 / (np.diag(covariance) + jitter), [], []
    for _ in range(size):
        gains = covariance**2 @ weights / (np.diag(covariance) + jitter)
        gains[picks] = -1
        picks.append(best := gains.argmax())
        scores.append(gains[best])
        column = covariance[best].copy()
        covariance -= np.outer(column, column / (column[best] + jitter))
    return picks, scores


def naive_lcmd(pool, anchors, size):
    picks = []
    for _ in range(size):
        distances = cdist(pool, np.vstack([anchors, pool[picks]]), "sqeuclidean")
        owner, nearest = distances.argmin(axis=1), distances.min(axis=1)
        picks.append(np.where(owner == np.bincount(owner, nearest).argmax(), nearest, -1).argmax())
    return picks


@pytest.fixture
def features(model, data, pool):
    return model.kernel_features(pool), model.kernel_features(data[0]), model.jitter_


@pytest.mark.parametrize(("n_steps", "steps"), [(None, [1] * 20), (1, [20]), (3, [7, 7, 6])])
def test_max_variance_is_the_dense_loop(model, pool, features, n_steps, steps):
    picks, scores = select_batch(
        model, pool, 20, "max_variance", n_steps=n_steps, return_scores=True
    )
    expected = naive_max_variance(*features, steps)
    assert_array_equal(picks, expected[0])
    assert_allclose(scores, expected[1], rtol=1e-3)


@pytest.mark.parametrize(("n_steps", "steps"), [(None, [1] * 60), (12, [5] * 12)])
def test_a_tiny_shortlist_changes_no_pick(monkeypatch, n_steps, steps):
    monkeypatch.setattr(max_variance, "_SHORTLIST", 12)
    monkeypatch.setattr(max_variance, "_PICKS_PER_SHORTLIST", 8)
    rows = np.random.default_rng(0).normal(size=(1010, 25))
    picks = select_batch(Identity().fit(rows[:10]), rows[10:], 60, "max_variance", n_steps=n_steps)
    assert_array_equal(picks, naive_max_variance(rows[10:], rows[:10], 0.01, steps)[0])


@pytest.mark.parametrize("jitter", [1e-5, 1e-9])
def test_ill_conditioned_picks_are_those_of_float64(data, jitter):
    pool = np.random.default_rng(2).normal(size=(3000, 3))
    model = small(jitter=jitter, max_steps=100).fit(*data)
    features = model.kernel_features(pool), model.kernel_features(data[0]), model.jitter_
    picks = select_batch(model, pool, 40, "max_variance")
    assert_array_equal(picks, naive_max_variance(*features, [1] * 40)[0])
    naive = naive_variance_reduction(features[0][:500], *features[1:], 40)[1]
    scores = select_batch(model, pool[:500], 40, return_scores=True)[1]
    assert_allclose(scores.sum(), np.sum(naive), rtol=1e-3)


def test_variance_reduction_is_the_dense_loop(model, pool, features):
    picks, scores = select_batch(model, pool, 40, return_scores=True)
    expected = naive_variance_reduction(*features, 40)
    assert_array_equal(picks, expected[0])
    assert_allclose(scores, expected[1], rtol=1e-3)


def test_shortlists_keep_the_gain_of_the_full_loop(model, data, monkeypatch):
    sizes = {"_LONG_LIST": 700, "_SHORTLIST": 200, "_PICKS_PER_LONG_LIST": 20}
    for name, value in (sizes | {"_EXACT_DIRECTIONS": 8, "_FOLDED_DIRECTIONS": 8}).items():
        monkeypatch.setattr(variance_reduction, name, value)
    pool = np.random.default_rng(3).normal(size=(1500, 3))
    features = model.kernel_features(pool), model.kernel_features(data[0]), model.jitter_
    gain = select_batch(model, pool, 50, return_scores=True)[1].sum()
    assert_allclose(gain, np.sum(naive_variance_reduction(*features, 50)[1]), rtol=0.01)


def test_mcdue_is_the_top_prior_variance(model, pool):
    expected = np.argsort(-model.posterior_variance(pool, []))[:15]
    assert_array_equal(select_batch(model, pool, 15, "mcdue"), expected)


def test_lcmd_is_the_dense_loop(model, pool, features):
    assert_array_equal(select_batch(model, pool, 60, "lcmd"), naive_lcmd(*features[:2], 60))


def test_lcmd_without_anchors_starts_at_the_largest_variance(model, pool, features):
    first = (features[0] ** 2).sum(axis=1).argmax()
    expected = [first, *naive_lcmd(features[0], features[0][[first]], 9)]
    assert_array_equal(select_batch(model, pool, 10, "lcmd", anchors=[]), expected)


@pytest.mark.parametrize(("strategy", "odds"), [("proportional", [1, 2, 5]), ("random", [1, 1, 1])])
def test_draws_have_the_right_probabilities(strategy, odds):
    model, rows = Identity().fit(np.zeros((1, 3))), np.diag(np.sqrt([1, 2, 5]))
    picks = [select_batch(model, rows, 1, strategy, random_state=s)[0] for s in range(500)]
    assert_allclose(np.bincount(picks) / 500, np.divide(odds, sum(odds)), atol=0.06)


def test_several_targets_sum_their_kernels_in_standardised_units(data, pool):
    X, y = data[0], np.column_stack([data[1], 1e6 * data[0][:, 0] ** 2])
    model = small().fit(X, y)
    joined = [
        (model.kernel_features(r) / y.std(axis=0)[:, None]).reshape(len(r), -1) for r in (pool, X)
    ]
    expected = naive_max_variance(*joined, (model.jitter_ / y.var(axis=0)).sum(), [1] * 10)[0]
    assert_array_equal(select_batch(model, pool, 10, "max_variance"), expected)


@pytest.mark.parametrize("strategy", RULES)
class TestEveryRule:
    def test_copies_come_last(self, model, data, pool, strategy):
        rows = np.vstack([data[0][:5], np.tile(pool[:12], (3, 1))])
        picks, scores = select_batch(
            model, rows, 41, strategy, pending=pool[:2], return_scores=True
        )
        assert sorted(picks) == list(range(41))
        assert {tuple(row) for row in rows[picks[:10]]} == {tuple(row) for row in pool[2:12]}
        assert scores[:10].all()
        assert not scores[10:].any()

    def test_a_copy_in_float32_is_a_copy(self, model, data, pool, strategy):
        rows = np.vstack([data[0], pool[:5]]).astype(np.float32)
        picks, scores = select_batch(model, rows, 8, strategy, return_scores=True)
        assert sorted(picks[:5]) == list(range(80, 85))
        assert not scores[5:].any()

    def test_a_pool_of_nothing_but_copies(self, model, data, strategy):
        assert sorted(select_batch(model, data[0][:4], 4, strategy)) == [0, 1, 2, 3]

    def test_pending_rows_are_anchors(self, model, data, pool, strategy):
        pending = select_batch(model, pool, 8, strategy, pending=pool[:30], random_state=0)
        anchors = np.vstack([data[0], pool[:30]])
        assert_array_equal(pending, select_batch(model, pool, 8, strategy, anchors, random_state=0))

    def test_order_and_chunks_do_not_matter(self, model, pool, strategy):
        expected = select_batch(model, pool, 8, strategy, random_state=0)
        with sklearn.config_context(working_memory=0.05):
            backwards = select_batch(model, pool[::-1], 8, strategy, random_state=0)
        assert_array_equal(299 - backwards, expected)

    @pytest.mark.parametrize(
        ("rows", "size", "message"),
        [
            (np.empty((0, 3)), 1, "pool is empty"),
            (np.eye(3), 4, "larger than the pool"),
            (np.eye(3), 0, "batch_size"),
            (np.eye(2), 1, "2 features"),
            (np.vstack([np.ones((20_000, 3)), [0, np.inf, 0]]), 1, "infinity"),
        ],
    )
    def test_bad_input_is_named(self, model, strategy, rows, size, message):
        with pytest.raises(ValueError, match=message):
            select_batch(model, rows, size, strategy)


def test_no_quietly_random_batch(model, pool):
    with pytest.raises(ValueError, match="no variance"):
        select_batch(Identity().fit(np.ones((2, 3))), np.zeros((9, 3)), 2)
    with pytest.raises(ValueError, match="too far"):
        select_batch(model, pool * 1e200, 2)
    with pytest.raises(ValueError, match="takes rows"):
        select_batch(model, pool, 2, pending=np.array([1, 2, 3]))
    with pytest.raises(ValueError, match="strategy must be"):
        select_batch(model, pool, 2, "best")
    with pytest.raises(ValueError, match="n_steps needs"):
        select_batch(model, pool, 2, n_steps=2)
