"""Curves and fields: many correlated targets, as a few principal components and a remainder."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.utils.extmath import randomized_svd

from sknngp.data.labelled import MOST_SEPARATE_TARGETS, Labelled
from sknngp.data.rows import thinned
from sknngp.data.scaling import Scaling
from sknngp.models.belief import Belief, HeldOut, Moments, Task, mean_squares
from sknngp.models.kriging import KrigingBelief
from sknngp.models.lone import MOST_LONE_TARGETS, lone_targets
from sknngp.models.remainder import Remainder
from sknngp.models.stack import StackBelief

# Gaps are filled from the components if no row lacks more than this share of its targets.
_MOST_GAPS = 0.1
# A target that this share of the rows lack is learned on its own, if there are few such.
_SCARCE = 0.25
# A direction of which the rest of a row shows less than this is not used to fill its gaps.
_LEAST_SEEN = 0.1
_MOST_COMPONENTS, _ROWS_PER_COMPONENT = 8, 4
# A component this much smaller than the first is rounding.
_LEAST_SIZE = 1e-7
_SAMPLE_ROWS = 2000
# As a share of a target's std. Targets with less noise are all simply standardised.
_LEAST_NOISE = 0.02


@dataclass(frozen=True)
class Components:
    """Orthonormal `axes`, of shape (n_components, n_targets), in targets scaled by their noise.

    Standardised, the flat and noisy parts of a curve would draw the axes to themselves. `spread`
    is the std of each target. Those in `lone` are no part of the curve, and have an axis each.
    """

    scaling: Scaling
    axes: np.ndarray
    spread: np.ndarray
    lone: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, y: np.ndarray) -> Self | None:
        """Return None unless they leave under half as much as with unrelated targets."""
        if y.shape[1] <= MOST_SEPARATE_TARGETS:
            return None
        whole, scarce = Scaling.of(y), np.isnan(y).mean(axis=0) > _SCARCE
        scarce &= scarce.sum() <= MOST_LONE_TARGETS
        gaps = np.isnan(y := np.where(scarce, 0, y)).mean(axis=1)
        if gaps.max() > _MOST_GAPS:
            return None
        if len(y := y[gaps == 0]) < max(_ROWS_PER_COMPONENT, len(gaps) / 2):
            return None
        scaling = Scaling.of(y)
        z = scaling.apply(y[some := thinned(len(y), _SAMPLE_ROWS)])
        count = min(_MOST_COMPONENTS, len(y) // _ROWS_PER_COMPONENT)
        axes, shuffled = _axes(z, count), np.random.default_rng(0).permuted(z, axis=0)
        left, by_chance = _outside(z, axes), _outside(shuffled, _axes(shuffled, count))
        if not np.sum(left**2) < np.sum(by_chance**2) / 2:
            return None
        # Over 1 − leverage, a residual is that from the other targets alone.
        unexplained = np.mean(left**2, axis=0) / np.maximum(1 - np.sum(axes**2, axis=0), 1e-3) ** 2
        noise = np.sqrt(np.minimum(unexplained, 1) + _LEAST_NOISE**2)
        noise *= np.sqrt(np.mean((z / noise) ** 2))
        noise[scarce], spread = 1, np.where(scarce, whole.scale, scaling.scale)
        by_noise = Scaling(np.where(scarce, whole.mean, scaling.mean), spread * noise)
        rest = _outside(z / noise, _axes(z / noise, count)) * noise
        lone = lone_targets(X[np.flatnonzero(gaps == 0)[some]], z, rest)
        lone = np.union1d(lone, np.flatnonzero(scarce))
        return cls(by_noise, _axes_beside(lone, z / noise, count), spread, lone)

    @property
    def loadings(self) -> np.ndarray:
        """The change of each target, in its own units, for one unit of each component."""
        return self.axes * self.scaling.scale

    def filled(self, data: Labelled) -> Labelled:
        """Return the data with each gap in the curve filled by least squares from the rest."""
        y = data.y.copy()
        for row in np.flatnonzero(~data.measured.all(axis=1)):
            has = ~np.isnan(z := self.scaling.apply(y[row]))
            scores = np.linalg.lstsq(self.axes.T[has], z[has], rcond=_LEAST_SEEN)[0]
            y[row, ~has] = self.scaling.undo(scores @ self.axes)[~has]
        y[:, self.lone] = data.y[:, self.lone]
        return data._replace(y=y)

    def scores(self, data: Labelled) -> Labelled:
        """Return the data with the components as its targets."""
        known = data.known_noise
        known = None if known is None else known @ (self.axes / self.scaling.scale).T ** 2
        scores = self._scaled(data.y) @ self.axes.T
        scores[:, : len(self.lone)] = self.scaling.apply(data.y)[:, self.lone]
        return data._replace(y=scores, known_noise=known)

    def task(self, task: Task) -> Task:
        """Return the task of learning the components."""
        valid = None if task.valid is None else self.scores(task.valid)
        return replace(task, data=self.scores(task.data), valid=valid)

    def belief(self, stack: StackBelief, task: Task) -> "ComponentBelief":
        """Return the belief about the task's targets, from the stack's about the components."""
        # In the scaled targets every component counts alike already.
        stack = replace(stack, target_weights=np.ones(len(self.axes)))
        # What is left is most like the last component.
        members = [m for m in stack.others.values() if isinstance(m, KrigingBelief)]
        kernels = [member.processes[-1].model.kernel for member in members]
        remainder, errors = Remainder.fit(kernels, task, self._left)
        errors, squares = errors * self.scaling.scale, self.loadings**2
        noise = np.mean(errors**2, axis=0) + (_LEAST_SIZE * self.scaling.scale) ** 2
        factor, held = np.ones_like(noise), stack.held_out
        if held is not None:
            residuals = np.nan_to_num(held.residuals) @ self.loadings + errors[: len(held.weight)]
            unmeasured = np.isnan(held.residuals[:, : len(self.lone)])
            residuals[:, self.lone] = np.where(unmeasured, np.nan, residuals[:, self.lone])
            epistemic, own_noise = held.epistemic @ squares, held.noise @ squares + noise
            if stack.calibrated:  # The components' errors are not independent.
                factor = mean_squares(residuals / np.sqrt(epistemic + own_noise), held.weight)
                factor = np.maximum(np.nan_to_num(factor, nan=1), _LEAST_SIZE)
            held = HeldOut(residuals, factor * epistemic, factor * own_noise, held.weight)
        noise = factor * noise + self._unseen_variance(task)
        return ComponentBelief(stack, self, remainder, factor**0.5 * self.loadings, noise, held)

    def _scaled(self, y: np.ndarray) -> np.ndarray:
        """Only a lone target can still have gaps, and no other axis depends on what fills them."""
        return np.nan_to_num(self.scaling.apply(y))

    def _left(self, y: np.ndarray) -> np.ndarray:
        return _outside(self._scaled(y), self.axes)

    def _unseen_variance(self, task: Task) -> np.ndarray:
        """Return how much more the axes miss of a row that had no part in choosing them."""
        z, more = self._scaled(task.data.y), [np.zeros(self.axes.shape[1])]
        for fold in task.folds:
            others = z[~fold][thinned(np.sum(~fold), _SAMPLE_ROWS)]
            axes = _axes_beside(self.lone, others, len(self.axes) - len(self.lone))
            squares = _outside(z[fold], axes) ** 2 - _outside(z[fold], self.axes) ** 2
            more.append(squares.mean(axis=0) / len(task.folds))
        return np.asarray(np.maximum(np.sum(more, axis=0), 0) * self.scaling.scale**2)


@dataclass(frozen=True)
class ComponentBelief(Belief):
    """The stack's belief about the components, as one about the targets.

    `stretch` holds the loadings, scaled so that the variances fit each target's held-out errors.
    The remainder's error is in `noise`.
    """

    stack: StackBelief
    components: Components
    remainder: Remainder
    stretch: np.ndarray
    noise: np.ndarray
    held_out: HeldOut | None

    @property
    def gains(self) -> np.ndarray:
        """The factors from the components' variances to the targets'."""
        return self.stretch**2

    @property
    def jitters(self) -> np.ndarray:
        """The network's λ for each target, in its units squared."""
        return np.asarray(self.stack.jitters @ self.gains)

    @property
    def target_weights(self) -> np.ndarray:
        """Factors that let the targets' variances be summed."""
        return self.spread**-2.0

    @property
    def spread(self) -> np.ndarray:
        """The std of each target's labels."""
        return self.components.spread

    @property
    def weights(self) -> dict[str, np.ndarray]:
        """Each member's weights, averaged over the components by their share in each target."""
        shares = (self.stack.spread[:, None] * self.components.axes) ** 2 + 1e-300
        return {name: w @ shares / shares.sum(axis=0) for name, w in self.stack.weights.items()}

    def features(self, X: Any) -> np.ndarray:
        """Return for each target the network's features of all the components, side by side."""
        features = np.einsum("ncw,ct->ntcw", self.stack.features(X), self.stretch)
        return features.reshape(*features.shape[:2], -1)

    def sample(
        self, X: Any, moments: Moments, n_samples: int, rng: np.random.RandomState
    ) -> np.ndarray:
        """Draw the components, so that each draw is a whole curve, and add what they leave."""
        own = self.stack.moments(X)
        scores = self.stack.sample(X, own, n_samples, rng) - own.mean[:, :, None]
        rest = moments.epistemic + moments.noise - (own.epistemic + own.noise) @ self.gains
        draws = np.einsum("ncs,ct->nts", scores, self.stretch) + moments.mean[:, :, None]
        return draws + np.sqrt(np.maximum(rest, 0))[:, :, None] * rng.standard_normal(draws.shape)

    def mean(self, X: Any) -> np.ndarray:
        return self._mean(X, self.stack.mean(X))

    def moments(self, X: Any) -> Moments:
        mean, epistemic, noise = self.stack.moments(X)
        return Moments(self._mean(X, mean), epistemic @ self.gains, noise @ self.gains + self.noise)

    def covariance(self, A: Any, B: Any) -> np.ndarray:
        return np.tensordot(self.gains.T, self.stack.covariance(A, B), axes=1)

    def posterior_variance(self, X: Any, anchors: Any = None) -> np.ndarray:
        return np.asarray(self.stack.posterior_variance(X, anchors) @ self.gains)

    def _mean(self, X: Any, scores: np.ndarray) -> np.ndarray:
        return self.components.scaling.undo(scores @ self.components.axes + self.remainder(X))


def _axes(z: np.ndarray, count: int) -> np.ndarray:
    _, sizes, axes = randomized_svd(z, count, random_state=0)
    return axes[sizes > _LEAST_SIZE * sizes[0]]


def _axes_beside(lone: np.ndarray, z: np.ndarray, count: int) -> np.ndarray:
    """Return an axis for each lone target, and then the principal axes of the others."""
    own = (np.arange(z.shape[1]) == lone[:, None]).astype(float)
    return np.vstack([own, _axes(_outside(z, own), count)])


def _outside(z: np.ndarray, axes: np.ndarray) -> np.ndarray:
    return np.asarray(z - z @ axes.T @ axes)
