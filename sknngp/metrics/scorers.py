"""Scorers with which ``GridSearchCV`` and ``cross_validate`` judge the std too."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sklearn.frozen import FrozenEstimator

from sknngp.metrics.calibration import msce
from sknngp.metrics.scores import crps, gaussian_nll


def predict_with_std(estimator: Any, X: Any) -> tuple[Any, Any]:
    """Return the mean and the std. A search does not pass ``return_std`` on, so look inside."""
    if isinstance(estimator, FrozenEstimator):
        estimator = estimator.estimator
    return getattr(estimator, "best_estimator_", estimator).predict(X, return_std=True)


@dataclass(frozen=True)
class _Scorer:
    metric: Callable[..., float]
    sign: int

    def __call__(self, estimator: Any, X: Any, y: Any) -> float:
        return self.sign * self.metric(y, *predict_with_std(estimator, X))


def make_uncertainty_scorer(
    metric: Callable[..., float], greater_is_better: bool = False
) -> Callable[[Any, Any, Any], float]:
    """Turn ``metric(y, mean, std)`` into a scikit-learn scorer, for which higher is better.

    The estimator's ``predict`` must take ``return_std``, as a Pipeline around ours does.
    """
    return _Scorer(metric, 1 if greater_is_better else -1)


neg_nll_scorer = make_uncertainty_scorer(gaussian_nll)
neg_crps_scorer = make_uncertainty_scorer(crps)
neg_msce_scorer = make_uncertainty_scorer(msce)
