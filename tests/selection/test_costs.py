import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sknngp import BatchQuery, Contour, Maximize, Minimize, select_batch
from sknngp.selection.rules import variance_reduction
from tests.helpers import dense_covariance, small, stacked

STRATEGIES = ["variance_reduction", Maximize(), Minimize(top=20), Contour(0.5)]


def price(rows):
    return 10 ** np.tanh(np.asarray(rows)[:, 1])


def test_variance_reduction_per_cost_is_the_dense_loop(model, data, pool):
    features, jitter, cost = model.kernel_features(pool), model.jitter_, price(pool)
    covariance = dense_covariance(features, features, model.kernel_features(data[0]), jitter)
    weights = 1 / (np.diag(covariance) + jitter)
    for pick, score in zip(
        *select_batch(model, pool, 9, cost=cost, return_scores=True), strict=True
    ):
        gains = covariance**2 @ weights / (np.diag(covariance) + jitter) / cost
        assert_allclose([gains[pick], gains.max()], score, rtol=1e-3)
        column = covariance[pick].copy()
        covariance -= np.outer(column, column / (column[pick] + jitter))


@pytest.mark.parametrize("strategy", STRATEGIES, ids=repr)
class TestEveryStrategy:
    def test_the_first_pick_has_the_most_gain_per_cost(self, data, pool, strategy):
        query = BatchQuery(small(), 1, strategy, random_state=0).fit(*data)
        gains = query.score_samples(pool, pool) / price(pool)
        pick, score = query.select(pool, return_scores=True, cost=price)
        assert_allclose([gains.max(), gains[pick[0]]], score[0], rtol=1e-3)

    def test_the_currency_and_the_container_do_not_matter(self, model, pool, strategy):
        pools = [(pool, price), (pool, 100 * price(pool)), (pool.tolist(), list(price(pool)))]
        pools += [(da.from_array(pool, (110, 3)), cost) for cost in (price, price(pool))]
        picks = [select_batch(model, p, 6, strategy, cost=c, random_state=0) for p, c in pools]
        assert_array_equal(picks[1:], picks[:1] * 4)

    def test_of_two_copies_the_cheaper_is_picked(self, model, pool, strategy):
        picks = select_batch(model, np.r_[pool, pool], 6, strategy, cost=np.repeat([2, 1], 300))
        assert picks.min() >= 300

    def test_a_few_cheap_rows_are_found_in_a_large_pool(self, monkeypatch, model, strategy):
        monkeypatch.setattr(variance_reduction, "_LONG_LIST", 50)
        rows = np.random.default_rng(0).normal(size=(3000, 3))
        cost = np.ones(3000)
        cheap = select_batch(model, rows, 60, strategy, random_state=0)[-1]
        cost[cheap] = 1e-9
        assert select_batch(model, rows, 2, strategy, cost=cost, random_state=0)[0] == cheap


def test_a_stacks_processes_weigh_costs_too(data, pool):
    model = stacked().fit(*data)
    assert model.member_weights_["network"] < 0.1
    spent = [price(pool[select_batch(model, pool, 15, cost=c)]).sum() for c in (price, None)]
    assert spent[0] < spent[1] / 2


@pytest.mark.parametrize(
    ("cost", "message"),
    [
        (np.r_[np.ones(7), 0, np.ones(292)], "positive and finite; got 0.0 .* position 7"),
        (np.r_[np.ones(299), np.nan], "got nan .* position 299"),
        (lambda rows: -np.ones(len(rows)), "got -1.0 .* position 0"),
        (lambda rows: 3.0, "one number for each of 300 rows"),
        (np.ones(299), "one number for each of 300 rows"),
        ("price", "must be numbers"),
        (pd.Series(1.0, range(300)[::-1]), "X_pool and cost"),
    ],
)
def test_a_wrong_cost_is_named(model, pool, cost, message):
    with pytest.raises(ValueError, match=message):
        select_batch(model, pd.DataFrame(pool), 2, cost=cost)


def test_only_random_may_ignore_a_cost(model, pool):
    with pytest.raises(ValueError, match=r"cost needs.*'lcmd'"):
        select_batch(model, pool, 2, "lcmd", cost=price)
    picks = (select_batch(model, pool, 9, "random", cost=c, random_state=0) for c in (price, None))
    assert_array_equal(*picks)
