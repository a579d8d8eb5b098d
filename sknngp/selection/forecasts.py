"""What a goal needs of a model: the mean and the covariance of its targets at any rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sknngp.estimators.base import BaseRegressor
from sknngp.models.belief import Moments
from sknngp.models.beyond import UnseenValues
from sknngp.models.components import ComponentBelief
from sknngp.models.doubt import Doubt
from sknngp.models.stack import StackBelief
from sknngp.models.suspects import Suspects
from sknngp.models.unknowns import UnseenCategories
from sknngp.models.voids import Voids
from sknngp.selection.joint import CovarianceSource
from sknngp.selection.sources import EnsembleSource, NetworkSource
from sknngp.selection.unwrap import Unwrapped

# The slope of a transformation is taken over this share of a row's std.
_STEP = 1e-3


class Forecast(ABC):
    """A posterior, in the targets' units. It takes the inputs of the model's `Source`."""

    @abstractmethod
    def moments(self, inputs: np.ndarray) -> Moments:
        """Return the mean and both variances, each of shape (n_rows, n_targets)."""

    @abstractmethod
    def joint(self, inputs: np.ndarray, targets: list[int]) -> tuple[Moments, np.ndarray]:
        """Return `moments`, and the noise-free covariance as (len(targets), n_rows, n_rows)."""


def forecast_of(inside: Unwrapped) -> Forecast:
    """Return the forecast of a model that was unwrapped for a goal."""
    source = inside.preprocessor.source
    if isinstance(source, NetworkSource):
        forecast: Forecast = _Belief.of(inside.model, source)
    elif isinstance(source, EnsembleSource):
        forecast = _Members(source)
    elif isinstance(source, CovarianceSource):
        forecast = _Predicted(source)
    else:
        raise TypeError(
            f"{type(inside.model).__name__} gives no posterior for a goal to use. Use an sknngp "
            "regressor, a model with predict(X, return_cov=True), or a scikit-learn forest."
        )
    return _Transformed(forecast, inside.untransformed) if inside.target_transformers else forecast


@dataclass(frozen=True)
class _Belief(Forecast):
    """One of our regressors. Its constant member says nothing of where to look, so is left out."""

    source: NetworkSource
    belief: StackBelief | ComponentBelief
    doubts: list[Doubt]
    unseen: UnseenCategories | None

    @classmethod
    def of(cls, model: BaseRegressor, source: NetworkSource) -> Self:
        stack = model.belief_.stack.without_constant()
        belief = (
            stack if isinstance(model.belief_, StackBelief) else replace(model.belief_, stack=stack)
        )
        # A suspect gets one probe. Its doubt would draw picks for ever, even to a code of −999.
        # And a search leaves holes on purpose, as it closes in.
        doubts = [d.without_holes() if isinstance(d, UnseenValues) else d for d in model.doubts_]
        doubts = [d for d in doubts if not isinstance(d, Suspects | Voids) and d.stds.any()]
        unseen = UnseenCategories.of(belief, model.encoder_.table, model.X_train_)
        return cls(source, belief, doubts, unseen)

    def moments(self, inputs: np.ndarray) -> Moments:
        return self._with_doubts(X := self.source.decode(inputs), self.belief.moments(X))

    def joint(self, inputs: np.ndarray, targets: list[int]) -> tuple[Moments, np.ndarray]:
        X, belief = self.source.decode(inputs), self.belief
        moments, own = belief.stack.joint(X)
        if isinstance(belief, ComponentBelief):
            moments, own = belief.moments(X), np.tensordot(belief.gains.T[targets], own, axes=1)
        else:
            own = own[targets]
        more = [part.covariance(X, targets) for part in self._parts]
        return self._with_doubts(X, moments), own + sum(more)

    def _with_doubts(self, X: np.ndarray, moments: Moments) -> Moments:
        more = [part.variance(X) for part in self._parts]
        mean = moments.mean + sum(doubt.mean(X) for doubt in self.doubts)
        noise = moments.noise + sum(doubt.noise(X) for doubt in self.doubts)
        return Moments(mean, moments.epistemic + sum(more), noise)

    @property
    def _parts(self) -> list[Doubt | UnseenCategories]:
        return [*self.doubts, *filter(None, [self.unseen])]


@dataclass(frozen=True)
class _Members(Forecast):
    """The mean and the spread of an ensemble's members, which tell nothing of the noise."""

    source: EnsembleSource

    def moments(self, inputs: np.ndarray) -> Moments:
        return self._moments(*self.source.centred(inputs))

    def joint(self, inputs: np.ndarray, targets: list[int]) -> tuple[Moments, np.ndarray]:
        mean, features = self.source.centred(inputs)
        own = features.swapaxes(0, 1)[targets]
        return self._moments(mean, features), own @ own.swapaxes(1, 2)

    @staticmethod
    def _moments(mean: np.ndarray, features: np.ndarray) -> Moments:
        return Moments(mean, np.square(features).sum(axis=2), np.zeros_like(mean))


@dataclass(frozen=True)
class _Predicted(Forecast):
    """A model with ``return_cov``."""

    source: CovarianceSource

    def moments(self, inputs: np.ndarray) -> Moments:
        return self.source.moments(inputs)

    def joint(self, inputs: np.ndarray, targets: list[int]) -> tuple[Moments, np.ndarray]:
        moments, covariance = self.moments(inputs), self.source.predict(inputs)[1]
        covariance[np.diag_indices(len(inputs))] = moments.epistemic
        return moments, np.moveaxis(covariance, 2, 0)[targets]


@dataclass(frozen=True)
class _Transformed(Forecast):
    """A model of transformed targets, taken back along the tangent at each row's mean."""

    inner: Forecast
    back: Callable[[np.ndarray], np.ndarray]

    def moments(self, inputs: np.ndarray) -> Moments:
        return self._taken_back(self.inner.moments(inputs))

    def joint(self, inputs: np.ndarray, targets: list[int]) -> tuple[Moments, np.ndarray]:
        moments, covariance = self.inner.joint(inputs, targets)
        slopes = self._slopes(moments).T[targets]
        return self._taken_back(moments), covariance * slopes[:, :, None] * slopes[:, None, :]

    def _taken_back(self, moments: Moments) -> Moments:
        squares = self._slopes(moments) ** 2
        return Moments(
            self.back(moments.mean), squares * moments.epistemic, squares * moments.noise
        )

    def _slopes(self, moments: Moments) -> np.ndarray:
        mean, epistemic, noise = moments
        step = _STEP * np.sqrt(np.maximum(epistemic + noise, 0)) + 1e-9 * np.abs(mean) + 1e-150
        return np.asarray((self.back(mean + step) - self.back(mean - step)) / (2 * step))
