"""Kernels with a learned warp and length scale for each column."""

import copy
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import torch
from numpy.polynomial.hermite_e import hermegauss

from sknngp.kriging.covariance import (
    Covariance,
    Kernel,
    Parameters,
    Prior,
    Pullback,
    log_amplitudes,
    powers,
    squared_distances,
)
from sknngp.kriging.levels import Levels
from sknngp.kriging.profiles import Profile
from sknngp.kriging.warps import PowerFamily, Warp, Warped

# exp(−τ²/2) is the mean of cos(ωτ) over a Gaussian ω. Gauss-Hermite quadrature of that mean turns
# a one-column kernel into a dot product of 20 waves. That is exact to 1e-4 over the first of these
# numbers of length scales, and means nothing over the second.
_WAVE_REACH = (5.0, 8.0)
# However far apart the labels lie, the waves are trusted for so many length scales beyond them.
_WAVE_MARGIN = 0.25
_FREQUENCIES, _WEIGHTS = (part[10:] for part in hermegauss(20))
_HEIGHTS = np.sqrt(_WEIGHTS / _WEIGHTS.sum())
# Where searches begin, in logs: the change to the length scales, to those of the one-column
# kernels, and to the noise. From long length scales alone, ripples are taken for noise.
_STARTS = np.array([[0, 0, 0], [-1.5, -1, -3], [-3, -2, -6]])
# The prior std of a power times the std of the column's logarithm, which is how far it bends that.
_BEND = 0.5
# A negative power has a pole, which may lie close by. No warp is trusted beyond so many stds.
_FARTHEST = 30.0


@dataclass(frozen=True)
class Terms:
    """k = 1 + a linear term + Σ profiles of the scaled distance [+ Σ one-column kernels].

    `pooling` pulls the log length scales towards their mean, with this std. `restart` also
    searches from short length scales.
    """

    profiles: tuple[Profile, ...]
    additive: bool = False
    pooling: float | None = None
    restart: bool = True


class ColumnCovariance(Covariance):
    """The kernels that are sums of these terms."""

    def __init__(self, terms: Terms, X: np.ndarray) -> None:
        self.terms, self.family, self.X = terms, PowerFamily.of(X), X
        n_columns, self.span = X.shape[1], np.stack([X.min(axis=0), X.max(axis=0)])
        self.levels = {c: found for c in range(n_columns) if (found := Levels.of(X[:, c]))}
        # On two values, every curve is a straight line.
        self.curved = np.flatnonzero(terms.additive & (n_values(X) > 2))
        n_curves = len(self.curved)
        # Distances grow with the root of the number of columns, and so must the length scales.
        length = np.full(n_columns, np.log(2 * n_columns**0.5))
        # A shift begins as large as the column's median.
        shift = -np.log(np.where(self.family.near_zero, self.family.low, 1))
        self.priors = {
            "powers": _column_powers(self.family, X),
            "log_shifts": Prior(shift, std=3.0, limit=20.0),
            "log_lengths": Prior(length, std=1.7, limit=9.0, pooled=terms.pooling),
            "log_profiles": log_amplitudes(len(terms.profiles)),
            "log_linear": log_amplitudes(1, -np.log(np.e * n_columns)),
            "log_curves": Prior(np.full(n_curves, -np.log(n_columns)), std=2.5, limit=20.0),
            "log_curve_lengths": Prior(np.full(n_curves, 0.5), std=1.0, limit=4.0),
        }

    def on(self, X: np.ndarray) -> Self:
        covariance = copy.copy(self)
        covariance.X = X
        return covariance

    def starts(self) -> list[Parameters]:
        names = "log_lengths", "log_curve_lengths", "log_noise"
        changes = _STARTS if self.terms.restart else _STARTS[:1]
        starts = [dict(zip(names, change, strict=True)) for change in changes]
        # The response may be linear in a column that spans decades.
        to_linear = 1 - self.priors["powers"].centre
        return [*starts, {"powers": to_linear}] if to_linear.any() else starts

    def kernel(self, parameters: Parameters) -> "ColumnKernel":
        return self._kernel(parameters)[0]

    def matrix(self, parameters: Parameters) -> tuple[np.ndarray, Pullback]:
        kernel, warped = self._kernel(parameters)
        z, features = kernel.split(kernel.embed(warped.values, warped.values[:, self.curved]))
        squares = squared_distances(z, z)
        np.fill_diagonal(squares, 0)
        matrix, parts = features @ features.T + 1, []
        for amplitude, profile in zip(kernel.amplitudes, kernel.profiles, strict=True):
            parts.append(profile(squares))
            matrix += amplitude * parts[-1][0]
        return matrix, partial(_pullback, kernel, warped, z, features, parts)

    def _kernel(self, parameters: Parameters) -> tuple["ColumnKernel", Warped]:
        """Return the kernel, and the rows as it warps them."""
        family = self.family.shifted(parameters["log_shifts"])
        warped = family.standardised(self.X, parameters["powers"])
        kernel = ColumnKernel(
            Warp(family, parameters["powers"], warped.scaling),
            self.terms.profiles,
            self.levels,
            self.span,
            amplitudes=np.exp(parameters["log_profiles"]),
            lengths=np.exp(parameters["log_lengths"]),
            slope=float(np.exp(parameters["log_linear"][0] / 2)),
            curved=self.curved,
            heights=np.exp(parameters["log_curves"] / 2)[:, None] * _HEIGHTS,
            curve_lengths=np.exp(parameters["log_curve_lengths"]),
        )
        return kernel, warped


