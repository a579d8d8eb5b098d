"""What a campaign's history says about each round's model."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, cross_val_predict

from sknngp.data.rows import Rows, count, take, thinned
from sknngp.estimators.base import BaseRegressor
from sknngp.loop.cells import inputs_of
from sknngp.selection import BatchQuery
from sknngp.selection.select import make_rule
from sknngp.selection.unwrap import unwrap

_FOLDS = 5
_SAMPLE_ROWS = 2048
# Labels differ if so many lie off their median by this share of the largest distance from it.
_FEWEST_DIFFERENT, _DIFFERENT_SHARE = 3, 0.01


def scores_on(query: BatchQuery, X: Rows, y: np.ndarray, scorer: Callable) -> dict[str, float]:
    """Return the scorer's value and three errors; y has shape (n_rows, n_targets)."""
    errors = np.abs(query.predict(X).reshape(y.shape) - y)
    return {
        "test_score": float(scorer(query, X, y.ravel() if y.shape[1] == 1 else y)),
        "test_rmse": float(np.sqrt(np.mean(errors**2))),
        "test_mae": float(errors.mean()),
        "test_max_error": float(errors.max()),
    }


def pool_variance(query: BatchQuery, rows: Rows) -> float:
    """Return the mean posterior variance at these rows, as docs/campaigns.md defines it."""
    if not count(rows):
        return 0.0
    inside = unwrap(query)
    if isinstance(model := inside.model, BaseRegressor):
        variance = model.posterior_variance(inside.preprocessor.transform(rows))
        variance = variance.reshape(len(variance), -1) @ model.belief_.target_weights
    else:
        rule = make_rule(query, rows, "max_variance", random_state=0)
        variance = rule.utility()(np.concatenate(inside.preprocessor(rows))) * rule.unit
    if inside.target_transformers and (mean := inside.predict(rows)).size == len(variance):
        variance = inside.in_target_units(mean.ravel(), np.sqrt(variance)) ** 2
    return float(variance.mean())


def own_cv_rmse(query: BatchQuery, X: Rows) -> float:
    """Return the model's own held-out RMSE over all targets, or NaN if it has none."""
    inside = unwrap(query)
    rmse = np.asarray(np.nan if inside.frozen else getattr(inside.model, "cv_rmse_", np.nan))
    if inside.target_transformers and np.isfinite(rmse).all():
        mean = inside.predict(take(X, thinned(count(X), _SAMPLE_ROWS)))
        rmse = inside.in_target_units(mean, rmse)
    return float(np.sqrt(np.mean(rmse**2)))


def cross_validated_rmse(query: BatchQuery, X: Rows, y: np.ndarray) -> float:
    """Return the RMSE of five more fits on their held-out rows; copies share a fold."""
    groups = pd.factorize(np.array([repr(inputs) for inputs in inputs_of(X)]))[0]
    if not groups.any():
        return np.nan
    folds = GroupKFold(min(_FOLDS, groups.max() + 1), shuffle=True, random_state=0)
    predicted = cross_val_predict(query.make_estimator(), X, y, cv=list(folds.split(X, y, groups)))
    return float(np.sqrt(np.nanmean((predicted.reshape(y.shape) - y) ** 2)))


def are_alike(y: np.ndarray) -> bool:
    """Say whether some target's labels are all the same, but for one or two.

    Such labels fit a flat model well, and say nothing about a peak that no row has hit yet.
    """
    distances = np.abs(y - np.nanmedian(y, axis=0))
    different = distances > _DIFFERENT_SHARE * np.nanmax(distances, axis=0)
    return bool((different.sum(axis=0) < _FEWEST_DIFFERENT).any())
