"""Trying the model on made-up labels, before any real one is paid for."""

import copy
import warnings
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline
from skorch import NeuralNet

from sknngp._sklearn import BaseSearchCV
from sknngp.data.rows import Rows, count, is_records, sliceable, take, width
from sknngp.data.words import as_categories
from sknngp.estimators import NNGPRegressor
from sknngp.estimators.base import BaseRegressor
from sknngp.models.network_belief import OutputMismatch
from sknngp.selection import BatchQuery, Goal
from sknngp.selection.forecasts import forecast_of
from sknngp.selection.select import make_rule
from sknngp.selection.unwrap import unwrap

# A fit makes its rows dense, so very wide ones are fewer.
_ROWS, _MOST_VALUES = 128, 2**20


def rehearse(query: BatchQuery, pool: Rows, batch: np.ndarray, n_targets: int | None) -> None:
    """Raise what the first fit, or the first selection from this pool, would raise."""
    rng = np.random.default_rng(0)
    n_rows = min(count(pool), _ROWS, max(_MOST_VALUES // width(pool), 8))
    X = take(pool, np.union1d(batch[:n_rows], rng.choice(count(pool), n_rows, replace=False)))
    trial = clone(query).set_params(estimator=_quick(query.make_estimator()))

    def labels(width: int) -> np.ndarray:
        """Between 0 and 1, they suit a logarithm and a logit alike."""
        return rng.uniform(0.2, 0.8, count(X) if width == 1 else (count(X), width))

    try:
        with warnings.catch_warnings(action="ignore"):
            X = as_categories(X) if takes_words(trial.estimator) else X
            try:
                trial.fit(X, labels(n_targets or 1))
            except OutputMismatch as mismatch:
                trial.fit(X, labels(n_targets or mismatch.n_outputs))
            # A goal's targets are not known yet, but the model must be of a kind that it can use.
            if isinstance(trial.strategy, Goal):
                forecast_of(unwrap(trial, for_goal=True))
            make_rule(trial, X, "random", random_state=0).problem.has_variance()
            try_rows(trial, pool)
    except Exception as error:
        error.add_note(
            "This comes from a trial of the model on the pool, with made-up labels. Nothing "
            "was stored."
        )
        raise


def try_rows(query: BatchQuery, rows: Rows) -> None:
    """Raise what a fitted query would on these rows. Only a module can judge objects."""
    preprocessor = unwrap(query).preprocessor
    for inputs in preprocessor.chunks(sliceable(rows)):
        if is_records(inputs):
            list(preprocessor.source.features(inputs, False))


def takes_words(estimator: Any) -> bool:
    """Say whether the pool's text goes straight to the built-in model.

    It is then judged on the whole pool. Among the labelled rows, categories could look like names.
    """
    return isinstance(estimator, BaseRegressor) and getattr(estimator, "module", None) is None


def _quick(estimator: Any) -> Any:
    """Make an unfitted estimator train for one step, with no callback that could write a file."""
    if isinstance(estimator, Pipeline):
        estimator.steps[-1] = estimator.steps[-1][0], _quick(estimator[-1])
    elif isinstance(estimator, TransformedTargetRegressor):
        estimator.regressor = _quick(estimator.regressor)
    elif isinstance(estimator, BaseSearchCV):
        # A search would fit its whole grid, with any steps that the grid sets.
        grid = getattr(estimator, "param_grid", None)
        first: dict[str, Any] = copy.deepcopy(ParameterGrid(grid)[0] if grid else {})
        return _quick(estimator.estimator.set_params(**first))
    elif isinstance(estimator, BaseRegressor):
        estimator.set_params(max_steps=1, callbacks=None, verbose=False, calibrate=False)
        if isinstance(estimator, NNGPRegressor):
            estimator.set_params(members="network")
        module = getattr(estimator, "module", None)
        if isinstance(module, NeuralNet) and not estimator.get_params()["prefit"]:
            module.set_params(max_epochs=1, callbacks=None)
    return estimator