@dataclass(frozen=True)
class ColumnKernel(Kernel):
    """A point holds z = u/length for the warped row u, then features whose dot product is added.

    The features are u itself, the waves of the one-column kernels, and the columns' doubts. A
    doubt is zero on every labelled row, and grows beyond the warp's range or between a column's
    few levels. Its effect stays unknown, so the variance grows there however close the fit is.
    `span` has each column's lowest and highest labelled value.
    """

    warp: Warp
    profiles: tuple[Profile, ...]
    levels: dict[int, Levels]
    span: np.ndarray
    amplitudes: np.ndarray
    lengths: np.ndarray
    slope: float
    curved: np.ndarray
    heights: np.ndarray
    curve_lengths: np.ndarray

    def points(self, X: np.ndarray) -> np.ndarray:
        warped = self.warp.apply(X)
        ends = np.sort(self.warp.apply(self.warp.ends), axis=0).clip(-_FARTHEST, _FARTHEST)
        inside = np.clip(warped, *ends)
        excess = warped - inside
        # Far out the linear term grows only as a logarithm, so one typo cannot get a huge mean.
        u = inside + 3 * np.arcsinh(excess / 3)
        held, curve_doubts = self._within_reach(u[:, self.curved])
        points = self.embed(u, held)
        # The slope does not jump at the range's end, so the doubt begins as a square.
        doubts = [excess * np.tanh(np.abs(excess))]
        doubts[0][:, self.curved] += curve_doubts * len(self.lengths) ** 0.5
        doubts += [levels.doubt(X[:, column]) for column, levels in self.levels.items()]
        return np.hstack([points, np.column_stack(doubts) / len(self.lengths) ** 0.5])

    def _within_reach(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the curved columns, held where the waves mean nothing, and the doubt about them.

        Beyond `_WAVE_REACH` the waves recur, where the kernel that they stand for dies away. Among
        the labels they are as good a basis as any. Outside, they would swing with confidence.
        """
        low, high = np.sort(self.warp.apply(self.span), axis=0)[:, self.curved]
        lengths = self.curve_lengths
        margins = np.maximum(np.outer(_WAVE_REACH, lengths) - (high - low), _WAVE_MARGIN * lengths)
        exact, held = (np.clip(u, low - margin, high + margin) for margin in margins)
        sizes = np.minimum(np.linalg.norm(self.heights, axis=1), 1)
        return held, sizes * np.sign(u - exact) * np.tanh((u - exact) / lengths) ** 2

    def embed(self, u: np.ndarray, curved: np.ndarray) -> np.ndarray:
        """Return the points, less their doubts, of warped rows and their curved columns."""
        phases = (curved / self.curve_lengths)[:, :, None] * _FREQUENCIES
        pair = (wave(torch.from_numpy(phases)).numpy() for wave in (torch.cos, torch.sin))
        waves = [(values * self.heights).reshape(len(u), -1) for values in pair]
        return np.hstack([u / self.lengths, u * self.slope, *waves])

    def split(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return z and the features."""
        return points[:, : len(self.lengths)], points[:, len(self.lengths) :]

    def __call__(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        (z_a, features_a), (z_b, features_b) = self.split(a), self.split(b)
        squares, matrix = squared_distances(z_a, z_b), features_a @ features_b.T + 1
        for amplitude, profile in zip(self.amplitudes, self.profiles, strict=True):
            matrix += amplitude * profile(squares)[0]
        return matrix

    def diagonal(self, a: np.ndarray) -> np.ndarray:
        return 1 + np.square(self.split(a)[1]).sum(axis=1) + self.amplitudes.sum()


def n_values(X: np.ndarray) -> np.ndarray:
    """Return the number of distinct values in each column."""
    return 1 + np.count_nonzero(np.diff(np.sort(X, axis=0), axis=0), axis=0)


def _column_powers(family: PowerFamily, X: np.ndarray) -> Prior:
    """Return `powers`, but expect a logarithm for each column that is spread over decades.

    Such a column is far more like a Gaussian in logs: by a factor e in the likelihood of each
    value. Even a small power would squeeze its low decades together, and hide what happens there.
    """
    prior, t = powers(X.shape[1]), np.where(family.box_cox, family.unit.apply(X), 1)
    logs = np.log(t)
    decades = t.std(axis=0) > np.e * logs.std(axis=0) * np.exp(logs.mean(axis=0))
    std = np.divide(_BEND, logs.std(axis=0), out=np.full(len(decades), np.inf), where=decades)
    return prior._replace(centre=prior.centre * ~decades, std=np.minimum(prior.std, std))


def _pullback(
    kernel: ColumnKernel,
    warped: Warped,
    z: np.ndarray,
    features: np.ndarray,
    parts: list[tuple[np.ndarray, np.ndarray]],
    W: np.ndarray,
) -> Parameters:
    """Apply the chain rule from K to the points, and from those to the parameters.

    A name such as `by_z` holds the derivative of Σ W ∘ K with respect to z.
    """
    (n_rows, n_columns), u = z.shape, warped.values
    by_squares = W * sum(a * slope for a, (_, slope) in zip(kernel.amplitudes, parts, strict=True))
    np.fill_diagonal(by_squares, 0)
    by_z = 4 * (by_squares.sum(axis=1)[:, None] * z - by_squares @ z)
    by_features = 2 * (W @ features)

    shape = (n_rows, 2, *kernel.heights.shape)
    waves, by_waves = (part[:, n_columns:].reshape(shape) for part in (features, by_features))
    by_phases = by_waves[:, 1] * waves[:, 0] - by_waves[:, 0] * waves[:, 1]
    by_curved = by_phases @ _FREQUENCIES / kernel.curve_lengths
    by_linear = by_features[:, :n_columns] * kernel.slope
    by_u = by_z / kernel.lengths + by_linear
    by_u[:, kernel.curved] += by_curved
    return {
        "powers": (by_u * warped.slopes).sum(axis=0),
        "log_shifts": (by_u * warped.shift_slopes).sum(axis=0),
        "log_lengths": -(by_z * z).sum(axis=0),
        "log_profiles": kernel.amplitudes * [np.vdot(W, values) for values, _ in parts],
        "log_linear": np.array([(by_linear * u).sum() / 2]),
        "log_curves": (waves * by_waves).sum(axis=(0, 1, 3)) / 2,
        "log_curve_lengths": -(by_curved * u[:, kernel.curved]).sum(axis=0),
    }
