"""A narrow peak that a second label has confirmed is learned, and leaves the rest as it was."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sknngp import ActiveLearner, BatchQuery, Maximize, select_batch
from sknngp.data.outliers import far_labels
from sknngp.metrics import interval_coverage
from tests.helpers import WITH_STACK, stacked

pytestmark = pytest.mark.long

RNG = np.random.default_rng(0)
X, POOL = RNG.random((60, 3)), RNG.random((400, 3))
FAR = POOL[np.linalg.norm(POOL - X[5], axis=1) > 0.3]
NEAR = X[5] + 0.04 * RNG.normal(size=(100, 3))


def background(X):
    return 50 + 10 * np.sin(3 * X[:, 0]) + 8 * X[:, 1] ** 2 + 5 * X[:, 2]


def peaked(rows, height=300):
    return background(rows) + height * np.exp(-((rows - X[5]) ** 2).sum(axis=1) / (2 * 0.03**2))


@pytest.fixture(scope="module", params=[0, 0.01, 0.025])
def rows(request):
    return np.vstack([X, X[5] + request.param])


@pytest.fixture(scope="module")
def model(rows):
    return stacked().fit(rows, peaked(rows))


def test_the_labels_are_met_and_the_flanks_are_in_doubt(model, rows):
    mean, std = model.predict(rows[[5, 60]], return_std=True)
    assert_allclose([mean, model.predict(rows[[5, 60]])], [peaked(rows[[5, 60]])] * 2, rtol=1e-5)
    assert std.max() < 1
    assert interval_coverage(peaked(NEAR), *model.predict(NEAR, return_std=True)) > 0.9
    assert np.median(model.posterior_variance(NEAR)) > 50**2
    assert model.cv_rmse_ > 30
    assert not model.outliers_.size


def test_elsewhere_it_is_the_model_of_the_other_labels(model, rows):
    others = rows[far_labels(rows, peaked(rows)[:, None]).narrow[:, 0] == 0]
    assert len(others) > 55
    plain = stacked().fit(others, peaked(others))
    assert_allclose(model.predict(FAR), plain.predict(FAR))
    beside = FAR[(np.abs(FAR - X[5]) > 0.15).sum(axis=1) == 3]  # On no ridge that it may have.
    assert_allclose(model.predict(beside, return_std=True), plain.predict(beside, return_std=True))


def test_the_std_the_covariance_and_the_draws_agree(model):
    rows = np.vstack([NEAR[:20], FAR[:5]])
    (mean, std), cov = model.predict(rows, return_std=True), model.predict(rows, return_cov=True)[1]
    assert_allclose(np.diag(cov), std**2, rtol=1e-6)
    draws = model.sample_y(rows, 20_000)
    assert_allclose((draws.mean(axis=1) - mean) / std, 0, atol=0.03)
    assert_allclose((np.cov(draws) - cov) / np.outer(std, std), 0, atol=0.05)


@pytest.mark.parametrize("n_more", [12, 24, 60])
def test_it_stays_local_as_labels_fill_its_flanks(n_more):
    rows = np.vstack([X, X[5] + 0.01, NEAR[:n_more]])
    model = stacked().fit(rows, peaked(rows))
    assert_allclose(model.predict(FAR), background(FAR), atol=0.3)
    mean, std = model.predict(NEAR[60:], return_std=True)
    assert interval_coverage(peaked(NEAR[60:]), mean, std) > 0.85
    assert np.abs(mean - peaked(NEAR[60:])).mean() < 240 / n_more
    assert not model.outliers_.size


@pytest.mark.parametrize("trust", [{"sample_weight": [100, 1]}, {"y_std": [1, 30]}])
def test_the_better_of_two_repeats_counts_for_more(trust):
    rows, ((name, values),) = np.vstack([X, X[5]]), trust.items()
    y, per_row = peaked(rows), np.full(61, 1.0 if name == "sample_weight" else 0.01)
    y[60], per_row[[5, 60]] = y[5] - 30, values
    assert_allclose(stacked().fit(rows, y, **{name: per_row}).predict(X[[5]]), y[5], atol=2)


def test_a_row_with_a_gap_may_lie_on_it():
    rows = np.vstack([X, X[5] + 0.01, NEAR[:24]])
    gaps = np.array([X[5], 1 - X[5]]) * [np.nan, 1, 1]
    on, off = stacked().fit(rows, peaked(rows)).predict(gaps, return_std=True)[1]
    assert on > 30
    assert off < 10


def test_selection_maps_it_and_a_goal_climbs_it(model):
    pool = np.vstack([NEAR, FAR])
    first = select_batch(model, pool, 4, random_state=0)[0]
    assert first == model.predict(pool, return_std=True)[1].argmax()
    assert select_batch(model, pool, 1, Maximize(), random_state=0)[0] < len(NEAR)


@pytest.mark.parametrize("name", ["stack", "linear-exact"])
def test_each_target_has_its_own_peaks_and_repeats_show_their_noise(name):
    rows = np.vstack([X, X[5]])
    y = np.c_[peaked(rows, -300), background(rows)]
    y[[5, 60], 0] += [-10, 10]
    mean, std = WITH_STACK[name](max_steps=200).fit(rows, y).predict(X[[5]], return_std=True)
    assert_allclose(mean[0], y[[5, 60]].mean(axis=0), atol=2)
    assert 7 < std[0, 0] < 20
    assert std[0, 1] < 3


def test_a_slip_in_rows_that_were_pasted_twice_does_not_spoil_the_rest():
    y, twice = background(X) * np.where(np.arange(60) == 5, 10, 1), np.r_[:60, :15]
    assert_allclose(stacked().fit(X[twice], y[twice]).predict(FAR), background(FAR), atol=0.1)


def resonance(x):
    return np.sin(4 * x) + 50 * np.exp(-(((x - 0.5) / 0.005) ** 2) / 2)


def test_it_may_be_a_ridge_until_a_label_says_which():
    rows = X[np.abs(X[:, 0] - 0.5) > 0.02]
    rows = np.vstack([rows, [[0.5, 0.3, 0.3], [0.497, 0.32, 0.3], [0.504, 0.3, 0.27]]])
    y, along = resonance(rows[:, 0]), np.array([[0.5, 0.3, 0.9], [0.5, 0.8, 0.8]])
    model = stacked().fit(rows, y)
    mean, std = model.predict(along, return_std=True)
    assert (np.abs(mean - resonance(0.5)) < 3 * std).all()
    assert select_batch(model, np.vstack([along, FAR]), 4, random_state=0).min() < 2
    refuted = stacked().fit(np.vstack([rows, along]), np.r_[y, [np.sin(2)] * 2])
    assert refuted.predict([[0.5, 0.3, 0.7], [0.5, 0.6, 0.9]], return_std=True)[1].max() < 1


def test_it_may_be_there_in_another_category():
    x = np.r_[X[np.abs(X[:, 0] - 0.5) > 0.02, 0], 0.5, 0.497, 0.504]
    rows = pd.DataFrame({"x": x, "gas": np.resize(["Ar", "N2"], len(x))})
    rows.loc[len(x) - 3 :, "gas"] = "Ar"
    new = pd.DataFrame({"x": [0.5, 0.2], "gas": "N2"})
    on, off = stacked().fit(rows, resonance(x)).predict(new, return_std=True)[1]
    assert on > 25
    assert off < 1


def test_a_campaign_goes_on_after_it_is_confirmed(rows):
    pool = np.vstack([rows, NEAR, FAR])
    learner = ActiveLearner(BatchQuery(stacked(), 4, random_state=0), pool)
    learner.tell(np.arange(61), peaked(rows))
    assert np.isin(learner.ask(), np.arange(61, 161)).any()


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_label_that_is_zero_but_for_a_far_tail_is_like_zero():
    x = np.linspace(0, 1, 20)[:, None]
    y = np.sin(3 * x[:, 0]) + 1e-240
    assert_allclose(stacked().fit(x + 1e-200, y).predict(x), y, atol=0.01)


def test_two_hits_on_one_ridge_do_not_refute_it():
    hits = np.array([[0.5, 0.3, 0.1], [0.497, 0.32, 0.1], [0.5, 0.3, 0.9], [0.503, 0.28, 0.9]])
    rows = np.vstack([X[np.abs(X[:, 0] - 0.5) > 0.02], hits])
    model = stacked().fit(rows, resonance(rows[:, 0]))
    mean, std = model.predict([[0.5, 0.3, 0.5], [0.5, 0.8, 0.5]], return_std=True)
    assert (np.abs(mean - resonance(0.5)) < 3 * std).all()


def test_it_may_depend_on_any_two_columns():
    rows = np.random.default_rng(1).random((70, 4))
    rows[:2] = [[0.4, 0.6, 0.2, 0.3], [0.405, 0.6, 0.21, 0.3]]
    y = background(rows) + 300 * (np.hypot(*(rows[:, :2] - [0.4, 0.6]).T) < 0.01)
    std = stacked().fit(rows, y).predict([[0.4, 0.6, 0.9, 0.9]], return_std=True)[1]
    assert std > 60


@pytest.mark.parametrize("joined", [True, False])
def test_peaks_in_two_sweeps_may_be_joined_until_a_label_between_them_is_ordinary(joined):
    rows = np.array([(a, b) for b in (0, 0.5, 1) for a in np.linspace(0, 1, 51)])
    y = rows.sum(axis=1) + (rows[:, 1] < 1) * resonance(0.5 + (rows @ [1, -0.4] - 0.3) / 3)
    between = np.array([[0.38, 0.2], [0.4, 0.25], [0.9, 0.25]])
    if not joined:
        rows, y = np.vstack([rows, between[1]]), np.r_[y, 0.65 + np.sin(2)]
    on, _, off = stacked().fit(rows, y).predict(between, return_std=True)[1]
    assert (on > 25) == joined
    assert off < 3
