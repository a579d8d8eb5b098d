"""Finding the model inside Pipelines and other wrappers, and the way that rows take to it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sknngp._sklearn import BaseSearchCV
from sknngp.data.rows import Rows, count, row_keys, rows_in_memory, sliceable, slices, take
from sknngp.selection.sources import NetworkSource, Source, source_of

_MOST_VALUES_AT_ONCE = 2**19


class Query:
    """What `unwrap` needs to know of `BatchQuery`, which is built on it."""

    estimator_: Any
    X_labelled_: Rows


@dataclass(frozen=True)
class Preprocessor:
    """Takes the user's rows through the transformers to the source's inputs."""

    transformers: tuple[Any, ...]
    source: Source

    def chunks(self, rows: Rows, positions: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """Yield the inputs of the rows at `positions`, or of all, a bounded number at a time."""
        n_rows = count(rows) if positions is None else len(positions)
        # Only the transformers know how wide a row gets, so the first chunk is small.
        first = min(n_rows, 256)
        if n_rows:
            yield (inputs := self._encode(rows, positions, slice(0, first)))
            width = inputs[0].size
            size = min(max(1, _MOST_VALUES_AT_ONCE // width), rows_in_memory(32 * width))
            for part in slices(n_rows - first, size):
                yield self._encode(rows, positions, slice(first + part.start, first + part.stop))

    def __call__(self, rows: Rows, positions: np.ndarray | None = None) -> list[np.ndarray]:
        """Return all the chunks."""
        return list(self.chunks(sliceable(rows), positions))

    def _encode(self, rows: Rows, positions: np.ndarray | None, part: slice) -> np.ndarray:
        rows = take(rows, part if positions is None else positions[part])
        for transformer in self.transformers:
            # A transformer with copy=False would write into the user's pool.
            rows = transformer.transform(_own(rows))
        return self.source.encode(rows)


def _own(rows: Rows) -> Rows:
    return rows.copy() if hasattr(rows, "copy") else rows


@dataclass(frozen=True)
class Unwrapped:
    """A fitted model seen from outside its wrappers.

    `queries` lists each `BatchQuery` on the way in, with the number of transformers before it.
    """

    model: Any
    preprocessor: Preprocessor
    queries: list[tuple[Any, int]]

    def labelled(self, more: Rows | None = None) -> list[np.ndarray]:
        """Return the inputs of the training rows, and of other rows known to have labels."""
        source, transformers = self.preprocessor.source, self.preprocessor.transformers
        known = []
        if isinstance(source, NetworkSource):
            known = [source.encode_checked(self.model.X_train_)]
        elif hasattr(self.model, "X_train_"):
            known = Preprocessor((), source)(self.model.X_train_)
        others = [Preprocessor(transformers[n:], source)(q.X_labelled_) for q, n in self.queries]
        for chunks in [*others, [] if more is None else self.preprocessor(more)]:
            keys = np.concatenate([np.empty(0, np.uint64), *map(copy_keys, known)])
            known += [chunk[~np.isin(copy_keys(chunk), keys)] for chunk in chunks]
        return known

    def rounded_keys(self) -> np.ndarray:
        """Return the keys that the training rows have in a pool that was saved as float32."""
        if not isinstance(source := self.preprocessor.source, NetworkSource):
            return np.empty(0, np.uint64)
        with np.errstate(over="ignore"):
            return copy_keys(source.encode_checked(self.model.X_train_.astype(np.float32)))


def copy_keys(inputs: np.ndarray) -> np.ndarray:
    """Return keys that are equal for copies of a row."""
    if inputs.dtype == np.float64:
        # A matrix product may round a row's last bits differently in another chunk.
        inputs = ((inputs.view(np.uint64) + np.uint64(2**15)) >> 16 << 16).view(np.float64)
    return row_keys(inputs)


def unwrap(fitted: Any) -> Unwrapped:
    """Look inside Pipelines, searches, frozen estimators and queries."""
    transformers: list[Any] = []
    queries = []
    while True:
        if isinstance(fitted, FrozenEstimator):
            fitted = fitted.estimator
        elif isinstance(fitted, Pipeline):
            steps = [step for _, step in fitted.steps[:-1]]
            transformers += [step for step in steps if hasattr(step, "transform")]
            fitted = fitted.steps[-1][1]
        elif isinstance(fitted, BaseSearchCV):
            check_is_fitted(fitted, "best_estimator_", msg="Fit %(name)s first, with refit=True.")
            fitted = fitted.best_estimator_
        elif isinstance(fitted, TransformedTargetRegressor):
            check_is_fitted(fitted)
            fitted = fitted.regressor_
        elif isinstance(fitted, Query):
            check_is_fitted(fitted)
            queries.append((fitted, len(transformers)))
            fitted = fitted.estimator_
        else:
            return Unwrapped(fitted, Preprocessor(tuple(transformers), source_of(fitted)), queries)
