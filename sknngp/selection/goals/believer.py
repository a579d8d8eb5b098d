"""A batch for any utility of the mean and the std."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from sknngp.models.belief import Moments
from sknngp.selection.blocks import Scored
from sknngp.selection.forecasts import Forecast
from sknngp.selection.goals.greedy import Batch, Conditional, Greedy, moments_at
from sknngp.selection.goals.normal import std_of
from sknngp.selection.problem import Problem

Utility: TypeAlias = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Believer(Greedy):
    """The Kriging believer: each pick is taken to come out at its mean, so only the stds fall."""

    def __init__(self, problem: Problem, forecast: Forecast, utility: Utility) -> None:
        super().__init__(problem, forecast)
        self.priced = self.pool.cost is not None
        self.function = partial(_checked, utility, self.priced)

    def shortlist(self, size: int) -> Scored:
        return self.ranked(size, partial(_alone, self.forecast, self.function, self.priced))

    def batch(self, inputs: np.ndarray, n_picks: int) -> Batch:
        n_targets = self.forecast.moments(inputs[:1]).mean.shape[1]
        return _Believed(self.function, *self.posterior(inputs, list(range(n_targets))))


@dataclass
class _Believed(Batch):
    function: Utility
    moments: Moments
    targets: list[Conditional]

    logarithmic = False

    def gains(self, n_candidates: int) -> np.ndarray:
        std = np.column_stack([target.std for target in self.targets])
        return self.function(self.moments.mean[:n_candidates].copy(), std[:n_candidates])

    def add(self, row: int) -> None:
        for target, noise in zip(self.targets, self.moments.noise[row], strict=True):
            target.observe(row, noise)


def _alone(forecast: Forecast, function: Utility, priced: bool, inputs: np.ndarray) -> np.ndarray:
    mean, epistemic, _ = moments_at(forecast, inputs)
    values = function(mean, std_of(epistemic))
    return np.log(values + 1e-300) if priced else values


def _checked(utility: Utility, priced: bool, mean: np.ndarray, std: np.ndarray) -> np.ndarray:
    values = np.asarray(utility(mean, std), dtype=float)
    if np.isnan(values).any():
        raise ValueError("A goal's utility returned NaN.")
    if values.shape not in [(len(mean),), (len(mean), 1)]:
        raise ValueError(
            f"A goal's utility must return one number for each of {len(mean)} rows; "
            f"got shape {values.shape}."
        )
    if priced and values.min() < 0:
        raise ValueError(f"With a cost, a goal's utility must not be negative; got {values.min()}.")
    return values.ravel()
