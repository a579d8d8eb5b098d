"""What a rule is, and the scorers that several rules use."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from sknngp.data.rows import mix, slices
from sknngp.gp import Posterior
from sknngp.selection.blocks import Scored, Scorer
from sknngp.selection.problem import Problem, needs_float64
from sknngp.selection.sources import Source
from sknngp.selection.unwrap import copy_keys


class Rule(ABC):
    """A way to choose rows. Unless `select` is overridden, it takes the top scores."""

    needs_variance = True
    weighs_cost = False
    """Whether `select` divides each row's gain by its cost in the pool."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.pool = problem, problem.pool

    @property
    def unit(self) -> float:
        """The factor that takes scores to the units that the user sees."""
        return self.problem.source.unit

    @abstractmethod
    def utility(self, picked: np.ndarray | None = None) -> Scorer:
        """Return the scorer for the next pick, after the rows with the inputs `picked`."""

    def select(self, size: int) -> Scored:
        """Return `size` picks in order, or fewer if only copies are left."""
        return self.pool.top(self.utility(), size, self.problem.anchor_keys)

    def given(self, picked: np.ndarray | None) -> Posterior:
        """Return the posterior with the picked rows among the anchors."""
        posterior = self.problem.posterior
        return posterior if picked is None else posterior.condition(self.problem.features(picked))

    def candidates(self, size: int, picks: list[Scored]) -> Scored:
        """Return the best rows that are copies of neither an anchor nor a pick."""
        return self.pool.best(size, self.taken(picks))

    def taken(self, picks: list[Scored]) -> np.ndarray:
        """Return the keys of the anchors and the picks."""
        return np.concatenate([self.problem.anchor_keys, *(pick.keys for pick in picks)])


def joined(picks: list[Scored]) -> Scored:
    """Return several runs of picks as one."""
    empty = Scored(np.empty(0, np.intp), np.empty(0, np.uint64), np.empty(0))
    return Scored(*map(np.concatenate, zip(empty, *picks, strict=True)))


@dataclass(frozen=True)
class FeatureScorer:
    """Scores rows by a function of their features."""

    source: Source
    function: Callable[[Tensor], Tensor]
    precise: bool = False

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        chunks = self.source.features(inputs, self.precise)
        scores = torch.cat([self.function(features) for _, features in chunks])
        return require_finite(scores).double().cpu().numpy()


def require_finite(values: Tensor) -> Tensor:
    """Return the values, unless some are NaN or infinite."""
    if not values.sum().isfinite():
        raise ValueError("The model overflows on the pool: rows lie too far from its data.")
    return values


def squared_norm(features: Tensor) -> Tensor:
    """Return ‖φ‖² for each row."""
    return torch.linalg.vector_norm(features, dim=1).square()


def variance_scorer(problem: Problem, posterior: Posterior) -> Scorer:
    """Return the scorer that gives the posterior variance, ‖Wᵀφ‖²."""
    source, precise = problem.source, problem.precise or needs_float64(posterior)
    root = posterior.root if precise else posterior.root.to(source.dtype)
    # W is triangular, so a product by blocks of columns skips most of its zeros.
    columns = [root[: part.stop, part].contiguous() for part in slices(len(root), 96)]
    return FeatureScorer(source, partial(_variance, columns), precise)


def _variance(columns: list[Tensor], features: Tensor) -> Tensor:
    parts = [squared_norm(features[:, : len(block)] @ block) for block in columns]
    return torch.stack(parts).sum(dim=0)


def zeros(inputs: np.ndarray) -> np.ndarray:
    """Score rows alike, where all of them will be candidates anyway."""
    return np.zeros(len(inputs))


def uniform(seed: int, inputs: np.ndarray) -> np.ndarray:
    """Return a random number in (0, 1) per row, the same wherever the row stands."""
    bits = mix(copy_keys(inputs) ^ mix(np.array([seed], dtype=np.uint64)))
    return ((bits >> 12) + 0.5) / 2**52
