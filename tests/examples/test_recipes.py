"""The recipes of docs/architecture.md, followed to the letter."""

from dataclasses import dataclass

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from sknngp import NNGPRegressor, select_batch
from sknngp.models.belief import Belief, HeldOut, Moments
from sknngp.selection import RULES, Goal, Rule
from sknngp.selection.goals.greedy import Batch, Greedy
from tests.helpers import QUICK


@dataclass(frozen=True)
class Plane(Belief):
    """Least squares through the origin, for one target."""

    slopes: np.ndarray
    noise: float
    known: np.ndarray
    held_out: HeldOut | None = None

    def mean(self, X):
        return X @ self.slopes

    def moments(self, X):
        epistemic = self.posterior_variance(X)
        return Moments(self.mean(X), epistemic, np.full_like(epistemic, self.noise))

    def covariance(self, A, B):
        return (self.noise * A @ np.linalg.solve(self.known.T @ self.known, B.T))[None]

    def posterior_variance(self, X, anchors=None):
        known = self.known if anchors is None else anchors
        return self.noise * np.square(X @ np.linalg.pinv(known)).sum(axis=1, keepdims=True)


class LeastSquares:
    def fit(self, task):
        def plane(data, held_out=None):
            slopes = np.linalg.lstsq(data.X, data.y, rcond=None)[0]
            return Plane(slopes, np.mean((data.y - data.X @ slopes) ** 2), data.X, held_out)

        rests = [task.data.take(~fold) for fold in task.folds] or [task.data]
        pairs = zip(rests, task.held, strict=True)
        errors = [HeldOut.of(held, plane(rest).moments(held.X)) for rest, held in pairs]
        return plane(task.data, HeldOut.joined(errors))


class WithPlane(NNGPRegressor):
    def _other_members(self, data, groups):
        return {"plane": LeastSquares()}


def test_a_member(data, pool):
    noise = 0.01 * np.random.default_rng(0).normal(size=80)
    model = WithPlane(**QUICK).fit(data[0], data[0] @ [1, 2, 3] + noise)
    assert model.member_weights_["plane"] > 0.98
    mean, std = model.predict(pool, return_std=True)
    assert_allclose(mean, pool @ [1, 2, 3], atol=0.05)
    assert 0.005 < np.median(std) < 0.03
    assert len(set(select_batch(model, pool, 5))) == 5


def first_column(inputs):
    return inputs[:, 0]


class Rightmost(Rule):
    def utility(self, picked=None):
        return first_column


def test_a_strategy(model, pool, monkeypatch):
    monkeypatch.setitem(RULES, "rightmost", Rightmost)
    assert_array_equal(select_batch(model, pool, 5, "rightmost"), np.argsort(-pool[:, 0])[:5])


class FarInValue(Batch):
    logarithmic = False

    def __init__(self, means):
        self.means, self.taken = means, [0.0]

    def gains(self, n_candidates):
        return np.abs(self.means[:n_candidates, None] - self.taken).min(axis=1)

    def add(self, row):
        self.taken.append(self.means[row])


class Spreading(Greedy):
    def shortlist(self, size):
        return self.pool.top(lambda inputs: np.zeros(len(inputs)), 1000, self.taken([]))

    def batch(self, inputs, n_picks):
        return FarInValue(self.forecast.moments(inputs).mean[:, 0])


class Varied(Goal):
    def rule(self, problem, forecast, targets):
        return Spreading(problem, forecast)


def test_a_goal(model, pool):
    means, expected = model.predict(pool), []
    for _ in range(4):
        expected.append(np.abs(means[:, None] - np.r_[0, means[expected]]).min(axis=1).argmax())
    assert_array_equal(select_batch(model, pool, 4, Varied()), expected)
