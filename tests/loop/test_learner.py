import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from skorch import NeuralNetRegressor
from skorch.callbacks import Checkpoint
from torch import nn

from sknngp import ActiveLearner, BatchQuery, NNGPRegressor, select_batch
from tests.helpers import small
from tests.loop.helpers import campaign, run

pytestmark = pytest.mark.usefixtures("short_search")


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


def test_a_forest_and_constant_labels_pick_no_copies(pool):
    pool = np.repeat(pool[:14], 10, axis=0)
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


@pytest.mark.parametrize("limit", ["variance_threshold", "target_rmse", "target_score"])
@pytest.mark.parametrize("tail", [0.0, 1.0])
def test_no_rule_stops_on_labels_that_are_alike(pool, limit, tail):
    answers = iter(tail * 10.0 ** -(8 + 4 * np.arange(15.0)))
    learner = campaign(pool, X_test=pool[:5], y_test=np.zeros(5), scoring="neg_max_error")
    goal = {limit: -10 if limit == "target_score" else 10}
    assert len(run(learner, lambda row: next(answers), 3, **goal).labels()[0]) == 15


@pytest.mark.filterwarnings("ignore::sknngp.OutlierWarning")
@pytest.mark.parametrize(("place", "n_labels"), [(39, 45), (0, 40)])
def test_no_rule_stops_before_a_batch_has_looked_beside_a_lone_far_label(pool, place, n_labels):
    learner, positions = campaign(pool), np.arange(39, -1, -1)
    learner.tell(positions, np.where(np.arange(40) == place, 500, pool[positions, 0]))
    assert len(run(learner, lambda row: row[0], target_rmse=10).labels()[0]) == n_labels


@pytest.mark.parametrize("model", [small(max_steps=60), RandomForestRegressor(10)])
def test_run_stops_at_the_target_rmse_with_no_test_set(pool, model):
    learner = run(campaign(pool[:, :1], 10, model), lambda row: row[0], target_rmse=0.3)
    *earlier, last = (record["cv_rmse"] for record in learner.history_)
    assert min(earlier, default=1) > 0.3 >= last
    assert len(learner.labels()[0]) < 100
    assert f"0 pending, 0 failed; cv_rmse {last:.3g}" in repr(learner)


def test_errors_and_variances_are_in_the_units_of_a_transformed_target(pool):
    def record(model):
        return run(campaign(pool, 20, model), lambda row: 1000 * row.sum(), 1).history_[-1]

    plain = record(small())
    scaled = record(TransformedTargetRegressor(small(), transformer=StandardScaler()))
    for key in ("pool_variance", "cv_rmse"):
        assert_allclose(scaled[key], plain[key], rtol=1e-3)


def test_a_warm_start_leaves_a_frozen_model_alone(model, pool):
    run(campaign(pool, model=FrozenEstimator(model), warm_start=True), np.sum, 2)
    assert not model.warm_start


def test_a_square_array_of_initial_rows_is_not_transposed(pool):
    table = pl.DataFrame(pool, schema=["a", "b", "c"], orient="row")
    learner = campaign(table[3:], X_initial=pool[:3], y_initial=[1, 2, 3])
    learner.tell(0, 4)
    assert_array_equal(learner.query_.estimator_.X_train_, pool[:4])


def test_a_nullable_number_with_a_gap_is_a_number_in_the_first_batch(pool):
    plain = pd.DataFrame(pool).mask(np.arange(900).reshape(-1, 3) % 50 == 0)
    model = make_pipeline(SimpleImputer(), small())
    batches = [campaign(table, model=model).ask() for table in (plain, plain.convert_dtypes())]
    assert_array_equal(*batches)


def network(n_outputs=1):
    return nn.Sequential(nn.Linear(3, 4), nn.Dropout(0.1), nn.Linear(4, n_outputs))


@pytest.mark.parametrize(
    ("model", "last_value", "message"),
    [
        (small(), np.inf, "infinity"),
        (NNGPRegressor(network()), np.nan, "NaN"),
        (NNGPRegressor(network(), dropout_layers=["head"]), 0, "dropout_layers"),
        (Ridge(), 0, "no kernel"),
        (make_pipeline(OneHotEncoder(), small()), 0, "unknown categories"),
        (small(jitter=-1), 0, "jitter"),
    ],
)
def test_a_model_that_cannot_serve_is_refused_before_anything_is_asked(
    pool, model, last_value, message
):
    pool = np.vstack([pool, [0, 0, last_value]])
    learner = campaign(pool, model=model)
    with pytest.raises((ValueError, TypeError), match=message):
        learner.ask()
    assert len(learner.pending_) == 0


def test_the_trial_of_the_model_refuses_none_that_would_serve_and_leaves_no_trace(pool, tmp_path):
    net = NeuralNetRegressor(network(), callbacks=[Checkpoint(None, dirname=tmp_path)])
    log = TransformedTargetRegressor(small(), func=np.log, inverse_func=np.exp)
    search = GridSearchCV(small(), {"max_steps": [10**9]})
    for model in (NNGPRegressor(network(7)), NNGPRegressor(net), log, search):
        state = torch.get_rng_state()
        assert len(campaign(pool, model=model).ask()) == 5
        assert torch.equal(state, torch.get_rng_state())
    assert not list(tmp_path.iterdir())


def test_text_is_judged_on_the_pool_and_not_on_the_labelled_rows():
    table = pd.DataFrame({"x": np.arange(360.0), "ligand": [f"L{n % 120}" for n in range(360)]})
    learner = campaign(table)
    learner.tell(np.arange(120), np.arange(120.0))
    assert len(learner.ask()) == 5
    with pytest.raises(ValueError, match=r"'ligand'.*such as 'L0'.*ids"):
        campaign(table[:120])


@pytest.mark.parametrize("n_rounds", [0, 1])
def test_a_candidate_that_the_model_cannot_take_is_not_added(pool, n_rounds):
    learner = run(campaign(pool), np.sum, n_rounds)
    with pytest.raises(ValueError, match="infinity"):
        learner.add_candidates([[0, 0, np.inf]])
    assert (len(learner.X_pool), len(learner.ask())) == (300, 5)
