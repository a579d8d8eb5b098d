"""Choosing rows to hold out, so that a model is judged on rows that it has not seen."""

from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import GroupKFold
from sklearn.neighbors import NearestNeighbors

from sknngp.data.labelled import Labelled
from sknngp.data.rows import is_records, row_keys
from sknngp.data.scaling import Scaling

# A fold holds at most one group in this many.
_FOLDS = 5
# Of many rows an eighth is held out, up to this number.
_MOST_ROWS = 5000
# Rows are near-copies if the next nearest row is this many times farther than they are apart.
_GAP = 20.0
_MOST_NEAR_COPIES = 32
# The search for neighbours is quadratic in the rows. Above so many operations it works on slices
# of the table, of at least so many rows.
_MOST_OPERATIONS, _SLICE_ROWS = 1e10, 256


def copy_groups(X: np.ndarray) -> np.ndarray:
    """Return a number for each row, the same for its copies and near-copies."""
    _, first, groups = np.unique(row_keys(X), return_index=True, return_inverse=True)
    # Number them by position, so that the folds do not depend on the columns' units.
    first, groups = np.sort(first), np.argsort(np.argsort(first))[groups]
    n_rows = len(first)
    # A cluster that holds more than a fold's share of the rows is structure, not repetition.
    n_neighbours = min(_MOST_NEAR_COPIES, n_rows // _FOLDS)
    if n_neighbours < 2 or is_records(X):
        return groups
    scaling, width = Scaling.of(X), X[0].size
    operations = n_rows**2 * (width + n_neighbours)
    n_slices = min(np.ceil(operations / _MOST_OPERATIONS), max(n_rows // _SLICE_ROWS, 1))
    # Near-copies lie together along any direction, so a cut seldom parts them.
    direction = np.random.default_rng(0).normal(size=width) / scaling.scale
    order = np.argsort((X.reshape(len(X), -1) @ direction)[first])
    pairs = [
        part[_near_pairs(scaling.apply(X[first[part]]).reshape(len(part), -1), n_neighbours)]
        for part in np.array_split(order, int(n_slices))
    ]
    ends = np.hstack(pairs)
    links = coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(n_rows, n_rows))
    return connected_components(links.tocsr(), directed=False)[1][groups]


def _near_pairs(rows: np.ndarray, n_neighbours: int) -> np.ndarray:
    """Return the positions of near-copies, as two rows."""
    search = NearestNeighbors(n_neighbors=n_neighbours, algorithm="brute")
    distances, neighbours = search.fit(rows).kneighbors()
    gaps = distances[:, 1:] > _GAP * distances[:, :-1]
    row, rank = np.nonzero(np.logical_or.accumulate(gaps[:, ::-1], axis=1)[:, ::-1])
    return np.stack([row, neighbours[row, rank]])


def merged(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the groups in which rows are together if they are so in either grouping."""
    offset, size = first.max() + 1, first.max() + second.max() + 2
    links = coo_array((np.ones(len(first)), (first, offset + second)), shape=(size, size))
    return connected_components(links.tocsr(), directed=False)[1][first]


def make_folds(
    groups: np.ndarray, eligible: np.ndarray, enough: int, seed: int
) -> list[np.ndarray]:
    """Return disjoint masks of whole groups, which together hold about `enough` groups.

    Only groups whose rows are all `eligible` are held out. One fold is enough for many rows;
    for few, where folds are cheap, there are up to five.
    """
    n_groups = len(np.unique(groups))
    candidates = np.setdiff1d(groups, groups[~eligible])
    if n_groups < 2 or not len(candidates):
        return []
    size = min(-(-n_groups // _FOLDS), max(enough, n_groups // 8), _MOST_ROWS)
    n_splits = min(max(round(len(candidates) / size), 1), len(candidates))
    if n_splits == 1:
        return [np.isin(groups, candidates)]
    splits = GroupKFold(n_splits, shuffle=True, random_state=seed).split(
        candidates, groups=candidates
    )
    n_folds = min(max(1, round(enough / size)), _FOLDS)
    return [np.isin(groups, candidates[held]) for _, held in islice(splits, n_folds)]


@dataclass(frozen=True)
class Seen:
    """Keys of every row and label that a warm-started network has trained on."""

    rows: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, data: Labelled, earlier: "Seen | None" = None) -> "Seen":
        """Return the keys of these examples, and of the earlier ones."""
        rows, labels = row_keys(data.X), row_keys(data.y)
        if earlier is None:
            return cls(rows, labels)
        return cls(np.union1d(rows, earlier.rows), np.union1d(labels, earlier.labels))

    def new(self, data: Labelled) -> np.ndarray:
        """Return a mask of the examples that are certainly unseen."""
        rows = row_keys(data.X)
        unseen = ~np.isin(rows, self.rows)
        if np.isin(self.rows, rows).all():
            return unseen
        # Earlier rows are missing, perhaps only because a Pipeline refitted its scaler and
        # they now look different. Their labels give them away.
        return unseen & ~np.isin(row_keys(data.y), self.labels)
