"""A pool of unlabelled rows, read in chunks, with a score kept for each row."""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from sknngp.data.rows import Rows, count, rows_in_memory, sliceable, slices, width
from sknngp.selection import blocks
from sknngp.selection.blocks import Scored, Scorer
from sknngp.selection.costs import check_cost, costs_at
from sknngp.selection.unwrap import Preprocessor

# So many copies of a run of inputs may be alive at once.
_COPIES = 6
# So many blocks' shortlists are merged at a time.
_FAN_IN = 4


class Pool:
    """Rows on this machine, as one block. `DaskPool` spreads the same work over many.

    The positions in `used` are never offered.
    """

    def __init__(
        self,
        rows: Rows,
        preprocessor: Preprocessor,
        used: np.ndarray | None = None,
        cost: Any = None,
    ) -> None:
        self.used = np.empty(0, np.intp) if used is None else used
        self.blocks, sizes = self._split(rows)
        self.starts = np.cumsum([0, *sizes])
        self.preprocessor = self._share(preprocessor)
        self.cost = None if cost is None else check_cost(cost, rows, len(self))
        self.scored_blocks: list[Any] = []

    def __len__(self) -> int:
        return int(self.starts[-1])

    def score(self, scorer: Scorer, per_cost: bool = False) -> None:
        """Score every row. With `per_cost` scores are logs of gains, to be divided by any cost."""
        self.scored_blocks = self._keep(self._scored(scorer, per_cost))

    def top(
        self, scorer: Scorer, size: int, excluded: np.ndarray, per_cost: bool = False
    ) -> Scored:
        """Do `score` and `best` at once. It keeps no scores, so memory does not grow."""
        return self._best(self._scored(scorer, per_cost), size, excluded)

    def rescore(self, scorer: Scorer, above: float) -> None:
        """Score again the rows whose last score was at least `above`."""
        scorer = self._share(scorer)
        self.scored_blocks = self._keep(
            [
                self._call(blocks.rescore, block, start, scored, self.preprocessor, scorer, above)
                for block, start, scored in zip(
                    self.blocks, self.starts, self.scored_blocks, strict=False
                )
            ]
        )

    def best(self, size: int, excluded: np.ndarray) -> Scored:
        """Return the distinct rows with the highest scores, best first."""
        return self._best(self.scored_blocks, size, excluded)

    def inputs(self, positions: np.ndarray) -> np.ndarray:
        """Return the inputs of the rows at these positions; there must be at least one."""
        order, parts = self._by_block(positions)
        each = [
            self._call(Preprocessor.__call__, self.preprocessor, self.blocks[number], part)
            for number, part in parts.items()
        ]
        return np.concatenate([c for chunks in self._get(each) for c in chunks])[order]

    def costs(self, positions: np.ndarray) -> np.ndarray:
        """Return the costs of the rows at these positions, or ones if the pool has none."""
        if self.cost is None:
            return np.ones(len(positions))
        order, parts = self._by_block(positions)
        each = [
            self._call(costs_at, self._costs[n], self.blocks[n], part, self.starts[n])
            for n, part in parts.items()
        ]
        return np.concatenate(self._get(each))[order]

    def chunks(self, positions: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the inputs of these rows in order, in runs that fit ``working_memory``."""
        for part in slices(
            len(positions), rows_in_memory(_COPIES * width(self.first) * self.first.itemsize)
        ):
            yield self.inputs(positions[part])

    @cached_property
    def first(self) -> np.ndarray:
        """The inputs of the first row."""
        return self.inputs(np.zeros(1, np.intp))

    def sample(self, size: int, seed: int) -> np.ndarray:
        """Return the positions of `size` random rows, or of all if there are fewer."""
        rng = np.random.default_rng(seed)
        return np.sort(rng.choice(len(self), min(size, len(self)), replace=False))

    def _scored(self, scorer: Scorer, per_cost: bool) -> list[Any]:
        shared = self.preprocessor, self._share(scorer), self.used
        return [
            self._call(blocks.score, block, start, *shared, cost, per_cost)
            for block, start, cost in zip(self.blocks, self.starts, self._costs, strict=False)
        ]

    def _best(self, scored_blocks: list[Any], size: int, excluded: np.ndarray) -> Scored:
        excluded = self._share(excluded)
        each = [self._call(blocks.best, scored, size, excluded) for scored in scored_blocks]
        while len(each) > 1:
            each = [self._call(blocks.merge, each[run], size) for run in slices(len(each), _FAN_IN)]
        return self._get(each)[0]

    @cached_property
    def _costs(self) -> list[Any]:
        """Each block's costs, or the function that gives them."""
        if isinstance(self.cost, np.ndarray):
            return [self._share(self.cost[start:stop]) for start, stop in pairwise(self.starts)]
        return [None if self.cost is None else self._share(self.cost)] * len(self.blocks)

    def _by_block(self, positions: np.ndarray) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        """Return the order that undoes a sort, and the sorted positions within each block."""
        order = np.argsort(positions)
        parts = np.split(positions[order], np.searchsorted(positions[order], self.starts[1:-1]))
        within = {n: part - self.starts[n] for n, part in enumerate(parts) if len(part)}
        return np.argsort(order), within

    def _split(self, rows: Rows) -> tuple[list[Any], list[int]]:
        return [sliceable(rows)], [count(rows)]

    def _share(self, value: Any) -> Any:
        """Return a stand-in for a value that every block needs."""
        return value

    def _call(self, function: Callable, *args: Any) -> Any:
        """Return a stand-in for the function's result."""
        return function(*args)

    def _keep(self, results: list[Any]) -> list[Any]:
        """Compute results, and leave them next to their blocks."""
        return results

    def _get(self, results: list[Any]) -> list[Any]:
        """Compute results, and bring them here."""
        return results
