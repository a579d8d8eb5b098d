"""The order of training and calibration that wastes no label and trusts no seen row."""

import copy
import warnings
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import nn
from tqdm.auto import tqdm

from sknngp._rows import thinned
from sknngp.nn.modules import reseed
from sknngp.nn.trainers import Examples, Setting, Trainer
from sknngp.regressors.calibration import Calibration, HeldOut
from sknngp.regressors.holdout import FEWEST_NEW_ROWS, Seen, folds
from sknngp.regressors.process import Process
from sknngp.regressors.quantiles import ErrorDistribution

if TYPE_CHECKING:
    from sknngp.regressors.base import BaseRegressor

# The share of the steps spent before the held-out rows join.
_FIRST_SHARE = 0.6
# On this many rows, an RMSE this much larger or an MSE this much smaller is more than chance.
_TELLING_ROWS, _RELAPSE, _UNFINISHED = 100, 1.3, 0.4
_PROBE_ROWS = 6
_SNAPSHOT_ROWS = 10_000


class Labelled(NamedTuple):
    """Rows and labels in the user's units, and weights with mean 1, if any."""

    X: np.ndarray
    y: np.ndarray
    weight: np.ndarray | None

    def take(self, rows: np.ndarray | slice) -> "Labelled":
        """Return some of the rows."""
        return Labelled(
            self.X[rows], self.y[rows], None if self.weight is None else self.weight[rows]
        )

    @property
    def weights(self) -> np.ndarray:
        """The weights, or ones."""
        return np.ones(len(self.y)) if self.weight is None else self.weight


