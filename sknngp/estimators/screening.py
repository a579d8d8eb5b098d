"""Deciding which labels a fit may learn from, and which may judge it."""

import warnings
from typing import Any

import numpy as np

from sknngp.data.encoder import Encoder
from sknngp.data.labelled import Labelled
from sknngp.data.outliers import FarLabels, OutlierWarning, far_labels
from sknngp.data.rows import Rows, is_records, labelled_keys


def validation_rows(encoder: Encoder, data: Labelled, X: Rows | None, y: Any) -> Labelled | None:
    """Return the user's validation rows, less any that are training rows too."""
    if (X is None) != (y is None):
        raise ValueError("Pass both X_val and y_val, or neither.")
    if X is None:
        return None
    valid = encoder.labelled(X, y, "y_val")
    _check_alike(data.X, valid.X)
    new, old = (labelled_keys(part.X, part.y) for part in (valid, data))
    seen = np.isin(new, old)
    if seen.mean() > 0.5:
        raise ValueError(
            f"{seen.sum()} of the {len(seen)} rows of X_val are in X too, with the same labels. "
            "They would make the std too small; pass other rows, or no X_val."
        )
    return valid.take(~seen)


def screened(
    data: Labelled, valid: Labelled | None, positions: np.ndarray
) -> tuple[FarLabels, Labelled | None]:
    """Return the far training labels, and `valid` without its outliers and narrow peaks.

    `positions` are those of the training rows in the user's X, for the warning.
    """
    if valid is None:
        far, named = far_labels(data.X, data.y), []
    else:
        both = far_labels(np.concatenate([data.X, valid.X]), np.vstack([data.y, valid.y]))
        # A peak that only the validation rows have is one that the model has missed.
        learned = np.isin(both.narrow, (both.narrow * both.peaks)[: len(data.y)])
        both = both._replace(narrow=both.narrow * learned)
        far = FarLabels(*(part[: len(data.y)] for part in both))
        held, on_peak = both.outliers[len(data.y) :], both.narrow[len(data.y) :] > 0
        if (gone := (held | on_peak).any(axis=1)).all():
            raise ValueError("Every label in y_val lies far outside the range of y.")
        named = [f"{value:g} in y_val" for value in _worst(valid.y, held)]
        valid = valid.take(np.flatnonzero(~gone))
    pairs = zip(positions[far.outliers.any(axis=1)], _worst(data.y, far.outliers), strict=True)
    if named := [f"{value:g} at position {position}" for position, value in pairs] + named:
        warnings.warn(OutlierWarning.of(named), stacklevel=3)
    return far, valid


def _worst(y: np.ndarray, outliers: np.ndarray) -> np.ndarray:
    """Return the farthest outlier of each row that has any."""
    if not len(rows := np.flatnonzero(outliers.any(axis=1))):
        return np.empty(0)
    distances = np.where(outliers[rows], np.abs(y[rows] - np.nanmedian(y, axis=0)), -1)
    return y[rows, distances.argmax(axis=1)]


def _check_alike(X: np.ndarray, X_val: np.ndarray) -> None:
    """Refuse validation rows that are plainly on another scale, which would ruin the std."""
    if len(X) >= 20 and not is_records(X):
        spread, gap = np.ptp(X, axis=0), np.abs(np.median(X_val, axis=0) - np.median(X, axis=0))
        if np.mean((gap > 3 * spread) & (spread > 0)) > 0.25:
            raise ValueError(
                "X_val lies far outside the range of X. A Pipeline transforms X_val only if it "
                "is given transform_input=['X_val']."
            )
