"""Exact Gaussian processes as members of the stack."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from sknngp._progress import Progress
from sknngp._threads import one_thread
from sknngp.data.rows import dense, dense_chunks, row_keys, thinned
from sknngp.kriging.columns import ColumnCovariance, Terms, n_values
from sknngp.kriging.covariance import Covariance
from sknngp.kriging.jackknife import Jackknife
from sknngp.kriging.process import MEAN_ROWS, VARIANCE_ROWS, Process
from sknngp.kriging.profiles import exponential, gaussian, matern
from sknngp.kriging.tuning import Tuning
from sknngp.kriging.wide import WideCovariance, holds_counts
from sknngp.models.belief import Belief, HeldOut, Moments, Task

SMOOTH = partial(ColumnCovariance, Terms((gaussian, matern)))
ADDITIVE = partial(ColumnCovariance, Terms((gaussian, matern), additive=True))
ROUGH = partial(ColumnCovariance, Terms((exponential,), pooling=0.7, restart=False))

# The most columns for the smooth and the rough member, whose searches take time per column; and
# the most columns with over two values for the additive member.
_SMOOTH_COLUMNS, _ROUGH_COLUMNS, _ADDITIVE_COLUMNS = 300, 1000, 40
# Above this, a kernel for wide rows joins in.
_WIDE_COLUMNS = 32
# A member with less weight gets no jackknife. Its disagreement with the others still counts.
_JACKKNIFE_WEIGHT = 0.05


@dataclass(frozen=True)
class Kriging:
    """One process per target, with a kernel from the family that `covariance` builds.

    A fold's errors come from hyperparameters that were learned without the fold, since those of
    all the rows would flatter the process. But each row of the fold is then predicted from all
    the labels outside its own group, since a fifth fewer labels would overstate the errors.
    """

    covariance: Callable[[np.ndarray], Covariance]
    warp_target: bool = True

    def fit(self, task: Task) -> "KrigingBelief":
        """Raise LinAlgError if a factorisation fails."""
        held, measured, fits = _held_groups(task), task.data.measured, []
        with one_thread():
            for target, progress in enumerate(task.progress.split([1] * measured.shape[1])):
                if not target or (measured[:, target] != measured[:, target - 1]).any():
                    data = task.data.take(rows := _chosen_rows(task, measured[:, target]))
                    covariance, folds = self.covariance(data.X), [f[rows] for f in task.folds]
                tuning = Tuning(covariance, data.target(target), self.warp_target)
                fits.append((tuning, *_fit_one(tuning, task.groups[rows], folds, held, progress)))
        tunings, processes, moments = zip(*fits, strict=True)
        parts = [_stacked(fold) for fold in zip(*moments, strict=True)]
        errors = list(map(HeldOut.of, task.held, parts))
        return KrigingBelief(processes, HeldOut.joined(errors) if errors else None, tunings)


def _fit_one(
    tuning: Tuning,
    groups: np.ndarray,
    folds: list[np.ndarray],
    held: list[tuple[np.ndarray, np.ndarray]],
    progress: Progress,
) -> tuple[Process, list[np.ndarray]]:
    """Return one target's process, and the moments of each held-out set."""
    moments = {}
    for number, fold in enumerate(folds):
        progress.reach((number + 1) / (len(folds) + 2))
        if (model := tuning.without(fold)) is not None:
            moments[number] = Process.conditioned(model, tuning.data).left_out(
                *held[number], groups
            )
    process = Process.conditioned(tuning.best(), tuning.data)
    left_out = [
        moments[number] if number in moments else process.left_out(*rows, groups)
        for number, rows in enumerate(held)
    ]
    return process.trimmed(), left_out


