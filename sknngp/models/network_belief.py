"""From a trained network and its errors on unseen rows to a calibrated belief."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from sknngp.data.folds import Seen
from sknngp.data.labelled import Labelled
from sknngp.data.rows import is_records
from sknngp.data.scaling import Scaling, Scalings
from sknngp.gp import Posterior
from sknngp.kernels import Kernel
from sknngp.models.belief import Belief, HeldOut, Moments, Task
from sknngp.models.calibration import Calibration, Curve
from sknngp.models.process import NetworkProcess
from sknngp.models.scaled import ScaledNetwork
from sknngp.nn.calling import Calling

_PROBE_ROWS = 6


class OutputMismatch(ValueError):
    """The module does not have one output per target."""

    def __init__(self, n_outputs: int, n_targets: int) -> None:
        super().__init__(n_outputs, n_targets)
        self.n_outputs, self.n_targets = n_outputs, n_targets

    def __str__(self) -> str:
        return f"The module has {self.n_outputs} outputs, but y has {self.n_targets} targets."


@dataclass(frozen=True)
class NetworkBelief(Belief):
    """A network's process and its calibration. `errors` has the raw variances.

    `history` is skorch's record of the training, and `seen` serves a warm start.
    """

    process: NetworkProcess
    calibration: Calibration
    errors: HeldOut | None
    history: list[dict[str, Any]] = field(default_factory=list)
    seen: Seen | None = None

    @property
    def held_out(self) -> HeldOut | None:  # type: ignore[override]
        if (errors := self.errors) is None:
            return None
        epistemic, noise = self.calibration.variances(errors.epistemic, errors.noise)
        return errors._replace(epistemic=epistemic, noise=noise)

    @property
    def kernel_scale(self) -> np.ndarray:
        """The factor from the raw kernel to the calibrated one, for each target."""
        return self.calibration.epistemic_scale / self.process.jitters

    def mean(self, X: Any) -> np.ndarray:
        return self.process.mean(X)

    def moments(self, X: Any) -> Moments:
        return self.calibrated(self.process.moments(X))

    def calibrated(self, raw: Moments) -> Moments:
        """Return the process's moments with their variances in the target's units."""
        return Moments(raw.mean, *self.calibration.variances(raw.epistemic, raw.noise))

    def covariance(self, A: Any, B: Any) -> np.ndarray:
        left = self.process.factor(A)
        right = left if B is A else self.process.factor(B)
        return (left * self.calibration.epistemic_scale[:, None, None]) @ right.swapaxes(1, 2)

    def posterior_variance(self, X: Any, anchors: Any = None) -> np.ndarray:
        network, posteriors = self.process.network, self.process.posteriors
        if anchors is not None:
            posteriors = list(map(Posterior, network.grams(anchors), self.process.jitters))
        variance = np.empty((X.shape[0], len(posteriors)))
        for chunk in network.chunks(X):
            each = [p.variance(chunk.features[:, t]) for t, p in enumerate(posteriors)]
            variance[chunk.rows] = torch.stack(each, dim=1).cpu().numpy()
        return variance * self.kernel_scale

    def features(self, X: Any) -> np.ndarray:
        """Return φ of the calibrated kernel, of shape (n_rows, n_targets, width)."""
        network = self.process.network
        features = np.empty((X.shape[0], network.kernel.n_targets, network.kernel.width))
        for chunk in network.chunks(X):
            features[chunk.rows] = chunk.features.cpu().numpy()
        features *= np.sqrt(self.kernel_scale)[:, None]
        return features


class Trial(NamedTuple):
    """One network's process, and its errors on rows that it had not trained on."""

    process: NetworkProcess
    errors: HeldOut


@dataclass(frozen=True)
class Inference:
    """How a trained network becomes a belief.

    `kernel` is called with a module, a few of its inputs, `calling` and ``rng``.
    """

    kernel: Callable[..., Kernel]
    process: type[NetworkProcess]
    jitter: float
    heteroscedastic: bool
    calibrate: bool
    device: torch.device
    calling: Calling = field(default_factory=Calling)

    def scaled(self, module: nn.Module, scalings: Scalings, task: Task) -> ScaledNetwork:
        """Return a frozen copy of the module with its kernel, or say why it can have none."""
        probe = scalings.x.apply(probe_rows(task.data.X))
        kernel = self.kernel(module, probe, self.calling, rng=np.random.default_rng(task.seed))
        if kernel.n_targets != (n_targets := task.data.y.shape[1]):
            raise OutputMismatch(kernel.n_targets, n_targets)
        return ScaledNetwork(kernel, scalings, self.device)

    def trial(self, network: ScaledNetwork, train: Labelled, held: Labelled) -> Trial:
        """Judge a network that has trained on `train`."""
        process = self.conditioned(network, train)
        return Trial(process, HeldOut.of(held, process.moments(held.X)))

    def conditioned(
        self, network: ScaledNetwork, data: Labelled, like: NetworkProcess | None = None
    ) -> NetworkProcess:
        """Return the process on these rows, with the noise model of `like` or else its own.

        A calibration holds for the noise model that it was fitted with.
        """
        process = self.process.conditioned(network, data, self.jitter)
        if like is not None:
            return replace(process, noise_shapes=like.noise_shapes)
        return process.with_noise_model(data) if self.heteroscedastic else process

    def belief(
        self,
        process: NetworkProcess,
        errors: list[HeldOut],
        data: Labelled,
        independence: float = 1.0,
    ) -> NetworkBelief:
        """Return the process, calibrated by these errors of it or of networks like it."""
        held, spread = HeldOut.joined(errors) if errors else None, Scaling.of(data.y).scale
        if not self.calibrate:
            epistemic, noise = np.multiply(
                process.own_scales(), process.network.scalings.y.scale**2
            )
            calibration = Calibration(epistemic, Curve.plain(noise, power=1))
        elif held is None:  # One distinct row: all that is known is the size of its label.
            epistemic = process.moments(data.X[:1]).epistemic[0] + 1e-12
            calibration = Calibration(spread**2 / epistemic, Curve.plain(spread**2, power=0))
        else:
            calibration = Calibration.fit(held, data.y, independence)
        return NetworkBelief(process, calibration, held)


def probe_rows(X: np.ndarray) -> np.ndarray:
    """Return a few rows to try a module on; of objects, from the smallest to the largest."""
    X = X[np.argsort(X["size"], kind="stable")] if is_records(X) else X
    return X[np.linspace(0, len(X) - 1, _PROBE_ROWS).astype(int)]
