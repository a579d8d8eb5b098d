"""The order of training and calibration that wastes no label and trusts no seen row."""

import warnings
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import nn
from tqdm.auto import tqdm

from sknngp.data.checks import Labelled
from sknngp.data.folds import FEWEST_NEW_ROWS, Seen, folds
from sknngp.estimators.assessor import Assessor
from sknngp.nn.seeding import reseed
from sknngp.nn.trainers import Examples, Setting, Trainer

if TYPE_CHECKING:
    from sknngp.estimators.base import BaseRegressor

# The share of the steps spent before the held-out rows join.
_FIRST_SHARE = 0.6


class Fit:
    """One call of ``fit``. It decides which networks train on which rows."""

    def __init__(
        self,
        model: "BaseRegressor",
        data: Labelled,
        valid: Labelled | None,
        device: torch.device,
        seed: int,
    ) -> None:
        self.model, self.data, self.valid, self.device, self.seed = model, data, valid, device, seed
        self.assessor = Assessor(model, data, device, seed)

    def train(self, start: nn.Module | None, seen: Seen | None) -> None:
        """Train a network, from the weights of `start`, which has trained on `seen`."""
        model, data, assessor = self.model, self.data, self.assessor
        held_out, warm_folds = self._plan(seen)
        if start is not None and model._corrects_mean and model._process.correction:
            assessor.shares = model._process.correction.shares
        with tqdm(desc="Training", unit="step", disable=not model.verbose) as bar:
            scaling = model._y_scaling
            setting = Setting(len(data.y), scaling.mean, scaling.scale, self.device, bar)
            continues = bool(held_out) and (start is None or warm_folds)
            rounds = len(held_out) * _FIRST_SHARE + (1 - _FIRST_SHARE if continues else 1)

            def begin(weights: nn.Module | None, number: int) -> Trainer:
                reseed(self.seed + number, self.device)
                trainer = model._trainer(weights, setting)
                assessor.kernel(trainer.module)  # A module that cannot serve fails before training.
                bar.total = round(rounds * trainer.budget)
                return trainer

            held = self.valid
            for number, mask in reversed(list(enumerate(held_out))):
                train, held = data.take(~mask), data.take(mask)
                trainer = begin(start if warm_folds else None, number)
                trainer.on_snapshot(partial(assessor.snapshot, trainer, train, held))
                trainer.cycle(self._examples(train), self._examples(held), _FIRST_SHARE)
                assessor.observe(trainer.module, train, held)
            if not continues:
                trainer = begin(start, 0)
            trainer.on_snapshot(partial(assessor.snapshot, trainer, data, self.valid))
            watched = None if held is None else self._examples(held)
            last_cycle = trainer.finish if held_out else trainer.cycle
            last_cycle(self._examples(data), watched, 1 - _FIRST_SHARE if continues else 1.0)
            bar.total = bar.n
        if continues and held:
            assessor.revise(trainer.module, train, held)
        assessor.conclude(model, trainer.module, data, self.valid)
        assessor.check_converged()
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
                self.assessor.observe(module, self.data.take(~mask), self.data.take(mask))
        self.assessor.conclude(self.model, module, self.data, self.valid)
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
