"""The rule for one best row: noisy expected improvement (Letham et al. 2019)."""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtri

from sknngp.models.belief import Moments
from sknngp.selection.blocks import Scored
from sknngp.selection.forecasts import Forecast
from sknngp.selection.goals.aim import Aim
from sknngp.selection.goals.greedy import Batch, Conditional, Greedy, moments_at
from sknngp.selection.goals.normal import log_between, log_improvement, std_of
from sknngp.selection.problem import Problem

_DRAWS = 128
# So many labelled rows, the likeliest to be the best, are drawn.
_CONTENDERS = 64


class _Labelled(NamedTuple):
    """The contenders' inputs, the best feasible mean, and what to beat if no row is feasible."""

    contenders: np.ndarray
    best: float
    floor: float


class Improvement(Greedy):
    """The expected rise in the best feasible true value, of the labelled, pending and picked rows.

    The true values of those rows are drawn jointly. Given a draw, a candidate's targets are still
    Gaussian, so its improvement and its chance of being feasible are known in closed form.
    """

    def __init__(self, problem: Problem, forecast: Forecast, aim: Aim) -> None:
        super().__init__(problem, forecast)
        self.aim = aim

    def shortlist(self, size: int) -> Scored:
        return self.ranked(size, partial(_alone, self.forecast, self.aim, self._labelled.best))

    def batch(self, inputs: np.ndarray, n_picks: int) -> Batch:
        contenders, _, floor = self._labelled
        rows = np.concatenate([inputs, contenders])
        moments, targets = self.posterior(rows, [self.aim.target, *self.aim.bounds])
        normals = _normals(len(contenders) + n_picks, len(targets), self.problem.seed)
        draws = _Draws(self.aim, moments, targets, floor, normals)
        for row in range(len(inputs), len(rows)):
            draws.add(row)
        return draws

    @cached_property
    def _labelled(self) -> _Labelled:
        chunks = [chunk for chunk in self.problem.labelled if len(chunk)]
        if not chunks:
            raise ValueError(
                "This goal needs the labelled rows to improve on. Pass them as anchors."
            )
        moments = Moments.joined([moments_at(self.forecast, chunk) for chunk in chunks])
        value, std = self.aim.value(moments.mean), std_of(moments.epistemic[:, self.aim.target])
        floor = value.min() - np.ptp(value) - std.max()
        best = value[self.aim.allows(moments.mean)].max(initial=floor)
        chance = log_ndtr((value - best) / std) + self.aim.log_feasible(moments)
        likeliest = np.argsort(-chance, kind="stable")[:_CONTENDERS]
        return _Labelled(np.concatenate(chunks)[likeliest], best, floor)


class _Draws(Batch):
    """`means` has each target's mean at each row, given each draw of the rows added so far."""

    def __init__(
        self,
        aim: Aim,
        moments: Moments,
        targets: list[Conditional],
        floor: float,
        normals: np.ndarray,
    ) -> None:
        self.sign, self.bounds, self.targets = aim.sign, list(aim.bounds.values()), targets
        self.means = np.repeat(moments.mean.T[:, None, :], _DRAWS, axis=1)
        self.best, self.normals = np.full(_DRAWS, floor), iter(normals)

    def gains(self, n_candidates: int) -> np.ndarray:
        value, *others = self.means[:, :, :n_candidates]
        std, *stds = (target.std[:n_candidates] for target in self.targets)
        logs = log_improvement(self.sign * value - self.best[:, None], std)
        for mean, own_std, ends in zip(others, stds, self.bounds, strict=True):
            logs += log_between(mean, own_std, *ends)
        return np.asarray(logsumexp(logs, axis=0) - np.log(_DRAWS))

    def add(self, row: int) -> None:
        for means, target, normal in zip(self.means, self.targets, next(self.normals), strict=True):
            means += np.outer(normal, target.observe(row))
        value, *others = self.means[:, :, row]
        better = self.sign * value > self.best
        for drawn, (low, high) in zip(others, self.bounds, strict=True):
            better &= (low <= drawn) & (drawn <= high)
        self.best[better] = self.sign * value[better]


def _alone(forecast: Forecast, aim: Aim, best: float, inputs: np.ndarray) -> np.ndarray:
    """Return each row's log expected improvement, as if the best value were known."""
    moments = moments_at(forecast, inputs)
    std = std_of(moments.epistemic[:, aim.target])
    return log_improvement(aim.value(moments.mean) - best, std) + aim.log_feasible(moments)


def _normals(n_rows: int, n_targets: int, seed: int) -> np.ndarray:
    """Return (n_rows, n_targets, draws) standard normals, one from each of as many equal strata."""
    strata = np.tile(ndtri((np.arange(_DRAWS) + 0.5) / _DRAWS), (n_rows, n_targets, 1))
    return np.random.default_rng(seed).permuted(strata, axis=2)
