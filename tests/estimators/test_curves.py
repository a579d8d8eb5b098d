"""Many correlated targets go through their principal components."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sknngp import BatchQuery, OutlierWarning
from sknngp.data.outliers import far_labels
from sknngp.data.scaling import Scaling
from sknngp.metrics import interval_coverage
from sknngp.models.components import Components
from tests.helpers import stacked

T = np.linspace(0, 1, 60)
X, X_TEST = np.split(np.random.default_rng(0).random((224, 2)), [24])


def pulse(X):
    return (1 + X[:, :1]) * np.exp(-(((T - 0.2 - 0.6 * X[:, 1:]) / 0.15) ** 2))


def line(X):
    return X[:, :1] + np.sin(3 * X[:, 1:]) * T


def error(model, curve):
    return np.sqrt(np.mean((model.predict(X_TEST) - curve(X_TEST)) ** 2))


@pytest.fixture(scope="module")
def curves():
    return stacked().fit(X, pulse(X))


def test_what_the_components_leave_is_learned_too(curves):
    components = curves.belief_.components
    z = components.scaling.apply(pulse(X_TEST))
    left = (z - z @ components.axes.T @ components.axes) * components.scaling.scale
    assert len(components.axes) == 6
    assert error(curves, pulse) < np.sqrt(np.mean(left**2))
    assert interval_coverage(pulse(X_TEST), *curves.predict(X_TEST, return_std=True)) > 0.8
    assert len(pickle.dumps(curves)) < 1e6


def test_every_method_answers_per_target(curves):
    rows = X_TEST[:5]
    mean, std = curves.predict(rows, return_std=True)
    assert_allclose(curves.predict(rows), mean)
    assert_allclose(np.diagonal(curves.predict(rows, return_cov=True)[1]).T, std**2)
    assert_allclose(
        np.diagonal(curves.belief_.covariance(rows, rows), 0, 1, 2).T,
        curves.predict_variance(rows)[0] - sum(doubt.variance(rows) for doubt in curves.doubts_),
        rtol=1e-4,
    )
    assert_allclose(sum(curves.member_weights_.values()), np.ones(60))
    assert curves.cv_rmse_.shape == curves.jitter_.shape == (60,)
    assert (
        curves.kernel_features(rows).shape[:2] == curves.posterior_variance(rows).shape == (5, 60)
    )
    assert np.less(*curves.predict_interval(rows, recalibrate=True)).all()


def test_draws_are_whole_curves_with_the_right_spread(curves):
    mean, std = curves.predict(X_TEST[:3], return_std=True)
    z = (curves.sample_y(X_TEST[:3], 4000) - mean[:, :, None]) / std[:, :, None]
    assert_allclose(z.std(axis=2), 1, atol=0.06)
    belief, rows = curves.belief_, X_TEST[:3]
    shared = sum(belief.stack.moments(rows)[1:]) @ (belief.stretch[:, 1:] * belief.stretch[:, :-1])
    for doubt in curves.doubts_:
        shared += doubt.shapes(rows) ** 2 @ (doubt.stds[:, 1:] * doubt.stds[:, :-1])
    correlation = shared / (std[:, 1:] * std[:, :-1])
    assert correlation.mean() > 0.1
    assert_allclose(np.mean(z[:, 1:] * z[:, :-1], axis=2), correlation, atol=0.08)


def test_noise_stays_in_the_std():
    noise = 0.1 * np.random.default_rng(1).normal(size=(224, 60))
    model = stacked().fit(
        X, line(X) + noise[:24], X_val=X_TEST[:40], y_val=line(X_TEST[:40]) + noise[24:64]
    )
    assert error(model, line) < 0.07
    y = line(X_TEST[40:]) + noise[64:]
    assert 0.84 < interval_coverage(y, *model.predict(X_TEST[40:], return_std=True)) < 0.96


def test_the_flat_and_noisy_part_of_a_curve_does_not_draw_the_axes():
    rng = np.random.default_rng(0)
    clean = np.exp(-rng.uniform(5, 30, (40, 1)) * T) * rng.uniform(1, 2, (40, 1))
    y = clean + 0.02 * rng.normal(size=clean.shape)
    ours, plain = Components.of(rng.random((40, 2)), y), Scaling.of(y)
    usual = np.linalg.svd(plain.apply(y))[2][: len(ours.axes)]
    errors = [
        np.linalg.norm(scaling.undo(scaling.apply(clean) @ axes.T @ axes) - clean)
        for scaling, axes in [(ours.scaling, ours.axes), (plain, usual)]
    ]
    assert errors[0] < 0.7 * errors[1]


@pytest.mark.parametrize("n_gaps", [0, 20])
def test_a_number_beside_a_curve_is_learned_as_well_as_alone(n_gaps):
    def targets(X):
        return np.column_stack([pulse(X), 1e5 * np.sin(7 * X[:, 0])])

    rng = np.random.default_rng(0)
    rows = rng.random((60, X.shape[1]))
    y = targets(rows) + np.r_[np.full(60, 0.03), 1e3] * rng.normal(size=(60, 61))
    y[:n_gaps, -1] = np.nan
    model = stacked().fit(rows, y)
    assert np.isfinite(
        [model.cv_rmse_, *model.predict_interval(rows[:1], recalibrate=True)[0]]
    ).all()
    assert model.belief_.components.lone.tolist() == [60]
    assert np.std((model.predict(X_TEST) - targets(X_TEST))[:, -1]) < 2e3


def test_a_number_that_few_rows_have_does_not_break_up_a_curve():
    y = np.column_stack([line(X), 500 + 100 * X[:, 0]])
    y[12:, -1] = np.nan
    model = stacked().fit(X, y)
    assert model.belief_.components.lone.tolist() == [y.shape[1] - 1]
    assert np.abs(model.predict(X_TEST)[:, -1] - 500 - 100 * X_TEST[:, 0]).max() < 2


def test_a_gap_and_a_bad_value_spoil_nothing():
    y = line(X)
    y[3, :4], y[5, 30] = np.nan, -999
    with pytest.warns(OutlierWarning, match="-999 at position 5"):
        query = BatchQuery(stacked(), batch_size=3).fit(X, y)
    assert len(query.estimator_.belief_.components.axes) == 2
    assert error(query, line) < 0.01
    assert query.select(np.vstack([X[5] + 1e-3, X_TEST]))[0] == 0


def test_the_curve_that_reaches_farthest_is_no_outlier():
    rng = np.random.default_rng(0)
    position = rng.normal(0.5, 0.1, (100, 1))
    y = np.exp(-(((T - position) / 0.03) ** 2)) + 1e-3 * rng.normal(size=(100, 60))
    assert not far_labels(position, y).outliers.any()


def test_unrelated_targets_few_targets_and_long_gaps_stay_as_they_are():
    gappy = pulse(X)
    gappy[0, 30:] = np.nan
    for y in (
        np.random.default_rng(0).normal(size=(100, 30)),
        pulse(X)[:, :24],
        gappy,
        0 * pulse(X),
    ):
        assert Components.of(np.ones((len(y), 1)), y) is None
