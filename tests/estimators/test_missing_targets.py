import numpy as np
import pytest

from sknngp import BatchQuery
from tests.helpers import WITH_STACK, small


@pytest.mark.parametrize("make", WITH_STACK.values(), ids=WITH_STACK)
def test_a_target_learns_from_the_rows_that_have_it(make):
    coverages = []
    for rng in map(np.random.default_rng, range(4)):
        X = rng.uniform(-1, 1, (400, 2))
        y = X * [1, 10] + rng.normal([0, 100], [0.05, 0.5], (400, 2))
        told = y[:120].copy()
        told[:80, 1] = told[100:, 0] = np.nan
        query = BatchQuery(make(max_steps="auto")).fit(X[:120], told)
        mean, std = query.predict(X[120:], return_std=True)
        assert (np.abs(mean - y[120:]).mean(axis=0) < [0.1, 1]).all()
        coverages.append(np.mean(np.abs(mean - y[120:]) < 1.645 * std, axis=0))
    assert np.mean(coverages, axis=0).min() > 0.8
    assert np.isfinite(query.estimator_.cv_rmse_).all()
    assert len(query.select(X[120:])) == 10


@pytest.mark.parametrize("make", WITH_STACK.values(), ids=WITH_STACK)
@pytest.mark.parametrize("n_labels", [1, 2])
def test_a_target_with_a_label_or_two_is_unsure(make, data, n_labels):
    X, y = data[0][:20], np.c_[data[1][:20], np.full(20, np.nan)]
    y[5 : 5 + n_labels, 1] = [3, 4][:n_labels]
    lower, upper = make().fit(X, y).predict_interval(data[0][20:])
    assert np.median((upper - lower)[:, 1]) > 1


def test_a_targets_variance_stays_high_where_only_the_other_was_measured():
    X = np.linspace(-1, 1, 60)[:, None]
    y = np.c_[np.sin(3 * X), np.where(X < 0, np.cos(3 * X), np.nan)]
    variance = small(max_steps=100).fit(X, y).posterior_variance(X)
    assert variance[-10:, 1].mean() > 10 * variance[:30, 1].mean()


@pytest.mark.parametrize(("rows", "columns", "message"), [(3, ..., "row 3"), (..., 1, "Target 1")])
def test_a_row_or_a_target_with_no_label_is_refused(data, rows, columns, message):
    y = np.c_[data[1], data[1]]
    y[rows, columns] = np.nan
    with pytest.raises(ValueError, match=message):
        small().fit(data[0], y)
