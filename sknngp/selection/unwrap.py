"""Finding the model inside Pipelines and other wrappers, and the way that rows take to it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import BaggingRegressor, ExtraTreesRegressor, RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sknngp._sklearn import BaseSearchCV
from sknngp.data.rows import (
    Rows,
    count,
    is_records,
    row_keys,
    rows_in_memory,
    sliceable,
    slices,
    take,
    width,
)
from sknngp.estimators.base import BaseRegressor
from sknngp.selection.joint import CovarianceSource, Joint, StackProcesses
from sknngp.selection.sources import EnsembleSource, FeatureSource, NetworkSource, Source

ENSEMBLES = RandomForestRegressor, ExtraTreesRegressor, BaggingRegressor
_MOST_VALUES_AT_ONCE = 2**19


class Query:
    """What `unwrap` needs to know of `BatchQuery`, which is built on it."""

    estimator_: Any
    X_labelled_: Rows
    target_names_: list[Any]


@dataclass(frozen=True)
class Preprocessor:
    """Takes the user's rows through the transformers to the source's inputs."""

    transformers: tuple[Any, ...]
    source: Source

    def chunks(self, rows: Rows, positions: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """Yield the inputs of the rows at `positions`, or of all, a bounded number at a time."""
        n_rows = count(rows) if positions is None else len(positions)
        # Only the transformers know how wide a row gets, so the first chunk is small.
        first = min(n_rows, 256, max(1, _MOST_VALUES_AT_ONCE // width(rows)))
        if n_rows:
            yield (inputs := self._encode(rows, positions, slice(0, first)))
            n_values = width(inputs)
            size = min(max(1, _MOST_VALUES_AT_ONCE // n_values), rows_in_memory(32 * n_values))
            for part in slices(n_rows - first, size):
                yield self._encode(rows, positions, slice(first + part.start, first + part.stop))

    def __call__(self, rows: Rows, positions: np.ndarray | None = None) -> list[np.ndarray]:
        """Return all the chunks."""
        return list(self.chunks(sliceable(rows), positions))

    def transform(self, rows: Rows) -> Rows:
        """Return the rows as the model takes them."""
        for transformer in self.transformers:
            # A transformer with copy=False would write into the user's pool.
            rows = transformer.transform(_own(rows))
        return rows

    def _encode(self, rows: Rows, positions: np.ndarray | None, part: slice) -> np.ndarray:
        rows = take(rows, part if positions is None else positions[part])
        return self.source.encode(self.transform(rows))


def _own(rows: Rows) -> Rows:
    return rows.copy() if hasattr(rows, "copy") else rows


@dataclass(frozen=True)
class Unwrapped:
    """A fitted model seen from outside its wrappers.

    `queries` lists each `BatchQuery` on the way in, with the number of transformers before it.
    `target_transformers` are in the same order. A `frozen` model is the user's own object.
    """

    model: Any
    preprocessor: Preprocessor
    queries: list[tuple[Any, int]]
    target_transformers: list[Any]
    frozen: bool

    def predict(self, X: Rows, **params: Any) -> Any:
        """Return the model's own prediction for the user's rows."""
        return self.model.predict(self.preprocessor.transform(X), **params)

    def spread(self, X: Rows, **options: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean with the std or the covariance, in the target's units."""
        mean, spread = self.predict(X, **options)
        if not self.target_transformers:
            return mean, spread
        if "return_std" in options:
            return self.untransformed(mean), self.in_target_units(mean, spread)
        std = np.sqrt(spread.diagonal().T)
        slope = self.in_target_units(mean, std) / np.maximum(std, 1e-300)
        return self.untransformed(mean), spread * slope[:, None] * slope

    def untransformed(self, y: np.ndarray) -> np.ndarray:
        """Return values of the model's in the target's units."""
        values = np.reshape(y, (len(y), -1))
        for transformer in reversed(self.target_transformers):
            values = np.asarray(transformer.inverse_transform(values))
        return values.reshape(np.shape(y))

    def in_target_units(self, mean: np.ndarray, std: np.ndarray) -> np.ndarray:
        """Return a std of the model's in the target's units: half the span of mean ± std."""
        return np.abs(self.untransformed(mean + std) - self.untransformed(mean - std)) / 2

    @cached_property
    def trained(self) -> list[np.ndarray]:
        """The inputs of the training rows, if the model keeps them."""
        source = self.preprocessor.source
        if not hasattr(self.model, "X_train_"):
            return []
        if isinstance(source, NetworkSource | CovarianceSource):
            return [source.encode_checked(self.model.X_train_)]
        return Preprocessor((), source)(self.model.X_train_)

    @property
    def target_names(self) -> list[Any]:
        """The names that the labels came with, if any."""
        known = [query.target_names_ for query, _ in self.queries]
        known += [self.model.encoder_.target_names] if isinstance(self.model, BaseRegressor) else []
        return next(filter(None, known), [])

    @property
    def joint(self) -> Joint | None:
        """The covariance that should choose among a shortlist, if the features are not enough."""
        source = self.preprocessor.source
        if isinstance(source, NetworkSource):
            stack = self.model.belief_.stack
            return StackProcesses.guarding(stack, source, len(self.model.X_train_))
        return source if isinstance(source, Joint) else None

    def labelled(self, more: Rows | None = None) -> list[np.ndarray]:
        """Return the inputs of the training rows, and of other rows known to have labels."""
        source, transformers = self.preprocessor.source, self.preprocessor.transformers
        known = list(self.trained)
        others = [Preprocessor(transformers[n:], source)(q.X_labelled_) for q, n in self.queries]
        for chunks in [*others, [] if more is None else self.preprocessor(more)]:
            known += without_copies(chunks, known)
        return known

    def rounded_keys(self) -> np.ndarray:
        """Return the keys that the training rows have in a pool that was saved as float32."""
        source = self.preprocessor.source
        if not isinstance(source, NetworkSource) or is_records(self.model.X_train_):
            return np.empty(0, np.uint64)
        with np.errstate(over="ignore"):
            return copy_keys(source.encode_checked(self.model.X_train_.astype(np.float32)))


