import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skorch import NeuralNetRegressor
from torch import nn

from sknngp import BatchQuery, NNGPRegressor, OutlierWarning, select_batch
from tests.helpers import WITH_STACK, small, smooth, stacked


def spoiled(y, position=7, value=-999):
    return np.where(np.arange(len(y)) == position, value, y)


def fit(model, *arguments, match="-999 at position 7", **options):
    with pytest.warns(OutlierWarning, match=match):
        return model.fit(*arguments, **options)


@pytest.fixture(scope="module", params=[small, stacked])
def doubting(request, data):
    return fit(request.param(), data[0], spoiled(data[1]))


@pytest.mark.parametrize("name", WITH_STACK)
def test_the_mean_is_that_of_the_other_labels(name, data, pool):
    (X, y), others = data, np.arange(80) != 7
    model, clean = fit(WITH_STACK[name](), X, spoiled(y)), WITH_STACK[name]()
    assert_allclose(model.predict(pool), clean.fit(X[others], y[others]).predict(pool))
    assert (model.outliers_.tolist(), clean.outliers_.tolist()) == ([7], [])
    assert model.cv_rmse_ == pytest.approx(clean.cv_rmse_)


def test_the_std_is_wide_there_and_only_there(doubting, data, pool):
    X, y = data
    assert doubting.predict_interval(X[[7]])[0] < -999
    assert np.delete(doubting.predict(X, return_std=True)[1], 7).max() < 3
    assert np.mean(doubting.predict(pool, return_std=True)[1] > 3) < 0.05
    near = X[7] + 0.01 * pool[:5]
    covariance = doubting.predict(near, return_cov=True)[1]
    assert_allclose(covariance, 999**2 / 2, rtol=0.1)
    again = fit(small(), X[[*range(80), 7]], np.r_[spoiled(y), y[7]])
    assert again.predict(X[[7]], return_std=True)[1] < 3


def test_selection_probes_beside_it_once(doubting, data, pool):
    X, rows = data[0], np.vstack([data[0][7] + 0.01, data[0][7] - 0.02, data[0][[7]], pool])
    picks = select_batch(doubting, rows, 6, random_state=0)
    assert picks[0] == 0
    assert len(set(picks) - {1, 2}) == 6
    assert select_batch(doubting, rows, 1).tolist() == [0]
    assert not set(select_batch(doubting, rows, 6, pending=X[[7]] + 0.01)) & {0, 1, 2}


def test_a_code_that_many_rows_have_is_not_probed(data, pool):
    X, y = data
    query = BatchQuery(make_pipeline(StandardScaler(), small()), batch_size=4)
    fit(query, X, np.where(np.arange(80) % 10 == 7, -999, y), match="and 3 more")
    assert (query.select(np.vstack([pool, X[7::10] + 1e-3])) < 300).all()


@pytest.mark.parametrize(
    ("step", "second"),
    [(0, 60), (0.01, 58), (0.05, 58)],
    ids=["the same run again", "a near-copy", "a neighbour"],
)
def test_a_second_label_that_agrees_is_learned(data, step, second):
    X, y = np.vstack([data[0], data[0][7] + step]), np.r_[spoiled(data[1], value=60), second]
    model = NNGPRegressor(random_state=0).fit(X, y)
    assert not model.outliers_.size
    assert model.predict(X[[7]]) > 40


def test_a_label_among_the_validation_rows_confirms_a_peak(data, pool):
    X_val, y_val = np.vstack([pool[:30], data[0][7] + 0.01]), np.r_[smooth(pool[:30]), 60]
    model = stacked().fit(data[0], spoiled(data[1], value=60), X_val=X_val, y_val=y_val)
    assert model.predict(data[0][[7]]) > 40


def test_positions_count_rows_of_weight_zero_and_groups_follow(data):
    weight, groups = np.arange(80) > 2, np.arange(80) // 2
    model = fit(small(), data[0], spoiled(data[1]), weight, groups=groups)
    assert model.outliers_.tolist() == [7]


def test_the_other_targets_of_its_row_are_kept(data, pool):
    X, y = data
    model = fit(small(), X, np.c_[spoiled(y), X[:, 0]])
    gap = small().fit(X, np.c_[spoiled(y, value=np.nan), X[:, 0]])
    assert_allclose(model.predict(pool), gap.predict(pool))
    assert_allclose(*(m.predict(X, return_std=True)[1][:, 1] for m in (model, gap)))


def test_a_skorch_net_goes_without_the_whole_row(data):
    module = nn.Sequential(nn.Linear(3, 8), nn.Dropout(), nn.Linear(8, 2))
    model = small(module=NeuralNetRegressor(module, max_epochs=2))
    assert (fit(model, data[0], np.c_[spoiled(data[1]), data[1]]).cv_rmse_ < 3).all()


def test_an_outlier_among_the_validation_rows_does_not_set_the_std(data, pool):
    model = fit(small(), *data, X_val=pool, y_val=spoiled(smooth(pool)), match="-999 in y_val")
    assert model.cv_rmse_ < 3
    assert not model.outliers_.size


def test_update_refuses_a_gross_outlier_and_keeps_the_model(data, pool):
    model = WITH_STACK["linear-exact"]().fit(*data)
    before = model.predict(pool)
    with pytest.raises(ValueError, match="-999 at position 1"):
        model.update(pool[:2], [0, -999])
    assert_allclose(model.predict(pool), before)


def test_a_slip_that_passes_for_noise_gives_no_wild_mean():
    X = np.random.default_rng(0).random((540, 2))
    y = 25 + 30 * X[:, 0] + 20 * np.sin(3 * X[:, 1]) + 15 * (np.arange(540) % 3 == 0) * X[:, 0]
    labels = np.where(np.arange(40) == y[:40].argsort()[2], y[:40] / 10, y[:40])
    model = stacked().fit(X[:40], labels)
    assert not len(model.outliers_)
    mean, std = model.predict(X[40:], return_std=True)
    assert mean.min() > -20
    assert std.max() < 100
