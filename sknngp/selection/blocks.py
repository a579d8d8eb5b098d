"""The work on one block of a pool. These functions are pure, so a cluster may repeat them."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from sknngp.data.rows import Rows
from sknngp.selection.costs import Cost, costs_at
from sknngp.selection.unwrap import Preprocessor, copy_keys

Scorer: TypeAlias = Callable[[np.ndarray], np.ndarray]
"""Gives each row of inputs a score; higher is better."""


class Scored(NamedTuple):
    """The distinct rows of a block or a shortlist, with the last score of each."""

    positions: np.ndarray
    keys: np.ndarray
    scores: np.ndarray

    def at(self, rows: np.ndarray | slice) -> "Scored":
        """Return some of the entries."""
        return Scored(self.positions[rows], self.keys[rows], self.scores[rows])


def score(
    block: Rows,
    start: int,
    preprocessor: Preprocessor,
    scorer: Scorer,
    used: np.ndarray,
    cost: Cost | None,
    per_cost: bool,
) -> Scored:
    """Score the block that begins at position `start`, and leave out the `used` positions.

    Of several copies the cheapest stays. With `per_cost`, scores lose the log of their cost.
    """
    keys, scores = [np.empty(0, np.uint64)], [np.empty(0)]
    for inputs in preprocessor.chunks(block):
        keys.append(copy_keys(inputs))
        scores.append(scorer(inputs))
    all_keys, all_scores = np.concatenate(keys), np.concatenate(scores)
    free = np.flatnonzero(~np.isin(start + np.arange(len(all_keys)), used))
    if cost is not None:
        costs = costs_at(cost, block, free, start)
        all_scores[free] -= np.log(costs) if per_cost else 0
        free = free[np.argsort(costs, kind="stable")]
    first = np.sort(free[np.unique(all_keys[free], return_index=True)[1]])
    return Scored(start + first, all_keys[first], all_scores[first])


def rescore(
    block: Rows,
    start: int,
    scored: Scored,
    preprocessor: Preprocessor,
    scorer: Scorer,
    above: float,
) -> Scored:
    """Score again the rows whose last score was at least `above`."""
    stale, scores = np.flatnonzero(scored.scores >= above), scored.scores.copy()
    chunks = preprocessor.chunks(block, scored.positions[stale] - start)
    scores[stale] = np.concatenate([np.empty(0), *map(scorer, chunks)])
    return scored._replace(scores=scores)


def best(scored: Scored, size: int, excluded: np.ndarray) -> Scored:
    """Return the highest scoring rows whose keys are not excluded, best first.

    Keys break ties, since the order of a pool is seldom a good order to label it in.
    """
    enough = size + len(excluded)
    if len(scored.scores) > enough:
        scored = scored.at(scored.scores >= np.partition(scored.scores, -enough)[-enough])
    scored = scored.at(~np.isin(scored.keys, excluded))
    return scored.at(np.lexsort((scored.keys, -scored.scores))[:size])


def merge(scored_blocks: list[Scored], size: int) -> Scored:
    """Return the best of several blocks' shortlists, with one row from each set of copies."""
    joined = Scored(*map(np.concatenate, zip(*scored_blocks, strict=True)))
    return best(joined.at(np.unique(joined.keys, return_index=True)[1]), size, joined.keys[:0])
