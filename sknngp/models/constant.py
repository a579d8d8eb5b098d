"""The labels' mean as a member: what is left to say when the inputs explain nothing."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sknngp.data.labelled import Labelled
from sknngp.data.scaling import Scaling
from sknngp.models.belief import Belief, HeldOut, Moments, Task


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


def _level(data: Labelled) -> Moments:
    weight = data.weights[:, None] * data.measured
    mean = (weight * np.nan_to_num(data.y)).sum(axis=0) / weight.sum(axis=0)
    variance = Scaling.of(data.y).scale ** 2
    return Moments(mean, variance / (1 + data.measured.sum(axis=0)), variance)