class Fit:
    """One call of ``fit``. It sets the model's process, calibration and history."""

    def __init__(
        self,
        model: "BaseRegressor",
        data: Labelled,
        valid: Labelled | None,
        device: torch.device,
        seed: int,
    ) -> None:
        self.model, self.data, self.valid, self.device, self.seed = model, data, valid, device, seed
        self.evidence: list[tuple[HeldOut, np.ndarray]] = []
        self.last: Process | None = None

    def train(self, start: nn.Module | None, seen: Seen | None) -> None:
        """Train a network, from the weights of `start`, which has trained on `seen`."""
        model, data = self.model, self.data
        held_out, warm_folds = self._plan(seen)
        with tqdm(desc="Training", unit="step", disable=not model.verbose) as bar:
            scaling = model._y_scaling
            setting = Setting(len(data.y), scaling.mean, scaling.scale, self.device, bar)
            continues = bool(held_out) and (start is None or warm_folds)
            rounds = len(held_out) * _FIRST_SHARE + (1 - _FIRST_SHARE if continues else 1)

            def begin(weights: nn.Module | None, number: int) -> Trainer:
                reseed(self.seed + number, self.device)
                trainer = model._trainer(weights, setting)
                self._kernel(trainer.module)  # A module that cannot serve fails before training.
                bar.total = round(rounds * trainer.budget)
                return trainer

            held = self.valid
            for number, mask in reversed(list(enumerate(held_out))):
                train, held = data.take(~mask), data.take(mask)
                trainer = begin(start if warm_folds else None, number)
                trainer.on_snapshot(partial(self._snapshot, trainer, train, held))
                trainer.cycle(self._examples(train), self._examples(held), _FIRST_SHARE)
                if model.calibrate:
                    self._observe(self._process(trainer.module, train), train, held)
            if not continues:
                trainer = begin(start, 0)
            trainer.on_snapshot(partial(self._snapshot, trainer, data, self.valid))
            watched = None if held is None else self._examples(held)
            last_cycle = trainer.finish if held_out else trainer.cycle
            last_cycle(self._examples(data), watched, 1 - _FIRST_SHARE if continues else 1.0)
            bar.total = bar.n
        if continues and self.last and held and len(held.y) >= _TELLING_ROWS:
            self._revise(self.last, self._kernel(trainer.module), train, held)
        relapsed = bool(held_out) and not self.evidence
        self._conclude(model, trainer.module, data, held if relapsed else self.valid)
        self._check_converged()
        model.history_ = trainer.history()

    def adopt(self, module: nn.Module) -> None:
        """Take a network that is trained already."""
        if self.model.calibrate and self.valid is None:
            warnings.warn(
                "With prefit=True and no X_val, the std is calibrated on X and y. If the network "
                "was trained on those rows it will be too small; pass unseen rows as X_val, y_val.",
                stacklevel=5,
            )
            for mask in self._folds(np.ones(len(self.data.y), dtype=bool)):
                train = self.data.take(~mask)
                self._observe(self._process(module, train), train, self.data.take(mask))
        self._conclude(self.model, module, self.data, self.valid)
        self.model.history_ = []

    def _plan(self, seen: Seen | None) -> tuple[list[np.ndarray], bool]:
        """Return the folds, and whether their networks may start from the warm weights."""
        model = self.model
        if self.valid is not None or not (
            model.calibrate or model.early_stopping or model._built_in
        ):
            return [], False
        eligible, warm = np.ones(len(self.data.y), dtype=bool), False
        if seen is not None:
            new = seen.new(self.data.X, self.data.y)
            if warm := len(np.unique(self.data.X[new], axis=0)) >= FEWEST_NEW_ROWS:
                eligible = new
        if model.calibrate:
            return self._folds(eligible), warm
        # The first fold's network is the one that goes on. The others serve calibration alone.
        return self._folds(eligible)[:1] if seen is None or warm else [], warm

    def _folds(self, eligible: np.ndarray) -> list[np.ndarray]:
        return folds(self.data.X, eligible, np.random.default_rng(self.seed))

    def _examples(self, data: Labelled) -> Examples:
        return Examples(self.model._x_scaling.apply(data.X), data.y, data.weight)

    def _kernel(self, module: nn.Module) -> Process:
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
        if kernel.is_bounded and (scaling.mean.any() or (scaling.scale != 1).any()):
            raise ValueError(
                "The module ends in a bounded activation, so it cannot reach standardised "
                "targets. Remove that layer, or set scale_targets=False."
            )
        return kind(kernel, self.model._x_scaling, self.device)

    def _process(self, module: nn.Module, train: Labelled) -> Process:
        process = self._kernel(module)
        y = self.model._y_scaling.apply(train.y)
        process.condition(train.X, y, train.weights, self.model.jitter)
        return process

    def _observe(self, process: Process, train: Labelled, held: Labelled) -> None:
        """Keep the errors of a process on rows that it has not seen."""
        self._fit_noise(process, train)
        mean, epistemic, noise = process.moments(held.X)
        residuals = self.model._y_scaling.apply(held.y) - mean
        self.evidence.append((HeldOut(residuals, epistemic, noise), held.weights))
        self.last = process

    def _revise(self, before: Process, now: Process, train: Labelled, held: Labelled) -> None:
        """Correct the held-out errors if the last cycle changed the network a great deal."""

        def error(process: Process, data: Labelled) -> np.ndarray:
            X, y, _ = data.take(thinned(len(data.y), 2000))
            residuals = self.model._y_scaling.apply(y) - process.network_mean(X)
            return np.mean(residuals**2, axis=0) + 1e-30

        unseen = error(before, held)
        if error(now, held).sum() > _RELAPSE**2 * unseen.sum():
            self.evidence = []  # It is worse on rows that it has seen than it was on unseen ones.
            return
        # If it had simply not converged, its unseen error fell as far as its training error.
        share = (np.maximum(unseen - error(before, train), 0) + error(now, train)) / unseen
        factor = np.sqrt(np.where(share < _UNFINISHED, share, 1))
        self.evidence = [(e._replace(residuals=e.residuals * factor), w) for e, w in self.evidence]

    def _fit_noise(self, process: Process, train: Labelled) -> None:
        if self.model._models_noise:
            process.fit_noise(train.X, self.model._y_scaling.apply(train.y))

    def _conclude(
        self, model: "BaseRegressor", module: nn.Module, train: Labelled, held: Labelled | None
    ) -> None:
        """Give `model` the process of this network, calibrated by all the errors observed."""
        process = model._process = self._process(module, train)
        if model.calibrate and held is not None:
            self._observe(process, train, held)
        elif self.last is None:
            self._fit_noise(process, train)
        else:  # The calibration holds for the noise model that it was fitted with.
            process.noise_shape = self.last.noise_shape
        units = (model._y_spread / model._y_scaling.scale) ** 2
        model._errors = None
        if not model.calibrate:
            model._calibration = Calibration.plain(*process.own_scales(), power=1)
        elif not self.evidence:  # One distinct row: all that is known is the size of its label.
            _, epistemic, _ = process.moments(train.X[:1])
            model._calibration = Calibration.plain(units / (epistemic[0] + 1e-12), units, 0)
        else:
            parts, weights = zip(*self.evidence, strict=True)
            errors = HeldOut(*map(np.concatenate, zip(*parts, strict=True)))
            model._calibration = Calibration.fit(
                errors, np.concatenate(weights), units, len(self.data.y)
            )
            variance = sum(model._calibration.variances(errors.epistemic, errors.noise))
            model._errors = [ErrorDistribution(z) for z in (errors.residuals / variance**0.5).T]

    def _snapshot(
        self, trainer: Trainer, train: Labelled, held: Labelled | None
    ) -> "BaseRegressor":
        """Return the model as it would be if training ended now."""
        fit, model = copy.copy(self), copy.copy(self.model)
        fit.evidence = [] if held is not None else self.evidence
        some = train.take(thinned(len(train.y), _SNAPSHOT_ROWS))
        fit._conclude(model, trainer.module, some, held)
        return model

    def _check_converged(self) -> None:
        """Refuse a network whose weights blew up without the loss reaching infinity."""
        some = self.data.take(thinned(len(self.data.y), 1000))
        mean = self.model._y_scaling.undo(self.model._process.mean(some.X))
        error = np.median(np.abs(mean - some.y) / self.model._y_spread, axis=0).max()
        if not error < 10:
            raise ValueError(
                f"Training diverged: the typical error is {error:.3g} times the spread of y. "
                "Lower the learning rate."
            )
