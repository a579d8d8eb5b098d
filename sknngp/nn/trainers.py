"""Training one network in cycles: by a `Recipe`, or by the user's own skorch net."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from skorch import NeuralNet
from skorch.callbacks import LRScheduler
from skorch.dataset import Dataset
from torch import nn
from torch.utils.data import DataLoader, WeightedRandomSampler

from sknngp._progress import Progress
from sknngp._threads import one_torch_thread
from sknngp.data.labelled import Labelled
from sknngp.data.rows import is_records
from sknngp.data.scaling import Scalings
from sknngp.nn.callbacks import CountSteps, FollowNoise, Penalties, Schedule, StopAfterWarnings
from sknngp.nn.calling import Calling, arguments
from sknngp.nn.epochs import Unpickled, run_epochs
from sknngp.nn.modules import as_inputs, dtype_of, frozen, with_sizes
from sknngp.nn.net import StepNet
from sknngp.nn.own_net import Examples, cloned, splits_itself
from sknngp.nn.recipe import Recipe

# With fewer parameters times rows in a step on a table, threads cost more time than they save.
_WORK_FOR_THREADS = 1e7


@dataclass(frozen=True)
class Setting:
    """What all the networks of one fit share. `probe` holds a few scaled rows."""

    n_rows: int
    probe: np.ndarray
    scalings: Scalings
    device: torch.device
    calling: Calling

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one scaled row."""
        return self.probe.shape[1:]

    @property
    def n_targets(self) -> int:
        """The number of outputs that the network needs."""
        return len(self.scalings.y.scale)


class Trainer(ABC):
    """One network in training. `budget` is the number of steps in a whole run."""

    net: NeuralNet
    counter: CountSteps
    budget: int
    batch_size: int

    def cycle(
        self,
        train: Labelled,
        valid: Labelled | None,
        share: float,
        progress: Progress,
        snapshot: Callable[[], Any],
        unseen: bool = True,
    ) -> None:
        """Spend `share` of the budget. `unseen` says that `valid` is no part of `train`.

        `snapshot` gives callbacks the estimator in its present state.
        """
        self.net.snapshot = Unpickled(snapshot)
        self.counter.follow(progress, share * self.budget)
        size = sum(parameter.numel() for parameter in self.module.parameters())
        small = train.X.ndim == 2 and size * self.batch_size < _WORK_FOR_THREADS
        with one_torch_thread() if small else nullcontext():
            self._train(train, valid, share, unseen)

    @abstractmethod
    def _train(self, train: Labelled, valid: Labelled | None, share: float, unseen: bool) -> None:
        """Run one cycle."""

    @property
    def module(self) -> nn.Module:
        """The network being trained."""
        return self.net.module_

    def history(self) -> list[dict[str, Any]]:
        """Return skorch's record of each epoch."""
        return [{k: v for k, v in row.items() if k != "batches"} for row in self.net.history]


