"""A network as a member: the order of training that wastes no label and trusts no seen row."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from torch import Tensor, nn

from sknngp._progress import Progress
from sknngp.data.folds import Seen
from sknngp.data.labelled import Labelled
from sknngp.data.rows import is_records, row_keys, thinned
from sknngp.data.scaling import Scaling, Scalings
from sknngp.models.belief import HeldOut, Task, mean_squares
from sknngp.models.network_belief import Inference, NetworkBelief, Trial, probe_rows
from sknngp.models.process import NetworkProcess
from sknngp.models.scaled import ScaledNetwork
from sknngp.nn.modules import bounds_output
from sknngp.nn.seeding import reseed
from sknngp.nn.trainers import Setting, Trainer

# The share of the steps spent before the held-out rows join.
_FIRST_CYCLE = 0.6
# With fewer new rows than this, a warm start is judged by fresh networks.
_FEWEST_NEW_ROWS = 50
_SNAPSHOT_ROWS = 10_000


def _standard(data: Labelled) -> Scalings:
    return Scalings(Scaling.of(data.X), Scaling.of(data.y))


@dataclass(frozen=True)
class Network:
    """Trains one network per fold. The last of them then trains on, with all the rows.

    `trainer` starts a new network, from the weights of a module if it is given one.
    `scalings` gives those for some data. `start` is the belief of an earlier fit to go on from.
    """

    trainer: Callable[[Setting, nn.Module | None], Trainer]
    inference: Inference
    scalings: Callable[[Labelled], Scalings] = _standard
    start: NetworkBelief | None = None

    def fit(self, task: Task) -> NetworkBelief:
        """Train on each fold's other rows, then on all the rows, and calibrate."""
        data, scalings = task.data, self._scalings(task.data)
        goes_on = self.goes_on(data, task.folds)
        last_share = 1 - _FIRST_CYCLE if goes_on else 1.0
        *stretches, last = task.progress.split([_FIRST_CYCLE] * len(task.folds) + [last_share])

        trainer, trials = self._train_folds(task, scalings, goes_on, stretches)
        if trainer is None or not goes_on:
            trainer = self._new_trainer(task, scalings, warm=True, number=0)
        snapshot = partial(self._snapshot, task, scalings, trainer, trials, data, task.valid)
        watched = task.held[-1] if task.folds else task.valid
        trainer.cycle(data, watched, last_share, last, snapshot, unseen=not task.folds)

        network = self.inference.scaled(trainer.module, scalings, task)
        belief = _conclude(self.inference, network, trials, task, data, task.valid)
        _check_converged(belief, data)
        seen = Seen.of(data, self.start.seen if self.start else None)
        return replace(belief, history=trainer.history(), seen=seen)

    def resuming(self, earlier: NetworkBelief, data: Labelled) -> Self:
        """Go on from an earlier fit, unless the data are now on quite another scale."""
        old, new = earlier.process.network.scalings, self.scalings(data)
        alike = earlier.seen is not None and old.x.resembles(new.x) and old.y.resembles(new.y)
        return replace(self, start=earlier) if alike else self

    def eligible(self, data: Labelled) -> np.ndarray:
        """Return a mask of the rows to hold out from: the new ones, if there are enough."""
        new = self._new_rows(data)
        enough = self.start is None or len(np.unique(row_keys(data.X[new]))) >= _FEWEST_NEW_ROWS
        return new if enough else np.ones_like(new)

    def goes_on(self, data: Labelled, folds: list[np.ndarray]) -> bool:
        """Say whether the last fold's network can become the final one.

        A warm network cannot be judged on rows that it has seen. Fresh networks then stand in.
        """
        return bool(folds) and bool(self._new_rows(data)[np.any(folds, axis=0)].all())

    def _new_rows(self, data: Labelled) -> np.ndarray:
        seen = self.start.seen if self.start else None
        return np.ones(len(data.y), dtype=bool) if seen is None else seen.new(data)

    def _scalings(self, data: Labelled) -> Scalings:
        if self.start is not None:
            return self.start.process.network.scalings
        return self.scalings(data)

    def _train_folds(
        self, task: Task, scalings: Scalings, warm: bool, stretches: list[Progress]
    ) -> tuple[Trainer | None, list[Trial]]:
        """Return the last fold's trainer, and every fold's trial."""
        trainer, trials = None, list[Trial]()
        for number, (fold, progress) in enumerate(zip(task.folds, stretches, strict=True), 1):
            train, held = task.data.take(~fold), task.data.take(fold)
            # Counting down gives the last network the same seed however many folds there are.
            trainer = self._new_trainer(task, scalings, warm, len(task.folds) - number)
            snapshot = partial(self._snapshot, task, scalings, trainer, trials[:], train, held)
            trainer.cycle(train, held, _FIRST_CYCLE, progress, snapshot)
            network = self.inference.scaled(trainer.module, scalings, task)
            trials.append(self.inference.trial(network, train, held))
        return trainer, trials

    def _new_trainer(self, task: Task, scalings: Scalings, warm: bool, number: int) -> Trainer:
        """Start a network. One that cannot serve fails here, before any training."""
        device, probe = self.inference.device, scalings.x.apply(probe_rows(task.data.X))
        reseed(task.seed + number, device)
        weights = self.start.process.network.kernel.module if self.start and warm else None
        setting = Setting(len(task.data.y), probe, scalings, device, self.inference.calling)
        trainer = self.trainer(setting, weights)
        module = self.inference.scaled(trainer.module, scalings, task).kernel.module
        standardised = scalings.y.mean.any() or (scalings.y.scale != 1).any()
        if standardised and bounds_output(module, self.inference.calling, probe):
            raise ValueError(
                "The module ends in a bounded activation, so it cannot reach standardised "
                "targets. Remove it, or set scale_targets=False."
            )
        return trainer

    def _snapshot(
        self,
        task: Task,
        scalings: Scalings,
        trainer: Trainer,
        trials: list[Trial],
        train: Labelled,
        held: Labelled | None,
    ) -> Any:
        """Return the estimator as it would be if training ended now."""
        network = self.inference.scaled(trainer.module, scalings, task)
        some = train.take(thinned(len(train.y), _SNAPSHOT_ROWS))
        return task.present(_conclude(self.inference, network, trials, task, some, held))


