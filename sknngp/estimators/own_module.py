"""The regressors that can wrap a network of the user's."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from sklearn.base import clone
from skorch import NeuralNet
from torch import nn

from sknngp.data.labelled import Labelled
from sknngp.data.scaling import Scaling, Scalings, TableScaling
from sknngp.estimators.base import BaseRegressor
from sknngp.models.network import Network, TrainedNetwork
from sknngp.models.network_belief import Inference
from sknngp.models.stack import Stack
from sknngp.nn.architectures import own_module
from sknngp.nn.calling import Calling
from sknngp.nn.losses import SquaredError
from sknngp.nn.modules import check_usable, copied
from sknngp.nn.own_net import calling_of, check_net, check_predictions, cloned
from sknngp.nn.recipe import Recipe
from sknngp.nn.seeding import seeded_training
from sknngp.nn.ties import TiedScalings
from sknngp.nn.trainers import RecipeTrainer, SkorchTrainer

# The embedding tames the inputs, so the default network bears a higher learning rate than others.
_DEFAULT_NETWORK_RATE = 0.025


@dataclass(repr=False, eq=False)
class _Module:
    """The one parameter that may be given by position."""

    module: Any = None


@dataclass(kw_only=True, repr=False, eq=False)
class ModuleRegressor(BaseRegressor, _Module):
    """A regressor on the built-in network, or on a copy of the user's module or skorch net."""

    collate: Callable[[list[Any]], Any] | None = None
    output: Callable[[Any], Any] | str | int | None = None
    prefit: bool = False
    scale_inputs: bool = True
    scale_targets: bool = True
    heteroscedastic: bool = True

    _parameter_constraints: ClassVar[dict] = BaseRegressor._parameter_constraints | {
        "module": [callable, NeuralNet, None],
        "collate": [callable, None],
        "output": [callable, str, Integral, None],
        "prefit": ["boolean"],
        "scale_inputs": ["boolean"],
        "scale_targets": ["boolean"],
        "heteroscedastic": ["boolean"],
    }

    def __sklearn_clone__(self) -> Self:
        (bare := copy.copy(self)).module = None
        twin = super(ModuleRegressor, bare).__sklearn_clone__()
        if self.prefit:  # It is never changed, and cloning a skorch net throws away its training.
            twin.module = self.module
        elif isinstance(self.module, nn.Module | NeuralNet):
            twin.module = (copied if isinstance(self.module, nn.Module) else cloned)(self.module)
        else:
            twin.module = clone(self.module, safe=False)
        return twin

    def _validate_params(self) -> None:
        super()._validate_params()
        if self._built_in and not (self.collate is None and self.output is None):
            raise ValueError("collate and output are for a module of your own; pass it as module.")

    def _squared_error_network(
        self, inference: Inference, dropout: float | Literal["auto"]
    ) -> Network | TrainedNetwork:
        """Return the user's network, or else the built-in one with this dropout."""
        if self._built_in and not self.prefit:
            build = partial(self._layers().with_dropout, dropout)
            recipe = Recipe.of(self, _DEFAULT_NETWORK_RATE) if self._default else Recipe.of(self)
            return self._scaled_network(
                partial(RecipeTrainer, build, SquaredError(), recipe), inference
            )
        if isinstance(module := self.module, nn.Module):
            check_usable(module, self.prefit)
        inference = replace(inference, calling=Calling(self.collate, self.output))
        if isinstance(module, NeuralNet):
            return self._skorch_network(module, inference)
        if self.prefit:
            return TrainedNetwork(_trained(module), inference)
        trainer = partial(
            RecipeTrainer, build := partial(own_module, module), SquaredError(), Recipe.of(self)
        )
        return Network(
            trainer, inference, TiedScalings(self._scalings, build, inference.calling, False)
        )

    def _skorch_network(self, net: NeuralNet, inference: Inference) -> Network | TrainedNetwork:
        with seeded_training(0, inference.device):
            module = _trained(ready := net if self.prefit else cloned(net).initialize())
        check_net(ready)
        inference = replace(inference, calling=(calling := calling_of(ready, inference.calling)))
        if self.prefit:
            check = partial(check_predictions, net, calling) if self.output is None else None
            return TrainedNetwork(module, inference, check)
        own_loss = type(net).get_loss is not NeuralNet.get_loss
        scalings = TiedScalings(self._scalings, partial(own_module, module), calling, own_loss)
        return Network(partial(SkorchTrainer, net), inference, scalings)

    def _scaled_network(self, trainer: Callable, inference: Inference) -> Network:
        return Network(trainer, inference, self._scalings)

    def _scalings(self, data: Labelled) -> Scalings:
        standardise = TableScaling.of if self._default else Scaling.of
        return Scalings(
            (standardise if self.scale_inputs else Scaling.identity)(data.X),
            (Scaling.of if self.scale_targets else Scaling.identity)(data.y),
        )

    def _folds(
        self, stack: Stack, data: Labelled, groups: np.ndarray, seed: int
    ) -> list[np.ndarray]:
        if self.prefit and self.calibrate:
            warnings.warn(
                "With prefit=True and no X_val, the std is calibrated on X and y. If the network "
                "was trained on those rows it will be too small; pass unseen rows as X_val, y_val.",
                stacklevel=3,
            )
        return super()._folds(stack, data, groups, seed)

    @property
    def _built_in(self) -> bool:
        return self.module is None

    @property
    def _collates(self) -> bool:
        return self.collate is not None

    @property
    def _device(self) -> str | torch.device:
        """A skorch net's own device holds, unless another than the CPU is set here."""
        theirs = self.module.device if isinstance(self.module, NeuralNet) else None
        return theirs or self.device if str(self.device) == "cpu" else self.device

    @property
    def takes_missing_targets(self) -> bool:
        return not isinstance(self.module, NeuralNet)

    @property
    def _default(self) -> bool:
        """Whether the network is the built-in one with its embedding."""
        return self._built_in and self.embedding


def _trained(module: Any) -> nn.Module:
    if not isinstance(trained := getattr(module, "module_", module), nn.Module):
        raise ValueError(
            "prefit=True needs a trained module instance or a fitted skorch net as module; "
            f"got {module!r}."
        )
    return trained
