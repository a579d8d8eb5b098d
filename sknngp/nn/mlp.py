"""The built-in network for tables."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import softshrink

ACTIVATIONS = {"silu": nn.SiLU, "relu": nn.ReLU, "leaky_relu": nn.LeakyReLU, "tanh": nn.Tanh}

_WAVES_PER_COLUMN = 6
_MOST_WAVES = 256
_CYCLES_PER_DEVIATION = 0.2
_LINEAR_RANGE = 3.0
_WAVE_PENALTY = 0.3
_GATE_PENALTY = 0.05
# Most of the first layer's inputs are waves, which start at zero. Its weights make up for them.
_FIRST_LAYER_GAIN = 2.5


class AutoDropout(nn.Dropout):
    """Dropout whose rate falls as the labels grow, to zero at 1,000. Training may scale it."""

    def __init__(self, n_rows: int) -> None:
        self.base_rate = min(max(35 / n_rows - 0.035, 0.0), 0.3)
        super().__init__(self.base_rate)


def tame(x: Tensor) -> Tensor:
    """Pull in the tails. Unlike a clip it is unbounded, so the variance keeps growing."""
    return _LINEAR_RANGE * torch.asinh(x / _LINEAR_RANGE)


class Embedding(nn.Module):
    """Each standardised column with its tails tamed, and a few learned sine waves of it.

    The waves start with no amplitude and pay an L1 penalty, so a column gets them only
    where the target is rough. A gate per column, penalised likewise, mutes useless ones.
    """

    def __init__(self, n_columns: int) -> None:
        super().__init__()
        shape = (min(_WAVES_PER_COLUMN, _MOST_WAVES // n_columns), n_columns)
        self.gate = nn.Parameter(torch.ones(n_columns))
        self.frequency = nn.Parameter(torch.randn(shape) * 2 * math.pi * _CYCLES_PER_DEVIATION)
        self.phase = nn.Parameter(torch.rand(shape) * 2 * math.pi)
        self.amplitude = nn.Parameter(torch.zeros(shape))
        self.width = (shape[0] + 1) * n_columns

    def forward(self, x: Tensor) -> Tensor:
        x = tame(x[:, None])
        waves = torch.sin(torch.addcmul(self.phase, x, self.frequency)) * self.amplitude
        return (torch.cat([x, waves], dim=1) * self.gate).flatten(1)

    def shrink(self, learning_rate: float) -> None:
        """Take the proximal step of the L1 penalties."""
        self.amplitude.data = softshrink(self.amplitude.data, _WAVE_PENALTY * learning_rate)
        self.gate.data = softshrink(self.gate.data, _GATE_PENALTY * learning_rate)


def trunk(
    n_columns: int,
    sizes: Sequence[int],
    activation: str,
    embedding: bool,
    dropout: Callable[[], nn.Module] | None = None,
    linear: Callable[[int, int], nn.Module] = nn.Linear,
) -> nn.Sequential:
    """Return the hidden layers, each followed by a dropout layer unless `dropout` is None."""
    layers = nn.Sequential()
    if embedding:
        layers.append(first := Embedding(n_columns))
        n_columns = first.width
    for n_in, n_out in pairwise([n_columns, *sizes]):
        layers.append(linear(n_in, n_out)).append(ACTIVATIONS[activation]())
        if dropout is not None:
            layers.append(dropout())
    if embedding and isinstance(layers[1], nn.Linear):
        layers[1].weight.data *= _FIRST_LAYER_GAIN
    return layers
