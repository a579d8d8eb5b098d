"""The networks that an estimator can train. Each builds a new one for a `Setting`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from torch import nn

from sknngp.nn.bayesian import GaussianNetwork, MeanFieldLinear
from sknngp.nn.mlp import AutoDropout, trunk
from sknngp.nn.modules import copied
from sknngp.nn.trainers import Setting


@dataclass(frozen=True)
class Layers:
    """The hidden layers of a built-in network."""

    sizes: Sequence[int]
    activation: str
    embedding: bool

    def with_dropout(self, rate: float | Literal["auto"], setting: Setting) -> nn.Module:
        """Return the layers, each followed by dropout, and a linear output."""
        layer = (
            partial(AutoDropout, setting.n_rows) if rate == "auto" else partial(nn.Dropout, rate)
        )
        return self._trunk(setting, dropout=layer).append(
            nn.Linear(self.sizes[-1], setting.n_targets)
        )

    def with_bayesian_heads(self, setting: Setting) -> nn.Module:
        """Return the layers under mean-field heads for the mean and the noise."""
        return GaussianNetwork(self._trunk(setting), self.sizes[-1], setting.n_targets)

    def fully_bayesian(self, setting: Setting) -> nn.Module:
        """Return the same with mean-field hidden layers too."""
        layers = self._trunk(setting, linear=MeanFieldLinear)
        return GaussianNetwork(layers, self.sizes[-1], setting.n_targets)

    def _trunk(self, setting: Setting, **options: Any) -> nn.Sequential:
        if (n_axes := len(setting.input_shape)) != 1:
            raise ValueError(
                f"The built-in network takes a table, but X has {n_axes + 1} dimensions. "
                "Flatten its rows, or pass a module of your own."
            )
        return trunk(setting.input_shape[0], self.sizes, self.activation, self.embedding, **options)


def own_module(source: nn.Module | Callable[[], Any], setting: Setting | None = None) -> nn.Module:
    """Return a copy of the user's module, or what their class or function builds."""
    if isinstance(source, nn.Module):
        module = copied(source)
        frozen = not any(parameter.requires_grad for parameter in module.parameters())
        return module.requires_grad_(True) if frozen else module
    if not isinstance(module := source(), nn.Module):
        raise ValueError(f"module() must return a torch.nn.Module; got {module!r}.")
    return module
