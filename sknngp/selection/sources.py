"""Where features come from: our regressors, any ``kernel_features``, or an ensemble."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from sklearn.ensemble import BaggingRegressor, ExtraTreesRegressor, RandomForestRegressor
from sklearn.utils.validation import check_array, check_is_fitted, validate_data
from torch import Tensor

from sknngp.data.checks import dense
from sknngp.data.rows import Rows, rows_in_memory, slices
from sknngp.estimators.predictor import Predictor
from sknngp.kernels.sketch import Sketch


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
    """One of our regressors. Several targets' kernels are summed in standardised units."""

    def __init__(self, model: Predictor) -> None:
        process = model._process
        self.kernel, self.scaling, self.device = process.kernel, process.scaling, process.device
        self.dtype = torch.promote_types(self.kernel.dtype, torch.float32)
        scales = model._kernel_scale
        if len(scales) > 1:
            scales = scales / model._y_spread**2
        self.unit = float(scales.max())
        self.gains = torch.tensor(np.sqrt(scales / self.unit))[:, None]
        self.jitter = float(process.jitters @ scales) / self.unit
        width, limit = len(scales) * self.kernel.width, model.get_params()["max_kernel_features"]
        self.sketch = Sketch(width, max(limit, self.kernel.width), np.random.default_rng(0))
        # Workers need the model only to check rows, so its data stay behind.
        self.checker = copy.copy(model)
        self.checker.X_train_, self.checker.history_ = model.X_train_[:0], []
        self.checker.__dict__.update(
            _process=None, _seen=None, _errors=None, callbacks=None, module=None
        )

    def encode(self, rows: Rows) -> np.ndarray:
        return self.encode_checked(self.checker._check_rows(rows))

    def encode_checked(self, X: Any) -> np.ndarray:
        """Return the inputs of rows that the model has checked."""
        return torch.from_numpy(self.scaling.apply(dense(X))).to(self.dtype).numpy()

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
    """Any estimator with ``kernel_features``. The features serve as the inputs too."""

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
        return features.reshape(len(features), -1)

    def features(self, inputs: np.ndarray, precise: bool) -> Iterator[tuple[slice, Tensor]]:
        for rows in slices(len(inputs), min(4096, rows_in_memory(32 * inputs.shape[1]))):
            yield rows, torch.tensor(inputs[rows])


class MemberPredictions:
    """A forest or bagging ensemble, whose kernel is the covariance over its members."""

    def __init__(self, ensemble: Any) -> None:
        if len(ensemble.estimators_) < 2:
            raise ValueError("An ensemble needs at least two members to have a covariance.")
        self.ensemble = ensemble

    def kernel_features(self, X: Rows) -> np.ndarray:
        """Return the members' centred predictions."""
        members = self.ensemble.estimators_
        X = validate_data(
            self.ensemble, X, reset=False, accept_sparse="csr", dtype=None, ensure_all_finite=False
        )
        columns = getattr(self.ensemble, "estimators_features_", [slice(None)] * len(members))
        each = np.stack([m.predict(X[:, c]) for m, c in zip(members, columns, strict=True)], -1)
        return (each - each.mean(axis=-1, keepdims=True)) / np.sqrt(len(members) - 1)


def source_of(model: Any) -> Source:
    """Return the source of a fitted model's features."""
    if isinstance(model, RandomForestRegressor | ExtraTreesRegressor | BaggingRegressor):
        check_is_fitted(model)
        return FeatureSource(MemberPredictions(model))
    if not hasattr(model, "kernel_features"):
        raise TypeError(
            f"{type(model).__name__} has no kernel to select with. Use an sknngp regressor, an "
            "estimator with a kernel_features(X) method, or a scikit-learn regression forest or "
            "bagging ensemble."
        )
    if hasattr(model, "fit"):
        check_is_fitted(model)
    return NetworkSource(model) if isinstance(model, Predictor) else FeatureSource(model)
