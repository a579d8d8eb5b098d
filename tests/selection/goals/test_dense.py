"""Each goal against plain Monte Carlo on a Gaussian process whose posterior is known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import quad
from scipy.spatial.distance import pdist
from scipy.stats import norm
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel

from sknngp import BatchQuery, Contour, Maximize, Minimize, select_batch
from sknngp.selection import Goal
from sknngp.selection.goals import boundary, greedy, improvement
from sknngp.selection.goals.normal import log_between, log_improvement

NOISE = 0.05
rng = np.random.default_rng(0)
X, POOL = rng.uniform(-2, 2, (14, 2)), rng.uniform(-2, 2, (60, 2))
Y = np.c_[np.sin(2 * X[:, 0]) + X[:, 1] / 2, X[:, 1]] + rng.normal(0, NOISE**0.5, (14, 2))
MODEL = GaussianProcessRegressor(RBF(0.9), alpha=NOISE, optimizer=None).fit(X, Y)


@pytest.fixture(scope="module")
def draws():
    """True values at the pool and then the labelled rows, as (row, target, draw)."""
    return MODEL.sample_y(np.r_[POOL, X], 40_000)


@pytest.fixture
def many_draws(monkeypatch):
    monkeypatch.setattr(improvement, "_DRAWS", 4096)


def dense_gains(values, taken):
    best = values[[*taken, *range(len(POOL), len(values))]].max(axis=0)
    return np.maximum(values[: len(POOL)] - best, 0).mean(axis=1)


@pytest.mark.parametrize("bounds", [None, (None, 0.3), (-0.5, 0.5)])
@pytest.mark.parametrize("goal", [Maximize, Minimize])
def test_each_pick_adds_the_most_to_the_best_feasible_value(draws, many_draws, goal, bounds):
    low, high = np.nan_to_num(np.array(bounds or (None, None), float), nan=np.array([-99, 99]))
    feasible = (draws[:, 1] > low) & (draws[:, 1] < high)
    values = np.where(feasible, goal.sign * draws[:, 0], np.nan)
    # In the rare draws with no feasible labelled row, the rule has a floor of its own.
    values = np.nan_to_num(values[:, feasible[len(POOL) :].any(axis=0)], nan=-99)
    strategy = goal(constraints=bounds and {1: bounds})
    picks, scores = select_batch(MODEL, POOL, 4, strategy, None, POOL[:3], 0, return_scores=True)
    for step, (pick, score) in enumerate(zip(picks, scores, strict=True)):
        gains = dense_gains(values, [0, 1, 2, *picks[:step]])
        assert gains[pick] > 0.93 * gains.max()
        assert score == pytest.approx(gains[pick], rel=0.12)


def test_the_default_number_of_draws_gives_nearly_the_dense_batch(draws):
    def worth(picks):
        return dense_gains(np.r_[draws[picks, 0].max(axis=0)[None], draws[1:, 0]], [])[0]

    dense = []
    for _ in range(6):
        dense.append(dense_gains(draws[:, 0], dense).argmax())
    assert worth(select_batch(MODEL, POOL, 6, Maximize(), random_state=0)) > 0.97 * worth(dense)


def test_with_no_feasible_row_the_likeliest_to_be_feasible_come_first(draws):
    level = MODEL.predict(X)[:, 1].max() + 0.7
    chance = (draws[: len(POOL), 1] > level).mean(axis=1)
    (pick,) = select_batch(MODEL, POOL, 1, Minimize(constraints={1: (level, None)}), random_state=0)
    assert chance[pick] > 0.7 * chance.max() > 0


def test_hopeless_rows_are_still_ranked():
    goal, (mean, std) = Maximize(constraints={1: (60, None)}), MODEL.predict(POOL, True)
    (pick,) = select_batch(MODEL, POOL, 1, goal, random_state=0)
    assert pick == np.argmin((60 - mean[:, 1]) / std[:, 1])


@pytest.mark.parametrize("bound", [None, 0.5])
def test_screening_takes_the_rows_likeliest_to_be_in_the_top(draws, bound):
    labels = draws[:, 0] + np.random.default_rng(1).normal(0, NOISE**0.5, draws[:, 0].shape)
    labels[draws[:, 1] > (bound or np.inf)] = -np.inf
    chance = (labels >= np.sort(labels, axis=0)[-15]).mean(axis=1)[: len(POOL)]
    goal = Maximize(constraints=bound and {1: (None, bound)}, top=15)
    picks, scores = select_batch(MODEL, POOL, 10, goal, return_scores=True)
    assert chance[picks].sum() > 0.99 * np.sort(chance)[-10:].sum()
    assert_allclose(scores, chance[picks], atol=0.06)


def dense_doubt(rows, level):
    """Draw labels at the rows, condition on them, and average the sum of p(1 − p)."""
    mean, covariance = (part[..., 0] for part in MODEL.predict(POOL, return_cov=True))
    own = covariance[np.ix_(rows, rows)] + NOISE * np.eye(len(rows))
    surprises = np.random.default_rng(0).multivariate_normal(np.zeros(len(rows)), own, 20_000)
    gain = np.linalg.solve(own, covariance[rows])
    std = np.sqrt(np.diag(covariance - covariance[:, rows] @ gain))
    p = norm.cdf((mean + surprises @ gain - level) / std)
    return (p * (1 - p)).sum(axis=1).mean()


def test_each_pick_lowers_the_doubt_about_the_contour_most():
    picks, scores = select_batch(MODEL, POOL, 2, Contour(0.4), None, POOL[:1], return_scores=True)
    for step, (pick, score) in enumerate(zip(picks, scores, strict=True)):
        taken = [0, *picks[:step]]
        others = [row for row in range(0, len(POOL), 4) if row not in taken]
        after = dense_doubt([*taken, pick], 0.4)
        assert score == pytest.approx(dense_doubt(taken, 0.4) - after, rel=0.03)
        assert after <= min(dense_doubt([*taken, row], 0.4) for row in others)


def test_the_sample_for_a_contour_is_unbiased(monkeypatch):
    def utilities(seed):
        return BatchQuery(MODEL, 1, Contour(1.0), seed).fit(X, Y).score_samples(POOL[:8], POOL)

    exact = utilities(0)
    monkeypatch.setattr(boundary, "_SAMPLE_ROWS", 30)
    assert_allclose(np.mean(list(map(utilities, range(30))), axis=0), exact, rtol=0.15)


def test_a_contour_far_from_every_row_takes_the_row_nearest_to_it():
    mean, std = (part[:, 0] for part in MODEL.predict(POOL, return_std=True))
    assert select_batch(MODEL, POOL, 1, Contour(200.0))[0] == np.argmin((200 - mean) / std)


class UpperBound(Goal):
    def __init__(self, width=2.0):
        self.width = width

    def utility(self, mean, std):
        return mean[:, 0] + self.width * std[:, 0]


def test_a_goal_of_ones_own_gets_the_std_given_the_earlier_picks():
    mean, dense = MODEL.predict(POOL)[:, 0], [0]
    for _ in range(5):
        rows = np.r_[X, POOL[dense]]
        believer = GaussianProcessRegressor(RBF(0.9), alpha=NOISE, optimizer=None)
        utility = mean + 3 * believer.fit(rows, rows[:, 0]).predict(POOL, return_std=True)[1]
        utility[dense] = -np.inf
        dense.append(utility.argmax())
    assert_array_equal(select_batch(MODEL, POOL, 5, UpperBound(3), pending=POOL[:1]), dense[1:])


@pytest.mark.parametrize(
    "goal", [Maximize(), Minimize(top=9), Contour(0.4), UpperBound()], ids=repr
)
def test_noise_in_the_kernel_counts_as_noise(goal):
    white = GaussianProcessRegressor(RBF(0.9) + WhiteKernel(NOISE), optimizer=None).fit(X, Y)
    assert_array_equal(*(select_batch(m, POOL, 5, goal, random_state=0) for m in (white, MODEL)))


def test_a_batch_from_a_dense_pool_is_not_twins(monkeypatch):
    monkeypatch.setattr(greedy, "_SHORTLIST", 20)
    pool = np.random.default_rng(0).uniform(-2, 2, (20_000, 2))
    query = BatchQuery(MODEL, 4, Maximize(), random_state=0).fit(X, Y)
    gaps = pdist(pool[query.select(pool)])
    assert gaps.min() > 0.1
    assert gaps.max() > 2  # It reaches a second peak.


@pytest.mark.parametrize("z", [-1e7, -300, -30, -3, 0, 2, 50])
def test_the_logs_hold_far_out_in_the_tails(z):
    # Both integrals are in units of the density at z, so that they do not underflow.
    reach = 40 / max(-z, 1) + max(z, 0)
    density = lambda t: np.exp(z * t - t * t / 2 - max(z, 0) ** 2 / 2)  # noqa: E731
    unit = norm.logpdf(min(z, 0))
    expected = unit + np.log(quad(lambda t: t * density(t), 0, reach, epsabs=0)[0])
    assert log_improvement(np.array([2.0 * z]), np.array([2.0])) == pytest.approx(
        expected + np.log(2)
    )
    if z < 50:
        expected = unit + np.log(quad(density, 0, min(reach, 0.5), epsabs=0)[0])
        for mean, ends in ((z, (0, 0.5)), (-z, (-0.5, 0))):
            assert log_between(np.array([mean]), np.ones(1), *ends) == pytest.approx(expected)
