"""Models that give a posterior covariance between rows, but no features."""

import inspect
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.utils.validation import validate_data
from torch import Tensor

from sknngp._sklearn import label_scale
from sknngp.data.rows import Rows, dense, slices
from sknngp.kriging.process import VARIANCE_ROWS
from sknngp.models.belief import Moments
from sknngp.models.stack import CONSTANT, NETWORK, StackBelief
from sknngp.selection.sources import NetworkSource, Source

# With less weight than this the network does not describe the labels, so neither does its kernel.
_LEAST_NETWORK_WEIGHT = 0.1
_CHUNK_ROWS = 128


class Joint(ABC):
    """A model that knows its own training rows, and is too slow to relate all the pool's rows."""

    @abstractmethod
    def covariance(self, inputs: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the noise-free posterior covariance of these rows, and a label's typical noise."""


@dataclass(frozen=True)
class StackProcesses(Joint):
    """The members of a stack other than its network. Uncalibrated, they ignore `calibrate`."""

    belief: StackBelief
    source: NetworkSource

    @classmethod
    def guarding(
        cls, belief: StackBelief, source: NetworkSource, n_labels: int
    ) -> "StackProcesses | None":
        """Return them if they have any weight, and their variance rests on all the labels."""
        present = any(name != CONSTANT for name in belief.others)
        return cls(belief, source) if present and n_labels <= VARIANCE_ROWS else None

    @property
    def outweigh_network(self) -> bool:
        """Whether they should have the last word on every batch."""
        weights = self.belief.weights
        return bool(np.mean(weights[NETWORK] / (1 - weights[CONSTANT])) < _LEAST_NETWORK_WEIGHT)

    def covariance(self, inputs: np.ndarray) -> tuple[np.ndarray, float]:
        belief, X = self.belief, self.source.decode(inputs)
        covariance, noise = np.zeros((len(X), len(X))), np.zeros(len(X))
        for name, member in belief.others.items():
            if name == CONSTANT:  # It would make every label look like noise, wherever it lay.
                continue
            weights = belief.weights[name] * belief.target_weights
            covariance += np.tensordot(weights, member.covariance(X, X), axes=1)
            noise += member.moments(X).noise @ weights
        return covariance, float(np.median(noise))


class CovarianceSource(Source, Joint):
    """Any model whose ``predict`` takes ``return_cov``. Its one feature is the posterior std."""

    def __init__(self, model: Any) -> None:
        self.model = model

    @staticmethod
    def serves(model: Any) -> bool:
        """Say whether this is such a model."""
        predict = getattr(model, "predict", None)
        return callable(predict) and "return_cov" in inspect.signature(predict).parameters

    def encode(self, rows: Rows) -> np.ndarray:
        if hasattr(self.model, "__sklearn_tags__"):
            rows = validate_data(self.model, rows, reset=False, accept_sparse="csr")
        return self.encode_checked(rows)

    def encode_checked(self, X: Any) -> np.ndarray:
        """Return the inputs of rows that the model has checked."""
        return dense(X)

    def features(self, inputs: np.ndarray, precise: bool) -> Iterator[tuple[slice, Tensor]]:
        for rows in slices(len(inputs), _CHUNK_ROWS):
            variance = self.predict(inputs[rows])[1].sum(axis=2).diagonal()
            yield rows, torch.tensor(variance).clamp(min=0).sqrt()[:, None]

    def covariance(self, inputs: np.ndarray) -> tuple[np.ndarray, float]:
        covariance, (_, epistemic, noise) = (
            self.predict(inputs)[1].sum(axis=2),
            self.moments(inputs),
        )
        np.fill_diagonal(covariance, epistemic.sum(axis=1))
        return covariance, float(np.median(noise.sum(axis=1)))

    def moments(self, inputs: np.ndarray) -> Moments:
        """Return the mean and both variances."""
        parts = []
        # Two labels of one row share all but their noise, which some models put on the diagonal.
        for rows in slices(len(inputs), _CHUNK_ROWS):
            mean, twice = self.predict(np.vstack([inputs[rows]] * 2))
            shared = twice.diagonal(n_rows := len(mean) // 2).T
            parts.append(Moments(mean[:n_rows], shared, twice.diagonal().T[:n_rows] - shared))
        mean, epistemic, noise = Moments.joined(parts)
        if isinstance(self.model, GaussianProcessRegressor):  # Its alpha is noise too.
            noise += np.mean(self.model.alpha) * label_scale(self.model) ** 2
        return Moments(mean, epistemic, np.maximum(noise, 0))

    def predict(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the model's mean and covariance, with the targets on the last axis of each."""
        with warnings.catch_warnings():
            # The columns' names were checked in `encode`.
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            mean, covariance = self.model.predict(inputs, return_cov=True)
        covariance = np.array(covariance, dtype=np.float64).reshape(len(inputs), len(inputs), -1)
        return np.asarray(mean, dtype=np.float64).reshape(len(inputs), -1), covariance
