"""Any rule on the exact covariance of a shortlist."""

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from sknngp.data.rows import Rows, slices, thinned
from sknngp.gp import covariance_root
from sknngp.selection.blocks import Scored, Scorer
from sknngp.selection.joint import Joint
from sknngp.selection.pool import Pool
from sknngp.selection.problem import Problem
from sknngp.selection.rules.base import Rule, joined
from sknngp.selection.rules.random import Random
from sknngp.selection.sources import Source
from sknngp.selection.unwrap import Preprocessor, copy_keys

_RANDOM_ROWS, _NOMINATED_ROWS = 1024, 256
# A shortlist is dense, so it is shorter for rows wider than this, down to a sixteenth.
_WIDEST = 4096
# The time is cubic in the shortlist, which holds the picks and the pending rows.
MOST_PICKS = _MOST_ANCHORS = 2000
# The least noise, as a share of the typical variance. It hides the covariance's rounding errors.
_LEAST_JITTER = 1e-6


class Shortlisted(Rule):
    """A quick rule nominates rows of the pool, and a rule of class `kind` chooses among them.

    Random rows join the nominees, in case the nominator is wrong, so a small pool is taken
    whole. `anchors` are the inputs of rows that count as labelled but are new to `joint`.
    `fallback` chooses a batch that is too large for a shortlist; without it one is refused.
    """

    def __init__(
        self,
        nominator: Rule,
        kind: type[Rule],
        joint: Joint,
        anchors: np.ndarray,
        fallback: Rule | None = None,
    ) -> None:
        super().__init__(nominator.problem)
        self.nominator, self.kind, self.joint, self.fallback = nominator, kind, joint, fallback
        self.anchors = anchors[thinned(max(len(anchors), 1), _MOST_ANCHORS)]
        share = min(max(_WIDEST / self.pool.first.size, 1 / 16), 1)
        self.n_random, self.n_nominated = int(share * _RANDOM_ROWS), int(share * _NOMINATED_ROWS)

    @property
    def unit(self) -> float:
        return 1.0

    def utility(self, picked: np.ndarray | None = None) -> Scorer:
        return partial(self._utilities, self.anchors[:0] if picked is None else picked)

    def select(self, size: int) -> Scored:
        if size > MOST_PICKS:
            if self.fallback is None:
                raise ValueError(
                    f"A model with return_cov can choose at most {MOST_PICKS:,} rows at once; "
                    f"got batch_size={size}."
                )
            return self.fallback.select(size)
        rows = self.random_rows
        if len(rows.keys) == self.n_random:
            rows = joined([rows, self.nominator.select(max(size, self.n_nominated))])
        if not len(rows.keys):
            return rows
        # In the order of their keys, so that the order of the pool does not matter.
        rows = rows.at(np.unique(rows.keys, return_index=True)[1])
        costs = None if self.pool.cost is None else self.pool.costs(rows.positions)
        rule, _, _ = self._exact_rule(self.pool.inputs(rows.positions), self.anchors[:0], costs)
        picks = rule.select(min(size, len(rows.keys)))
        return rows.at(picks.positions)._replace(scores=picks.scores)

    @cached_property
    def random_rows(self) -> Scored:
        """Distinct random rows of the pool."""
        return Random(self.problem).select(self.n_random)

    @cached_property
    def _reference(self) -> np.ndarray:
        """The inputs of the rows whose variance should fall."""
        if (reference := self.problem.reference) is not None:
            return reference.inputs(reference.sample(self.n_random, self.problem.seed))
        positions = self.random_rows.positions
        return self.pool.inputs(positions) if len(positions) else self.pool.first

    def _utilities(self, picked: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        scores = []
        for part in slices(len(inputs), self.n_random):
            rule, rows, earlier = self._exact_rule(inputs[part], picked)
            scores.append(rule.utility(earlier if len(earlier) else None)(rows))
        return np.concatenate(scores)

    def _exact_rule(
        self, candidates: np.ndarray, picked: np.ndarray, costs: np.ndarray | None = None
    ) -> tuple[Rule, np.ndarray, np.ndarray]:
        """Return the rule for these candidates, and their and the picks' inputs for that rule."""
        parts = [candidates, picked, self.anchors, self._reference]
        inputs = np.concatenate(parts)
        _, first, numbers = np.unique(copy_keys(inputs), return_index=True, return_inverse=True)
        source = _Table(*self.joint.covariance(inputs[first]))
        ends = np.cumsum([len(part) for part in parts[:-1]])
        rows, earlier, anchors, reference = np.split(numbers[:, None].astype(float), ends)
        problem = Problem(
            source,
            Pool(rows, preprocessor := Preprocessor((), source), cost=costs),
            [anchors] if len(anchors) else [],
            self.problem.seed,
            self.problem.n_steps,
            Pool(reference, preprocessor),
        )
        return self.kind(problem), rows, earlier


def jitter(covariance: np.ndarray, noise: float) -> float:
    """Return the noise to reckon with in labels of rows with this covariance."""
    return float(max(noise, _LEAST_JITTER * np.median(covariance.diagonal()), 1e-300))


class _Table(Source):
    """Features whose dot products are a given covariance. A row's input is its number in that."""

    def __init__(self, covariance: np.ndarray, noise: float) -> None:
        if not np.isfinite(covariance).all():
            raise ValueError("The model overflows on the pool: rows lie too far from its data.")
        features = covariance_root(covariance).features(covariance)
        # The column of zeros keeps a covariance of zero from leaving no features at all.
        self.table = torch.from_numpy(np.pad(features, [(0, 0), (0, 1)]))
        self.jitter = jitter(covariance, noise)

    def encode(self, rows: Rows) -> np.ndarray:
        return rows

    def features(self, inputs: np.ndarray, precise: bool) -> Iterator[tuple[slice, Tensor]]:
        if len(inputs):
            yield slice(len(inputs)), self.table[inputs[:, 0].astype(int)]
