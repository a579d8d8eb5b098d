from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import BaggingRegressor, GradientBoostingRegressor, RandomForestRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sknngp import BatchQuery, select_batch
from sknngp.metrics import neg_nll_scorer
from tests.helpers import Identity, dense_variance, small

pytestmark = pytest.mark.usefixtures("short_search")


def frame(X):
    table = pd.DataFrame(X, columns=list("abc"), index=np.arange(len(X))[::-1] * 3)
    return table.assign(colour=np.where(X[:, 0] > 0, "red", "blue"))


def encoder():
    return make_column_transformer(
        (OneHotEncoder(), ["colour"]), remainder=StandardScaler(), sparse_threshold=1
    )


@pytest.mark.parametrize(
    "wrap",
    [
        lambda: make_pipeline(encoder(), small()),
        lambda: make_pipeline(encoder(), "passthrough", make_pipeline(BatchQuery(small()))),
        lambda: BatchQuery(make_pipeline(encoder(), small())),
        lambda: GridSearchCV(make_pipeline(encoder(), small()), {}, cv=2),
    ],
)
def test_all_rows_pass_through_the_transformers(wrap, data, pool):
    X, y, pool = frame(data[0]), data[1], frame(pool)
    encode = encoder().fit(X).transform
    by_hand, fitted = small().fit(encode(X), y), wrap().fit(X, y)
    expected = select_batch(by_hand, encode(pool), 6, pending=encode(pool[:9]))
    assert_array_equal(select_batch(fitted, pool, 6, pending=pool[:9]), expected)
    frozen = BatchQuery(FrozenEstimator(fitted), 6, random_state=0).fit(X, y)
    assert_array_equal(frozen.select(pool, pending=pool[:9]), expected)
    expected = select_batch(by_hand, encode(pool), 6, anchors=encode(X[:9]))
    assert_array_equal(select_batch(fitted, pool, 6, anchors=X[:9]), expected)


def test_a_transformer_without_copy_does_not_write_to_the_pool(data, pool):
    fitted, rows = (
        make_pipeline(StandardScaler(copy=False), small()).fit(data[0] + 5, data[1]),
        pool.copy(),
    )
    select_batch(fitted, rows, 3)
    assert_array_equal(rows, pool)


def test_a_frozen_model_also_counts_the_rows_given_to_fit(model, data, pool):
    query = BatchQuery(FrozenEstimator(model)).fit(np.vstack([data[0], pool[:50]]), np.zeros(130))
    assert_array_equal(query.select(pool), select_batch(model, pool, 10, pending=pool[:50]))


def test_grid_search_tunes_through_a_pipeline_on_two_processes(data, pool):
    pipeline = make_pipeline(encoder(), BatchQuery(small(), strategy="mcdue"))
    grid = {"batchquery__estimator__max_steps": [1, 80]}
    search = GridSearchCV(pipeline, grid, scoring=neg_nll_scorer, cv=2, n_jobs=2)
    search.fit(frame(data[0]), data[0][:, 1])
    assert search.best_params_ == {"batchquery__estimator__max_steps": 80}
    assert_array_equal(*(select_batch(search, frame(pool), 5, s) for s in (None, "mcdue")))


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("last", [small(), BatchQuery(make_pipeline(StandardScaler(), small()))])
def test_return_std_reaches_the_last_step(data, last, routing):
    with sklearn.config_context(enable_metadata_routing=routing):
        pipeline = make_pipeline(StandardScaler(), last).fit(*data)
        mean, std = pipeline.predict(data[0], return_std=True)
        assert_allclose(mean, pipeline.predict(data[0]))
    assert std.min() > 0


def test_the_querys_seed_reaches_its_estimator(data, pool):
    query = BatchQuery(make_pipeline(StandardScaler(), small(random_state=None)), random_state=3)
    assert_array_equal(query.fit(*data).select(pool), query.fit(*data).select(pool))


@pytest.mark.parametrize("strategy", ["variance_reduction", "max_variance", "mcdue"])
def test_score_samples_is_the_first_picks_utility(model, data, pool, strategy):
    query = BatchQuery(FrozenEstimator(model), 1, strategy).fit(*data)
    (position,), (score,) = query.select(pool, return_scores=True)
    utilities = query.score_samples(pool, reference=pool)
    assert utilities.argmax() == position
    assert_allclose(utilities.max(), score, rtol=1e-3)


@pytest.mark.parametrize(
    "ensemble",
    [RandomForestRegressor(20, random_state=0), BaggingRegressor(None, 20, max_features=2)],
)
def test_an_ensembles_kernel_is_the_covariance_of_its_members(data, pool, ensemble):
    query = BatchQuery(ensemble, 1, "max_variance", random_state=0).fit(*data)
    fitted = query.estimator_
    columns = getattr(fitted, "estimators_features_", [[0, 1, 2]] * 20)
    rows = np.vstack([data[0], pool])
    each = np.array(
        [m.predict(rows[:, c]) for m, c in zip(fitted.estimators_, columns, strict=True)]
    )
    anchors, features = np.split((each - each.mean(axis=0)).T / np.sqrt(19), [80])
    expected = dense_variance(features, anchors, 1e-3 * (anchors**2).sum(axis=1).mean())
    assert_allclose(query.score_samples(pool), expected, rtol=1e-6)
    assert query.select(pool)[0] == expected.argmax()


def test_any_estimator_with_kernel_features_serves(data, pool):
    query = BatchQuery(Identity(), 1, "mcdue").fit(*data)
    assert query.select(pool)[0] == (pool**2).sum(axis=1).argmax()


