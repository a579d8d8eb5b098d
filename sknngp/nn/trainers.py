"""Training one network in cycles: by a `Recipe`, or by the user's own skorch net."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.base import clone
from skorch import NeuralNet
from skorch.callbacks import LRScheduler
from skorch.dataset import Dataset
from torch import nn
from torch.utils.data import WeightedRandomSampler
from tqdm.auto import tqdm

from sknngp.nn.adamw import AdamW
from sknngp.nn.callbacks import FollowNoise, Penalties, Progress, Schedule, StopAfterWarnings
from sknngp.nn.modules import dtype_of
from sknngp.nn.net import StepNet, run_epochs
from sknngp.nn.recipe import Recipe


class Examples(NamedTuple):
    """Inputs as the network takes them, targets in their own units, and optional weights."""

    x: np.ndarray
    y: np.ndarray
    weight: np.ndarray | None


@dataclass(frozen=True)
class Setting:
    """What all the networks of one fit share."""

    n_rows: int
    y_mean: np.ndarray
    y_scale: np.ndarray
    device: torch.device
    bar: tqdm


class Trainer(ABC):
    """One network in training. `budget` is the number of steps in a whole run."""

    net: NeuralNet
    progress: Progress
    budget: int

    @abstractmethod
    def cycle(self, train: Examples, valid: Examples | None, share: float) -> None:
        """Spend `share` of the budget."""

    def finish(self, train: Examples, held: Examples | None, share: float) -> None:
        """Run a last cycle, on rows that include those held out so far."""
        self.cycle(train, held, share)

    def on_snapshot(self, snapshot: Callable[[], Any]) -> None:
        """Say how callbacks get the estimator in its present state."""
        self.net.snapshot = snapshot

    @property
    def module(self) -> nn.Module:
        """The network being trained."""
        return self.net.module_

    def history(self) -> list[dict[str, Any]]:
        """Return skorch's record of each epoch."""
        return [{k: v for k, v in row.items() if k != "batches"} for row in self.net.history]


class RecipeTrainer(Trainer):
    """Trains `module` in place with AdamW."""

    def __init__(
        self, module: nn.Module, objective: nn.Module, recipe: Recipe, setting: Setting
    ) -> None:
        self.budget, self.recipe = recipe._steps(setting.n_rows), recipe
        decay = recipe._weight_decay(setting.n_rows)
        self.progress = Progress(setting.bar)
        theirs = list(recipe.callbacks or [])
        follow = FollowNoise(decay if recipe.weight_decay == "auto" else None)
        ours = [Penalties(recipe.l2), self.progress, follow]
        if recipe.early_stopping:
            ours.append(StopAfterWarnings(recipe))
        if not any(isinstance(c[1] if isinstance(c, tuple) else c, LRScheduler) for c in theirs):
            ours.append(Schedule(recipe))
        self.net = StepNet(
            module.train(),
            criterion=objective,
            optimizer=lambda _, lr: AdamW(module, lr, decay),
            lr=recipe._peak_rate,
            batch_size=recipe._batch_size(setting.n_rows),
            max_epochs=-(-self.budget // -(-setting.n_rows // recipe._batch_size(setting.n_rows))),
            callbacks=ours + theirs,
            callbacks__print_log=None,
            verbose=0,
            device=setting.device,
        ).initialize()
        self.net.y_mean = torch.tensor(setting.y_mean, device=setting.device)
        self.net.y_scale = torch.tensor(setting.y_scale, device=setting.device)

    def cycle(self, train: Examples, valid: Examples | None, share: float) -> None:
        self.net.unseen = self._dataset(valid)
        self._run(train, valid, share)

    def finish(self, train: Examples, held: Examples | None, share: float) -> None:
        # No unseen rows are left to stop on, so follow the length of the earlier cycle.
        self.net.unseen = None
        used = self.progress.steps / self.planned if self.progress.steps else 1
        self._run(train, held, share * used)

    def _run(self, train: Examples, valid: Examples | None, share: float) -> None:
        self.planned = self.net.steps_left = max(1, round(share * self.budget))
        self.net.n_rows = len(train.y)
        watched = self._dataset(valid) if self.recipe.callbacks else None
        run_epochs(self.net, self._dataset(train), watched, epochs=self.planned)

    def _dataset(self, examples: Examples | None) -> Dataset | None:
        if examples is None:
            return None
        device, dtype = self.net.device, dtype_of(self.module)
        x: Any = torch.as_tensor(examples.x, dtype=dtype, device=device)
        if examples.weight is not None:
            x = {"x": x, "weight": torch.as_tensor(examples.weight, dtype=dtype, device=device)}
        return Dataset(x, torch.as_tensor(examples.y, device=device))


class SkorchTrainer(Trainer):
    """Trains a clone of the user's net, with its own optimiser, loss, epochs and callbacks.

    `start` is a trained module to go on from.
    """

    def __init__(self, net: NeuralNet, start: nn.Module | None, setting: Setting) -> None:
        self.setting, self.progress = setting, Progress(setting.bar)
        self.net = clone(net)
        self.net.callbacks = [*(self.net.callbacks or []), self.progress]
        self.net.device, self.net.verbose = setting.device, 0
        self.net.initialize()
        if start is not None:
            self.module.load_state_dict(start.state_dict())
        batch_size = setting.n_rows if self.net.batch_size == -1 else self.net.batch_size
        self.budget = self.net.max_epochs * -(-setting.n_rows // batch_size)

    def cycle(self, train: Examples, valid: Examples | None, share: float) -> None:
        # A sampler that replaces, or not, shuffles sorted data and applies the weights.
        weight = np.ones(len(train.y)) if train.weight is None else train.weight
        self.net.iterator_train__shuffle = False
        self.net.iterator_train__sampler = WeightedRandomSampler(
            weight.tolist(), len(weight), replacement=train.weight is not None
        )
        watched = None if valid is None else self._dataset(valid)
        run_epochs(
            self.net, self._dataset(train), watched, max(1, round(share * self.net.max_epochs))
        )

    def _dataset(self, examples: Examples) -> Dataset:
        x = torch.as_tensor(examples.x, dtype=dtype_of(self.module))
        y = torch.as_tensor((examples.y - self.setting.y_mean) / self.setting.y_scale).to(x.dtype)
        # A loss between shapes (n,) and (n, 1) would broadcast to every pair of rows.
        with torch.no_grad():
            output = copy.deepcopy(self.module).eval()(x[[0, 0]].to(self.setting.device))
        return Dataset(x, y.reshape(len(y), *output.shape[1:]))
