"""Turning users' rows and labels into arrays, or into an error that names the cause."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from sknngp.data.rows import Rows, column_names, count, without_arrow
from sknngp.data.words import column_at, is_numeric, numbers_in


def check_rows(estimator: BaseEstimator, X: Rows, reset: bool = False, gaps: bool = False) -> Any:
    """Return X as a numeric array or CSR matrix, without copying an array.

    It is finite, except that with `gaps` it may hold NaN.
    """
    refuse_non_numbers(X, "X")
    options = {"allow_nd": True, "ensure_all_finite": "allow-nan" if gaps else True}
    try:
        rows = validate_data(estimator, _untensor(X), reset=reset, accept_sparse="csr", **options)
        if rows.dtype.kind in "biuf":
            return rows
        return check_array(rows, dtype=np.float64, input_name="X", **options)
    except (TypeError, ValueError) as error:
        if names := [name for name in column_names(X) if not _is_numeric(X[name])]:
            raise ValueError(
                f"The columns {names} of X hold text or other values that are not numbers. "
                "Encode them first, for example with a ColumnTransformer in a Pipeline."
            ) from error
        for name in column_names(X):
            _refuse_infinity(np.asarray(X[name]).astype(np.complex128).real, name)
        raise


def check_numbers(estimator: BaseEstimator, X: Rows, words: list[int], reset: bool = False) -> Any:
    """Return the columns of X other than its `words`, as `check_rows` does with gaps."""
    if not (words or (column_names(X) and not all(map(_is_plain, X.dtypes)))):
        return check_rows(estimator, X, reset, gaps=True)
    refuse_non_numbers(X, "X")
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    if not count(X):
        raise ValueError("X has no rows.")
    places = [(p, name) for p, name in enumerate(column_names(X)) if p not in words]
    columns = [_refuse_infinity(numbers_in(column_at(X, p), name), name) for p, name in places]
    return np.column_stack([np.empty((count(X), 0)), *columns])


def check_targets(y: Any, n_rows: int, name: str = "y", gaps: bool = False) -> np.ndarray:
    """Return labels as a new float64 array of shape (n_rows, n_targets).

    They are finite, except that with `gaps` some of a row's targets may be NaN.
    """
    if y is None:
        raise ValueError(f"This estimator requires {name} to be passed, but the target y is None.")
    refuse_non_numbers(y := without_arrow(y), name)
    if np.isscalar(y):
        raise ValueError(f"{name} must hold one label per row; got the scalar {y!r}.")
    y = check_array(
        _untensor(y),
        ensure_2d=False,
        ensure_all_finite="allow-nan" if gaps else True,
        dtype=np.float64,
        order="C",
        copy=True,
        input_name=name,
    )
    if len(y) != n_rows:
        raise ValueError(f"{name} has {len(y)} labels for {n_rows} rows: inconsistent numbers.")
    y = y.reshape(n_rows, -1)
    if gaps and len(empty := np.flatnonzero(np.isnan(y).all(axis=1))):
        raise ValueError(f"Input {name} contains NaN for every target of row {empty[0]}.")
    return y


def check_y_std(y_std: Any, y: np.ndarray) -> np.ndarray:
    """Return the variance of each label's error, from a std for all, each row or each label."""
    std = np.asarray(_untensor(without_arrow(y_std)), dtype=np.float64)
    if std.shape not in ((), (len(y),), (len(y), 1), y.shape):
        raise ValueError(
            f"y_std must be one number, or one for each of the {len(y)} rows or for each label; "
            f"got shape {std.shape}."
        )
    std = np.where(np.isnan(y), 0, std.reshape(len(y), -1) if std.ndim else std)
    if (wrong := ~(np.isfinite(std) & (std >= 0))).any():
        raise ValueError(
            f"y_std must be finite and not negative; got {std[wrong][0]} in row "
            f"{wrong.nonzero()[0][0]}."
        )
    return std**2


def check_groups(groups: Any, n_rows: int) -> np.ndarray:
    """Return a number for each row's group. A row with a gap there is a group of its own."""
    if np.shape(values := np.asarray(groups, dtype=object)) != (n_rows,):
        raise ValueError(f"groups must have one value for each of the {n_rows} rows.")
    codes = pd.factorize(values)[0]
    return np.where(codes < 0, n_rows + np.arange(n_rows), codes)


def check_device(name: str | torch.device) -> torch.device:
    """Return the device to train on."""
    if str(name).partition(":")[0] not in ("cpu", "cuda"):
        raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:<index>'; got {name!r}.")
    device = torch.device(name)
    if device.type == "cuda" and not torch.cuda.is_available():
        raise ValueError(f"device={name!r}, but torch finds no CUDA GPU. Use device='cpu'.")
    return device


def _is_plain(dtype: Any) -> bool:
    """Say whether scikit-learn reads this type as numbers, gaps and all."""
    return is_numeric(dtype) and str(dtype).lower() != "boolean"


def _refuse_infinity(column: np.ndarray, name: Any) -> np.ndarray:
    if np.isinf(column).any():
        raise ValueError(f"Column {name!r} of X contains infinity: {column[np.isinf(column)][0]}.")
    return column


def _untensor(values: Any) -> Any:
    return values.detach().cpu().numpy() if isinstance(values, torch.Tensor) else values


def refuse_non_numbers(values: Any, name: str) -> None:
    """Refuse what would otherwise be cast to a float without a word."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries. Fill them, or drop their rows.")
    if isinstance(values, list | tuple):
        values = values[0] if values else None
    if not column_names(values):
        if _is_temporal(getattr(values, "dtype", None)):
            raise ValueError(f"{name} holds dates or durations. Convert them to numbers first.")
        return
    for place, dtype in enumerate(values.dtypes):
        if _is_temporal(dtype):
            example = next(iter(column_at(values, place)), None)
            raise ValueError(
                f"Column {column_names(values)[place]!r} of {name} holds dates or durations, such "
                f"as {example}. Convert them to numbers first."
            )


def _is_temporal(dtype: Any) -> bool:
    # The first test is for NumPy and pandas, the second for polars.
    return getattr(dtype, "kind", "") in ("m", "M") or getattr(dtype, "is_temporal", bool)()


def _is_numeric(column: Any) -> bool:
    values = np.asarray(column)
    try:
        values.astype(np.complex128)
    except (TypeError, ValueError):
        return False
    return True