def test_other_estimators_are_told_what_they_need(data, pool):
    with pytest.raises(TypeError, match="kernel_features"):
        BatchQuery(GradientBoostingRegressor(n_estimators=2)).fit(*data)
    for unfitted in (
        small(),
        BatchQuery(),
        GridSearchCV(small(), {}),
        RandomForestRegressor(),
        GaussianProcessRegressor(),
    ):
        with pytest.raises(NotFittedError):
            select_batch(unfitted, pool, 2)


def test_reordered_columns_are_refused(data, pool):
    fitted = small().fit(frame(data[0])[list("abc")], data[1])
    with pytest.raises(ValueError, match="same order"):
        select_batch(fitted, frame(pool)[list("cab")], 2)


def test_weights_reach_the_end_of_a_pipeline(data):
    query = BatchQuery(make_pipeline(StandardScaler(), small())).fit(*data, np.arange(80) < 30)
    assert len(query.estimator_[-1].X_train_) == 30


def test_a_pipeline_can_transform_the_validation_rows(data, pool):
    (X, y), scale = data, StandardScaler().fit(data[0][:60] + 50).transform
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), small(), transform_input=["X_val"])
        pipeline.fit(X[:60] + 50, y[:60], X_val=X[60:] + 50, y_val=y[60:])
    by_hand = small().fit(scale(X[:60] + 50), y[:60], X_val=scale(X[60:] + 50), y_val=y[60:])
    assert_allclose(pipeline[-1].jitter_, by_hand.jitter_)


@pytest.mark.parametrize("strategy", ["variance_reduction", "max_variance", "lcmd", "random"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_rows_in_one_leaf_of_a_forest_are_no_copies(strategy, form):
    X, pool = np.linspace(0.05, 0.95, 10)[:, None], np.linspace(0, 1, 1001)[:, None]
    query = BatchQuery(RandomForestRegressor(10), 30, strategy, 0).fit(form(X), np.sin(6 * X[:, 0]))
    picks = np.sort(query.select(form(pool)))
    assert np.sum(np.diff(picks) == 1) <= 3
    assert not np.isin(pool[picks].round(6), X.round(6)).any()
    assert query.set_params(batch_size=1).select(form(np.r_[X, X[:1] + 1e-4])).tolist() == [10]


def test_copies_do_not_fill_a_batch_in_the_order_of_the_pool(model, data):
    assert select_batch(model, data[0], 10, random_state=0).max() > 20


def test_a_bare_forest_needs_its_anchors(data):
    forest = make_pipeline(StandardScaler(), RandomForestRegressor(5)).fit(
        data[0][:70], data[1][:70]
    )
    with pytest.raises(ValueError, match="as anchors"):
        select_batch(forest, data[0], 10)
    assert sorted(select_batch(forest, data[0], 10, anchors=data[0][:70])) == list(range(70, 80))


@pytest.mark.parametrize("model", [small(), RandomForestRegressor(5)])
def test_rows_of_weight_zero_are_not_labelled(data, model):
    query = BatchQuery(model).fit(*data, sample_weight=np.arange(80) < 70)
    assert sorted(query.select(data[0])) == list(range(70, 80))


@pytest.mark.parametrize("n_targets", [1, 2])
@pytest.mark.parametrize("option", ["return_std", "return_cov"])
@pytest.mark.parametrize(
    "wrapped",
    [
        make_pipeline(StandardScaler(), GridSearchCV(small(), {}, cv=2)),
        TransformedTargetRegressor(small(), transformer=StandardScaler()),
    ],
)
def test_the_spread_comes_through_any_wrapper(data, pool, wrapped, option, n_targets):
    y = np.c_[1000 * data[1] + 5, data[0][:, 0]][:, :n_targets].squeeze()
    plain, query = small().fit(data[0], y), BatchQuery(wrapped).fit(data[0], y)
    results = (model.predict(pool[:4], **{option: True}) for model in (query, plain))
    for got, expected in zip(*results, strict=True):
        assert_allclose(got, expected, rtol=1e-3)


def test_validation_rows_and_groups_come_through_a_pipeline_to_a_query(data):
    (X, y), groups = data, np.arange(80) // 8
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline("passthrough", BatchQuery(small()), transform_input=["X_val"])
        for params in ({"X_val": X[60:], "y_val": y[60:]}, {"groups": groups[:60]}):
            fitted = pipeline.fit(X[:60], y[:60], **params)[-1].estimator_
            assert fitted.cv_rmse_ == small().fit(X[:60], y[:60], **params).cv_rmse_
        search = GridSearchCV(pipeline, {}, cv=GroupKFold(2)).fit(X, y, groups=groups)
    query = BatchQuery(make_pipeline("passthrough", small())).fit(X, y, groups=groups)
    expected = small().fit(X, y, groups=groups).cv_rmse_
    assert (
        search.best_estimator_[-1].estimator_.cv_rmse_ == query.estimator_[-1].cv_rmse_ == expected
    )
    assert expected != small().fit(X, y).cv_rmse_


def test_a_pyarrow_table_serves_as_a_frame_does(data, pool):
    def picks(form):
        X, y = form(frame(data[0])), form(pd.DataFrame({"y": data[1]}))
        return BatchQuery(small(), random_state=0).fit(X, y).select(form(frame(pool)))

    assert_array_equal(
        picks(partial(pa.Table.from_pandas, preserve_index=False)), picks(pd.DataFrame)
    )
