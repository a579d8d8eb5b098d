"""Narrow peaks: labels far beyond the rest that only their own close neighbours confirm."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sknngp.data.labelled import Labelled
from sknngp.data.nearness import standardised
from sknngp.data.objects import summaries
from sknngp.data.outliers import FarLabels
from sknngp.data.rows import dense, first_of_each, labelled_keys
from sknngp.data.scaling import Scaling
from sknngp.kriging.local import LocalProcess
from sknngp.models.belief import Belief, Moments
from sknngp.models.bridges import bridges
from sknngp.models.doubt import Doubt
from sknngp.models.ridges import Ridges, Site
from sknngp.models.sampling import sample

# A label as high as the summit lies at least this share of its distance inside the peak's ball.
_MARGIN = 0.25
# The ball holds at most so many rows besides the peak's own.
_MOST_OTHERS = 128


@dataclass(frozen=True)
class NarrowPeak(Doubt):
    """What a crowd of labels adds to a belief that was fitted without them.

    One length scale for the whole space cannot serve both: it would put false peaks elsewhere. So
    the peak is a process of its own, in a ball around its summit that ends at the next label.
    `stds` holds each target's height.
    """

    scaling: Scaling
    centre: np.ndarray
    radius: float
    process: LocalProcess
    stds: np.ndarray

    @classmethod
    def of(
        cls, data: Labelled, own: np.ndarray, belief: Belief, earlier: list["NarrowPeak"]
    ) -> Self:
        """`own` is a mask of the peak's labels. Each row of `data` has one of its targets."""
        targets, is_own = own.any(axis=0), own.any(axis=1)

        def residuals(part: Labelled) -> tuple[np.ndarray, np.ndarray]:
            mean, epistemic, noise = belief.moments(part.X)
            known = 0 if part.known_noise is None else part.known_noise
            left = part.y - mean - sum(peak.mean(part.X) for peak in earlier)
            variance = epistemic + noise / part.weights[:, None] + known
            return np.where(targets & part.measured, left, 0), np.where(targets, variance, 0)

        sizes = np.linalg.norm(residuals(data.take(np.flatnonzero(is_own)))[0], axis=1)
        points = standardised(data.X, scaling := Scaling.of(summaries(data.X)))
        centre = points[is_own][sizes.argmax()]
        distances = np.linalg.norm(points - centre, axis=1)
        margins = 1 + _MARGIN * sizes / max(sizes.max(), 1e-300)
        beyond = np.sort(distances[distances > distances[is_own].max()])[:_MOST_OTHERS]
        least = np.max(margins * distances[is_own])
        radius = beyond[beyond > least].min(initial=beyond[-1]) if len(beyond) else least or 1.0
        inside = data.take(rows := np.flatnonzero(distances < radius))
        process = LocalProcess.of(
            (points[rows] - centre) / radius, *residuals(inside), inside.weights
        )
        return cls(scaling, centre, radius, process, process.heights[None])

    @property
    def heights(self) -> np.ndarray:
        """Each target's largest residual."""
        return self.process.heights

    def mean(self, X: Any) -> np.ndarray:
        return self._moments(X).mean

    def variance(self, X: Any) -> np.ndarray:
        return self._moments(X).epistemic

    def noise(self, X: Any) -> np.ndarray:
        return self._moments(X).noise

    def shapes(self, X: np.ndarray) -> np.ndarray:
        """Return the peak's posterior std over its height, as one column."""
        variance = self.variance(X).sum(axis=1, keepdims=True)
        return np.asarray(np.sqrt(variance / max(np.square(self.stds).sum(), 1e-300)))

    def covariance(self, X: Any, targets: list[int] | slice = slice(None)) -> np.ndarray:
        return self._between(X, X, targets)

    def sample(self, X: Any, n_samples: int, rng: np.random.RandomState) -> np.ndarray:
        mean, *variances = self._moments(X)
        draws = np.zeros((*mean.shape, n_samples))
        if len(rows := np.flatnonzero(np.any([mean, *variances], axis=(0, 2)))):
            moments = Moments(mean[rows], *(variance[rows] for variance in variances))
            draws[rows] = sample(self._between, X[rows], moments, n_samples, rng)
        return draws

    def _inside(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions of the rows in the ball, and their points in a ball of radius 1."""
        points = (standardised(dense(X), self.scaling) - self.centre) / self.radius
        rows = np.flatnonzero(np.linalg.norm(points, axis=1) < 1)
        return rows, points[rows]

    def _moments(self, X: Any) -> Moments:
        parts = []
        for chunk in self._dense_chunks(X):
            moments, (rows, points) = np.zeros((3, len(chunk), self.stds.size)), self._inside(chunk)
            if len(rows):
                moments[:, rows] = self.process.moments(points)
            parts.append(Moments(*moments))
        return Moments.joined(parts)

    def _between(self, A: Any, B: Any, targets: list[int] | slice = slice(None)) -> np.ndarray:
        (rows, a), (columns, b) = self._inside(A), self._inside(B)
        covariance = np.zeros((self.stds[0, targets].size, A.shape[0], B.shape[0]))
        if len(rows) and len(columns):
            covariance[:, rows[:, None], columns] = self.process.covariance(a, b, targets)
        return covariance


def narrow_peaks(data: Labelled, far: FarLabels, belief: Belief) -> list[Doubt]:
    """Return each narrow peak, and the ridges that it may be part of."""
    peaks, alike = list[NarrowPeak](), defaultdict[bytes, list[Site]](list)
    for number in np.unique(far.narrow[far.narrow > 0]):
        targets = (far.narrow == number).any(axis=0)
        rows = np.flatnonzero((data.measured & ~far.outliers)[:, targets].any(axis=1))
        # A copy with the very same label would prove that there is no noise.
        keys = labelled_keys(data.X[rows], data.y[rows][:, targets])
        rows = rows[first_of_each(keys)]
        peaks.append(NarrowPeak.of(data.take(rows), far.narrow[rows] == number, belief, peaks))
        marks = FarLabels(*(each[rows][:, targets] for each in far))
        site = _site(peaks[-1], data.X[rows], data.y[rows][:, targets], marks, number)
        alike[targets.tobytes()].append(site)
    ridges = [Ridges.of(site) for sites in alike.values() for site in sites]
    joined = [bridge for sites in alike.values() for bridge in bridges(sites)]
    return [*peaks, *filter(None, ridges), *filter(None, joined)]


def _site(peak: NarrowPeak, X: np.ndarray, y: np.ndarray, marks: FarLabels, number: int) -> Site:
    """Another peak may lie on the same ridge as this one, so its flanks are not ordinary."""
    own, is_far = (marks.narrow == number).any(axis=1), marks.peaks.any(axis=1)
    sizes = own * np.linalg.norm(np.nan_to_num(y - np.nanmedian(y, axis=0)), axis=1)
    is_top, points = sizes >= sizes.max() / 3, standardised(X, peak.scaling)
    is_ordinary = ~is_far & ~is_top & (own | ~marks.narrow.any(axis=1))
    parts = points[is_top], points[is_far], points[is_ordinary]
    return Site(peak.scaling, *parts, peak.radius, peak.heights)
