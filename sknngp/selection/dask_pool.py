"""A pool that is a Dask array or DataFrame."""

from collections.abc import Callable
from typing import Any
from uuid import uuid4

import dask
from sklearn import config_context, get_config

from sknngp.data.rows import Rows
from sknngp.selection.pool import Pool


class DaskPool(Pool):
    """One block per partition. Scores stay on the workers; shortlists come back.

    Everything is in the task graph, so the scheduler can redo the work of a lost worker.
    """

    def _split(self, rows: Rows) -> tuple[list[Any], list[int]]:
        if hasattr(rows, "chunks"):
            rows = rows.rechunk(dict.fromkeys(range(1, rows.ndim), -1))
            parts, sizes = list(rows.to_delayed().ravel()), rows.chunks[0]
            if all(isinstance(size, int) for size in sizes):
                return parts, list(sizes)
        else:
            parts = rows.to_delayed()
        return parts, self._get([self._call(len, part) for part in parts])

    def _share(self, value: Any) -> Any:
        return dask.delayed(value, name=f"sknngp-{uuid4().hex}", traverse=False)

    def _call(self, function: Callable, *args: Any) -> Any:
        name = f"{function.__name__.strip('_')}-{uuid4().hex}"
        return dask.delayed(_configured)(get_config(), function, *args, dask_key_name=name)

    def _keep(self, results: list[Any]) -> list[Any]:
        return list(dask.persist(*results))

    def _get(self, results: list[Any]) -> list[Any]:
        return list(dask.compute(*results))


def _configured(config: dict[str, Any], function: Callable, *args: Any) -> Any:
    """Call the function under the client's scikit-learn settings, such as working_memory."""
    with config_context(**config):
        return function(*args)
