"""The regressors that can wrap a network of the user's."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np
from skorch import NeuralNet
from torch import nn

from sknngp.data.labelled import Labelled
from sknngp.data.scaling import Scaling, TableScaling
from sknngp.estimators.base import BaseRegressor
from sknngp.models.network import Network, TrainedNetwork
from sknngp.models.network_belief import Inference
from sknngp.models.stack import Stack
from sknngp.nn.architectures import own_module
from sknngp.nn.losses import SquaredError
from sknngp.nn.modules import check_usable
from sknngp.nn.recipe import Recipe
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

    prefit: bool = False
    scale_inputs: bool = True
    scale_targets: bool = True
    heteroscedastic: bool = True

    _parameter_constraints: ClassVar[dict] = BaseRegressor._parameter_constraints | {
        "module": [callable, NeuralNet, None],
        "prefit": ["boolean"],
        "scale_inputs": ["boolean"],
        "scale_targets": ["boolean"],
        "heteroscedastic": ["boolean"],
    }

    def __sklearn_clone__(self) -> Self:
        twin = super().__sklearn_clone__()
        if self.prefit:  # Cloning a skorch net throws away its training.
            twin.module = self.module
        return twin

    def _squared_error_network(
        self, inference: Inference, dropout: float | Literal["auto"]
    ) -> Network | TrainedNetwork:
        """Return the user's network, or else the built-in one with this dropout."""
        if isinstance(self.module, nn.Module):
            check_usable(self.module)
        if self.prefit:
            return TrainedNetwork(_trained(self.module), inference)
        if isinstance(self.module, NeuralNet):
            return self._scaled_network(partial(SkorchTrainer, self.module), inference)
        if self._built_in:
            build = partial(self._layers().with_dropout, dropout)
        else:
            build = partial(own_module, self.module)
        recipe = Recipe.of(self, _DEFAULT_NETWORK_RATE) if self._default else Recipe.of(self)
        return self._scaled_network(
            partial(RecipeTrainer, build, SquaredError(), recipe), inference
        )

    def _scaled_network(self, trainer: Callable, inference: Inference) -> Network:
        standardise = TableScaling.of if self._default else Scaling.of
        return Network(
            trainer,
            inference,
            scale_inputs=standardise if self.scale_inputs else Scaling.identity,
            scale_targets=Scaling.of if self.scale_targets else Scaling.identity,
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
