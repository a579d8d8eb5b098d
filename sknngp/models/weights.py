"""The weights of a stack's members, from their errors on held-out rows."""

import numpy as np
from scipy.optimize import nnls

from sknngp.data.scaling import Scaling
from sknngp.models.belief import HeldOut, Task, capped
from sknngp.models.repeatability import repeatability

# For the members' weights, and for the trust in them, whose draws cost far less.
_BOOTSTRAPS, _TRUST_BOOTSTRAPS = 32, 256
_LEAST_TRUST = 1 / 32
# So many imagined rows, on which the members err independently, keep the weights from resting on
# chance cancellations between a few real ones.
_PRIOR_ROWS = 25.0
# Inputs usually matter. On so many imagined rows the members halve the constant's squared error.
_HOPEFUL_ROWS = 4.0
# A member with less weight is not worth its time in every prediction.
_LEAST_WEIGHT = 0.01


def member_weights(errors: list[HeldOut], task: Task) -> np.ndarray:
    """Return the weights, of shape (n_members, n_targets). The last member is the constant.

    It gets what the others are not trusted with, but never what agreeing labels show to be real.
    """
    weights, spread, share = [], Scaling.of(task.data.y).scale, task.independence
    targets = zip(*(each.targets(spread) for each in errors), strict=True)
    for members, real in zip(targets, repeatability(task), strict=True):
        residuals = np.transpose([member.residuals for member in members])
        weight, rng = capped(members[0].weight), np.random.default_rng(task.seed)
        own = convex_weights(residuals[:, :-1], weight, rng, share)
        trust = trust_over(residuals[:, :-1] @ own, residuals[:, -1], weight, rng, share)
        trust = max(trust, real)
        weights.append(np.r_[trust * own, 1 - trust])
    return np.transpose(weights)


def convex_weights(
    errors: np.ndarray, weight: np.ndarray, rng: np.random.Generator, independence: float = 1.0
) -> np.ndarray:
    """Return w ≥ 0 with Σ w = 1 that makes ``errors @ w`` small; columns are members.

    It is least squares, averaged over Bayesian bootstraps of the rows.
    """
    n_rows, n_members = errors.shape
    draws = []
    for counts in _bootstraps((_BOOTSTRAPS, n_rows), rng, independence) * weight:
        rows = errors * np.sqrt(counts)[:, None]
        sizes = np.linalg.norm(rows, axis=0) + 1e-150
        # In units of each member's error, which may differ by many orders of magnitude.
        relative = sizes.min() / sizes
        prior = np.eye(n_members) * np.sqrt(_PRIOR_ROWS / (independence * n_rows))
        # The last row asks for Σ w = 1. Missing it only scales the solution.
        system = np.vstack([rows / sizes, prior, relative])
        solution = relative * nnls(system, np.r_[np.zeros(len(system) - 1), 1])[0]
        draws.append(solution / solution.sum())
    weights = np.mean(draws, axis=0)
    weights[weights < _LEAST_WEIGHT] = 0
    return weights / weights.sum()


def trust_over(
    errors: np.ndarray,
    baseline: np.ndarray,
    weight: np.ndarray,
    rng: np.random.Generator,
    independence: float,
) -> float:
    """Return 2P − 1, where P is the share of bootstraps in which `errors` beat the `baseline`.

    The row on which they gain most is left out: under heavy tails, one lucky hit would decide.
    The result is kept above 0, so that the variance still grows away from the data.
    """
    gains = np.sort(weight * (baseline**2 - errors**2))[:-1]
    totals = _bootstraps((_TRUST_BOOTSTRAPS, len(gains)), rng, independence) @ gains
    totals += _HOPEFUL_ROWS * np.mean(weight * baseline**2) / 2
    return float(max(2 * np.mean(totals >= 0) - 1, _LEAST_TRUST))


def _bootstraps(
    shape: tuple[int, int], rng: np.random.Generator, independence: float
) -> np.ndarray:
    """Return random weights for the rows, which stand in for drawing them with replacement.

    Their mean is 1, and their variance is the number of rows that count as one.
    """
    return rng.gamma(independence, 1 / independence, shape)
