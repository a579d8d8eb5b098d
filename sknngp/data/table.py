"""Tables with categories and gaps, as the numbers that the built-in model takes."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from sknngp.data.rows import dense
from sknngp.data.words import Categories, column_at


class Encoded(NamedTuple):
    """Finite rows, and a mask of their entries that stand in for something unknown, if any do.

    `novelty` is 1/n for each unseen category of a row, where the column has n known ones.
    """

    rows: Any
    unknown: np.ndarray | None = None
    novelty: np.ndarray | None = None


@dataclass(frozen=True)
class Table:
    """Encoded rows hold the numbers, then the categories one-hot, then flags for gaps.

    A gap becomes its column's mean. `flagged` are the numbers that had gaps in training.
    """

    categories: dict[int, Categories]
    means: np.ndarray
    flagged: np.ndarray

    @classmethod
    def of(cls, X: Any, words: list[int], numbers: Any) -> Self:
        """Learn from the rows X, the places of their `words`, and their other columns."""
        categories = {place: Categories.of(column_at(X, place)) for place in words}
        flagged = np.flatnonzero(np.isnan(numbers).any(axis=0))
        means = numbers.mean(axis=0)
        means[flagged] = np.ma.masked_invalid(numbers[:, flagged]).mean(axis=0).filled(0)
        return cls(categories, means, flagged)

    @property
    def columns(self) -> list[Any]:
        """What the encoded columns after the numbers stand for."""
        names = [list(each.one_hot.categories_[0]) for each in self.categories.values()]
        return [*names, self.flagged.tolist()]

    @property
    def blocks(self) -> list[slice]:
        """The encoded columns of each column of categories."""
        ends = np.cumsum([len(self.means), *(len(c.shares) for c in self.categories.values())])
        return [slice(start, stop) for start, stop in pairwise(ends)]

    def encode(self, X: Any, numbers: Any) -> Encoded:
        """Encode the rows X, whose columns of numbers are given. Clean ones are not copied."""
        has_gaps = np.isnan((numbers.data if sparse.issparse(numbers) else numbers).max(initial=0))
        if not (has_gaps or self.categories or len(self.flagged)):
            return Encoded(numbers)
        gaps = np.isnan(numbers := dense(numbers))
        parts, unknown, novelty = [np.where(gaps, self.means, numbers)], [gaps], np.zeros(len(gaps))
        for place, categories in self.categories.items():
            one_hot, unseen = categories.encode(column_at(X, place))
            parts.append(one_hot)
            unknown.append(np.broadcast_to(unseen[:, None], one_hot.shape))
            novelty += unseen / one_hot.shape[1]
        flags = gaps[:, self.flagged]
        return Encoded(np.hstack([*parts, flags]), np.hstack([*unknown, flags]), novelty)
