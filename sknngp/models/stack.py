"""A member made of members, weighed by their errors on rows that they have not seen."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from sknngp.data.extent import Extent
from sknngp.data.rows import dense_chunks
from sknngp.data.scaling import Scaling
from sknngp.models.belief import Belief, HeldOut, Member, Moments, Task
from sknngp.models.calibration import Rescaling
from sknngp.models.constant import ConstantBelief
from sknngp.models.network import Network, TrainedNetwork
from sknngp.models.network_belief import NetworkBelief
from sknngp.models.sampling import sample
from sknngp.models.weights import member_weights

NETWORK, CONSTANT = "network", "constant"
# A network's lead over the other members may be chance up to so many of its own stds.
_STRAY_STDS = 2.0


class _Mixture(NamedTuple):
    """At some rows: each member's moments, those of their mixture, and the calibration c(x)."""

    each: list[Moments]
    mixed: Moments
    scale: np.ndarray

    @property
    def moments(self) -> Moments:
        mean, epistemic, noise = self.mixed
        return Moments(mean, self.scale * epistemic, self.scale * noise)


@dataclass(frozen=True)
class StackBelief(Belief):
    """The weighted mean of the members. `weights` has one value per target for each name.

    With weights w and members' means m, the variance is

        c(x) · Σ w (epistemic + (m − Σ w m)² + noise),

    where c is the `calibration`. The first two terms are epistemic. `others` leaves out members
    with no weight.
    """

    network: NetworkBelief
    others: Mapping[str, Belief]
    weights: Mapping[str, np.ndarray]
    calibration: Rescaling
    held_out: HeldOut | None
    spread: np.ndarray
    """The std of each target's labels."""
    calibrated: bool
    target_weights: np.ndarray
    """Factors that let the targets' variances be summed: several are standardised."""
    extent: Extent | None = None
    """Where the calibration has been borne out. A network alone has none."""
    reach: np.ndarray | float = np.inf
    """The range of each target's labels."""

    @property
    def stack(self) -> Self:
        """The belief itself; see `ComponentBelief`, whose stack is about something else."""
        return self

    @property
    def jitters(self) -> np.ndarray:
        """The network's λ for each target, in its units squared."""
        return self.network.calibration.epistemic_scale

    def without_constant(self) -> Self:
        """Return the belief that the inputs matter, however little the labels show it yet."""
        if CONSTANT not in self.others:
            return self
        rest = 1 - self.weights[CONSTANT]
        weights = {name: w / rest for name, w in self.weights.items() if name != CONSTANT}
        others = {name: other for name, other in self.others.items() if name != CONSTANT}
        return replace(self, others=others, weights=weights)

    def features(self, X: Any) -> np.ndarray:
        """Return the network's features, of shape (n_rows, n_targets, width)."""
        return self.network.features(X)

    def sample(
        self, X: Any, moments: Moments, n_samples: int, rng: np.random.RandomState
    ) -> np.ndarray:
        """Return joint draws of labels at rows with these moments."""
        return sample(self, X, moments, n_samples, rng)

    def mean(self, X: Any) -> np.ndarray:
        (own, network), *others = self._weighted()
        means = [member.mean(X) for _, member in others]
        total = sum(weight * mean for (weight, _), mean in zip(others, means, strict=True))
        if not own.any():
            return np.asarray(total)
        rest = self._rest(mean := network.mean(X), means)
        if len(rows := np.flatnonzero((np.abs(mean - rest) > self.spread).any(axis=1))):
            mean[rows] = self._reined(network.moments(X[rows]), rest[rows])
        return np.asarray(total + own * mean)

    def moments(self, X: Any) -> Moments:
        return self._mixture(X).moments

    def covariance(self, A: Any, B: Any) -> np.ndarray:
        left = self._mixture(A)
        return self._covariance(A, B, left, left if B is A else self._mixture(B))

    def joint(self, X: Any) -> tuple[Moments, np.ndarray]:
        """Return `moments` and the rows' `covariance`, in less time than the two calls take."""
        mixture = self._mixture(X)
        return mixture.moments, self._covariance(X, X, mixture, mixture)

    def posterior_variance(self, X: Any, anchors: Any = None) -> np.ndarray:
        total = sum(w * member.posterior_variance(X, anchors) for w, member in self._weighted())
        # Alone, the network has been calibrated already.
        scale = self._mixture(X).scale if self.others else 1
        return np.asarray(scale * total)

    def _weighted(self) -> list[tuple[np.ndarray, Belief]]:
        members = {NETWORK: self.network, **self.others}
        return [(self.weights[name], member) for name, member in members.items()]

    def _mixture(self, X: Any) -> _Mixture:
        raw = self.network.process.moments(X)
        each = [self.network.calibrated(raw), *(other.moments(X) for other in self.others.values())]
        rest = self._rest(each[0].mean, [other.mean for other in each[1:]])
        each[0] = each[0]._replace(mean=self._reined(each[0], rest))
        mixed = _mixed([weight for weight, _ in self._weighted()], each)
        remoteness = 0.0 if self.extent is None else _remoteness(self.extent, X)
        scale = self.calibration(mixed.epistemic + mixed.noise, raw.noise, remoteness)
        return _Mixture(each, mixed, scale)

    def _rest(self, own: np.ndarray, means: list[np.ndarray]) -> np.ndarray:
        """Return the weighted mean of the other members, or the network's `own` if it is alone."""
        weights = [self.weights[name] for name in self.others]
        total = sum(weight * mean for weight, mean in zip(weights, means, strict=True))
        return np.divide(total, sum(weights), out=own.copy(), where=sum(weights) > 0)

    def _reined(self, network: Moments, rest: np.ndarray) -> np.ndarray:
        """Return the network's mean, drawn towards the `rest` where it strays and is unsure.

        The weights come from typical rows. On others a network can swing far, and its own variance
        shows it. So a lead beyond the labels' std is shrunk by Breiman's garrotte, and capped.
        """
        lead = network.mean - rest
        size = np.maximum(np.abs(lead), self.spread)
        borne_out = np.minimum(size - _STRAY_STDS**2 * network.epistemic / size, self.reach)
        kept = np.maximum(borne_out, self.spread)
        return np.where(kept < size, rest + lead * kept / size, network.mean)

    def _covariance(self, A: Any, B: Any, left: _Mixture, right: _Mixture) -> np.ndarray:
        total = self._disagreements(left) @ self._disagreements(right).swapaxes(1, 2)
        for weight, member in self._weighted():
            total += weight[:, None, None] * member.covariance(A, B)
        total *= np.sqrt(left.scale.T)[:, :, None]
        total *= np.sqrt(right.scale.T)[:, None, :]
        return total

    def _disagreements(self, mixture: _Mixture) -> np.ndarray:
        """Return √w (m − Σ w m), of shape (n_targets, n_rows, n_members)."""
        pairs = zip(self._weighted(), mixture.each, strict=True)
        return np.transpose([w**0.5 * (own.mean - mixture.mixed.mean) for (w, _), own in pairs])


