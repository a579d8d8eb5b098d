"""The variance that a gap or an unseen category adds to a prediction."""

import numpy as np

from sknngp.data.table import Encoded
from sknngp.models.components import ComponentBelief
from sknngp.models.stack import StackBelief

_DONORS = 16


def unknown_variance(
    belief: StackBelief | ComponentBelief, encoded: Encoded, mean: np.ndarray, X_train: np.ndarray
) -> np.ndarray:
    """Return the mean square change of `mean` when training rows lend the unknown values.

    A new category need not be like any known one. It counts as one more of them, with the
    variance of all the labels.
    """
    variance = np.zeros_like(mean)
    if encoded.unknown is None or encoded.novelty is None or not encoded.unknown.any():
        return variance
    some = encoded.unknown.any(axis=1)
    rows, unknown = encoded.rows[some], encoded.unknown[some]
    # Training rows often come sorted, or in a repeating pattern.
    donors = X_train[np.random.default_rng(0).permutation(len(X_train))[:_DONORS]]
    for donor in donors:
        variance[some] += (belief.mean(np.where(unknown, donor, rows)) - mean[some]) ** 2
    return variance / len(donors) + encoded.novelty[:, None] * belief.spread**2
