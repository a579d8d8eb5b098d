"""The variance that comes from not knowing a process's hyperparameters."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sknngp.data.extent import Extent
from sknngp.data.labelled import Labelled
from sknngp.kriging.process import Process
from sknngp.kriging.search import Hyperparameters
from sknngp.kriging.warps import Warp

# The means that are compared rest on at most so many rows.
_MOST_ROWS = 1000
# A search that failed must not decide alone: no mean counts for more than so many median distances.
_MOST_DISTANCE = 2.0
# A row that has passed through float32 may lie so far from the same labelled row.
_ROUNDING = 1e-5


@dataclass(frozen=True)
class Jackknife:
    """One process under hyperparameters that were learned from several sets of its rows.

    Among the labels, held-out errors show what wrong hyperparameters cost. Away from them they
    cannot. There these means part, though each is sure of itself, so their scatter is added.
    The first of `processes` has the hyperparameters in use. `extent` is of the rows after `warp`.
    """

    processes: tuple[Process, ...]
    inflations: np.ndarray
    warp: Warp
    extent: Extent

    @classmethod
    def of(
        cls, data: Labelled, warp: Warp, searches: list[tuple[Hyperparameters, np.ndarray]]
    ) -> Self:
        """Each search is its result and the positions of its rows. The first is the one in use."""
        (models, rows), some = zip(*searches, strict=True), data.take(slice(_MOST_ROWS))
        processes = [Process.conditioned(model, some) for model in models]
        means_only = tuple(replace(each, anchors=each.anchors.first(0)) for each in processes)
        # Estimates from the rows S and M differ with a variance of |S △ M| / |S| times that of M's.
        inflations = [len(other) / len(np.setxor1d(other, rows[0])) for other in rows[1:]]
        return cls(means_only, np.array(inflations), warp, Extent.of(warp.apply(data.X)))

    def factor(self, X: np.ndarray) -> np.ndarray:
        """Return a vector for each row, whose dot products add to the process's covariance."""
        remoteness = self.extent.remoteness(self.warp.apply(X))
        factor = np.zeros((len(X), len(self.inflations)))
        if (far := remoteness[:, 0] > _ROUNDING).any():
            means = np.column_stack([process.mean(X[far]) for process in self.processes])
            moves = (means[:, 1:] - means[:, :1]) * np.sqrt(self.inflations / len(self.inflations))
            most = _MOST_DISTANCE * np.median(np.abs(moves), axis=1, keepdims=True)
            factor[far] = np.clip(moves, -most, most) * remoteness[far]
        return factor
