"""The variance that comes from not knowing a process's hyperparameters."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sknngp.kriging.columns import ColumnKernel
from sknngp.kriging.process import Process
from sknngp.kriging.warps import Warp

# Leaving out a fifth of the rows moves an estimate by a quarter of its variance.
_INFLATION = 4.0
# The variance counts in full from so many stds outside the range of the labelled rows.
_ONSET = 0.5
# A search that failed must not decide alone: no mean counts for more than so many median distances.
_MOST_DISTANCE = 2.0


@dataclass(frozen=True)
class Jackknife:
    """The process of all the labels again, under the hyperparameters that each fold learned.

    Among the labels, held-out errors show what wrong hyperparameters cost. Outside their range
    they cannot. There these means part, though each is sure of itself, so their scatter is added.
    `ends` are the lowest and highest value of each column after `warp`.
    """

    refits: tuple[Process, ...]
    warp: Warp
    ends: np.ndarray

    @classmethod
    def of(cls, process: Process, X: np.ndarray, refits: list[Process]) -> Self | None:
        """Return None for a kernel of wide rows, which has too few hyperparameters to need this."""
        if not refits or not isinstance(kernel := process.model.kernel, ColumnKernel):
            return None
        means_only = tuple(replace(refit, anchors=refit.anchors.first(0)) for refit in refits)
        return cls(means_only, kernel.warp, np.quantile(kernel.warp.apply(X), [0, 1], axis=0))

    def factor(self, process: Process, X: np.ndarray) -> np.ndarray:
        """Return a vector for each row, whose dot products add to the process's covariance."""
        warped, factor = self.warp.apply(X), np.zeros((len(X), len(self.refits)))
        beyond = np.linalg.norm(warped - np.clip(warped, *self.ends), axis=1, keepdims=True)
        if (far := beyond[:, 0] > 0).any():
            means = np.column_stack([each.mean(X[far]) for each in (process, *self.refits)])
            moves = means[:, 1:] - means[:, :1]
            most = _MOST_DISTANCE * np.median(np.abs(moves), axis=1, keepdims=True)
            factor[far] = np.clip(moves, -most, most) * np.minimum(beyond[far] / _ONSET, 1)
        return np.asarray(factor * np.sqrt(_INFLATION / len(self.refits)))
