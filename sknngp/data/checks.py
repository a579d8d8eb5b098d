"""Turning users' rows and labels into arrays, or into an error that names the cause."""

from typing import Any

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from sknngp.data.rows import Rows, column_names


def check_rows(estimator: BaseEstimator, X: Rows, reset: bool = False) -> Any:
    """Return X as a finite numeric array or CSR matrix, without copying an array."""
    refuse_non_numbers(X, "X")
    try:
        rows = validate_data(
            estimator, _untensor(X), reset=reset, accept_sparse="csr", allow_nd=True
        )
        if rows.dtype.kind in "biuf":
            return rows
        return check_array(rows, dtype=np.float64, allow_nd=True, input_name="X")
    except (TypeError, ValueError) as error:
        if names := [name for name in column_names(X) if not _is_numeric(X[name])]:
            raise ValueError(
                f"The columns {names} of X hold text or other values that are not numbers. "
                "Encode them first, for example with a ColumnTransformer in a Pipeline."
            ) from error
        raise


def check_targets(y: Any, n_rows: int, name: str = "y") -> np.ndarray:
    """Return finite labels as a new float64 array of shape (n_rows, n_targets)."""
    if y is None:
        raise ValueError(f"This estimator requires {name} to be passed, but the target y is None.")
    refuse_non_numbers(y, name)
    if np.isscalar(y):
        raise ValueError(f"{name} must hold one label per row; got the scalar {y!r}.")
    y = check_array(
        _untensor(y), ensure_2d=False, dtype=np.float64, order="C", copy=True, input_name=name
    )
    if len(y) != n_rows:
        raise ValueError(f"{name} has {len(y)} labels for {n_rows} rows: inconsistent numbers.")
    return y.reshape(n_rows, -1)


def check_device(name: str | torch.device) -> torch.device:
    """Return the device to train on."""
    if str(name).partition(":")[0] not in ("cpu", "cuda"):
        raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:<index>'; got {name!r}.")
    device = torch.device(name)
    if device.type == "cuda" and not torch.cuda.is_available():
        raise ValueError(f"device={name!r}, but torch finds no CUDA GPU. Use device='cpu'.")
    return device


def _untensor(values: Any) -> Any:
    return values.detach().cpu().numpy() if isinstance(values, torch.Tensor) else values


def refuse_non_numbers(values: Any, name: str) -> None:
    """Refuse what would otherwise be cast to a float without a word."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries. Fill them, or drop their rows.")
    if isinstance(values, list | tuple):
        values = values[0] if values else None
    types = values.dtypes if hasattr(values, "columns") else [getattr(values, "dtype", None)]
    # The first test is for NumPy and pandas, the second for polars.
    if any(
        getattr(t, "kind", "") in ("m", "M") or getattr(t, "is_temporal", bool)() for t in types
    ):
        raise ValueError(f"{name} holds dates or durations. Convert them to numbers first.")


def split_names(label: Any) -> tuple[Any, list[Any]]:
    """Return one row's label without the names that a dict or a Series gives it, and those."""
    names = list(label.keys()) if hasattr(label, "keys") else []
    return list(label.values()) if isinstance(label, dict) else label, names


def _is_numeric(column: Any) -> bool:
    values = np.asarray(column)
    try:
        values.astype(np.complex128)
    except (TypeError, ValueError):
        return False
    return True
