"""Everything that a rule is given."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from sknngp.gp import Posterior, gram_matrix, relative_jitter
from sknngp.selection.pool import Pool
from sknngp.selection.sources import Source
from sknngp.selection.unwrap import copy_keys

REFERENCE_ROWS = 16_384
_DEFAULT_JITTER = 1e-3
# Beyond this, rounding in float32 features would show in the posterior variance.
_FLOAT32_CONDITION = 4e9


@dataclass
class Problem:
    """A pool, the source of its features, and the rows that count as labelled.

    `labelled` and `pending` hold chunks of inputs. `reference` is where variance should fall; by
    default the pool itself. `always_precise` asks for float64 features even where float32 would
    do. `more_keys` belong to further rows that count as copies of the anchors.
    """

    source: Source
    pool: Pool
    labelled: list[np.ndarray]
    seed: int
    n_steps: int | None = None
    reference: Pool | None = None
    always_precise: bool = False
    more_keys: tuple[np.ndarray, ...] = ()
    pending: tuple[np.ndarray, ...] = ()

    @property
    def anchors(self) -> list[np.ndarray]:
        """The inputs of the labelled and the pending rows, in chunks."""
        return [*self.labelled, *self.pending]

    @property
    def n_anchors(self) -> int:
        """The number of anchors."""
        return sum(map(len, self.anchors))

    @cached_property
    def anchor_keys(self) -> np.ndarray:
        """The keys of the anchors, whose copies are not to be picked."""
        return np.concatenate(
            [np.empty(0, np.uint64), *map(copy_keys, self.anchors), *self.more_keys]
        )

    def sample(self) -> Iterator[np.ndarray]:
        """Yield the inputs of a random sample of the reference, a chunk at a time."""
        pool = self.reference or self.pool
        return pool.chunks(pool.sample(REFERENCE_ROWS, self.seed))

    @cached_property
    def width(self) -> int:
        """The number of features."""
        return next(self.source.features(self.pool.first, False))[1].shape[1]

    @cached_property
    def posterior(self) -> Posterior:
        """The posterior given the anchors."""
        posterior = self._conditioned(precise=False)
        return self._conditioned(precise=True) if needs_float64(posterior) else posterior

    @property
    def precise(self) -> bool:
        """Whether features must be computed in float64."""
        return self.always_precise or needs_float64(self.posterior)

    def has_variance(self) -> bool:
        """Say whether the kernel is other than zero. The first row nearly always settles it."""

        def any_at(inputs: np.ndarray) -> bool:
            return any(features.any() for _, features in self.source.features(inputs, False))

        return any_at(self.pool.first) or any(map(any_at, self.sample()))

    def features(self, inputs: np.ndarray) -> Tensor:
        """Return the features of a shortlist."""
        return torch.cat([features for _, features in self.source.features(inputs, self.precise)])

    def _conditioned(self, precise: bool) -> Posterior:
        gram = self._gram(self.anchors, precise)
        if self.source.jitter is not None:
            return Posterior(gram, self.source.jitter)
        typical, n_rows = gram, self.n_anchors
        if not gram.trace() > 0:
            typical = self._gram(self.sample(), precise)
            n_rows = min(len(self.reference or self.pool), REFERENCE_ROWS)
        return Posterior(gram, relative_jitter(typical, n_rows, _DEFAULT_JITTER))

    def _gram(self, chunks: Iterable[np.ndarray], precise: bool) -> Tensor:
        gram = torch.zeros(self.width, self.width, dtype=torch.float64, device=self.source.device)
        for inputs in chunks:
            for _, features in self.source.features(inputs, precise):
                gram += gram_matrix(features)
        if not gram.isfinite().all():
            raise ValueError("The model overflows on the anchors: they lie too far from its data.")
        return gram


def needs_float64(posterior: Posterior) -> bool:
    """Say whether the posterior is too ill-conditioned for float32 features."""
    return posterior.condition_number > _FLOAT32_CONDITION