@dataclass(frozen=True)
class KrigingBelief(Belief):
    """Independent processes, one per target. Once `completed`, `tunings` become `jackknives`."""

    processes: tuple[Process, ...]
    held_out: HeldOut | None
    tunings: tuple[Tuning, ...] = ()
    jackknives: tuple[Jackknife | None, ...] = ()

    def completed(self, weights: np.ndarray) -> Self:
        pairs = zip(self.tunings, weights >= _JACKKNIFE_WEIGHT, strict=True)
        with one_thread():
            jackknives = tuple(tuning.jackknife if wanted else None for tuning, wanted in pairs)
        return replace(self, tunings=(), jackknives=jackknives)

    def mean(self, X: Any) -> np.ndarray:
        with one_thread():
            return np.vstack(
                [np.transpose([p.mean(x) for p in self.processes]) for x in dense_chunks(X)]
            )

    def moments(self, X: Any) -> Moments:
        moments = _moments(self.processes, X)
        for target, factor in self._jackknife_factors(X).items():
            moments.epistemic[:, target] += np.square(factor).sum(axis=1)
        return moments

    def covariance(self, A: Any, B: Any) -> np.ndarray:
        a = dense(A)
        b = a if B is A else dense(B)
        with one_thread():
            covariance = np.array([process.covariance(a, b) for process in self.processes])
        left = self._jackknife_factors(a)
        for target, right in (left if b is a else self._jackknife_factors(b)).items():
            covariance[target] += left[target] @ right.T
        return covariance

    def posterior_variance(self, X: Any, anchors: Any = None) -> np.ndarray:
        if anchors is None:
            return _moments(self.processes, X).epistemic
        some = dense(anchors[thinned(max(anchors.shape[0], 1), VARIANCE_ROWS)])
        return _moments(tuple(process.anchored(some) for process in self.processes), X).epistemic

    def _jackknife_factors(self, X: Any) -> dict[int, np.ndarray]:
        with one_thread():
            return {
                target: np.vstack([jackknife.factor(x) for x in dense_chunks(X)])
                for target, jackknife in enumerate(self.jackknives)
                if jackknife is not None
            }


def kriging_members(X: np.ndarray) -> dict[str, Kriging]:
    """Return the processes that suit a table of this width, by name."""
    X, members = X[thinned(len(X), MEAN_ROWS)], {}
    n_columns, counts = X.shape[1], holds_counts(X)
    if n_columns <= _SMOOTH_COLUMNS:
        members["smooth"] = Kriging(SMOOTH)
        if 0 < np.sum(n_values(X) > 2) <= _ADDITIVE_COLUMNS:
            members["additive"] = Kriging(ADDITIVE)
    if n_columns <= (_SMOOTH_COLUMNS if counts else _ROUGH_COLUMNS):
        members["rough"] = Kriging(ROUGH, warp_target=False)
    if n_columns > _WIDE_COLUMNS:
        members["tanimoto" if counts else "isotropic"] = Kriging(WideCovariance)
    return members


def _chosen_rows(task: Task, measured: np.ndarray) -> np.ndarray:
    """Return the positions of the rows to condition on, shuffled, with the held-out ones last.

    Copies or near-copies that all have one label count once, or they would prove there is no noise.
    """
    data = task.data
    order = np.random.default_rng(task.seed).permutation(len(data.y))
    order = order[measured[order]]
    order = order[np.argsort(-data.weights[order], kind="stable")]
    copies = task.groups if task.copies is None else task.copies
    _, first, copy_of = np.unique(copies[order], return_index=True, return_inverse=True)
    differs = (np.abs(data.y[order] - data.y[order[first[copy_of]]]) > 0).any(axis=1)
    kept = np.isin(copy_of, copy_of[differs])
    kept[first] = True
    order = order[kept]
    held = np.any([np.zeros(len(data.y), dtype=bool), *task.folds], axis=0)
    return order[np.argsort(held[order], kind="stable")][:MEAN_ROWS]


def _held_groups(task: Task) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return each set of held-out rows with its groups. A new validation row is in none."""
    if task.valid is None:
        return [(task.data.X[fold], task.groups[fold]) for fold in task.folds]
    known = dict(zip(row_keys(task.data.X).tolist(), task.groups.tolist(), strict=True))
    return [(task.valid.X, np.array([known.get(k, -1) for k in row_keys(task.valid.X).tolist()]))]


def _moments(processes: tuple[Process, ...], X: Any) -> Moments:
    with one_thread():
        return Moments.joined(
            [_stacked([p.moments(x) for p in processes]) for x in dense_chunks(X)]
        )


def _stacked(targets: Any) -> Moments:
    """Join the targets' moments, each given as three columns."""
    return Moments(*np.transpose(targets, (2, 1, 0)))
