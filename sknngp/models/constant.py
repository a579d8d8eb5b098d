"""The labels' mean as a member: what is left to say when the inputs explain nothing."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from sknngp.data.labelled import Labelled
from sknngp.data.scaling import Scaling
from sknngp.models.belief import Belief, HeldOut, Moments, Task

# Of so many shuffles of the labels, this share count as lucky.
_SHUFFLES, _LUCK = 200, 0.02


@dataclass(frozen=True)
class ConstantBelief(Belief):
    """Each target's weighted mean, the variance of that mean, and the labels' own as noise."""

    level: Moments
    held_out: HeldOut | None = None

    @classmethod
    def fit(cls, task: Task) -> Self:
        """Return the belief of all the rows, with its errors on the held-out ones."""
        rests = [task.data.take(~fold) for fold in task.folds] or [task.data]
        errors = [
            HeldOut.of(held, cls(_level(rest)).moments(held.X))
            for rest, held in zip(rests, task.held, strict=False)
        ]
        return cls(_level(task.data), HeldOut.joined(errors) if errors else None)

    def mean(self, X: Any) -> np.ndarray:
        return self.moments(X).mean

    def moments(self, X: Any) -> Moments:
        return Moments(*(np.tile(part, (X.shape[0], 1)) for part in self.level))

    def covariance(self, A: Any, B: Any) -> np.ndarray:
        return np.tile(self.level.epistemic[:, None, None], (1, A.shape[0], B.shape[0]))

    def posterior_variance(self, X: Any, anchors: Any = None) -> np.ndarray:
        _, epistemic, noise = self.moments(X)
        return epistemic if anchors is None else noise / (1 + anchors.shape[0])


def repeatability(task: Task) -> np.ndarray:
    """Return the share of each target's variance that repeats show to be no noise, or 0.

    Repeats must agree better than shuffled labels do by luck, which under heavy tails is very well.
    Rows of one group with the very same label are copies, which show nothing.
    """
    shares, rng = np.zeros(task.data.y.shape[1]), np.random.default_rng(task.seed)
    for target, column in enumerate(task.data.y.T):
        labels = pd.DataFrame({"group": task.groups, "y": column}).dropna().drop_duplicates()
        y, repeated = labels.y.to_numpy(), labels.group.duplicated(keep=False).to_numpy()
        if repeated.any():
            groups = pd.factorize(labels.group[repeated])[0]
            shuffles = (rng.choice(y, len(groups), replace=False) for _ in range(_SHUFFLES))
            lucky = np.quantile([_scatter(each, groups) for each in shuffles], _LUCK)
            scatter = _scatter(y[repeated], groups)
            shares[target] = 1 - scatter / lucky if scatter < lucky else 0
    return shares


def _scatter(y: np.ndarray, groups: np.ndarray) -> float:
    """Return the sum of squares about each group's mean."""
    return float(np.sum((y - (np.bincount(groups, y) / np.bincount(groups))[groups]) ** 2))


def _level(data: Labelled) -> Moments:
    weight = data.weights[:, None] * data.measured
    mean = (weight * np.nan_to_num(data.y)).sum(axis=0) / weight.sum(axis=0)
    variance = Scaling.of(data.y).scale ** 2
    return Moments(mean, variance / (1 + data.measured.sum(axis=0)), variance)
