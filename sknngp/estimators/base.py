"""What `fit` means for every regressor: check the data, choose folds, and fit a stack."""

import copy
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.utils import check_random_state

from sknngp._progress import progress_bar
from sknngp._sklearn import Interval, StrOptions
from sknngp.data.checks import check_device, check_groups
from sknngp.data.encoder import Encoder
from sknngp.data.folds import copy_groups, make_folds, merged
from sknngp.data.labelled import Labelled
from sknngp.data.rows import Rows, count
from sknngp.data.scaling import without_rounding
from sknngp.estimators.predictor import Predictor, TrainingRows
from sknngp.estimators.screening import screened, validation_rows
from sknngp.kernels import Kernel
from sknngp.models.belief import Belief, Member, Task
from sknngp.models.beyond import unseen_values
from sknngp.models.components import Components
from sknngp.models.doubt import Doubt
from sknngp.models.interactions import UnseenInteractions
from sknngp.models.network import Network, TrainedNetwork
from sknngp.models.network_belief import Inference
from sknngp.models.peaks import narrow_peaks
from sknngp.models.process import NetworkProcess
from sknngp.models.stack import Stack, StackBelief
from sknngp.models.suspects import Suspects
from sknngp.nn.architectures import Layers
from sknngp.nn.mlp import ACTIVATIONS
from sknngp.nn.recipe import TrainingParameters
from sknngp.nn.seeding import seeded_training

# How many rows to hold out, where there are so many: to calibrate, and to weigh members too.
_ROWS_TO_CALIBRATE, _ROWS_TO_WEIGH = 150, 300


