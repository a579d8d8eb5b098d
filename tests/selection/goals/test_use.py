"""Goals as scikit-learn objects, with every kind of model and of wrapper."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

from sknngp import BatchQuery, Contour, Maximize, Minimize, select_batch
from sknngp.selection import Goal, Rule
from sknngp.selection.forecasts import forecast_of
from sknngp.selection.unwrap import unwrap
from tests.helpers import WITH_STACK, Identity, small, smooth, stacked

GOALS = [Maximize(), Minimize(top=20), Contour(0.5)]
MODELS = WITH_STACK | {
    "own": lambda **options: small(
        module=nn.Sequential(nn.Linear(3, 16), nn.Tanh(), nn.Dropout(0.1), nn.Linear(16, 1)),
        **options,
    ),
    "forest": lambda **_: RandomForestRegressor(30, random_state=0),
    "pipeline": lambda **options: make_pipeline(StandardScaler(), small(**options)),
    "decreasing": lambda **options: TransformedTargetRegressor(
        small(**options), func=lambda y: 1 / (y + 9), inverse_func=lambda t: 1 / t - 9
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_every_model_serves_every_goal(data, pool, name):
    X, value = data[0], pool[:, 0]
    query = BatchQuery(MODELS[name](max_steps=150)).fit(X, X[:, 0])
    picks = [select_batch(query, pool, 6, goal, random_state=0) for goal in GOALS]
    assert [len(set(each)) for each in picks] == [6, 6, 6]
    assert value[picks[0]].max() > np.quantile(value, 0.95)
    assert value[picks[1]].mean() < np.quantile(value, 0.15)
    assert np.median(np.abs(value[picks[2]] - 0.5)) < np.median(np.abs(value - 0.5))


def test_the_forecast_is_the_models_own_prediction(data, pool):
    noise = np.random.default_rng(0).normal(0, 0.1, (80, 2))
    model = stacked().fit(data[0], np.c_[data[1], data[0][:, 0]] + noise)
    assert not model.member_weights_["constant"].any()
    forecast = forecast_of(inside := unwrap(model, for_goal=True))
    (holes,), model.doubts_ = model.doubts_, []  # Goals leave out this one term.
    assert holes.variance(pool[:20]).any()
    inputs = np.concatenate(inside.preprocessor(pool[:20]))
    (mean, epistemic, noise), expected = (
        forecast.moments(inputs),
        model.predict(pool[:20], False, True),
    )
    assert_allclose(
        [mean, epistemic, noise], [expected[0], *model.predict_variance(pool[:20])], 1e-5
    )
    moments, (covariance,) = forecast.joint(inputs, [1])
    assert_allclose(moments, forecast.moments(inputs))
    covariance += np.diag(noise[:, 1])
    assert_allclose(covariance, expected[1][..., 1], rtol=1e-3, atol=1e-4 * covariance.max())


def test_a_goal_doubts_a_network_alone_beyond_its_labels(data, model):
    rows = np.array([[0, 0, 9.0], [-9, 0, 0]])
    inside = unwrap(model, for_goal=True)
    epistemic = forecast_of(inside).moments(np.concatenate(inside.preprocessor(rows))).epistemic
    assert (epistemic[:, 0] > model.posterior_variance(rows) + data[1].var() / 3).all()
    assert_allclose(epistemic[:, 0], model.predict_variance(rows)[0], rtol=1e-5)


def test_labels_that_look_like_noise_still_give_a_slope(data, pool):
    model = stacked().fit(data[0], np.random.default_rng(2).normal(size=80))
    inside = unwrap(model, for_goal=True)
    mean = forecast_of(inside).moments(np.concatenate(inside.preprocessor(pool))).mean
    assert mean.std() * (1 - model.member_weights_["constant"]) == pytest.approx(
        model.predict(pool).std()
    )
    assert model.member_weights_["constant"] > 0.3


def test_a_batch_tries_several_new_categories_not_one():
    pool = pd.DataFrame(
        {"x": np.tile(np.linspace(0, 1, 20), 7), "kind": np.repeat(list("abcdefg"), 20)}
    )
    known = pool[pool.kind < "d"].iloc[::2]
    model = stacked().fit(known, known.x + known.kind.map({"a": 0.0, "b": 1.0, "c": 2.0}))
    assert set(pool.kind.iloc[select_batch(model, pool, 5, Maximize(), random_state=0)]) >= set(
        "defg"
    )


def test_one_value_of_a_curve_can_be_the_goal(data, pool):
    X, times = data[0], np.linspace(-1, 1, 30)
    model = stacked().fit(X, X[:, :1] * times + X[:, 1:2] * (1 - times**2))
    for target, sign in ((0, -1), (29, 1)):
        picks = select_batch(model, pool, 2, Maximize(target), random_state=0)
        assert np.argmax(sign * pool[:, 0]) in picks


def test_targets_go_by_name(data, pool):
    X, y = data[0], pd.DataFrame({"stress": data[0][:, 1], "yield": data[1]})
    named, placed = Maximize("yield", {"stress": (None, 0)}), Maximize(1, {0: [None, 0]})
    for fitted in (small().fit(X, y), BatchQuery(RandomForestRegressor(9)).fit(X, y)):
        assert_array_equal(
            *(select_batch(fitted, pool, 3, g, random_state=0) for g in (named, placed))
        )
    assert len(select_batch(small().fit(X, y["yield"]), pool, 3, Contour(0, "yield"))) == 3


@pytest.mark.parametrize("goal", GOALS, ids=repr)
class TestEveryGoal:
    def test_it_clones_pickles_and_prints(self, goal):
        query = BatchQuery(strategy=goal)
        for twin in (clone(query), pickle.loads(pickle.dumps(query))):
            assert twin.strategy is not goal
            assert repr(twin) == f"BatchQuery(strategy={goal!r})"

    def test_labelled_pending_and_picked_rows_are_not_picked(self, model, data, pool, goal):
        rows = np.r_[data[0], pool[:30], pool[:30]]
        picks = select_batch(model, rows, 25, goal, pending=pool[:5])
        assert sorted((picks - 80) % 30) == list(range(5, 30))
        assert picks.min() >= 80

    def test_dask_and_the_order_of_the_pool_change_nothing(self, model, goal):
        rows = np.random.default_rng(0).normal(size=(1500, 3))
        pools = rows, da.from_array(rows, (400, 3)), rows[::-1]
        plain, spread, backwards = (select_batch(model, p, 5, goal, random_state=0) for p in pools)
        assert_array_equal([spread, 1499 - backwards], [plain, plain])

    def test_the_first_pick_has_the_largest_utility(self, data, pool, goal):
        query = BatchQuery(small(), 1, goal, random_state=0).fit(*data)
        utilities, (pick, score) = query.score_samples(pool, pool), query.select(pool, None, True)
        assert_allclose([utilities.max(), utilities[pick[0]]], score[0], rtol=1e-6)

    def test_a_forest_of_equal_labels_gives_distinct_rows(self, data, pool, goal):
        query = BatchQuery(RandomForestRegressor(5), 8, goal).fit(data[0], np.ones(80))
        assert len(set(query.select(pool))) == 8


def test_a_search_tunes_a_goal(data):
    query = BatchQuery(small(), strategy=Minimize())
    search = GridSearchCV(query, {"strategy__top": [5, 7]}, cv=2).fit(*data)
    assert search.best_estimator_.strategy.top == search.best_params_["strategy__top"]
    assert query.strategy.top == 1


def test_a_code_for_a_missing_label_gets_one_probe(data, pool):
    X, y = data[0], np.r_[-999, smooth(data[0][1:])]
    with pytest.warns(UserWarning, match="-999"):
        model = small(max_steps=100).fit(X, y)
    rows = np.r_[X[0] + 0.01 * pool[:10], pool]
    assert (select_batch(model, rows, 6, Minimize(), random_state=0) < 10).tolist() == [True] + [
        False
    ] * 5


class FirstColumn(Rule):
    def utility(self, picked=None):
        return lambda inputs: inputs[:, 0]


def test_a_rule_of_ones_own(data, pool):
    query = clone(BatchQuery(small(), 3, FirstColumn)).fit(*data)
    assert_array_equal(query.select(pool), np.argsort(-pool[:, 0])[:3])


class Flat(Goal):
    def utility(self, mean, std):
        return 1.0


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        (Maximize("strength"), r"Unknown target 'strength'.*\['a', 'b'\]"),
        (Contour(1, 2), "Unknown target 2"),
        (Minimize(-1), "got -1"),
        (Maximize(constraints={"c": (0, 1)}), "Unknown target 'c'"),
        (Maximize(constraints={"b": (3, 1)}), r"bounds of 'b'.*\(3, 1\)"),
        (Maximize(constraints={"b": (np.nan, 1)}), "bounds of 'b'"),
        (Maximize(constraints={"b": 250}), "constraint on 'b' must be a pair"),
        (Maximize(constraints={"a": (0, 1)}), "objective itself"),
        (Maximize(constraints={"b": (0, None), 1: (None, 1)}), "two constraints"),
        (Maximize(constraints=[(0, 1)]), "must be a dict"),
        (Maximize(top=0), "top == 0"),
        (Contour(np.inf), "level"),
        (Maximize, r"such as Maximize\(\)"),
        (Flat(), "one number"),
    ],
    ids=repr,
)
def test_a_wrong_goal_is_named(data, pool, goal, message):
    model = small(max_steps=1).fit(data[0], pd.DataFrame(data[0][:, :2], columns=["a", "b"]))
    with pytest.raises(ValueError, match=message):
        select_batch(model, pool, 2, goal)


def test_what_cannot_serve_is_refused(model, data, pool):
    with pytest.raises(TypeError, match="no posterior"):
        select_batch(Identity().fit(data[0]), pool, 2, Maximize())
    with pytest.raises(ValueError, match="labelled rows"):
        select_batch(model, pool, 2, Maximize(), anchors=pool[:0])
    with pytest.raises(ValueError, match="at most 1,000"):
        select_batch(model, np.tile(pool, (4, 1)), 1001, Maximize())
