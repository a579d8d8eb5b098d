"""What a campaign's history says about each round's model."""

from collections.abc import Callable

import numpy as np

from sknngp.data.rows import Rows, count, take
from sknngp.estimators.base import BaseRegressor
from sknngp.loop.store import State
from sknngp.selection import BatchQuery
from sknngp.selection.select import make_rule
from sknngp.selection.unwrap import unwrap

_SAMPLE_ROWS = 2048


def scores_on(query: BatchQuery, X: Rows, y: np.ndarray, scorer: Callable) -> dict[str, float]:
    """Return the scorer's value and three errors; y has shape (n_rows, n_targets)."""
    errors = np.abs(query.predict(X).reshape(y.shape) - y)
    return {
        "test_score": float(scorer(query, X, y.ravel() if y.shape[1] == 1 else y)),
        "test_rmse": float(np.sqrt(np.mean(errors**2))),
        "test_mae": float(errors.mean()),
        "test_max_error": float(errors.max()),
    }


def pool_variance(query: BatchQuery, pool: Rows, state: State) -> float:
    """Return the mean posterior variance over a sample of the rows still to be labelled."""
    left = np.setdiff1d(np.arange(count(pool)), [*state.labelled, *state.failed])
    if not len(left):
        return 0.0
    sample = take(pool, np.sort(np.random.default_rng(0).permutation(left)[:_SAMPLE_ROWS]))
    inside = unwrap(query)
    if isinstance(model := inside.model, BaseRegressor) and model.belief_.others:
        variance = model.posterior_variance(inside.preprocessor.transform(sample))
        return float(np.sum(variance.mean(axis=0) * model.belief_.target_weights))
    rule = make_rule(query, sample, "max_variance", random_state=0)
    return float(rule.utility()(rule.problem.sample).mean() * rule.unit)
