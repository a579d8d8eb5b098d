"""Choosing rows that a network has not trained on."""

from dataclasses import dataclass

import numpy as np

from sknngp.data.rows import row_keys

_SHARE = 0.2
_MOST_FOLDS = 5
_ENOUGH_ROWS = 150
_MOST_ROWS = 5000
# With fewer new rows than this, a warm start is calibrated by fresh networks.
FEWEST_NEW_ROWS = 50


def folds(X: np.ndarray, eligible: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Return disjoint boolean masks of rows to hold out, one per network to train.

    Copies of a row go together, or a held-out row would have been seen. One fold is enough
    for many rows; for few, where folds are cheap, there are up to five.
    """
    keys = row_keys(X)
    first = np.sort(np.unique(keys, return_index=True)[1])
    candidates = keys[rng.permutation(first[eligible[first]])]
    if len(first) < 2:
        return []
    size = min(int(np.ceil(_SHARE * len(first))), max(_ENOUGH_ROWS, len(first) // 8), _MOST_ROWS)
    n_rows = min(len(candidates), max(size, _ENOUGH_ROWS))
    n_folds = min(max(1, round(n_rows / size)), _MOST_FOLDS)
    parts = np.array_split(candidates[: n_folds * size], n_folds)
    return [np.isin(keys, part) for part in parts]


@dataclass(frozen=True)
class Seen:
    """Keys of every row and label that a warm-started network has trained on."""

    rows: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, y: np.ndarray, earlier: "Seen | None" = None) -> "Seen":
        """Return the keys of these examples, and of the earlier ones."""
        rows, labels = row_keys(X), row_keys(y)
        if earlier is None:
            return cls(rows, labels)
        return cls(np.union1d(rows, earlier.rows), np.union1d(labels, earlier.labels))

    def new(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return a mask of the examples that are certainly unseen."""
        rows = row_keys(X)
        unseen = ~np.isin(rows, self.rows)
        if np.isin(self.rows, rows).all():
            return unseen
        # Earlier rows are missing, perhaps only because a Pipeline refitted its scaler and
        # they now look different. Their labels give them away.
        return unseen & ~np.isin(row_keys(y), self.labels)
