"""Finding gross outliers: labels, such as a code of −999, that would spoil a fit of the rest."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import digamma
from scipy.stats import f, mannwhitneyu
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.metrics import pairwise_distances_argmin_min

from sknngp.data.codes import missing_codes
from sknngp.data.crowds import Crowd, crowds, fence, usual_spacing
from sknngp.data.labelled import MOST_SEPARATE_TARGETS
from sknngp.data.nearness import standardised
from sknngp.data.rows import labelled_keys, thinned

# A gap is gross if the label beyond it is at least this many times as far out as the one before.
_GAP = 3.0
# It must also be unlikely in a tail like that of the other labels. A wider gap does more harm if
# it is believed, so the significance level is this multiple of that ratio, up to a limit.
_SIGNIFICANCE, _MOST_SIGNIFICANCE = 2e-3, 0.1
_MOST_SHARE = 0.2
# The weight of a tail is estimated from a quarter of the labels, but at least and at most so many.
_SPACINGS = (3, 10)
# The inputs explain far labels if a forest ranks their rows above this share of the ordinary
# ones, or above chance with this p-value.
_SEPARATION, _CHANCE = 0.98, 1e-4
_FOREST_ROWS, _TREES = 2000, 200
_EXAMPLES = 5


class OutlierWarning(UserWarning):
    """A fit has set labels aside. The estimator's ``outliers_`` has their positions."""

    @classmethod
    def of(cls, labels: list[str]) -> Self:
        """Return the warning that names these labels."""
        more = f" and {len(labels) - _EXAMPLES} more" if len(labels) > _EXAMPLES else ""
        return cls(
            "Set aside, as far beyond the other labels with none like them nearby: "
            f"{', '.join(labels[:_EXAMPLES])}{more}. If one is right, add a second label at or "
            "beside its row."
        )


class FarLabels(NamedTuple):
    """The labels far beyond the rest, as arrays shaped like y."""

    outliers: np.ndarray
    """Codes, and labels with none like them nearby."""
    peaks: np.ndarray
    """Those that the inputs explain, or that a second label confirms."""
    narrow: np.ndarray
    """A positive number for each peak that only its own crowd confirms, on its flanks too."""


def far_labels(X: np.ndarray, y: np.ndarray) -> FarLabels:
    """Tell gross outliers from true peaks. A curve or a field is judged as a whole."""
    y = np.where(codes := missing_codes(y), np.nan, y)
    found = np.zeros((3, *y.shape), dtype=int)
    if y.shape[1] > MOST_SEPARATE_TARGETS:
        sides = [(slice(None), _deviations(y))]
    else:
        sides = [(slice(t, t + 1), sign * y[:, t]) for t in range(y.shape[1]) for sign in (1, -1)]
    entries = pd.factorize(labelled_keys(X, y))[0]
    counted, points = _without_routine_copies(entries), standardised(X)
    spacing, n_narrow = usual_spacing(points), 0
    outliers, peaks, narrow = found

    def mark(marks: np.ndarray, rows: np.ndarray | list[int], targets: slice, value: int) -> None:
        own = marks[:, targets]
        own[np.isin(entries, entries[rows])[:, None] & (own == 0)] = value

    for targets, labels in sides:
        labels = np.where(counted, labels, np.nan)
        found_crowds = crowds(points, labels, spacing)
        for crowd in _narrow(points, labels, found_crowds):
            mark(peaks, crowd.far, targets, 1)
            mark(narrow, crowd.rows, targets, n_narrow := n_narrow + 1)
            mark(outliers, crowd.slips, targets, 1)
            labels[crowd.rows] = labels[crowd.slips] = np.nan
        believed, mistakes = _judged(points, labels, found_crowds, spacing)
        mark(peaks, believed, targets, 1)
        mark(outliers, mistakes, targets, 1)
    found *= ~np.isnan(y)
    return FarLabels(codes | (outliers > 0), peaks > 0, np.where(outliers, 0, narrow))


def _without_routine_copies(entries: np.ndarray) -> np.ndarray:
    """Return a mask of the rows that count. Equal `entries` have the same inputs and labels.

    Where most rows are copied, as in a table that was read twice, a copy confirms nothing.
    """
    usual = np.quantile(np.bincount(entries), 0.5, method="lower")
    return np.asarray(pd.Series(entries).groupby(entries).cumcount() % usual == 0)


def _deviations(y: np.ndarray) -> np.ndarray:
    """Return how far each curve strays from the median one at most, in the targets' own ranges."""
    low, median, high = np.nanquantile(y, [0.1, 0.5, 0.9], axis=0)
    # Where nearly all curves are flat, one that is not has not strayed far.
    scale = high - low + max(np.median(high - low), 0.1 * np.mean(high - low))
    return np.fmax.reduce(np.abs(y - median) / np.where(scale > 0, scale, np.inf), axis=1)


