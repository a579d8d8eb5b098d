"""The regressors that can wrap a network of the user's."""

import copy
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from skorch import NeuralNet
from torch import nn

from sknngp.data.checks import Labelled
from sknngp.data.folds import Seen
from sknngp.data.scaling import Scaling, TableScaling
from sknngp.estimators.base import BaseRegressor
from sknngp.estimators.fitting import Fit
from sknngp.nn.losses import SquaredError
from sknngp.nn.modules import check_usable
from sknngp.nn.trainers import Setting, SkorchTrainer, Trainer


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

    def _train(self, fit: Fit, start: nn.Module | None, seen: Seen | None) -> None:
        if isinstance(self.module, nn.Module):
            check_usable(self.module)
        if not self.prefit:
            return fit.train(start, seen)
        trained = getattr(self.module, "module_", self.module)
        if not isinstance(trained, nn.Module):
            raise ValueError(
                "prefit=True needs a trained module instance or a fitted skorch net as module; "
                f"got {self.module!r}."
            )
        return fit.adopt(trained)

    def _scalings(self, data: Labelled) -> tuple[Scaling, Scaling]:
        x_scaling, y_scaling = Scaling.identity(), Scaling.identity(data.y.shape[1])
        if self.scale_inputs and not self.prefit:
            default = self._built_in and self.embedding and data.X.ndim == 2
            x_scaling = (TableScaling if default else Scaling).of(data.X)
        if self.scale_targets and not self.prefit:
            y_scaling = Scaling.of(data.y)
        return x_scaling, y_scaling

    def _trainer(self, start: nn.Module | None, setting: Setting) -> Trainer:
        if isinstance(self.module, NeuralNet):
            return SkorchTrainer(self.module, start, setting)
        return super()._trainer(start, setting)

    def _network(self) -> nn.Module:
        if self.module is None:
            return self._built_in_network()
        if isinstance(self.module, nn.Module):
            module = copy.deepcopy(self.module)
            frozen = not any(parameter.requires_grad for parameter in module.parameters())
            return module.requires_grad_(True) if frozen else module
        if not isinstance(module := self.module(), nn.Module):
            raise ValueError(f"module() must return a torch.nn.Module; got {module!r}.")
        return module

    def _objective(self) -> nn.Module:
        return SquaredError()

    @property
    def _built_in(self) -> bool:
        return self.module is None

    @property
    def _auto_rate(self) -> float:
        return 0.025 if self._built_in and self.embedding else super()._auto_rate

    @property
    def _models_noise(self) -> bool:
        return self.heteroscedastic

    @abstractmethod
    def _built_in_network(self) -> nn.Module:
        """Return the network to train when the user gives none."""
