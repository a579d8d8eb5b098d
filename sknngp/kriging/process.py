"""One target's process, conditioned on its labels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.linalg import cho_solve, cholesky, solve_triangular

from sknngp.data.labelled import Labelled
from sknngp.data.rows import slices
from sknngp.kriging.search import NUGGET, Hyperparameters

# The time to condition is cubic in the rows. The mean's time per predicted row is linear in them,
# and the variance's quadratic.
MEAN_ROWS, VARIANCE_ROWS = 5000, 2000
_BLOCK_ROWS, _CHUNK_ROWS = 64, 1024
_NODES, _WEIGHTS = hermegauss(12)
_WEIGHTS /= _WEIGHTS.sum()


@dataclass(frozen=True)
class Anchors:
    """Points, and the lower triangular L with L Lᵀ = K + their noise."""

    points: np.ndarray
    factor: np.ndarray

    def first(self, count: int) -> Self:
        """Return the first `count` anchors, whose factor is a corner of the whole one."""
        factor = np.asfortranarray(self.factor[:count, :count])
        return type(self)(self.points[:count], factor)

    def whiten(self, columns: np.ndarray) -> np.ndarray:
        """Return L⁻¹ times these columns."""
        if not len(columns):
            return columns
        return solve_triangular(self.factor, columns, lower=True, check_finite=False)


@dataclass(frozen=True)
class Process:
    """The warped target t is Gaussian with mean k·α and variance k(x,x) − ‖L⁻¹k‖².

    Moments in the target's units come from those of t by Gauss-Hermite quadrature. The mean
    rests on `points`, and the variance on `anchors`, which are the first of those unless
    `other_anchors`.
    """

    model: Hyperparameters
    points: np.ndarray
    alpha: np.ndarray
    anchors: Anchors
    other_anchors: bool = False

    @classmethod
    def conditioned(cls, model: Hyperparameters, data: Labelled) -> Self:
        """Condition on these labels; raise LinAlgError if rounding does not allow it.

        The variance rests on all the rows, until `trimmed` is called. A new label is expected to
        have the weighted mean of the known noise.
        """
        points = model.kernel.points(data.X)
        model = replace(model, nugget=NUGGET * model.kernel.diagonal(points).mean())
        noise = model.noise / data.weights
        if data.known_noise is not None:
            known = (data.known_noise * model.warp.stretch(data.y) ** 2)[:, 0]
            noise += known
            model = replace(model, noise=model.noise + np.average(known, weights=data.weights))
        anchors = _factorise(model, points, noise)
        t = model.warp.apply(data.y)[:, 0]
        return cls(model, points, cho_solve((anchors.factor, True), t), anchors)

    def trimmed(self) -> Self:
        """Return the process whose variance rests on at most `VARIANCE_ROWS` rows."""
        return replace(self, anchors=self.anchors.first(VARIANCE_ROWS))

    def anchored(self, X: np.ndarray) -> Self:
        """Return the process with the same mean, and the variance given labels at X alone."""
        points = self.model.kernel.points(X) if len(X) else self.points[:0]
        largest = self.model.kernel.diagonal(points).max(initial=0)
        model = replace(self.model, nugget=max(self.model.nugget, NUGGET * largest / 10))
        return replace(self, anchors=_factorise(model, points, model.noise), other_anchors=True)

    def mean(self, X: np.ndarray) -> np.ndarray:
        """Return the mean of each row."""
        return _by_blocks(lambda rows: self._mean(self._cross(rows)[1] @ self.alpha), X)

    def moments(self, X: np.ndarray) -> np.ndarray:
        """Return the mean, the epistemic variance and the noise variance, as three columns."""
        return _by_blocks(lambda rows: self._moments(*self._warped(rows)[:2]), X)

    def covariance(self, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        """Return the epistemic covariance: the correlation of t, times the stds of the target."""
        a, whitened_a, stretch_a = side = self._side(A)
        b, whitened_b, stretch_b = side if B is A else self._side(B)
        covariance = np.empty((len(a), len(b)))
        for rows in slices(len(a), _CHUNK_ROWS):
            warped = self.model.kernel(a[rows], b) - whitened_a[rows] @ whitened_b.T
            covariance[rows] = warped * np.outer(stretch_a[rows], stretch_b)
        return covariance

    def left_out(self, X: np.ndarray, groups: np.ndarray, own_groups: np.ndarray) -> np.ndarray:
        """Return `moments` at X, each row's as if the labels of its group were unknown.

        `own_groups` are those of the labelled rows. With A = (K + noise)⁻¹, w = A k and the
        group G, the mean loses w_Gᵀ A_GG⁻¹ α_G and the variance gains w_Gᵀ A_GG⁻¹ w_G. The
        variance is that of the `trimmed` process, so that a calibration holds for it.
        """
        parts = slices(len(X), _CHUNK_ROWS)
        return np.vstack([self._left_out(X[rows], groups[rows], own_groups) for rows in parts])

    def _side(self, X: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return for each row its point, L⁻¹k, and the target's epistemic std over that of t."""
        parts = []
        for rows in slices(len(X), _CHUNK_ROWS):
            mean, variance, points, whitened = self._warped(X[rows])
            parts.append(
                (points, whitened.T, np.sqrt(self._moments(mean, variance)[:, 1] / variance))
            )
        return tuple(map(np.concatenate, zip(*parts, strict=True)))

    def _left_out(self, X: np.ndarray, groups: np.ndarray, own_groups: np.ndarray) -> np.ndarray:
        if not np.isin(groups, own_groups).any():
            return self.trimmed().moments(X)
        points, cross = self._cross(X)
        present = np.flatnonzero(np.isin(own_groups, groups))
        units = np.zeros((len(own_groups), len(present)), order="F")
        units[present, np.arange(len(present))] = 1
        # The columns of L⁻¹k and of L⁻¹. Their first rows belong to the trimmed process.
        whitened, inverse = self.anchors.whiten(cross.T), self.anchors.whiten(units)
        mean, variance = cross @ self.alpha, self._variance(points, whitened[:VARIANCE_ROWS])
        for group in np.unique(own_groups[present]):
            rows, members = groups == group, own_groups[present] == group
            basis, upper = np.linalg.qr(inverse[:, members])
            pull = solve_triangular(upper, self.alpha[present[members]], trans="T")
            mean[rows] -= pull @ (basis.T @ whitened[:, rows])
            if (kept := members & (present < VARIANCE_ROWS)).any():
                basis = np.linalg.qr(inverse[:VARIANCE_ROWS, kept])[0]
                variance[rows] += np.square(basis.T @ whitened[:VARIANCE_ROWS, rows]).sum(axis=0)
        return self._moments(mean, variance)

    def _cross(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points = self.model.kernel.points(X)
        return points, self.model.kernel(points, self.points)

    def _warped(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return the mean and variance of t, the points, and L⁻¹k."""
        points, cross = self._cross(X)
        if self.other_anchors:
            to_anchors = self.model.kernel(points, self.anchors.points)
        else:
            to_anchors = cross[:, : len(self.anchors.points)]
        whitened = self.anchors.whiten(to_anchors.T)
        return cross @ self.alpha, self._variance(points, whitened), points, whitened

    def _variance(self, points: np.ndarray, whitened: np.ndarray) -> np.ndarray:
        prior = self.model.kernel.diagonal(points)
        return np.maximum(prior - np.square(whitened).sum(axis=0), np.finfo(float).eps * prior)

    def _mean(self, mean: np.ndarray) -> np.ndarray:
        """Average over the noise alone, so that the mean does not wait for the variance."""
        return self._nodes(mean, self.model.total_noise) @ _WEIGHTS

    def _moments(self, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
        noise, centre = self.model.total_noise, self._mean(mean)
        spread = np.square(self._nodes(mean, variance + noise) - centre[:, None]) @ _WEIGHTS
        # Past its range a curved warp is a guess, and so is the part of the mean that lies there.
        warp = self.model.warp
        guessed = np.square((centre - np.clip(centre, *warp.ends)) * (1 - warp.powers))
        scale = spread / (variance + noise)
        return np.column_stack([centre, scale * variance + guessed, scale * noise])

    def _nodes(self, mean: np.ndarray, variance: np.ndarray | float) -> np.ndarray:
        return self.model.warp.undo(mean[:, None] + np.sqrt(variance)[..., None] * _NODES)


def _factorise(model: Hyperparameters, points: np.ndarray, noise: np.ndarray | float) -> Anchors:
    matrix = np.zeros((len(points), len(points)))
    for rows in slices(len(points), _BLOCK_ROWS):  # The factorisation reads one triangle only.
        matrix[rows, rows.start :] = model.kernel(points[rows], points[rows.start :])
    matrix[np.diag_indices(len(points))] += noise + model.nugget
    return Anchors(points, cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False))


def _by_blocks(function: Callable[[np.ndarray], np.ndarray], X: np.ndarray) -> np.ndarray:
    """Apply a function of rows to blocks of one size, the last filled up with repeats.

    K is nearly singular, which magnifies rounding, and matrix products round differently for
    each shape. With one shape, a row's result does not depend on the other rows.
    """
    parts = slices(len(X), _BLOCK_ROWS)
    blocks = (np.resize(X[rows], (_BLOCK_ROWS, X.shape[1])) for rows in parts)
    return np.concatenate([function(block) for block in blocks])[: len(X)]
