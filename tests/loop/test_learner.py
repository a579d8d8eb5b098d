import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sknngp import ActiveLearner, BatchQuery, select_batch
from sknngp.loop import OracleWarning
from tests.helpers import small


def campaign(pool, batch_size=5, model=None, **options):
    query = BatchQuery(small(max_steps=3) if model is None else model, batch_size, random_state=0)
    return ActiveLearner(query, pool, **options)


def run(learner, oracle=np.sum, *args, **options):
    return learner.run(oracle, *args, verbose=False, **options)


def test_the_first_batches_are_spread_over_the_pool():
    centres = np.array([[0, 0], [0, 1], [1, 0], [1, 1], [0.5, 0.5], [2, 2]])
    pool = (np.repeat(centres, 50, axis=0) + np.random.default_rng(0).normal(0, 0.01, (300, 2))) * [
        1,
        1e6,
    ]
    learner = campaign(pool, 3)
    with pytest.raises(NotFittedError):
        learner.predict(pool)
    assert sorted(np.r_[learner.ask(), learner.ask()] // 50) == list(range(6))


def test_labels_come_late_in_part_and_in_any_order(pool):
    learner = campaign(pool)
    first, second = learner.ask(), learner.ask()
    told = np.r_[second[::-2], first[:2]]
    learner.tell(told[:-1], pool[told[:-1], 0])
    learner.tell(told[-1], pool[told[-1], 0])
    waiting = np.setdiff1d([first, second], told)
    assert_array_equal(learner.labels(), [told, pool[told, 0]])
    assert_array_equal(learner.pending_, waiting)
    assert_array_equal(learner.ask(), select_batch(learner.query_, pool, 5, pending=pool[waiting]))


def test_failed_rows_and_their_copies_wait_but_may_still_be_told(pool):
    learner = campaign(np.tile(pool[:6], (2, 1)), 4)
    learner.mark_failed([0, 1], "no convergence")
    asked = [learner.ask() for _ in range(4)]
    assert [len(batch) for batch in asked] == [4, 4, 2, 0]
    assert sorted(asked[0] % 6) == [2, 3, 4, 5]
    assert sorted(np.concatenate(asked)) == list(range(2, 12))
    learner.tell(0, 1.0)
    assert learner.failed_ == {1: "no convergence"}


@pytest.mark.parametrize(
    ("limits", "n_labels"),
    [({"n_rounds": 2}, 10), ({"max_labels": 7}, 7), ({}, 18), ({"variance_threshold": 1e9}, 5)],
)
def test_run_stops_at_each_limit(pool, limits, n_labels):
    learner = run(campaign(pool[:18]), **limits)
    positions, y = learner.labels()
    assert len(positions) == learner.history_[-1]["n_labels"] == n_labels
    assert_allclose(y, pool[positions].sum(axis=1))


def test_run_stops_at_the_target_score_and_keeps_a_history(pool, capsys):
    X, y = pool[:50], pool[:50].sum(axis=1)
    learner = campaign(pool[50:], 4, small(max_steps=60, calibrate=False), X_test=X, y_test=y)
    history = pd.DataFrame(learner.run(np.sum, target_score=0.9).history_)
    assert "Labelling" in capsys.readouterr().err
    assert history.test_score.iloc[-1] >= 0.9 > history.test_score.iloc[:-1].max()
    assert_allclose(history.test_mae.iloc[-1], np.abs(learner.predict(X) - y).mean())
    rest = np.delete(pool[50:], learner.labels()[0], axis=0)
    variance = learner.query_.estimator_.posterior_variance(rest).mean()
    assert_allclose(history.pool_variance.iloc[-1], variance, rtol=1e-3)
    assert (history.seconds > history.fit_seconds).all()


class Unpicklable(Exception):
    def __init__(self, a, b):
        super().__init__(f"{a}{b}")


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_a_bad_row_costs_that_row_only(pool, n_jobs):
    pool = np.column_stack([np.arange(10), pool[:10]])

    def oracle(row):
        if row[0] == 3:
            raise Unpicklable("mesh ", "broke")
        return {5: np.nan, 7: None}.get(row[0], row[1])

    with pytest.warns(OracleWarning, match=r"\[3, 5, 7\]"):
        learner = run(campaign(pool, 10), oracle, n_jobs=n_jobs)
    assert sorted(learner.labels()[0]) == [0, 1, 2, 4, 6, 8, 9]
    assert "mesh broke" in learner.failed_[3]


def test_a_broken_oracle_stops_the_run_and_costs_no_row(pool):
    learner = campaign(pool)
    with pytest.raises(ZeroDivisionError):
        run(learner, lambda row: 1 / 0)
    pending = learner.pending_
    assert (len(pending), learner.failed_) == (5, {})
    assert_array_equal(run(learner, np.sum, 1).labels()[0], pending)


def test_batches_of_one_forgive_one_failure_but_not_two_in_a_row(pool):
    answers = iter([1, np.nan, 2, np.nan, np.nan, 3])
    learner = campaign(pool, 1)
    with pytest.warns(OracleWarning), pytest.raises(ValueError, match="NaN"):
        run(learner, lambda row: next(answers))
    assert learner.labels()[1].tolist() == [1, 2]


def test_a_dask_cluster_serves_through_joblib(pool):
    options = {"processes": False, "n_workers": 2, "host": "127.0.0.1", "dashboard_address": None}

    def oracle(row):
        from distributed import get_worker

        return get_worker().name + row[0]

    with Client(protocol="tcp://", **options), parallel_config(backend="dask"):
        assert len(run(campaign(pool), oracle, 2).labels()[0]) == 10


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_with_text_a_pipeline_and_initial_rows(pool, frame):
    table = frame({"x": pool[:, 0], "n": np.arange(300), "kind": ["a", "b", "c"] * 100})
    encode = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["kind"]), remainder="passthrough"
    )
    query = make_pipeline(encode, BatchQuery(small(), 4))
    assert len(ActiveLearner(query, table).ask()) == 4
    learner = ActiveLearner(query, table[9:], X_initial=table[:9], y_initial=np.c_[:9, :9])
    run(learner, lambda row: [row["x"], len(row["kind"] * row["n"])], 2)
    assert learner.labels()[1].shape == (8, 2)
    assert [record["n_labels"] for record in learner.history_] == [9, 13, 17]