@dataclass(frozen=True)
class TrainedNetwork:
    """A network that is trained already. Its inputs and outputs are not scaled.

    `check` is given a few rows of a plain array, and may refuse the network.
    """

    module: nn.Module
    inference: Inference
    check: Callable[[Tensor], None] | None = None

    def fit(self, task: Task) -> NetworkBelief:
        """Condition the network's kernel on the rows, and calibrate it."""
        data = task.data
        scalings = Scalings(Scaling.identity(data.X), Scaling.identity(data.y))
        network = self.inference.scaled(self.module, scalings, task)
        if self.check is not None and not is_records(data.X):
            self.check(network.kernel.tensor(probe_rows(data.X)))
        trials = [self.inference.trial(network, data.take(~f), data.take(f)) for f in task.folds]
        return _conclude(self.inference, network, trials, task, data, task.valid)


def _conclude(
    inference: Inference,
    network: ScaledNetwork,
    trials: list[Trial],
    task: Task,
    train: Labelled,
    held: Labelled | None,
) -> NetworkBelief:
    """Return the belief of a network that has trained on `train`, and not on `held`."""
    if held is not None:
        trials = [*trials, inference.trial(network, train, held)]
        return inference.belief(trials[-1].process, [trial.errors for trial in trials], train)
    if not trials:
        return inference.belief(inference.conditioned(network, train), [], train)
    process = inference.conditioned(network, train, like=trials[-1].process)
    return inference.belief(process, [_revised(trials, process, task)], train, task.independence)


def _revised(trials: list[Trial], final: NetworkProcess, task: Task) -> HeldOut:
    """Return the folds' errors, corrected for what the last cycle of training has changed."""
    errors = HeldOut.joined([trial.errors for trial in trials])
    train = task.data.take(np.flatnonzero(~task.folds[-1])[thinned((~task.folds[-1]).sum(), 2000)])
    before, now = (
        mean_squares(train.y - process.mean(train.X), train.weights)
        for process in (trials[-1].process, final)
    )
    # The unseen error falls with the training error, except for the share that is overfitting.
    overfitting = np.maximum(1 - before / (errors.rmse**2 + 1e-300), 0) ** 2
    ratio = overfitting + (1 - overfitting) * np.minimum(now / (before + 1e-300), 1)
    ratio = np.nan_to_num(ratio, nan=1)  # These rows may all lack a target.
    seen = HeldOut.joined([HeldOut.of(held, final.moments(held.X)) for held in task.held])
    # Each fold's noise model has its own level, and the calibration is for the final one's.
    level = np.median(seen.noise, axis=0) / np.median(errors.noise, axis=0)
    # The final network has seen the held-out rows, so on new rows it will do no better. One far
    # row can hide that from the RMSE, but not from the median.
    worse = np.fmax(seen.rmse / (errors.rmse + 1e-300), _typical(seen) / _typical(errors))
    factor = np.where(worse > 1, worse, np.sqrt(ratio))
    return errors._replace(residuals=factor * errors.residuals, noise=level * errors.noise)


def _typical(errors: HeldOut) -> np.ndarray:
    """Return each target's median error, or a trace of its RMSE if most are exactly 0."""
    median = np.ma.median(np.ma.masked_invalid(np.abs(errors.residuals)), axis=0).filled(0)
    return np.asarray(median + 0.01 * errors.rmse + 1e-300)


def _check_converged(belief: NetworkBelief, data: Labelled) -> None:
    """Refuse a network whose weights blew up without the loss reaching infinity."""
    X, y, *_ = data.take(thinned(len(data.y), 1000))
    errors = np.abs(belief.mean(X) - y) / Scaling.of(data.y).scale
    error = np.median(np.where(np.isnan(y), 0, errors), axis=0).max()
    if not error < 10:
        raise ValueError(
            f"Training diverged: the typical error is {error:.3g} times the spread of y. "
            "Lower the learning rate."
        )
