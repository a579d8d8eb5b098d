"""Scaling the data for a user's module without breaking what it ties together."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from sknngp.data.labelled import MOST_SEPARATE_TARGETS, Labelled
from sknngp.data.rows import thinned
from sknngp.data.scaling import Scaling, Scalings
from sknngp.nn.calling import Calling
from sknngp.nn.derivatives import InnerGradients
from sknngp.nn.modules import as_inputs, frozen, with_sizes
from sknngp.nn.seeding import seeded_training

_ROWS = 2 * MOST_SEPARATE_TARGETS
# A combination of the outputs is constant if it varies by this share of the most varied one. The
# labels bear it out if in them it varies by this share of what it would if they were unrelated.
_CONSTANT, _BORNE_OUT = 1e-5, 0.3


@dataclass(frozen=True)
class TiedScalings:
    """Changes the `usual` scalings where a module from `build` has outputs that are tied.

    With `own_loss` the loss may read more from the batch than the labels that we scale.
    """

    usual: Callable[[Labelled], Scalings]
    build: Callable[[], nn.Module]
    calling: Calling
    own_loss: bool

    def __call__(self, data: Labelled) -> Scalings:
        usual, some = self.usual(data), data.take(thinned(len(data.y), _ROWS))
        raw = Scalings(Scaling.identity(data.X), Scaling.identity(data.y))
        with seeded_training(0, torch.device("cpu")):
            module = frozen(with_sizes(self.build(), self.calling, raw.x.apply(some.X)))
            output, differentiates = self._output(module, raw.x.apply(some.X), 1)
            if self.own_loss and (differentiates or data.X.ndim == 1):
                return raw
            if output.shape != some.y.shape:
                return usual
            if differentiates:
                doubled = self._output(module, raw.x.apply(some.X), 2)[0]
                derived = ~np.isclose(output, doubled, atol=0, equal_nan=True).all(axis=0)
                return Scalings(raw.x, _shared(usual.y, np.where(derived, 0, usual.y.mean)))
            if not 1 < output.shape[1] <= len(output) // 2:
                return usual
            output = self._output(module, usual.x.apply(some.X), 1)[0]
        return usual._replace(y=_keeping_relations(usual.y, output, some.y))

    def _output(self, module: nn.Module, X: np.ndarray, factor: float) -> tuple[np.ndarray, bool]:
        with InnerGradients(factor) as inner:
            output = self.calling(module, as_inputs(X, module))
        return output.detach().double().numpy(), inner.seen


def _shared(usual: Scaling, mean: np.ndarray) -> Scaling:
    """Return one scale for all the targets."""
    return Scaling(mean, np.full_like(usual.scale, np.sqrt(np.mean(usual.scale**2))))


def _keeping_relations(usual: Scaling, output: np.ndarray, y: np.ndarray) -> Scaling:
    """Keep any linear relation that the outputs have by construction, such as a sum of parts."""
    y = y[~np.isnan(y).any(axis=1)]
    if len(y) < 2 or not np.isfinite(output).all():
        return usual
    _, sizes, axes = np.linalg.svd(output - output.mean(axis=0), full_matrices=False)
    ties = axes[sizes < _CONSTANT * sizes[0]]
    if not len(ties) or np.sum((y @ ties.T).var(axis=0)) > _BORNE_OUT**2 * np.sum(
        ties**2 @ y.var(axis=0)
    ):
        return usual
    # The outputs' own centre goes to the labels', once that has been made to keep the relations.
    centre, scale = output.mean(axis=0), _shared(usual, usual.mean).scale
    return Scaling(usual.mean + (centre - usual.mean) @ ties.T @ ties - scale * centre, scale)