@pytest.mark.parametrize("warm", [False, True])
def test_warm_start_goes_on_from_the_last_weights(pool, warm):
    learner = run(campaign(pool, 60, small(max_steps=30), warm_start=warm), np.sum, 1)
    model = learner.query_.estimator_
    before = model.set_params(learning_rate=1e-9).module_[-1].weight
    after = run(learner, np.sum, 1).query_.estimator_.module_[-1].weight
    assert np.allclose(before, after, atol=1e-6) == warm


def test_a_forest_and_constant_labels(pool):
    learner = run(campaign(pool, 3, RandomForestRegressor(5)), lambda row: 1.0, 2)
    positions = run(learner, np.sum, 2).labels()[0]
    assert np.sort(cdist(pool[positions], pool[positions]))[:, 1].min() > 0


def test_a_learner_pickles_with_its_labels(pool):
    learner = run(campaign(pool), np.sum, 1)
    assert_array_equal(pickle.loads(pickle.dumps(learner)).ask(), learner.ask())


def test_bad_arguments_are_named(pool):
    with pytest.raises(TypeError, match="must be a BatchQuery"):
        ActiveLearner(small(), pool)
    with pytest.raises(ValueError, match="needs the learner to have X_test"):
        run(campaign(pool), target_score=0.9)
    with pytest.raises(ValueError, match="both X_initial and y_initial"):
        campaign(pool, X_initial=pool)
    with pytest.raises(ValueError, match="pool is empty"):
        campaign(pool[:0])
