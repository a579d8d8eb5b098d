"""The private names of scikit-learn that we use. A new release can break this file alone."""

from typing import Any

import numpy as np
from sklearn.model_selection._search import BaseSearchCV
from sklearn.utils import _safe_indexing as safe_indexing
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions
from sklearn.utils.validation import _check_sample_weight as check_sample_weight
from sklearn.utils.validation import _num_samples as num_samples

__all__ = [
    "BaseSearchCV",
    "HasMethods",
    "Interval",
    "StrOptions",
    "check_sample_weight",
    "label_scale",
    "num_samples",
    "safe_indexing",
]


def label_scale(process: Any) -> np.ndarray:
    """Return what a GaussianProcessRegressor has divided its labels by."""
    return np.asarray(getattr(process, "_y_train_std", 1.0))
