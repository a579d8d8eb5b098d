"""Kernel ridge regression of many targets at once, for what principal components leave."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sknngp._threads import one_thread
from sknngp.data.labelled import Labelled
from sknngp.data.rows import dense_chunks, thinned
from sknngp.kriging.covariance import Kernel
from sknngp.models.belief import Task

_MOST_ROWS = 1000
# As shares of the kernel's mean variance.
_RIDGES = np.logspace(-9, 2, 12)


@dataclass(frozen=True)
class Remainder:
    """k(x, points) · alpha, or zero if there is no kernel."""

    kernel: Kernel | None
    points: np.ndarray
    alpha: np.ndarray

    @classmethod
    def fit(
        cls, kernels: Sequence[Kernel], task: Task, left: Callable[[np.ndarray], np.ndarray]
    ) -> tuple[Self, np.ndarray]:
        """Choose the kernel and the ridge by the errors on ``task.held``, and return those too.

        `left` takes labels to the values to learn.
        """
        data, *held = (part._replace(y=left(part.y)) for part in (task.data, *task.held))
        trains = [data.take(~fold) for fold in task.folds] or [data]
        errors = np.vstack([part.y for part in held])
        best = cls(None, np.empty((0, 0)), np.zeros((0, data.y.shape[1])))
        with one_thread():
            for kernel in kernels:
                solvers, ridge = [cls._solver(kernel, train) for train in trains], None
                for each in _RIDGES:
                    pairs = zip(solvers, held, strict=True)
                    tried = np.vstack([part.y - solve(each)(part.X) for solve, part in pairs])
                    if np.sum(tried**2) < np.sum(errors**2):
                        errors, ridge = tried, each
                if ridge is not None:
                    best = cls._solver(kernel, data)(ridge)
        return best, errors

    @classmethod
    def _solver(cls, kernel: Kernel, data: Labelled) -> Callable[[float], Self]:
        """Return the function from a ridge to the fit with it."""
        data = data.take(thinned(len(data.y), _MOST_ROWS))
        points, roots = kernel.points(data.X), np.sqrt(data.weights)[:, None]
        values, vectors = np.linalg.eigh(roots * kernel(points, points) * roots.T)
        values, rotated = np.maximum(values, 0)[:, None], vectors.T @ (roots * data.y)
        return lambda ridge: cls(
            kernel, points, roots * (vectors @ (rotated / (values + ridge * values.mean())))
        )

    def __call__(self, X: Any) -> np.ndarray:
        if (kernel := self.kernel) is None:
            return np.zeros((X.shape[0], self.alpha.shape[1]))
        with one_thread():
            chunks = map(kernel.points, dense_chunks(X))
            return np.vstack([kernel(points, self.points) @ self.alpha for points in chunks])
