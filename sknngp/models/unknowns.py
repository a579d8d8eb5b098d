"""The variance that a gap or an unseen category adds to a prediction."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from sknngp.data.table import Encoded, Table
from sknngp.models.components import ComponentBelief
from sknngp.models.stack import StackBelief

_DONORS = 16


def unknown_variance(
    mean: Callable[[np.ndarray], np.ndarray],
    encoded: Encoded,
    X_train: np.ndarray,
    spread: np.ndarray,
) -> np.ndarray:
    """Return the mean square change of `mean` when training rows lend the unknown values.

    A new category need not be like any known one. It counts as one more of them, with the
    variance of all the labels, whose std is `spread`.
    """
    variance = np.zeros((encoded.rows.shape[0], len(spread)))
    if encoded.unknown is None or encoded.novelty is None or not encoded.unknown.any():
        return variance
    some = encoded.unknown.any(axis=1)
    rows, unknown = encoded.rows[some], encoded.unknown[some]
    own = mean(rows)
    for donor in (donors := _donors(X_train)):
        variance[some] += (mean(np.where(unknown, donor, rows)) - own) ** 2
    return variance / len(donors) + encoded.novelty[:, None] * spread**2


@dataclass(frozen=True)
class UnseenCategories:
    """The unknown effect of each new category, which all the rows that have it share.

    `blocks` are the encoded columns of each column of categories, and `variances` holds for each
    the `unknown_variance` of a typical row, of shape (n_blocks, n_targets).
    """

    blocks: list[slice]
    variances: np.ndarray

    @classmethod
    def of(
        cls, belief: StackBelief | ComponentBelief, table: Table | None, X_train: np.ndarray
    ) -> Self | None:
        """Return None if the table has no categories."""
        if table is None or not table.blocks:
            return None
        donors, variances = _donors(X_train), []
        for block in table.blocks:
            pairs = np.repeat(donors[:, None], len(donors), axis=1)
            pairs[:, :, block] = donors[:, block]
            means = belief.mean(np.concatenate(pairs)).reshape(len(donors), len(donors), -1)
            novelty = belief.spread**2 / (block.stop - block.start)
            variances.append(means.var(axis=1).mean(axis=0) + novelty)
        return cls(table.blocks, np.array(variances))

    def variance(self, X: np.ndarray) -> np.ndarray:
        """Return the variance to add, of shape (n_rows, n_targets)."""
        return np.asarray(np.isfinite(self._marks(X)).T @ self.variances)

    def covariance(self, X: np.ndarray, targets: list[int]) -> np.ndarray:
        """Return the covariance to add, of shape (len(targets), n_rows, n_rows)."""
        shared = [marks[:, None] == marks for marks in self._marks(X)]
        return np.tensordot(self.variances.T[targets], shared, axes=1)

    def _marks(self, X: np.ndarray) -> np.ndarray:
        """Return NaN for a known category, whose columns sum to 1, and else its own sum."""
        sums = np.array([X[:, block].sum(axis=1) for block in self.blocks])
        return np.where(np.isclose(sums, 1, rtol=1e-12, atol=0), np.nan, sums)


def _donors(X_train: np.ndarray) -> np.ndarray:
    # Training rows often come sorted, or in a repeating pattern.
    return X_train[np.random.default_rng(0).permutation(len(X_train))[:_DONORS]]
