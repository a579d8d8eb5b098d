"""A member made of members, weighed by their errors on rows that they have not seen."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from sknngp.data.extent import Extent, target_extents
from sknngp.data.rows import dense_chunks
from sknngp.data.scaling import Scaling
from sknngp.models.belief import Belief, HeldOut, Member, Moments, Task
from sknngp.models.calibration import Rescaling
from sknngp.models.constant import ConstantBelief
from sknngp.models.network import Network, TrainedNetwork
from sknngp.models.network_belief import NetworkBelief
from sknngp.models.rein import Rein, rest_of
from sknngp.models.sampling import sample
from sknngp.models.weights import member_weights

NETWORK, CONSTANT = "network", "constant"


class _Mixture(NamedTuple):
    """At some rows: each member's moments, those of their mixture, and c(x) and τ²."""

    each: list[Moments]
    mixed: Moments
    scale: np.ndarray
    offset: np.ndarray

    @property
    def moments(self) -> Moments:
        mean, epistemic, noise = self.mixed
        return Moments(mean, self.scale * epistemic, self.scale * noise + self.offset)


@dataclass(frozen=True)
class StackBelief(Belief):
    """The weighted mean of the members. `weights` has one value per target for each name.

    With weights w and members' means m, the variance is

        c(x) · Σ w (epistemic + (m − Σ w m)² + noise) + τ²,

    where c and τ² are the `calibration`. The first two terms are epistemic. `others` leaves out
    members with no weight.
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
    extents: Sequence[tuple[np.ndarray, Extent]] = ()
    """Where the calibration has been borne out, by `target_extents`. A network alone has none."""
    rein: Rein | None = None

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
        return sample(self.covariance, X, moments, n_samples, rng)

    def mean(self, X: Any) -> np.ndarray:
        weights = [weight for weight, _ in self._weighted()]
        means = [other.mean(X) for other in self.others.values()]
        means.insert(0, self.network.mean(X) if weights[0].any() else np.zeros_like(means[0]))
        if self.rein and weights[0].any():
            rest = rest_of(weights, means)
            if len(rows := self.rein.strays(means[0], rest)):
                means[0][rows] = self.rein(*self.network.process.moments(X[rows])[:2], rest[rows])
        return np.asarray(sum(w * mean for w, mean in zip(weights, means, strict=True)))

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
        weights = [weight for weight, _ in self._weighted()]
        each = _reined(self.rein, weights, each, raw.epistemic) if self.rein else each
        mixed = _mixed(weights, each)
        remoteness = sum(targets * _remoteness(extent, X) for targets, extent in self.extents)
        scale = self.calibration(mixed.epistemic + mixed.noise, raw.noise, remoteness)
        return _Mixture(each, mixed, scale, self.calibration.offset)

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
        rein, shares = Rein.of(task.data.y, network.errors), [weights[name] for name in errors]
        each = _reined(rein, shares, each, network.errors.epistemic)
        held = HeldOut(*_mixed(shares, each), alone.held_out.weight)
        held.residuals[np.isnan(alone.held_out.residuals)] = np.nan
        g = network.errors.noise
        calibration = unscaled
        if self.calibrate:
            calibration = Rescaling.fit(held, g, task.data.y, task.independence, task.grouped)
        scale = calibration(held.epistemic + held.noise, g)
        noise = scale * held.noise + calibration.offset
        held = held._replace(epistemic=scale * held.epistemic, noise=noise)
        stack = replace(alone, others=others, weights=weights, calibration=calibration)
        return replace(stack, held_out=held, extents=target_extents(task.data), rein=rein)


def _reined(
    rein: Rein, weights: Sequence[np.ndarray], each: list[Moments], variance: np.ndarray
) -> list[Moments]:
    """Return the members' moments with the mean of the first, the network, held back."""
    rest = rest_of(weights, [member.mean for member in each])
    return [each[0]._replace(mean=rein(each[0].mean, variance, rest)), *each[1:]]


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
