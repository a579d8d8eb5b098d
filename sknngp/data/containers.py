"""Moving rows between containers, and joining them."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch.utils.data import ConcatDataset

from sknngp.data.rows import Rows, column_names, count, is_dataset, is_dict
from sknngp.data.words import is_numeric, numbers_in


def select(table: Any, columns: list[Any]) -> Any:
    """Return these columns of a frame."""
    return table if columns == column_names(table) else table[columns]


def check_same_order(first: Any, second: Any, names: str) -> None:
    """Refuse two pandas objects that have the same index in different orders."""
    if all(isinstance(each, pd.Series | pd.DataFrame) for each in (first, second)):
        a, b = first.index, second.index
        if not a.equals(b) and len(a) == len(b) and a.isin(b).all():
            raise ValueError(
                f"{names} are matched in order, but their indexes are in different orders. Sort "
                "them alike, or pass the second as .to_numpy() if its order is right."
            )


def like(rows: Rows, template: Rows) -> Rows:
    """Return the rows in the template's kind of container. Named columns go by name."""
    names = column_names(template)
    if names and column_names(rows):
        rows = select(rows, names)
    if sparse.issparse(template):
        return type(template)(rows if sparse.issparse(rows) else np.asarray(rows, dtype=float))
    if sparse.issparse(rows):
        rows = rows.toarray()
    if isinstance(template, pd.DataFrame):
        return _like_pandas(rows, template)
    if names:
        return _like_polars(rows, template)
    return _as_lists(rows) if isinstance(template, list) else np.asarray(rows)


def concatenate(first: Rows, second: Rows) -> Rows:
    """Join rows of one kind of container. In pandas, a default index counts on from `first`."""
    if is_dict(first):
        return {name: _joined(values, second[name]) for name, values in first.items()}
    if is_dataset(first):
        return ConcatDataset([first, second])
    if isinstance(first, pd.DataFrame):
        if second.index.equals(pd.RangeIndex(len(second))):
            second = second.set_axis(pd.RangeIndex(len(first), len(first) + len(second)))
        for name, dtype in first.dtypes.items():
            if isinstance(dtype, pd.CategoricalDtype):
                both = dtype.categories.union(second[name].dropna().unique().tolist(), sort=False)
                wider = {name: pd.CategoricalDtype(both, dtype.ordered)}
                first, second = first.astype(wider), second.astype(wider)
        return pd.concat([first, second]) if count(first) else second
    if column_names(first):
        import polars as pl

        return pl.concat([first, second], how="vertical_relaxed")
    if sparse.issparse(first):
        return sparse.vstack([first, second], format="csr")
    return [*first, *second] if isinstance(first, list) else np.concatenate([first, second])


def flat_table(rows: Rows) -> np.ndarray:
    """Return a matrix with a line per row. Columns of different types keep them, as objects."""
    if sparse.issparse(rows):
        return rows.toarray()
    if column_names(rows) and all(map(is_numeric, rows.dtypes)) and len(set(rows.dtypes)) == 1:
        rows = rows.to_numpy()
    elif column_names(rows):
        rows = rows.astype(object) if isinstance(rows, pd.DataFrame) else rows.rows()
    table = rows if isinstance(rows, np.ndarray) else np.array(rows, dtype=object)
    return table.reshape(len(table), -1)


def _joined(first: Any, second: Any) -> Any:
    """Join two entries of dicts of rows. Rows of different sizes make a list."""
    if list in (type(first), type(second)) or first.shape[1:] != second.shape[1:]:
        return [*first, *second]
    if isinstance(first, torch.Tensor):
        return torch.cat([first, torch.as_tensor(second, dtype=first.dtype)])
    return np.concatenate([first, second])


def _like_pandas(rows: Rows, template: pd.DataFrame) -> pd.DataFrame:
    if not isinstance(rows, pd.DataFrame):
        rows = pd.DataFrame(_as_lists(rows), columns=template.columns)
    rows = rows.copy()
    # Stored rows come as plain values, and a column that holds only gaps has no type at all.
    for name, dtype in template.dtypes.items():
        if dtype.kind in "iuf" and rows[name].dtype.kind not in "biuf":
            rows[name] = numbers_in(rows[name], name)
        elif dtype.kind in "mM" or isinstance(dtype, pd.StringDtype | pd.BooleanDtype):
            rows[name] = rows[name].astype(dtype)
    return rows


def _like_polars(rows: Rows, template: Any) -> Any:
    import polars as pl

    if not isinstance(rows, pl.DataFrame):
        rows = pl.DataFrame(
            _as_lists(rows), template.columns, orient="row", infer_schema_length=None
        )
    types = {name: dtype for name, dtype in template.schema.items() if not dtype.is_numeric()}
    times = [name for name, t in types.items() if t.is_temporal() and rows[name].dtype == pl.String]
    return rows.with_columns(pl.col(times).str.to_datetime()).cast(types)


def _as_lists(rows: Rows) -> list[Any]:
    if isinstance(rows, pd.DataFrame):
        return list(rows.astype(object).where(rows.notna(), None).to_numpy().tolist())
    if column_names(rows):
        return list(map(list, rows.rows()))
    return rows if isinstance(rows, list) else list(rows.tolist())
