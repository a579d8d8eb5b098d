"""From rows and labels as the user holds them to the arrays that models take."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from sknngp._sklearn import check_sample_weight
from sknngp.data.checks import check_rows, check_targets
from sknngp.data.labelled import Labelled
from sknngp.data.rows import Rows, check_order, column_names, dense


@dataclass(frozen=True)
class Layout:
    """The names, if any, and the sizes of a row and of a label."""

    columns: list[Any]
    row_shape: tuple[int, ...]
    targets: list[Any]
    n_targets: int


@dataclass(frozen=True)
class Encoder:
    """Holds later rows to the layout of the training rows. It keeps none of their values.

    scikit-learn records columns on an estimator, and names that estimator in its messages.
    `record` is an empty one for that purpose.
    """

    record: BaseEstimator
    layout: Layout

    @classmethod
    def fit(cls, kind: type, X: Rows, y: Any, weight: Any) -> tuple[Self, Labelled]:
        """Return the encoder for an estimator of this class, and the rows of positive weight."""
        record: BaseEstimator = object.__new__(kind)
        rows = dense(check_rows(record, X, reset=True))
        data = Labelled(rows, check_targets(y, len(rows)))
        if weight is not None:
            weight = check_sample_weight(weight, rows, dtype=np.float64, ensure_non_negative=True)
            if not (kept := weight > 0).any():
                raise ValueError("Every sample_weight is zero; at least one must be non-zero.")
            data = Labelled(rows[kept], data.y[kept], weight[kept] / weight[kept].mean())
        layout = Layout(column_names(X), rows.shape[1:], column_names(y), data.y.shape[1])
        return cls(record, layout), data

    def rows(self, X: Rows) -> Any:
        """Return a finite numeric array or CSR matrix. A memory map is not copied."""
        # scikit-learn checks names only if they are strings.
        if not hasattr(self.record, "feature_names_in_"):
            check_order(X, self.layout.columns, "X")
        X = check_rows(self.record, X)
        if X.shape[1:] != self.layout.row_shape:
            raise ValueError(
                f"A row of X has shape {X.shape[1:]}, but the model was fitted on rows of shape "
                f"{self.layout.row_shape}."
            )
        return X

    def labels(self, y: Any, n_rows: int, name: str = "y") -> np.ndarray:
        """Return labels of shape (n_rows, n_targets)."""
        check_order(y, self.layout.targets, name)
        y = check_targets(y, n_rows, name)
        if y.shape[1] != self.layout.n_targets:
            raise ValueError(f"{name} has {y.shape[1]} targets, not {self.layout.n_targets}.")
        return y

    def labelled(self, X: Rows, y: Any, name: str = "y") -> Labelled:
        """Return further labelled rows."""
        rows = dense(self.rows(X))
        return Labelled(rows, self.labels(y, len(rows), name))
