"""Where features come from: our regressors, any ``kernel_features``, or an ensemble."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from scipy import sparse
from sklearn.utils.validation import check_array, validate_data
from torch import Tensor

from sknngp.data.encoder import Encoder
from sknngp.data.objects import Records, holds_objects
from sknngp.data.rows import Rows, count, dense, is_records, row_keys, rows_in_memory, slices
from sknngp.kernels.sketch import Sketch
from sknngp.models.stack import StackBelief


class Source(ABC):
    """Rows become inputs, which are compared and passed around; inputs become features.

    `jitter` is λ, if the model has one, and `unit` takes variances to the target's units.
    """

    device = torch.device("cpu")
    jitter: float | None = None
    unit = 1.0
    dtype = torch.float64
    """The type that features are quickest in."""

    @abstractmethod
    def encode(self, rows: Rows) -> np.ndarray:
        """Check the rows and return their inputs."""

    @abstractmethod
    def features(self, inputs: np.ndarray, precise: bool) -> Iterator[tuple[slice, Tensor]]:
        """Yield the features of each chunk of inputs; in float64 if `precise`."""


class NetworkSource(Source):
    """One of our regressors. Several targets' kernels are summed in standardised units.

    Inputs are the scaled rows, in float64 if they are to be `exact`.
    """

    def __init__(self, encoder: Encoder, belief: StackBelief, max_width: int, exact: bool) -> None:
        # Only what is kept here travels to a cluster's workers; the labelled rows stay behind.
        process = belief.network.process
        self.encoder, self.kernel = encoder, process.network.kernel
        self.scaling, self.device = process.network.scalings.x, process.network.device
        self.dtype = torch.promote_types(
            self.kernel.dtype, torch.float64 if exact else torch.float32
        )
        scales = belief.network.kernel_scale * belief.target_weights
        self.unit = float(scales.max())
        self.gains = torch.tensor(np.sqrt(scales / self.unit))[:, None]
        self.jitter = float(process.jitters @ scales) / self.unit
        width = len(scales) * self.kernel.width
        self.sketch = Sketch(width, max(max_width, self.kernel.width), np.random.default_rng(0))

    def encode(self, rows: Rows) -> np.ndarray:
        return self.encode_checked(self.encoder.rows(rows))

    def encode_checked(self, X: Any) -> np.ndarray:
        """Return the inputs of rows that the model has checked."""
        if is_records(X):
            return dense(X)
        return torch.from_numpy(self.scaling.apply(dense(X))).to(self.dtype).numpy()

    def decode(self, inputs: np.ndarray) -> np.ndarray:
        """Return the checked rows that have these inputs."""
        if is_records(inputs):
            return inputs
        own = inputs[:, : len(self.scaling.scale)] if inputs.ndim == 2 else inputs
        return self.scaling.undo(own.astype(np.float64))

    def features(self, inputs: np.ndarray, precise: bool) -> Iterator[tuple[slice, Tensor]]:
        kernel = self.kernel.to(self.device, None if precise else self.kernel.dtype)
        for rows in kernel.chunks(len(inputs)):
            features = kernel(kernel.tensor(inputs[rows]))[1]
            if len(self.gains) > 1:
                features = features * self.gains.to(features)
            yield (
                rows,
                self.sketch(features.flatten(1)).to(torch.float64 if precise else self.dtype),
            )


class FeatureSource(Source):
    """Any estimator with ``kernel_features``.

    A row's inputs are its features and then a tag of the row itself, since different rows may
    have the same features, as in one leaf of a forest.
    """

    def __init__(self, model: Any) -> None:
        self.model = model
        if hasattr(model, "jitter_"):
            self.jitter = float(np.sum(model.jitter_))

    def encode(self, rows: Rows) -> np.ndarray:
        features = check_array(
            self.model.kernel_features(rows),
            dtype=np.float64,
            allow_nd=True,
            input_name="kernel_features(X)",
        )
        return np.column_stack([features.reshape(len(features), -1), _tags(rows)])

    def features(self, inputs: np.ndarray, precise: bool) -> Iterator[tuple[slice, Tensor]]:
        for rows in slices(len(inputs), min(4096, rows_in_memory(32 * inputs.shape[1]))):
            yield rows, torch.tensor(self._features(inputs[rows]))

    def _features(self, inputs: np.ndarray) -> np.ndarray:
        return inputs[:, :-1]


class EnsembleSource(FeatureSource):
    """A forest or bagging ensemble, whose kernel is the covariance over its members.

    A row's inputs are the members' predictions, and its tag.
    """

    def __init__(self, model: Any) -> None:
        if len(model.estimators_) < 2:
            raise ValueError("An ensemble needs at least two members to have a covariance.")
        super().__init__(model)

    def encode(self, rows: Rows) -> np.ndarray:
        members = self.model.estimators_
        X = validate_data(
            self.model, rows, reset=False, accept_sparse="csr", dtype=None, ensure_all_finite=False
        )
        columns = getattr(self.model, "estimators_features_", [slice(None)] * len(members))
        each = np.stack([m.predict(X[:, c]) for m, c in zip(members, columns, strict=True)], -1)
        return np.column_stack([each.reshape(len(each), -1), _tags(rows)])

    def centred(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean, and features of shape (n_rows, n_targets, n_members)."""
        each = inputs[:, :-1].reshape(len(inputs), -1, n_members := len(self.model.estimators_))
        mean = each.mean(axis=2)
        return mean, (each - mean[:, :, None]) / np.sqrt(n_members - 1)

    def _features(self, inputs: np.ndarray) -> np.ndarray:
        return self.centred(inputs)[1].reshape(len(inputs), -1)


def _tags(rows: Rows) -> np.ndarray:
    """Return a whole number for each row of numbers or object, the same for copies; else zeros."""
    if holds_objects(rows):
        return (row_keys(Records.of(rows)[:]) >> 32).astype(float)
    try:
        with np.errstate(over="ignore"):
            # As float32, since a transformer may round a row's last bits differently each time.
            values = (rows.tocsr() if sparse.issparse(rows) else np.asarray(rows)).astype(
                np.float32
            )
    except (TypeError, ValueError):
        return np.zeros(count(rows))
    size = rows_in_memory(64 * int(np.prod(values.shape[1:])))
    keys = [row_keys(dense(values[part])) for part in slices(values.shape[0], size)]
    return (np.concatenate(keys) >> 32).astype(float)