@dataclass(kw_only=True, repr=False, eq=False)
class BaseRegressor(TrainingParameters, Predictor, metaclass=ABCMeta):
    """A subclass turns its parameters into members: one network, and perhaps others."""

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

    _parameter_constraints: ClassVar[dict] = TrainingParameters._parameter_constraints | {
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

    __metadata_request__fit = {"X_val": True, "y_val": True, "groups": True, "y_std": True}  # noqa: RUF012

    def fit(
        self,
        X: Rows,
        y: Any,
        sample_weight: Any = None,
        X_val: Rows | None = None,
        y_val: Any = None,
        groups: Any = None,
        y_std: Any = None,
    ) -> Self:
        """Fit the model and calibrate its uncertainty.

        If it fails, or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            Numbers on any scale. The built-in network also takes gaps, and a frame's columns of
            categories or text. A module of your own may take more dimensions, a dict of arrays,
            graphs, or with `collate` any objects.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            NaN in one of several targets means that it was not measured. Gross outliers are set
            aside, with a warning.
        sample_weight : array-like of shape (n_rows,), optional
            A row's noise variance is divided by this. Rows of weight zero are left out altogether.
        X_val, y_val : array-like, optional
            Rows for calibration, early stopping and the members' weights, never trained on.
            Without them some training rows serve, and are trained on afterwards.
        groups : array-like of shape (n_rows,), optional
            A name for each set of related rows, such as the frames of one trajectory. They are
            held out together, so that the std holds for a new set.
        y_std : float, or array-like of shape (n_rows,) or (n_rows, n_targets), optional
            The known standard error of each label, in the target's units. Any further noise is
            learned.

        Returns
        -------
        self
        """
        self._validate_params()
        device = check_device(self._device)
        encoder, given = Encoder.fit(
            type(self), X, y, sample_weight, y_std, self._built_in, self._collates
        )
        positions = _weighted_positions(count(X), sample_weight)
        valid = validation_rows(encoder, given, X_val, y_val)
        far, valid = screened(given, valid, positions)
        outliers, peaks, narrow = far
        narrow *= self._built_in  # The mean of the user's module is its own.
        kept, data = given.without(
            outliers | (narrow > 0), whole_rows=not self.takes_missing_targets
        )
        data = data._replace(X=without_rounding(data.X)).weighed_by_noise()
        copies = copy_groups(data.X)
        groups = copies if groups is None else _merged(copies, groups, count(X), positions[kept])
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        unseen = UnseenInteractions.of(data, copies) if self.calibrate else None
        doubts = Suspects.of(given, outliers), unseen
        rows = TrainingRows(given.X, positions[outliers.any(axis=1)], [d for d in doubts if d])
        peaks_on = partial(narrow_peaks, given, far._replace(narrow=narrow))
        task = Task(data, groups, [], valid, seed, copies, np.flatnonzero(peaks[kept].any(axis=1)))
        return self._fit_members(encoder, rows, peaks_on, task, device)

    def _fit_members(
        self,
        encoder: Encoder,
        rows: TrainingRows,
        peaks_on: Callable[[Belief], Sequence[Doubt]],
        task: Task,
        device: torch.device,
    ) -> Self:
        """Choose the task's folds, fit the stack to it, and keep the result."""
        data, groups, seed = task.data, task.groups, task.seed
        network, others = self._network(device), self._other_members(data, groups)
        components = Components.of(data.X, data.y) if others else None
        data = components.filled(data) if components else data
        if isinstance(network, Network) and not components and self._can_resume(encoder):
            network = network.resuming(self.belief_.stack.network, data)
        stack = Stack(network, others, self.calibrate)
        folds = self._folds(stack, data, groups, seed) if task.valid is None else []

        def kept_in(estimator: Self, belief: StackBelief) -> Self:
            whole = components.belief(belief, task) if components else belief
            more = [*peaks_on(whole), *(unseen_values(data, whole) if self.calibrate else [])]
            return estimator._keep(encoder, rows._replace(doubts=rows.doubts + more), whole)

        def present(belief: StackBelief) -> Predictor:
            return kept_in(copy.copy(self), belief)

        with progress_bar(bool(self.verbose)) as progress, seeded_training(seed, device):
            task = replace(task, data=data, folds=folds, progress=progress, present=present)
            belief = stack.fit(components.task(task) if components else task)
        return kept_in(self, belief)

    def _can_resume(self, encoder: Encoder) -> bool:
        """Say whether the last fit's network is wanted, and has these inputs and outputs."""
        if not (self.warm_start and hasattr(self, "belief_")):
            return False
        return isinstance(self.belief_, StackBelief) and encoder.is_like(self.encoder_)

    def _folds(
        self, stack: Stack, data: Labelled, groups: np.ndarray, seed: int
    ) -> list[np.ndarray]:
        """Return the folds that this fit has a use for."""
        network, eligible = stack.network, np.ones(len(groups), dtype=bool)
        if isinstance(network, Network):
            eligible = network.eligible(data)
        enough = _ROWS_TO_WEIGH if stack.others else _ROWS_TO_CALIBRATE
        if not (measured := data.measured).all():  # Every fold must leave each target a label.
            eligible[measured.argmax(axis=0)] = False
        folds = make_folds(groups, eligible, enough, seed)
        if stack.others or self.calibrate:
            return folds
        # The last fold's network is the one that goes on. The others serve calibration alone.
        goes_on = isinstance(network, Network) and network.goes_on(data, folds)
        return folds[-1:] if goes_on and (self.early_stopping or self._built_in) else []

    def _validate_params(self) -> None:
        super()._validate_params()
        sizes = list(self.hidden_layer_sizes)
        if not sizes or not all(isinstance(size, Integral) and size > 0 for size in sizes):
            raise ValueError(f"hidden_layer_sizes must be positive integers; got {sizes}.")

    @abstractmethod
    def _network(self, device: torch.device) -> Network | TrainedNetwork:
        """Return the settings of the network."""

    def _other_members(self, data: Labelled, groups: np.ndarray) -> Mapping[str, Member]:
        """Return the members to weigh against the network, by name."""
        return {}

    @property
    def _built_in(self) -> bool:
        """Whether the network is ours, whose regularisation follows the held-out error."""
        return True

    @property
    def _collates(self) -> bool:
        """Whether the user has a function for the rows, which then need not be numbers."""
        return False

    @property
    def _device(self) -> str | torch.device:
        return self.device

    @property
    def takes_missing_targets(self) -> bool:
        """Whether the loss is ours, which can leave out one target of a row."""
        return True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._built_in
        return tags

    def _layers(self) -> Layers:
        return Layers(self.hidden_layer_sizes, self.activation, self.embedding)

    def _inference(
        self,
        kernel: Callable[..., Kernel],
        process: type[NetworkProcess],
        device: torch.device,
        heteroscedastic: bool = False,
    ) -> Inference:
        kernel = partial(kernel, max_width=self.max_kernel_features)
        return Inference(kernel, process, self.jitter, heteroscedastic, self.calibrate, device)


def _weighted_positions(n_rows: int, weight: Any) -> np.ndarray:
    """Return the positions of the rows whose weight is not zero."""
    return np.flatnonzero(np.broadcast_to(1 if weight is None else np.asarray(weight), n_rows))


def _merged(copies: np.ndarray, given: Any, n_rows: int, positions: np.ndarray) -> np.ndarray:
    """Return the sets of rows to hold out together: copies, near-copies and the user's groups."""
    groups = merged(copies, check_groups(given, n_rows)[positions])
    if len(np.unique(groups)) < 2:
        raise ValueError(
            "groups leaves nothing to hold out: there must be at least two, with no copy of a row "
            "linking them."
        )
    return groups