def _suspects(
    points: np.ndarray, labels: np.ndarray, counts: np.ndarray
) -> Iterator[tuple[np.ndarray, bool]]:
    """Yield each set of like labels far above the rest, highest first, and if X explains it."""
    rows = np.flatnonzero(~np.isnan(labels))
    is_far = labels[rows] > fence(labels[rows])
    for each in _beyond_a_gap(labels[rows] - np.quantile(labels[rows], 0.25), counts[rows]):
        yield rows[each], _explained(points, rows[each], rows[is_far], rows[~is_far])


def _narrow(points: np.ndarray, labels: np.ndarray, found: list[Crowd]) -> list[Crowd]:
    """Return the crowds whose summit would be an outlier, if it stood for them all."""
    if not found:
        return []
    summits, counts = labels.copy(), np.ones(len(labels))
    for crowd in found:
        summits[crowd.rows[1:]] = summits[crowd.slips] = np.nan
        counts[crowd.far[0]] = crowd.usual
    lone = [
        row
        for rows, explained in _suspects(points, summits, counts)
        for row in rows
        if not explained
    ]
    n_labels = int(np.sum(~np.isnan(labels)))
    return [
        each for each in found if each.far[0] in lone and not each.is_chance(len(lone), n_labels)
    ]


def _judged(
    points: np.ndarray, labels: np.ndarray, found: list[Crowd], spacing: float
) -> tuple[list[int], list[int]]:
    """Return the positions of the suspects that are believed, and of the others."""
    believed, mistakes, n_labels = list[int](), list[int](), int(np.sum(~np.isnan(labels)))
    for suspects, explained in _suspects(points, labels, np.ones(len(labels))):
        real = np.full(len(suspects), explained)
        for crowd in found:
            own = np.isin(suspects, crowd.rows)
            real |= own & (not crowd.is_chance(1 + int(np.sum(~own)), n_labels))
        if believed:  # Those are higher, so a label beside one is on its flank.
            distances = pairwise_distances_argmin_min(points[suspects], points[believed])[1]
            real |= distances < 1.01 * spacing
        believed += list(suspects[real])
        mistakes += list(suspects[~real])
    return believed, mistakes


def _beyond_a_gap(distance: np.ndarray, counts: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the positions of each set of like labels that a gross gap parts from the rest.

    With a power-law tail, the spacings k·log(d_k / d_(k+1)) of the distances, largest first, are
    independent and exponential with one mean (Hill 1975). The heavier the tail, the wider a gap
    must be to count. A label stands for its one of `counts`: itself, and others just below it.
    """
    order = np.argsort(-distance)
    order = order[distance[order] > 0]
    steps = -np.diff(np.log(distance[order]))
    # The sum of 1/k over the ranks that a label stands for.
    spacings = steps / np.diff(digamma(np.cumsum(np.r_[1, counts[order[:-1]]])))
    n_tail = np.clip(len(distance) // 4, *_SPACINGS)
    ends = 1 + np.flatnonzero(steps[: int(_MOST_SHARE * len(distance))] > np.log(_GAP))
    for number, end in reversed(list(enumerate(ends))):
        if len(tail := spacings[end : end + n_tail]) < n_tail:
            continue
        level = np.exp(min(np.log(_SIGNIFICANCE) + steps[end - 1], np.log(_MOST_SIGNIFICANCE)))
        if spacings[end - 1] > tail.mean() * f.isf(level, 2, 2 * n_tail):
            yield from np.split(order[:end], ends[:number])
            return


def _explained(
    points: np.ndarray, suspects: np.ndarray, far: np.ndarray, ordinary: np.ndarray
) -> bool:
    """Say whether the suspects lie where other labels are far out too, as on a true peak.

    The arguments are positions in `points`. Each row is judged by the trees that have not seen it.
    """
    far, ordinary = np.setdiff1d(far, suspects), np.setdiff1d(ordinary, suspects)
    if len(suspects) + len(far) < 2:
        return False
    parts = [rows[thinned(max(len(rows), 1), _FOREST_ROWS)] for rows in (suspects, far, ordinary)]
    rows, role = np.concatenate(parts), np.repeat([0, 1, 2], list(map(len, parts)))
    forest = ExtraTreesRegressor(_TREES, bootstrap=True, oob_score=True, random_state=0)
    chance = forest.fit(points[rows], role < 2).oob_prediction_
    own, others = chance[role == 0], chance[role == 2]
    ranking = mannwhitneyu(own, others, alternative="greater")
    return bool(
        ranking.statistic > _SEPARATION * own.size * others.size or ranking.pvalue < _CHANCE
    )
