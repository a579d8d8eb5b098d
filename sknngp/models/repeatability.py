"""How much of the labels' variance is no noise, as shown by labels that agree at or beside a row.

Held-out errors cannot show it for a lone peak, since the fold that holds it out knows nothing of
it. Agreement counts only as far as it beats what shuffled labels reach by luck.
"""

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

from sknngp.data.nearness import standardised
from sknngp.models.belief import Task

# Of so many shuffles of the labels, this share count as lucky.
_SHUFFLES, _LUCK = 200, 0.02
# Neighbours are sought among so many rows, those whose labels are furthest from the mean.
_NEIGHBOUR_ROWS = 256


def repeatability(task: Task) -> np.ndarray:
    """Return the share of each target's variance that is shown to be no noise, or 0.

    Rows of one group with the very same label are copies, which show nothing. But a peak that
    screening has confirmed is real, also if a copy confirmed it.
    """
    shares, rng = np.zeros(task.data.y.shape[1]), np.random.default_rng(task.seed)
    for target, column in enumerate(task.data.y.T):
        labels = pd.DataFrame({"group": task.groups, "y": column}).dropna().drop_duplicates()
        if labels.y.nunique() > 1:
            shares[target] = max(
                _in_peaks(labels.y, task),
                _by_repeats(labels, rng),
                _by_neighbours(task.data.X, labels, rng),
            )
    return shares


def _in_peaks(y: pd.Series, task: Task) -> float:
    squares = (y - y.median()) ** 2
    return float(squares[y.index.isin(task.peaks)].sum() / squares.sum())


def _by_repeats(labels: pd.DataFrame, rng: np.random.Generator) -> float:
    """Repeats must scatter less than by luck, which under heavy tails is very little."""
    y, repeated = labels.y.to_numpy(), labels.group.duplicated(keep=False).to_numpy()
    if not repeated.any():
        return 0.0
    groups = pd.factorize(labels.group[repeated])[0]
    shuffles = (rng.choice(y, len(groups), replace=False) for _ in range(_SHUFFLES))
    lucky = np.quantile([_scatter(each, groups) for each in shuffles], _LUCK)
    scatter = _scatter(y[repeated], groups)
    return float(1 - scatter / lucky) if scatter < lucky else 0.0


def _scatter(y: np.ndarray, groups: np.ndarray) -> float:
    """Return the sum of squares about each group's mean."""
    return float(np.sum((y - (np.bincount(groups, y) / np.bincount(groups))[groups]) ** 2))


def _by_neighbours(X: np.ndarray, labels: pd.DataFrame, rng: np.random.Generator) -> float:
    """Return the correlation of each label with its nearest neighbour's, less the part of luck.

    This is Moran's I. In the test against luck, a pair weighs one over its rank in closeness.
    """
    centred = labels.y - labels.y.mean()
    rows = centred.abs().nlargest(_NEIGHBOUR_ROWS).index.to_numpy()
    y, points = centred[rows].to_numpy(), standardised(X[rows])
    distances, nearest = (a[:, 0] for a in NearestNeighbors(n_neighbors=1).fit(points).kneighbors())
    weight = 1 / pd.Series(distances).rank().to_numpy()
    shuffles = rng.permuted(np.tile(y, (_SHUFFLES, 1)), axis=1)
    lucky = max(np.quantile((shuffles * shuffles[:, nearest]) @ weight, 1 - _LUCK), 0)
    if (agreement := (y * y[nearest]) @ weight) <= lucky:
        return 0.0
    return float((1 - lucky / agreement) * np.clip(y @ y[nearest] / (centred @ centred), 0, 1))
