"""The work on one block of a pool. These functions are pure, so a cluster may repeat them."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from sknngp._rows import Rows
from sknngp.selection.unwrap import Encoder, copy_keys

Scorer: TypeAlias = Callable[[np.ndarray], np.ndarray]
"""Gives each row of inputs a score; higher is better."""


class Ledger(NamedTuple):
    """The distinct rows of a block or a shortlist, with the last score of each."""

    positions: np.ndarray
    keys: np.ndarray
    scores: np.ndarray

    def at(self, rows: np.ndarray | slice) -> "Ledger":
        """Return some of the entries."""
        return Ledger(self.positions[rows], self.keys[rows], self.scores[rows])


def score(block: Rows, start: int, encoder: Encoder, scorer: Scorer, used: np.ndarray) -> Ledger:
    """Score the block that begins at position `start`, and leave out the `used` positions."""
    keys, scores = [np.empty(0, np.uint64)], [np.empty(0)]
    for inputs in encoder.chunks(block):
        keys.append(copy_keys(inputs))
        scores.append(scorer(inputs))
    all_keys = np.concatenate(keys)
    free = np.flatnonzero(~np.isin(start + np.arange(len(all_keys)), used))
    first = free[np.sort(np.unique(all_keys[free], return_index=True)[1])]
    return Ledger(start + first, all_keys[first], np.concatenate(scores)[first])


def rescore(
    block: Rows, start: int, ledger: Ledger, encoder: Encoder, scorer: Scorer, above: float
) -> Ledger:
    """Score again the rows whose last score was at least `above`."""
    stale, scores = np.flatnonzero(ledger.scores >= above), ledger.scores.copy()
    chunks = encoder.chunks(block, ledger.positions[stale] - start)
    scores[stale] = np.concatenate([np.empty(0), *map(scorer, chunks)])
    return ledger._replace(scores=scores)


def best(ledger: Ledger, size: int, excluded: np.ndarray) -> Ledger:
    """Return the highest scoring rows whose keys are not excluded, best first."""
    enough = size + len(excluded)
    if len(ledger.scores) > enough:
        ledger = ledger.at(ledger.scores >= np.partition(ledger.scores, -enough)[-enough])
    ledger = ledger.at(~np.isin(ledger.keys, excluded))
    return ledger.at(np.lexsort((ledger.positions, -ledger.scores))[:size])


def merge(ledgers: list[Ledger], size: int) -> Ledger:
    """Return the best of several blocks' shortlists, with one row from each set of copies."""
    joined = Ledger(*map(np.concatenate, zip(*ledgers, strict=True)))
    return best(joined.at(np.unique(joined.keys, return_index=True)[1]), size, joined.keys[:0])
