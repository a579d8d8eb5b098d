"""What `fit` means for every regressor: validate, scale, train, calibrate."""

import copy
from abc import ABCMeta, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.utils import check_random_state
from torch import Tensor, nn

from sknngp._sklearn import Interval, StrOptions, check_sample_weight
from sknngp.data.checks import Labelled, check_device, check_rows, check_targets, dense
from sknngp.data.folds import Seen
from sknngp.data.rows import Rows, column_names
from sknngp.data.scaling import Scaling
from sknngp.estimators.fitting import Fit
from sknngp.estimators.predictor import Predictor
from sknngp.kernels import Kernel
from sknngp.models.process import Process
from sknngp.nn.mlp import ACTIVATIONS
from sknngp.nn.recipe import Recipe
from sknngp.nn.seeding import seeded_training
from sknngp.nn.trainers import RecipeTrainer, Setting, Trainer


@dataclass(kw_only=True, repr=False, eq=False)
class BaseRegressor(Recipe, Predictor, metaclass=ABCMeta):
    """A subclass says which network to train, by which objective, and what its kernel is."""

    hidden_layer_sizes: Sequence[int] = (96, 96, 96, 96)
    activation: str = "silu"
    embedding: bool = True
    jitter: float = 1e-4
    max_kernel_features: int = 1024
    calibrate: bool = True
    warm_start: bool = False
    device: str | torch.device = "cpu"
    verbose: bool | int = False
    random_state: Any = None

    _parameter_constraints: ClassVar[dict] = Recipe._parameter_constraints | {
        "hidden_layer_sizes": ["array-like"],
        "activation": [StrOptions(set(ACTIVATIONS))],
        "embedding": ["boolean"],
        "jitter": [Interval(Real, 1e-10, None, closed="left")],
        "max_kernel_features": [Interval(Integral, 2, None, closed="left")],
        "calibrate": ["boolean"],
        "warm_start": ["boolean"],
        "device": [str, torch.device],
        "verbose": ["verbose"],
        "random_state": ["random_state"],
    }

    __metadata_request__fit = {"X_val": True, "y_val": True}  # noqa: RUF012

    def fit(
        self,
        X: Rows,
        y: Any,
        sample_weight: Any = None,
        X_val: Rows | None = None,
        y_val: Any = None,
    ) -> Self:
        """Train the network and calibrate its uncertainty.

        If it fails, or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            Numbers on any scale. A module of your own may take more dimensions.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
        sample_weight : array-like of shape (n_rows,), optional
            Each row's weight in the loss. Rows of weight zero are left out altogether.
        X_val, y_val : array-like, optional
            Rows for calibration and early stopping, never trained on. Without them some
            training rows serve, and are trained on afterwards.

        Returns
        -------
        self
        """
        self._validate_params()
        draft = copy.copy(self)
        draft._fit(X, y, sample_weight, X_val, y_val)
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(vars(draft))
        return self

    def _fit(self, X: Rows, y: Any, weight: Any, X_val: Rows | None, y_val: Any) -> None:
        device = check_device(self.device)
        warm = self.warm_start and hasattr(self, "_process")
        layout = warm and self._layout()
        data = self._check_labelled(X, y, weight)
        self._columns, self._targets = column_names(X), column_names(y)
        self.X_train_, self._y_spread = data.X, Scaling.of(data.y).scale
        if (X_val is None) != (y_val is None):
            raise ValueError("Pass both X_val and y_val, or neither.")
        valid = None
        if X_val is not None:
            X_val = dense(self._check_rows(X_val))
            _check_alike(data.X, X_val)
            valid = Labelled(X_val, self._check_targets(y_val, len(X_val), "y_val"), None)

        x_scaling, y_scaling = self._scalings(data)
        # A network cannot go on with other columns, or with data on quite another scale.
        warm = warm and layout == self._layout()
        warm = (
            warm and self._x_scaling.resembles(x_scaling) and self._y_scaling.resembles(y_scaling)
        )
        if not warm:
            self._x_scaling, self._y_scaling = x_scaling, y_scaling
        start, seen = (self.module_, self._seen) if warm else (None, None)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        with seeded_training(seed, device):
            self._train(Fit(self, data, valid, device, seed), start, seen)
        self._seen = Seen.of(data.X, data.y, seen)

    def _layout(self) -> tuple:
        return self.X_train_.shape[1:], len(self._y_spread), self._columns, self._targets

    def _check_labelled(self, X: Rows, y: Any, weight: Any) -> Labelled:
        sizes = list(self.hidden_layer_sizes)
        if not sizes or not all(isinstance(size, Integral) and size > 0 for size in sizes):
            raise ValueError(f"hidden_layer_sizes must be positive integers; got {sizes}.")
        X = dense(check_rows(self, X, reset=True))
        y = check_targets(y, len(X))
        if weight is None:
            return Labelled(X, y, None)
        weight = check_sample_weight(weight, X, dtype=np.float64, ensure_non_negative=True)
        if not (kept := weight > 0).any():
            raise ValueError("Every sample_weight is zero; at least one must be non-zero.")
        return Labelled(X[kept], y[kept], weight[kept] / weight[kept].mean())

    def _train(self, fit: Fit, start: nn.Module | None, seen: Seen | None) -> None:
        fit.train(start, seen)

    def _scalings(self, data: Labelled) -> tuple[Scaling, Scaling]:
        return Scaling.of(data.X), Scaling.of(data.y)

    def _trainer(self, start: nn.Module | None, setting: Setting) -> Trainer:
        """Return a trainer for a new network, which takes the weights of `start` if given."""
        module = self._network()
        if start is not None:
            try:
                module.load_state_dict(start.state_dict())
            except RuntimeError as error:
                raise ValueError("warm_start needs the same network as the last fit.") from error
        return RecipeTrainer(module, self._objective(), self, setting)

    @property
    def _n_columns(self) -> int:
        if self.X_train_.ndim != 2:
            raise ValueError(
                f"The built-in network takes a table, but X has {self.X_train_.ndim} dimensions. "
                "Flatten its rows, or pass a module of your own."
            )
        return self._x_scaling.apply(self.X_train_[:1]).shape[1]

    @property
    def _built_in(self) -> bool:
        """Whether the network is ours, whose regularisation follows the held-out error."""
        return True

    @property
    def _models_noise(self) -> bool:
        """Whether to fit a model of how the noise varies with the input."""
        return False

    @property
    def _corrects_mean(self) -> bool:
        """Whether nearby labels correct the network's mean."""
        return False

    @abstractmethod
    def _network(self) -> nn.Module:
        """Return a new, untrained network."""

    @abstractmethod
    def _objective(self) -> nn.Module:
        """Return the training loss."""

    @abstractmethod
    def _kernel(
        self, module: nn.Module, probe: Tensor, rng: np.random.Generator
    ) -> tuple[Kernel, type[Process]]:
        """Return the network's kernel, and the kind of process that it defines."""


def _check_alike(X: np.ndarray, X_val: np.ndarray) -> None:
    """Refuse validation rows that are plainly on another scale, which would ruin the std."""
    if len(X) >= 20:
        spread, gap = np.ptp(X, axis=0), np.abs(np.median(X_val, axis=0) - np.median(X, axis=0))
        if np.mean((gap > 3 * spread) & (spread > 0)) > 0.25:
            raise ValueError(
                "X_val lies far outside the range of X. A Pipeline transforms X_val only if it "
                "is given transform_input=['X_val']."
            )