def copy_keys(inputs: np.ndarray) -> np.ndarray:
    """Return keys that are equal for copies of a row."""
    if inputs.dtype == np.float64:
        # A matrix product may round a row's last bits differently in another chunk.
        inputs = ((inputs.view(np.uint64) + np.uint64(2**15)) >> 16 << 16).view(np.float64)
    return row_keys(inputs)


def without_copies(chunks: list[np.ndarray], known: list[np.ndarray]) -> list[np.ndarray]:
    """Return the chunks of inputs without the rows that are copies of known ones."""
    keys = np.concatenate([np.empty(0, np.uint64), *map(copy_keys, known)])
    return [chunk[~np.isin(copy_keys(chunk), keys)] for chunk in chunks]


def source_of(model: Any, for_goal: bool) -> Source:
    """Return the source of a fitted model's features, or of the inputs that its forecast takes."""
    if isinstance(model, ENSEMBLES):
        check_is_fitted(model)
        return EnsembleSource(model)
    if not (hasattr(model, "kernel_features") or CovarianceSource.serves(model)):
        raise TypeError(
            f"{type(model).__name__} has no kernel to select with. Use an sknngp regressor, a "
            "model with a kernel_features(X) method or with predict(X, return_cov=True), or a "
            "scikit-learn regression forest or bagging ensemble."
        )
    if isinstance(model, GaussianProcessRegressor):  # Unfitted, it would answer from its prior.
        check_is_fitted(model, "X_train_")
    elif hasattr(model, "fit") and hasattr(model, "__sklearn_tags__"):
        check_is_fitted(model)
    if isinstance(model, BaseRegressor):
        return NetworkSource(
            model.encoder_, model.belief_.stack, model.max_kernel_features, for_goal
        )
    if not hasattr(model, "kernel_features") or (for_goal and CovarianceSource.serves(model)):
        return CovarianceSource(model)
    return FeatureSource(model)


def unwrap(fitted: Any, for_goal: bool = False) -> Unwrapped:
    """Look inside Pipelines, searches, frozen estimators and queries."""
    transformers: list[Any] = []
    queries, target_transformers, frozen = [], [], False
    while True:
        if isinstance(fitted, FrozenEstimator):
            fitted, frozen = fitted.estimator, True
        elif isinstance(fitted, Pipeline):
            steps = [step for _, step in fitted.steps[:-1]]
            transformers += [step for step in steps if hasattr(step, "transform")]
            fitted = fitted.steps[-1][1]
        elif isinstance(fitted, BaseSearchCV):
            check_is_fitted(fitted, "best_estimator_", msg="Fit %(name)s first, with refit=True.")
            fitted = fitted.best_estimator_
        elif isinstance(fitted, TransformedTargetRegressor):
            check_is_fitted(fitted)
            target_transformers.append(fitted.transformer_)
            fitted = fitted.regressor_
        elif isinstance(fitted, Query):
            check_is_fitted(fitted)
            queries.append((fitted, len(transformers)))
            fitted = fitted.estimator_
        else:
            preprocessor = Preprocessor(tuple(transformers), source_of(fitted, for_goal))
            return Unwrapped(fitted, preprocessor, queries, target_transformers, frozen)