@dataclass(frozen=True)
class Stack:
    """A network and any other members, which the constant joins.

    One whose factorisation fails drops out.
    """

    network: Network | TrainedNetwork
    others: Mapping[str, Member]
    calibrate: bool

    def fit(self, task: Task) -> StackBelief:
        """Fit each member, weigh them, and calibrate the whole."""
        *stretches, last = task.progress.split([1] * len(self.others) + [len(self.others) or 1])
        others = {}
        for (name, member), progress in zip(self.others.items(), stretches, strict=True):
            with suppress(np.linalg.LinAlgError):
                others[name] = member.fit(replace(task, progress=progress))

        def present(network: NetworkBelief) -> Any:
            return task.present(self._completed(network, others, task))

        # The network comes last, so that its callbacks can score the whole stack.
        network = self.network.fit(replace(task, progress=last, present=present))
        return self._completed(network, others, task)

    def _completed(
        self, network: NetworkBelief, others: dict[str, Belief], task: Task
    ) -> StackBelief:
        belief, kept = self._combine(network, others, task), {}
        for name, member in belief.others.items():
            try:
                kept[name] = member.completed(belief.weights[name])
            except np.linalg.LinAlgError:
                return self._completed(network, {n: others[n] for n in others if n != name}, task)
        return replace(belief, others=kept)

    def _combine(
        self, network: NetworkBelief, others: dict[str, Belief], task: Task
    ) -> StackBelief:
        ones = np.ones(task.data.y.shape[1])
        names = [*self.others, CONSTANT] if self.others else []
        weights = {NETWORK: ones} | dict.fromkeys(names, 0 * ones)
        spread, unscaled = Scaling.of(task.data.y).scale, Rescaling.none(len(ones))
        summable = spread**-2.0 if len(spread) > 1 else ones
        alone = StackBelief(
            network, {}, weights, unscaled, network.held_out, spread, self.calibrate, summable
        )
        if network.errors is None or alone.held_out is None or not others:
            return alone
        others = others | {CONSTANT: ConstantBelief.fit(task)}
        # During training, the network has been judged on the first folds only.
        errors = {NETWORK: alone.held_out} | {
            name: belief.held_out.first(len(alone.held_out.weight))
            for name, belief in others.items()
            if belief.held_out is not None and _is_finite(belief.held_out, task)
        }
        weights = weights | dict(
            zip(errors, member_weights(list(errors.values()), task), strict=True)
        )
        others = {name: belief for name, belief in others.items() if weights[name].any()}
        if not others:
            return alone
        # The members' residuals differ as their means do, so they mix as those would.
        each = [Moments(np.nan_to_num(part.residuals), *part[1:3]) for part in errors.values()]
        held = HeldOut(*_mixed([weights[name] for name in errors], each), alone.held_out.weight)
        held.residuals[np.isnan(alone.held_out.residuals)] = np.nan
        g = network.errors.noise
        calibration = Rescaling.fit(held, g, task.data.y) if self.calibrate else unscaled
        scale = calibration(held.epistemic + held.noise, g)
        held = held._replace(epistemic=scale * held.epistemic, noise=scale * held.noise)
        stack = replace(alone, others=others, weights=weights, calibration=calibration)
        reach = np.nanmax(task.data.y, axis=0) - np.nanmin(task.data.y, axis=0)
        return replace(stack, held_out=held, extent=Extent.of(task.data.X), reach=reach)


def _remoteness(extent: Extent, X: Any) -> np.ndarray:
    return np.vstack([extent.remoteness(x) for x in dense_chunks(X)])


def _is_finite(errors: HeldOut, task: Task) -> bool:
    measured = np.vstack([held.measured for held in task.held])
    return bool(np.isfinite(errors.residuals[measured]).all() and np.isfinite(errors[1:3]).all())


def _mixed(weights: Sequence[np.ndarray], each: Sequence[Moments]) -> Moments:
    """Return the moments of the mixture of the members."""
    pairs = list(zip(weights, each, strict=True))
    mean = np.sum([w * m.mean for w, m in pairs], axis=0)
    epistemic = np.sum([w * (m.epistemic + (m.mean - mean) ** 2) for w, m in pairs], axis=0)
    return Moments(mean, epistemic, np.sum([w * m.noise for w, m in pairs], axis=0))
