"""Correcting the default network's mean with a Gaussian process on nearby labels."""

from itertools import product

import numpy as np
import torch
from scipy.linalg import cho_factor, cho_solve
from scipy.special import softmax
from torch import Tensor

from sknngp.data.rows import slices, thinned
from sknngp.nn.mlp import tame

# The solve is cubic in the rows, and its matrix then takes 400 MB.
MOST_ROWS = 10_000
# The kernel's length in typical distances between rows, and the noise over the kernel's variance.
_LENGTH, _NOISE = 3.0, 0.02
_LEAST_NOISE = 0.004
_SLOPE_POWER = 0.4
# Rounds off the kernel's peak, where a square root would magnify rounding errors.
_ROUNDING = 1e-4
# The correction fades beyond this quantile of the training rows' distances to their neighbours.
_REACH = 0.95
_ENTRIES_AT_ONCE = 2**17

_MIXES = np.array([(12 - a - b, a, b) for a, b in product(range(13), repeat=2) if a + b <= 12]) / 12
_LOG_PRIOR = -2.0 * _MIXES[:, 2]
_TEMPERING = 0.5


class Correction:
    """Three estimates of a label, and their weighted mean.

    They are the network; the network plus a Gaussian process on its residuals; and that
    process on the labels themselves. The kernel is exp(−distance), which suits the rough,
    local structure that a small network smooths over. A column counts in the distance by the
    network's mean squared slope along it, `slopes`. The process flattens away from the labels,
    where the network goes on, so there all three are the network. All values are in its units.
    """

    shares: np.ndarray
    """The estimates' weights, of shape (n_targets, 3)."""

    def __init__(
        self, x: np.ndarray, y: np.ndarray, weight: np.ndarray, mean: np.ndarray, slopes: np.ndarray
    ) -> None:
        tamed, stretch = tame(torch.from_numpy(x)), torch.from_numpy(slopes**_SLOPE_POWER)
        distance = float((2 * (tamed * stretch).var(dim=0, correction=0).sum()).sqrt())
        self.stretch = stretch / (_LENGTH * distance or 1.0)
        self.centres = tamed * self.stretch
        self.level, self.low, self.high = weight @ y / weight.sum(), y.min(axis=0), y.max(axis=0)
        self.reach = self._usual_gap()
        matrix = np.empty((len(x), len(x)), dtype=np.float32)
        for rows in self._chunks(len(x)):
            # The factorisation reads one triangle only.
            known = slice(rows.stop)
            distances = _distances(self.centres[rows], self.centres[known])
            matrix[rows, known] = distances.neg_().exp_().numpy()
        matrix[np.diag_indices(len(x))] += np.clip(_NOISE / weight, _LEAST_NOISE, 1e12)
        factor = cho_factor(matrix.T, overwrite_a=True, check_finite=False)
        targets = np.hstack([y - mean, y - self.level]).astype(np.float32)
        self.weights = torch.from_numpy(cho_solve(factor, targets, check_finite=False)).double()

    def estimates(self, x: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Return the three estimates, (n_rows, n_targets, 3), given the network's `mean`."""
        points = tame(torch.from_numpy(x)) * self.stretch
        gaps, sums = np.empty((len(x), 1)), np.empty((len(x), self.weights.shape[1]))
        for rows in self._chunks(len(x)):
            distances = _distances(points[rows], self.centres)
            gaps[rows, 0] = distances.amin(dim=1).numpy()
            sums[rows] = (distances.neg_().exp_() @ self.weights).numpy()
        of_residuals, of_labels = np.hsplit(sums, 2)
        trust = np.exp(-(np.maximum(gaps / self.reach - 1, 0) ** 2))
        mean = self._restrained(mean)
        changes = [np.zeros_like(mean), of_residuals, self.level + of_labels - mean]
        return np.stack([mean + trust * change for change in changes], axis=2)

    def __call__(self, x: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Return the corrected mean."""
        return (self.estimates(x, mean) * self.shares).sum(axis=2)

    def _usual_gap(self) -> float:
        """Return how far a training row may well be from the nearest that is not its copy."""
        some, gaps = self.centres[thinned(len(self.centres), 500)], []
        for rows in self._chunks(len(some)):
            distances = _distances(some[rows], self.centres)
            gaps.append(distances.masked_fill_(distances < 1.001 * _ROUNDING, 1e3).amin(dim=1))
        return float(torch.cat(gaps).quantile(_REACH))

    def _restrained(self, mean: np.ndarray) -> np.ndarray:
        """Let the mean grow only slowly once it is the labels' whole range beyond them."""
        span = np.where(self.high > self.low, self.high - self.low, 1.0)
        near = np.clip(mean, self.low - span, self.high + span)
        return near + span * np.arcsinh((mean - near) / span)

    def _chunks(self, n_rows: int) -> list[slice]:
        return list(slices(n_rows, max(32, _ENTRIES_AT_ONCE // len(self.centres))))


def best_shares(errors: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Average all mixes by the likelihood of these unseen errors of the three estimates."""
    products = np.einsum("n,nti,ntj->tij", weight / weight.sum(), errors, errors)
    squares = np.einsum("mi,tij,mj->tm", _MIXES, products, _MIXES)
    log_likelihood = -len(errors) / 2 * np.log(np.maximum(squares, 1e-30))
    return softmax(_TEMPERING * log_likelihood + _LOG_PRIOR, axis=1) @ _MIXES


def _distances(a: Tensor, b: Tensor) -> Tensor:
    squares = torch.addmm(b.square().sum(dim=1), a, b.T, alpha=-2)
    squares += a.square().sum(dim=1, keepdim=True)
    return squares.clamp_(min=0).add_(_ROUNDING**2).sqrt_()
