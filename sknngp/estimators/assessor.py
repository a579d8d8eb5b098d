"""From trained networks and their errors on unseen rows to a calibrated model."""

import copy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import nn

from sknngp.data.checks import Labelled
from sknngp.data.rows import thinned
from sknngp.estimators.correction import Correction
from sknngp.estimators.trials import Trial, pooled
from sknngp.models.calibration import Calibration
from sknngp.models.process import Process
from sknngp.models.quantiles import ErrorDistribution
from sknngp.nn.modules import bounds_output
from sknngp.nn.trainers import Trainer

if TYPE_CHECKING:
    from sknngp.estimators.base import BaseRegressor

# On this many rows, an RMSE this much larger or an MSE this much smaller is more than chance.
_TELLING_ROWS, _RELAPSE, _UNFINISHED = 100, 1.3, 0.4
_HEAVY_QUANTILE = 0.9
_PROBE_ROWS = 6
_SNAPSHOT_ROWS = 10_000


@dataclass
class Assessor:
    """Tries the networks of one fit on unseen rows, and sets the model's process and calibration.

    `data` is all the labelled rows, and `shares` is for the correction of the mean.
    """

    model: "BaseRegressor"
    data: Labelled
    device: torch.device
    seed: int
    trials: list[Trial] = field(default_factory=list)
    shares: np.ndarray | None = None

    def kernel(self, module: nn.Module) -> Process:
        """Return the network's process, with no anchors yet."""
        rows = np.linspace(0, len(self.data.X) - 1, _PROBE_ROWS).astype(int)
        probe = torch.from_numpy(self.model._x_scaling.apply(self.data.X[rows]))
        kernel, kind = self.model._kernel(module, probe, np.random.default_rng(self.seed))
        if kernel.n_targets != self.data.y.shape[1]:
            raise ValueError(
                f"The module has {kernel.n_targets} outputs, but y has {self.data.y.shape[1]} "
                "targets."
            )
        scaling = self.model._y_scaling
        scaled = scaling.mean.any() or (scaling.scale != 1).any()
        if scaled and not self.model._built_in and bounds_output(kernel.module, probe):
            raise ValueError(
                "The module ends in a bounded activation, so it cannot reach standardised "
                "targets. Remove it, or set scale_targets=False."
            )
        return kind(kernel, self.model._x_scaling, self.device)

    def _process(self, module: nn.Module, train: Labelled) -> Process:
        process = self.kernel(module)
        y = self.model._y_scaling.apply(train.y)
        process.condition(train.X, y, train.weights, self.model.jitter)
        return process

    def observe(self, module: nn.Module, train: Labelled, held: Labelled) -> None:
        """Keep the errors of a network on rows that it has not seen."""
        model, variances = self.model, None
        if not (model.calibrate or model._corrects_mean):
            return
        if model.calibrate:
            process = self._process(module, train)
            self._fit_noise(process, train)
            mean, epistemic, noise = process.moments(held.X)
            variances = epistemic, noise
        else:
            process = self.kernel(module)
            mean = process.network_mean(held.X)
        estimates = mean[:, :, None]
        if model._corrects_mean:
            process.correction = self._correction(process, train)
            estimates = process.correction.estimates(model._x_scaling.apply(held.X), mean)
        errors = model._y_scaling.apply(held.y)[:, :, None] - estimates
        # One heavy row must not be the only evidence.
        weight = np.minimum(
            held.weights, np.quantile(held.weights, _HEAVY_QUANTILE, method="lower")
        )
        self.trials.append(Trial(process, errors, weight, variances))

    def revise(self, module: nn.Module, train: Labelled, held: Labelled) -> None:
        """Take note that the last network observed has trained on, with `held` too."""
        if self.trials and len(held.y) >= _TELLING_ROWS:
            self._rescale(self.kernel(module), train, held)
        self._choose_shares()

    def _choose_shares(self) -> None:
        # Only the last trial is there with calibrate=False, which must give the same mean.
        if self.trials:
            self.shares = self.trials[-1].shares()

    def _rescale(self, now: Process, train: Labelled, held: Labelled) -> None:
        """Rescale the held-out errors if the last cycle changed the network a great deal."""

        def error(process: Process, data: Labelled) -> np.ndarray:
            X, y, _ = data.take(thinned(len(data.y), 2000))
            residuals = self.model._y_scaling.apply(y) - process.network_mean(X)
            return np.mean(residuals**2, axis=0) + 1e-30

        before = self.trials[-1].process
        unseen = error(before, held)
        # If it had simply not converged, its unseen error fell as far as its training error.
        share = (np.maximum(unseen - error(before, train), 0) + error(now, train)) / unseen
        share = np.where(share < _UNFINISHED, share, 1)
        # Or it is worse on rows that it has seen than it was on unseen ones.
        growth = error(now, held) / unseen
        share = np.where(growth > _RELAPSE**2, growth, share)
        self.trials = [trial.rescaled(np.sqrt(share)) for trial in self.trials]

    def _fit_noise(self, process: Process, train: Labelled) -> None:
        if self.model._models_noise:
            process.fit_noise(train.X, self.model._y_scaling.apply(train.y))

    def _correction(self, process: Process, train: Labelled) -> Correction:
        return process.fit_correction(train.X, self.model._y_scaling.apply(train.y), train.weights)

    def conclude(
        self, model: "BaseRegressor", module: nn.Module, train: Labelled, held: Labelled | None
    ) -> None:
        """Give `model` the process of this network, calibrated by all the errors observed."""
        if held is not None:
            self.observe(module, train, held)
            self._choose_shares()
        last = self.trials[-1].process if model.calibrate and self.trials else None
        if last and held is not None:
            process = last
        else:
            process = self._process(module, train)
            if last:  # The calibration holds for the noise model that it was fitted with.
                process.noise_shape = last.noise_shape
            else:
                self._fit_noise(process, train)
        if model._corrects_mean and self.shares is not None:
            # With held-out rows, this very network was tried just now.
            solved = self.trials[-1].process.correction if held is not None else None
            process.correction = solved or self._correction(process, train)
            process.correction.shares = self.shares
        model._process = process
        self._calibrate(model, process, train)

    def _calibrate(self, model: "BaseRegressor", process: Process, train: Labelled) -> None:
        model._errors = None
        units = (model._y_spread / model._y_scaling.scale) ** 2
        if not model.calibrate:
            model._calibration = Calibration.plain(*process.own_scales(), power=1)
        elif not self.trials:  # One distinct row: all that is known is the size of its label.
            _, epistemic, _ = process.moments(train.X[:1])
            model._calibration = Calibration.plain(units / (epistemic[0] + 1e-12), units, 0)
        else:
            errors, weight = pooled(self.trials, self.shares)
            model._calibration = Calibration.fit(errors, weight, units, len(self.data.y))
            variance = sum(model._calibration.variances(errors.epistemic, errors.noise))
            model._errors = [ErrorDistribution(z) for z in (errors.residuals / variance**0.5).T]

    def snapshot(self, trainer: Trainer, train: Labelled, held: Labelled | None) -> "BaseRegressor":
        """Return the model as it would be if training ended now."""
        twin, model = copy.copy(self), copy.copy(self.model)
        twin.trials = [] if held is not None else self.trials
        twin._choose_shares()
        some = train.take(thinned(len(train.y), _SNAPSHOT_ROWS))
        twin.conclude(model, trainer.module, some, held)
        return model

    def check_converged(self) -> None:
        """Refuse a network whose weights blew up without the loss reaching infinity."""
        some = self.data.take(thinned(len(self.data.y), 1000))
        mean = self.model._y_scaling.undo(self.model._process.plain_mean(some.X))
        error = np.median(np.abs(mean - some.y) / self.model._y_spread, axis=0).max()
        if not error < 10:
            raise ValueError(
                f"Training diverged: the typical error is {error:.3g} times the spread of y. "
                "Lower the learning rate."
            )