class RecipeTrainer(Trainer):
    """Trains the network that `build` returns with AdamW, from the weights of `start` if given."""

    def __init__(
        self,
        build: Callable[[Setting], nn.Module],
        objective: nn.Module,
        recipe: Recipe,
        setting: Setting,
        start: nn.Module | None,
    ) -> None:
        module, n_rows = _ready(build(setting), setting, start), setting.n_rows
        self.budget, self.recipe, self.setting = recipe.steps(n_rows), recipe, setting
        self.counter, self.planned = CountSteps(), 0
        decay, self.batch_size = recipe.decay(n_rows), recipe.rows_per_batch(n_rows)
        theirs = self.theirs = recipe.callbacks if isinstance(recipe.callbacks, list) else []
        follow = FollowNoise(decay if recipe.weight_decay == "auto" else None)
        ours = [Penalties(recipe.l2), self.counter, follow]
        if recipe.early_stopping:
            ours.append(StopAfterWarnings(recipe))
        if not any(isinstance(c[1] if isinstance(c, tuple) else c, LRScheduler) for c in theirs):
            ours.append(Schedule(recipe))
        self.net = StepNet(
            module.train(),
            criterion=objective,
            optimizer=partial(_adamw, module, decay),
            lr=recipe.peak_rate,
            batch_size=self.batch_size,
            max_epochs=-(-self.budget // -(-n_rows // self.batch_size)),
            callbacks=ours + theirs,
            callbacks__print_log=None,
            verbose=0,
            device=setting.device,
        ).initialize()
        self.net.calling = setting.calling
        self.net.y_mean = torch.tensor(setting.scalings.y.mean, device=setting.device)
        self.net.y_scale = torch.tensor(setting.scalings.y.scale, device=setting.device)

    def _train(self, train: Labelled, valid: Labelled | None, share: float, unseen: bool) -> None:
        watched = self._dataset(valid)
        self.net.unseen = watched if unseen else None
        if not unseen and self.planned:
            # No unseen rows are left to stop on, so follow the length of the earlier cycle.
            share *= self.counter.steps / self.planned
        self.planned = self.net.steps_left = max(1, round(share * self.budget))
        self.net.n_rows = len(train.y)
        self.net.has_gaps = not all(data.measured.all() for data in (train, valid) if data)
        watched = watched if self.theirs else None
        run_epochs(self.net, self._dataset(train), watched, epochs=self.planned)

    def _dataset(self, data: Labelled | None) -> Dataset | None:
        if data is None:
            return None
        device, dtype = self.net.device, dtype_of(self.module)
        x: Any = as_inputs(self.setting.scalings.x.apply(data.X), self.module)
        if data.weight is not None:
            x = {"x": x, "weight": torch.as_tensor(data.loss_weights, dtype=dtype, device=device)}
        return Dataset(x, torch.as_tensor(data.y, device=device))


class SkorchTrainer(Trainer):
    """Trains a clone of the user's net, with its own optimiser, loss, epochs and callbacks."""

    def __init__(self, net: NeuralNet, setting: Setting, start: nn.Module | None) -> None:
        self.setting, self.counter = setting, CountSteps()
        self.net, self.own_split = cloned(net), splits_itself(net)
        self.split = self.net.train_split
        self.net.device, self.net.verbose = setting.device, 0
        self.net.initialize().callbacks_.append(("count_steps", self.counter))
        _ready(self.module, setting, start)
        self.batch_size = setting.n_rows if self.net.batch_size == -1 else self.net.batch_size
        self.budget = self.net.max_epochs * -(-setting.n_rows // self.batch_size)

    def _train(self, train: Labelled, valid: Labelled | None, share: float, unseen: bool) -> None:
        if self.own_split and self.split is None:
            valid = None
        elif self.own_split:
            train, valid = (train.take(part.indices) for part in self.split(range(len(train.y))))
        # A sampler that replaces, or not, shuffles sorted data and applies the weights.
        self.net.iterator_train__shuffle = False
        self.net.iterator_train__sampler = WeightedRandomSampler(
            train.loss_weights.tolist(), len(train.y), replacement=train.weight is not None
        )
        watched = None if valid is None else self._dataset(valid, "iterator_valid")
        epochs = max(1, round(share * self.net.max_epochs))
        run_epochs(self.net, self._dataset(train, "iterator_train"), watched, epochs)

    def _dataset(self, data: Labelled, iterator: str) -> Dataset | Examples:
        if not data.measured.all():
            raise ValueError("y contains NaN, which a skorch net's own loss cannot leave out.")
        scalings, calling, module = self.setting.scalings, self.setting.calling, frozen(self.module)
        x = as_inputs(scalings.x.apply(data.X), module)
        # A loss between shapes (n,) and (n, 1) would broadcast to every pair of rows.
        given = arguments(module, calling.batch(module, x[[0, 0]]))
        shape = calling.picked(calling.result(module, given)).shape[1:]
        y = torch.as_tensor(scalings.y.apply(data.y)).to(dtype_of(module)).reshape(len(x), *shape)
        if not is_records(x):
            return Dataset(x, y)
        examples = Examples(x, y, calling, self.module)
        setattr(self.net, iterator, DataLoader)
        setattr(self.net, f"{iterator}__collate_fn", examples.collate)
        return examples


def _ready(module: nn.Module, setting: Setting, start: nn.Module | None) -> nn.Module:
    with_sizes(module, setting.calling, setting.probe)
    if start is not None:
        try:
            module.load_state_dict(start.state_dict())
        except RuntimeError as error:
            raise ValueError("warm_start needs the same network as the last fit.") from error
    return module


def _adamw(module: nn.Module, weight_decay: float, _: Any, lr: float) -> torch.optim.AdamW:
    """Return the optimiser. Its first group holds the weight matrices, which alone decay."""
    weights: list[nn.Parameter] = []
    others: list[nn.Parameter] = []
    for name, parameter in module.named_parameters():
        decays = "weight" in name.rpartition(".")[2] and parameter.ndim > 1
        (weights if decays else others).append(parameter)
    groups: list[dict[str, Any]] = [{"params": weights}, {"params": others, "weight_decay": 0.0}]
    for layer in module.modules():
        if isinstance(layer, nn.Embedding | nn.EmbeddingBag):  # AdamW takes dense gradients only.
            layer.sparse = False
    fused = not any(parameter.is_complex() for parameter in module.parameters())
    return torch.optim.AdamW(groups, lr, (0.9, 0.95), weight_decay=weight_decay, fused=fused)
