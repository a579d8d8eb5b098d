"""Dolan-Moré curves."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from sknngp.metrics import performance_profile
from sknngp.plotting._base import Display


class PerformanceProfileDisplay(Display):
    """The share of problems on which each method is within a factor τ of the best.

    Parameters
    ----------
    taus, shares : ndarray
        As `sknngp.metrics.performance_profile` returns them.
    names : sequence of str
        One per method.

    Attributes
    ----------
    ax_, figure_, lines_
        The matplotlib objects.
    """

    def __init__(self, taus: np.ndarray, shares: np.ndarray, names: Sequence[str]) -> None:
        if len(names) != shares.shape[1]:
            raise ValueError(f"Got {len(names)} names for {shares.shape[1]} methods.")
        self.taus, self.shares, self.names = taus, shares, names

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        ax = self._start(ax)
        taus = np.append(self.taus, self.taus[-1] + 0.05 * (self.taus[-1] - 1 or 1))
        for name, shares in zip(self.names, self.shares.T, strict=True):
            self.lines_ += ax.step(taus, np.append(shares, 1), where="post", label=name)
        ax.set(xlabel="τ: error over the best method's", ylabel="Share of problems within τ")
        ax.set_ylim(-0.02, 1.02)
        ax.legend(loc="lower right")
        return self

    @classmethod
    def from_errors(cls, errors: Any, names: Sequence[str] | None = None, ax: Any = None) -> Self:
        """Plot errors of shape (n_problems, n_methods); a frame's columns name the methods."""
        taus, shares = performance_profile(errors)
        columns = getattr(errors, "columns", range(shares.shape[1]))
        return cls(taus, shares, list(map(str, columns)) if names is None else names).plot(ax)
