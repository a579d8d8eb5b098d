"""An objective and its constraints, by their positions among the targets."""

from dataclasses import dataclass

import numpy as np

from sknngp.models.belief import Moments
from sknngp.selection.goals.normal import log_between, std_of


@dataclass(frozen=True)
class Aim:
    """Make `sign` times one target large, while others keep within `bounds`."""

    target: int
    sign: int
    bounds: dict[int, tuple[float, float]]

    def value(self, y: np.ndarray) -> np.ndarray:
        """Return each row's objective, signed so that higher is better."""
        return self.sign * y[:, self.target]

    def allows(self, y: np.ndarray) -> np.ndarray:
        """Return a mask of the rows that break no bound. A NaN breaks none."""
        broken = [(y[:, t] < low) | (y[:, t] > high) for t, (low, high) in self.bounds.items()]
        return ~np.any([np.zeros(len(y), dtype=bool), *broken], axis=0)

    def log_feasible(self, moments: Moments) -> np.ndarray:
        """Return each row's log chance of keeping all the bounds."""
        mean, std = moments.mean, std_of(moments.epistemic)
        each = (log_between(mean[:, t], std[:, t], *ends) for t, ends in self.bounds.items())
        return sum(each, np.zeros(len(mean)))
