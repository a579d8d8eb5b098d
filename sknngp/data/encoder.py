"""From rows and labels as the user holds them to the arrays that models take."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import assert_all_finite

from sknngp._sklearn import check_sample_weight
from sknngp.data.checks import (
    check_numbers,
    check_rows,
    check_targets,
    check_y_std,
    refuse_non_numbers,
)
from sknngp.data.labelled import Labelled
from sknngp.data.objects import Records, holds_objects
from sknngp.data.rows import (
    Rows,
    check_order,
    column_names,
    dense,
    is_dataset,
    is_dict,
    is_records,
    take,
    target_names,
    without_arrow,
)
from sknngp.data.table import Encoded, Table
from sknngp.data.words import word_columns


@dataclass(frozen=True)
class Layout:
    """The names, if any, and the sizes of a row and of a label."""

    columns: list[Any]
    row_shape: tuple[int, ...]
    targets: list[Any]
    n_targets: int


@dataclass(frozen=True)
class Encoder:
    """Holds later rows to the layout of the training rows, and turns them into finite numbers.

    scikit-learn records columns on an estimator, and names that estimator in its messages.
    `record` is an empty one for that purpose. Only with a `table` may rows hold words and gaps.
    Rows that are objects have no shape, and become records.
    """

    record: BaseEstimator
    layout: Layout
    table: Table | None
    target_names: list[Any]

    @classmethod
    def fit(
        cls, kind: type, X: Rows, y: Any, weight: Any, y_std: Any, tables: bool, collates: bool
    ) -> tuple[Self, Labelled]:
        """Return the encoder for an estimator of this class, and the rows of positive weight."""
        record: BaseEstimator = object.__new__(kind)
        refuse_non_numbers(X := without_arrow(X), "X")
        words = word_columns(X) if tables else []
        if tables and (is_dict(X) or is_dataset(X)):
            raise ValueError(
                f"The built-in network takes a table, not a {type(X).__name__}. Make a pandas "
                "frame of it, or pass a module of your own."
            )
        if tables:
            rows = dense(check_numbers(record, X, words, True))
        elif collates or holds_objects(X):
            rows = Records.of(X).copied()
        else:
            rows = dense(check_rows(record, X, True))
        data = Labelled(rows, check_targets(y, len(rows), gaps=True))
        if y_std is not None:
            check_order(y_std, column_names(y), "y_std")
            data = data._replace(known_noise=check_y_std(y_std, data.y))
        if weight is not None:
            weight = check_sample_weight(weight, data.y, dtype=np.float64, ensure_non_negative=True)
            if not (kept := weight > 0).any():
                raise ValueError("Every sample_weight is zero; at least one must be non-zero.")
            data = data._replace(weight=weight / weight[kept].mean()).take(kept)
            X = take(X, np.flatnonzero(kept)) if words else X
        layout = Layout(column_names(X), rows.shape[1:], column_names(y), data.y.shape[1])
        if len(empty := np.flatnonzero(np.isnan(data.y).all(axis=0))):
            name = layout.targets[empty[0]] if layout.targets else int(empty[0])
            raise ValueError(f"Target {name!r} of y is NaN in every row, so it cannot be learned.")
        if not (tables and rows.ndim == 2):
            if not is_records(rows):
                assert_all_finite(rows, input_name="X")
            return cls(record, layout, None, target_names(y)), data
        table = Table.of(X, words, data.X)
        return cls(record, layout, table, target_names(y)), data._replace(
            X=table.encode(X, data.X).rows
        )

    def rows(self, X: Rows) -> Any:
        """Return a finite numeric array or CSR matrix. A memory map of numbers is not copied."""
        return self.encoded(X).rows

    def encoded(self, X: Rows) -> Encoded:
        """Return the result of `rows`, and which of its entries are unknown."""
        X = without_arrow(X)
        # scikit-learn checks names only if they are strings.
        if not hasattr(self.record, "feature_names_in_"):
            check_order(X, self.layout.columns, "X")
        if not self.layout.row_shape:
            return Encoded(Records.of(X))
        if self.table is None:
            return Encoded(self._shaped(check_rows(self.record, X)))
        if (words := list(self.table.categories)) and not column_names(X):
            X = pd.DataFrame(X, columns=self.layout.columns)
        return self.table.encode(X, self._shaped(check_numbers(self.record, X, words)))

    def is_like(self, other: "Encoder") -> bool:
        """Say whether the encoded rows and labels of both have the same columns."""
        return (self.layout, self.table and self.table.columns) == (
            other.layout,
            other.table and other.table.columns,
        )

    def _shaped(self, X: Any) -> Any:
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
