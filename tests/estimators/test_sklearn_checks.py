"""scikit-learn's own checks. SKNNGP_DEFAULTS=1 runs them on default settings, which is slow."""

import os

import pytest
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from sknngp import BatchQuery, BayesianMLPRegressor, NeuralLinearRegressor, NNGPRegressor

DEFAULTS = bool(os.environ.get("SKNNGP_DEFAULTS"))
pytestmark = [pytest.mark.long, *([] if DEFAULTS else [pytest.mark.usefixtures("short_search")])]
SHORT = {} if DEFAULTS else {"max_steps": 25, "hidden_layer_sizes": (24,), "learning_rate": 0.05}
ESTIMATORS = [
    NNGPRegressor(**SHORT),
    BatchQuery(None if DEFAULTS else NNGPRegressor(members="network", **SHORT)),
    NeuralLinearRegressor(**SHORT),
    NeuralLinearRegressor(inference="variational", **SHORT),
    BayesianMLPRegressor(**SHORT, **({} if DEFAULTS else {"n_draws": 4})),
]
EXPECTED = {
    f"check_sample_weight_equivalence_on_{kind}_data": "repeating a row changes the minibatches"
    for kind in ("dense", "sparse")
}


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=lambda _: EXPECTED)
def test_estimator_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_column_names(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)
