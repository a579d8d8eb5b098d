"""Each label has its own noise, from its weight and its `y_std`."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sknngp import BatchQuery, NNGPRegressor
from sknngp.metrics import interval_coverage
from tests.helpers import WITH_STACK, dense_variance, small, smooth, stacked


@pytest.mark.parametrize("name", ["stack", "nngp", "linear-exact"])
def test_known_errors_let_the_precise_labels_lead(name, pool):
    X, y_std = pool[:150] / 2, np.where(np.arange(150) % 2, 2, 0.02)
    y, make = smooth(X) + y_std * np.random.default_rng(0).normal(size=150), WITH_STACK[name]
    plain, told = (make(max_steps=200).fit(X, y, y_std=std) for std in (None, y_std))
    X_test = pool[150:] / 2
    plain_error, error = (rmse(smooth(X_test), m.predict(X_test)) for m in (plain, told))
    assert error < 0.8 * plain_error
    assert interval_coverage(smooth(X_test), *told.predict(X_test, return_std=True)) > 0.8


def test_the_doubt_at_a_label_follows_its_known_error():
    x = np.linspace(0, 1, 60)
    y_std = np.where(x < 0.5, 0.3, 0)
    y = np.sin(9 * x) + y_std * np.random.default_rng(0).normal(size=60)
    noisy, exact = stacked().fit(x[:, None], y, y_std=y_std).predict_variance(x[[5, 55], None])[0]
    assert noisy > 25 * exact


def test_a_process_goes_through_the_exact_labels_of_its_own_target():
    X = np.linspace(0, 1, 60)[:, None]
    y_std = np.where(X < 0.5, [0.3, 0], [0, 0.3])
    y = np.sin(9 * X) + y_std * np.random.default_rng(0).normal(size=(60, 2))
    misses = np.abs(stacked().fit(X, y, y_std=y_std).belief_.others["smooth"].mean(X) - y)
    assert misses[y_std == 0].max() < 0.01 < np.median(misses[y_std > 0])


def test_y_std_is_in_the_targets_units(data, pool):
    (X, y), y_std = data, np.linspace(0, 0.3, 80)
    one, many = (stacked().fit(X, unit * y, y_std=unit * y_std) for unit in (1, 1024))
    assert_allclose(many.predict(pool), 1024 * one.predict(pool), atol=1e-3)


def test_weights_divide_the_noise_in_the_posterior(data, pool):
    weight = np.where(data[0][:, 0] > 0, 0.01, 1)
    model = small().fit(*data, weight)
    anchors = model.kernel_features(data[0]) * np.sqrt(weight / weight.mean())[:, None]
    expected = dense_variance(model.kernel_features(pool), anchors, model.jitter_)
    assert_allclose(model.posterior_variance(pool), expected, rtol=1e-5)


@pytest.mark.parametrize("members", ["auto", "network"])
def test_the_std_holds_where_the_weights_are_small(members):
    x, x_test = np.linspace(-3, 3, 200)[:, None], np.linspace(0, 3, 99)[:, None]
    y = np.sin(2 * x[:, 0]) + 0.05 * np.random.default_rng(0).normal(size=200)
    model = NNGPRegressor(members=members, random_state=0).fit(x, y, np.where(x[:, 0] > 0, 0.01, 1))
    assert interval_coverage(np.sin(2 * x_test[:, 0]), *model.predict(x_test, True)) > 0.8


@pytest.mark.parametrize("name", ["nngp", "linear-exact"])
def test_a_few_heavy_rows_do_not_drown_the_rest(name, pool):
    X, make, X_test = pool[:200] / 2, WITH_STACK[name], pool[200:] / 2
    y = smooth(X) + 0.1 * np.random.default_rng(0).normal(size=200)
    models = (make(max_steps=200).fit(X, y, np.r_[[w] * 3, [1] * 197]) for w in (1, 1e4))
    even, uneven = (rmse(smooth(X_test), model.predict(X_test)) for model in models)
    assert uneven < 1.5 * even


def test_y_std_gets_through_wrappers(data):
    (X, y), y_std = data, pd.Series(np.linspace(0, 1, 80))
    expected = small().fit(X, y, y_std=y_std).predict(X)
    assert not np.allclose(expected, small().fit(X, y).predict(X))
    pipeline = make_pipeline(StandardScaler(with_mean=False, with_std=False), small())
    assert_allclose(BatchQuery(pipeline).fit(X, y, y_std=y_std).predict(X), expected)
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(BatchQuery(pipeline), {}, cv=2, scoring="r2").fit(X, y, y_std=y_std)
        assert_allclose(search.predict(X), expected)


@pytest.mark.parametrize(
    ("y_std", "message"),
    [([1, 2], "shape"), (-1, "got -1.0 in row 0"), ([1] * 79 + [np.nan], "got nan in row 79")],
)
def test_a_wrong_y_std_is_refused(data, y_std, message):
    with pytest.raises(ValueError, match=f"y_std.*{message}"):
        small().fit(*data, y_std=y_std)


def test_a_missing_label_needs_no_std(data):
    y = np.c_[data[1], np.where(np.arange(80) % 3, data[1], np.nan)]
    assert np.isfinite(stacked().fit(data[0], y, y_std=0 * y + 0.1).cv_rmse_).all()
