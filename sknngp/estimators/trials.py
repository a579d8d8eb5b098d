"""What networks got wrong on rows that they had not trained on."""

from typing import NamedTuple, Self

import numpy as np

from sknngp.estimators.correction import best_shares
from sknngp.models.calibration import HeldOut
from sknngp.models.process import Process

# Away from the labels the mean is the network's, so the variance may fall only this far below its.
_MOST_GAIN = 2.0


class Trial(NamedTuple):
    """One network on one set of unseen rows.

    `errors` is (n_rows, n_targets, n_estimates): the network's alone, or those of the three
    estimates of a `Correction`. `variances` are the raw epistemic and noise ones, if needed.
    """

    process: Process
    errors: np.ndarray
    weight: np.ndarray
    variances: tuple[np.ndarray, np.ndarray] | None

    def rescaled(self, factor: np.ndarray) -> Self:
        """Multiply each target's errors, in the estimates that rest on the network."""
        errors = self.errors.copy()
        errors[:, :, :2] *= factor[:, None]
        return self._replace(errors=errors)

    def shares(self) -> np.ndarray | None:
        """Return the estimates' best weights, if there are several."""
        return best_shares(self.errors, self.weight) if self.errors.shape[2] > 1 else None


def pooled(trials: list[Trial], shares: np.ndarray | None) -> tuple[HeldOut, np.ndarray]:
    """Return the errors of the mixed estimate in all the trials, and their weights."""
    errors = np.concatenate([trial.errors for trial in trials])
    residuals = network = errors[:, :, 0]
    if shares is not None:
        residuals = (errors * shares).sum(axis=2)
        gain = (np.mean(network**2, axis=0) + 1e-30) / (np.mean(residuals**2, axis=0) + 1e-30)
        residuals *= np.sqrt(np.maximum(gain / _MOST_GAIN, 1))
    variances = np.concatenate([trial.variances for trial in trials if trial.variances], axis=1)
    return HeldOut(residuals, *variances), np.concatenate([trial.weight for trial in trials])
