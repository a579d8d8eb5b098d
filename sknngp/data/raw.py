"""Any rows as points, without the user's transformers, which may need labels to fit."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sknngp.data.containers import flat_table
from sknngp.data.objects import Records, holds_objects, summaries
from sknngp.data.rows import Rows, column_names
from sknngp.data.words import is_numeric

_MOST_CATEGORIES = 32


@dataclass(frozen=True)
class RawColumns:
    """Numbers are standardised, gaps count as average, and other columns are one-hot.

    Sparse rows stay sparse, and so are not centred. `variance` is the sum over the points' columns.
    Rows that are `objects` are known by their summaries.
    """

    numeric: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    one_hot: OneHotEncoder | None
    variance: float
    objects: bool = False

    @classmethod
    def of(cls, X: Rows) -> Self:
        """Learn the columns from a sample of rows."""
        if holds_objects(X):
            return replace(cls.of(summaries(Records.of(X)[:])), objects=True)
        if sparse.issparse(X):
            scaler = StandardScaler(with_mean=False).fit(_finite(X))
            variance = float(np.count_nonzero(scaler.var_))
            return cls(np.ones(X.shape[1], bool), np.zeros(1), scaler.scale_, None, variance)
        table = _table(X)
        numeric = np.array([_holds_numbers(column) for column in table.T])
        numbers = np.ma.masked_invalid(table[:, numeric].astype(float))
        mean, scale = numbers.mean(axis=0).filled(0), np.ma.masked_equal(numbers.std(axis=0), 0)
        one_hot = None
        if not numeric.all():
            one_hot = OneHotEncoder(
                handle_unknown="ignore", sparse_output=False, max_categories=_MOST_CATEGORIES
            ).fit(table[:, ~numeric].astype(str))
        parts = numeric, mean, scale.filled(1), one_hot
        return cls(*parts, float(cls(*parts, 0).points(X).var(axis=0).sum()))

    def points(self, X: Rows) -> Any:
        """Return an array, or a CSR matrix if X is sparse."""
        X = summaries(Records.of(X)[:]) if self.objects else X
        if sparse.issparse(X):
            return _finite(X) @ sparse.diags(1 / self.scale)
        table = _table(X)
        numbers = (_numbers(table[:, self.numeric]) - self.mean) / self.scale
        numbers[~np.isfinite(numbers)] = 0
        if self.one_hot is None:
            return numbers
        return np.hstack([numbers, self.one_hot.transform(table[:, ~self.numeric].astype(str))])


def _finite(X: Any) -> Any:
    X = sparse.csr_matrix(X, dtype=float, copy=True)
    X.data[~np.isfinite(X.data)] = 0
    return X


def _table(X: Rows) -> np.ndarray:
    all_numbers = column_names(X) and all(map(is_numeric, X.dtypes))
    table = np.asarray(X) if all_numbers else flat_table(X)
    return np.where(pd.isna(table), np.nan, table) if table.dtype == object else table


def _numbers(table: np.ndarray) -> np.ndarray:
    """A word that the sample did not show counts as a gap."""
    if table.dtype.kind in "OU":
        table = pd.to_numeric(table.ravel(), errors="coerce").reshape(table.shape)
    return table.astype(float)


def _holds_numbers(column: np.ndarray) -> bool:
    try:
        column.astype(float)
    except (TypeError, ValueError):
        return False
    return True
