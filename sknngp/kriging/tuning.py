"""Which rows each search for one target's hyperparameters sees, and how long it goes on."""

from functools import cached_property

import numpy as np

from sknngp.data.labelled import Labelled
from sknngp.kriging.columns import ColumnKernel
from sknngp.kriging.covariance import Covariance, Parameters
from sknngp.kriging.jackknife import Jackknife
from sknngp.kriging.search import Hyperparameters, Likelihood
from sknngp.kriging.warps import PowerFamily

# The hyperparameters are learned from at most this many rows.
_SEARCH_ROWS = 400
# Evaluations of the likelihood on `_SEARCH_ROWS` rows, and the most on fewer rows.
_EVALUATIONS = (60, 150)
# A search that goes on from another's result needs only this share of them. Up to so many rows a
# fold's search begins afresh, since even where it began would tell it too much about the fold.
# That goes for any number of rows, if a few huge labels decide the search.
_RESUMED_SHARE, _FRESH_ROWS = 0.3, 150
# If the folds give the jackknife fewer searches than this, more are made, each without a fifth.
_FEWEST_REFITS, _PARTS = 2, 5


class Tuning:
    """The searches on one target's shuffled rows. The first is on all of them, up to a limit."""

    def __init__(self, covariance: Covariance, data: Labelled, warp_target: bool) -> None:
        self.covariance, self.data, self.family = covariance, data, PowerFamily.of(data.y)
        self.warped = warp_target and bool(self.family.box_cox[0])
        least, most = _EVALUATIONS
        self.budget = int(np.clip(least * _SEARCH_ROWS / len(data.y), least, most))
        self.short = round(_RESUMED_SHARE * self.budget)
        self.rows = np.arange(min(len(data.y), _SEARCH_ROWS))
        self.found = [self._likelihood(self.rows).maximise(self.budget)]
        self.refits: list[tuple[Hyperparameters, np.ndarray]] = []

    def without(self, fold: np.ndarray) -> Hyperparameters | None:
        """Search again without these rows; return None if the first search has not seen them."""
        if not fold[self.rows].any():
            return None
        self.found.append(self._refit(np.flatnonzero(~fold)[:_SEARCH_ROWS]))
        return self.refits[-1][0]

    def best(self) -> Hyperparameters:
        """Return the hyperparameters to use.

        A fold may have found better ones than the first search, and its errors would flatter those.
        """
        whole, (first, *others) = self._likelihood(self.rows), self.found
        best = min(self.found, key=lambda found: whole.cost(found)[0]) if others else first
        self.found = [best if best is first else whole.maximise(self.short, best)]
        self.model = whole.hyperparameters(self.found[0])
        return self.model

    @cached_property
    def jackknife(self) -> Jackknife | None:
        """None for a kernel of wide rows, which has too few hyperparameters to need one."""
        model, n_rows, rng = self.model, len(self.data.y), np.random.default_rng(0)
        if not isinstance(model.kernel, ColumnKernel) or n_rows < 2:
            return None
        size = min(n_rows - max(n_rows // _PARTS, 1), _SEARCH_ROWS)
        while len(self.refits) < _FEWEST_REFITS:
            self._refit(rng.choice(n_rows, size, replace=False))
        return Jackknife.of(self.data, model.kernel.warp, [(model, self.rows), *self.refits])

    @cached_property
    def _telling_rows(self) -> float:
        """The number of rows, or fewer if a few large labels hold most of the warped variance."""
        warp = self._likelihood(self.rows).hyperparameters(self.found[0]).warp
        t = warp.apply(self.data.y[self.rows])[:, 0]
        # A Gaussian's kurtosis is 3.
        return float(3 * len(self.data.y) / max(np.mean(t**4), 3))

    def _refit(self, rows: np.ndarray) -> Parameters:
        likelihood = self._likelihood(rows)
        if self._telling_rows <= _FRESH_ROWS:
            found = likelihood.maximise(self.budget)
        else:
            found = likelihood.maximise(self.short, self.found[0])
        self.refits.append((likelihood.hyperparameters(found), rows))
        return found

    def _likelihood(self, rows: np.ndarray) -> Likelihood:
        return Likelihood(self.covariance, self.family, self.warped, self.data.take(rows))
