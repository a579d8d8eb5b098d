"""What it costs to label each row."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from sknngp.data.containers import check_same_order
from sknngp.data.rows import Rows, count, rows_in_memory, slices, take, width

Cost: TypeAlias = np.ndarray | Callable[[Rows], Any]
"""One value per row, or a function that gives those for some rows."""


def check_cost(cost: Any, rows: Rows, n_rows: int | None = None) -> Cost:
    """Return a function as it is, and anything else as a positive number for each of the rows."""
    if callable(cost):
        return cost
    check_same_order(rows, cost, "X_pool and cost")
    return _positive(cost, np.arange(count(rows) if n_rows is None else n_rows))


def costs_at(cost: Cost, rows: Rows, positions: np.ndarray, start: int = 0) -> np.ndarray:
    """Return the costs at these positions in `rows`, whose first is at `start` in the pool."""
    if not callable(cost):
        return cost[positions]
    size = min(2**16, rows_in_memory(32 * width(rows)))
    parts = [positions[part] for part in slices(len(positions), size)]
    return np.concatenate(
        [np.empty(0), *(_positive(cost(take(rows, p)), start + p) for p in parts)]
    )


def all_costs(cost: Cost, rows: Rows) -> np.ndarray:
    """Return the cost of each row."""
    return costs_at(cost, rows, np.arange(count(rows)))


def _positive(given: Any, positions: np.ndarray) -> np.ndarray:
    try:
        costs = np.asarray(given, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"cost must be numbers, or a function of the rows: {error}") from None
    if costs.shape not in [(len(positions),), (len(positions), 1)]:
        raise ValueError(
            f"cost must give one number for each of {len(positions)} rows; got shape {costs.shape}."
        )
    costs = costs.ravel()
    if len(wrong := np.flatnonzero(~(np.isfinite(costs) & (costs > 0)))):
        raise ValueError(
            f"cost must be positive and finite; got {costs[wrong[0]]} for the row at position "
            f"{positions[wrong[0]]}."
        )
    return costs
