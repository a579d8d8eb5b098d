"""What every model is: a `Member` fits a `Task`, and returns a `Belief`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from sknngp._progress import Progress
from sknngp.data.labelled import Labelled

_HEAVY_QUANTILE = 0.9


def capped(weight: np.ndarray) -> np.ndarray:
    """Return weights that sum to 1, with the heaviest cut down: one row must not decide alone."""
    weight = np.minimum(weight, np.quantile(weight, _HEAVY_QUANTILE, method="lower"))
    return weight / weight.sum()


def mean_squares(errors: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return each target's mean squared error, over the rows that have it; NaN if none has."""
    weight, gaps = capped(weight), np.isnan(errors)
    squares = weight @ np.where(gaps, 0, errors) ** 2
    return np.asarray(squares / np.where(gaps.all(axis=0), np.nan, 1 - weight @ gaps))


class Moments(NamedTuple):
    """The mean and the two parts of the variance; each is (n_rows, n_targets)."""

    mean: np.ndarray
    epistemic: np.ndarray
    noise: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Moments"]) -> "Moments":
        """Return several runs of rows as one."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class HeldOut(NamedTuple):
    """A model's errors on rows that it had not seen, and the variances that it gave them.

    The first three are (n_rows, n_targets), in the order of `Task.held`. A residual is NaN where
    the target was not measured.
    """

    residuals: np.ndarray
    epistemic: np.ndarray
    noise: np.ndarray
    weight: np.ndarray

    @classmethod
    def of(cls, held: Labelled, moments: Moments) -> "HeldOut":
        """Compare predictions with the labels."""
        return cls(held.y - moments.mean, moments.epistemic, moments.noise, held.weights)

    @classmethod
    def joined(cls, parts: Sequence["HeldOut"]) -> "HeldOut":
        """Return several folds as one."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def first(self, n_rows: int) -> "HeldOut":
        """Return the first rows."""
        return HeldOut(*(part[:n_rows] for part in self))

    @property
    def rmse(self) -> np.ndarray:
        """The weighted root mean square of each target's residuals; NaN if it has none."""
        return np.sqrt(mean_squares(self.residuals, self.weight))

    def targets(self, spread: np.ndarray) -> list["HeldOut"]:
        """Return each target's own rows, as plain vectors.

        A target that no held-out row has is given one error, the size of its labels' `spread`.
        """
        each = []
        for size, residuals, *variances in zip(spread, *(part.T for part in self[:3]), strict=True):
            if np.isnan(residuals).all():
                residuals = np.r_[size, residuals[1:]]
            parts = residuals, *variances, self.weight
            each.append(HeldOut(*(part[~np.isnan(residuals)] for part in parts)))
        return each


class Belief(ABC):
    """A fitted, immutable model. It takes checked rows, and answers in the target's units.

    Rows may be a memory map or a CSR matrix, so a belief reads them a chunk at a time.
    """

    held_out: HeldOut | None
    """None if no rows were held out."""

    def completed(self, weights: np.ndarray) -> Self:
        """Return the belief after any work that its weight for each target makes worth doing."""
        return self

    @abstractmethod
    def mean(self, X: Any) -> np.ndarray:
        """Return the mean alone, of shape (n_rows, n_targets)."""

    @abstractmethod
    def moments(self, X: Any) -> Moments:
        """Return the mean and both variances."""

    @abstractmethod
    def covariance(self, A: Any, B: Any) -> np.ndarray:
        """Return the epistemic covariance, of shape (n_targets, rows of A, rows of B)."""

    @abstractmethod
    def posterior_variance(self, X: Any, anchors: Any = None) -> np.ndarray:
        """Return k(x,x) − kᵀ(K + λI)⁻¹k given labels at the anchors, by default the own ones."""


@dataclass(frozen=True)
class Task:
    """What a member is given: labelled rows, and which of them to judge itself on.

    Rows with the same number in `groups` are related. Those with the same number in `copies`, by
    default the same, are also copies or near-copies. `folds` are masks of whole groups; there are
    none if the user gave the rows `valid`. `peaks` are the positions of labels far beyond the rest
    that screening has confirmed. `present` turns a belief into an estimator, for callbacks that
    score a model during training.
    """

    data: Labelled
    groups: np.ndarray
    folds: list[np.ndarray]
    valid: Labelled | None = None
    seed: int = 0
    copies: np.ndarray | None = None
    peaks: Sequence[int] | np.ndarray = ()
    progress: Progress = field(default_factory=Progress)
    present: Callable[[Any], Any] = field(default=lambda belief: belief)

    @property
    def held(self) -> list[Labelled]:
        """The rows of each fold, or else the validation rows."""
        return [self.data.take(fold) for fold in self.folds] if self.valid is None else [self.valid]

    @property
    def grouped(self) -> bool:
        """Whether some group holds rows that are not copies of each other."""
        return self.copies is not None and len(np.unique(self.copies)) > len(np.unique(self.groups))

    @property
    def independence(self) -> float:
        """The folds' groups over their rows. Related rows err together, so count as one."""
        if not self.folds:
            return 1.0
        groups = self.groups[np.any(self.folds, axis=0)]
        return len(np.unique(groups)) / len(groups)


class Member(Protocol):
    """Settings for a model. Fitting changes neither them nor the task."""

    def fit(self, task: Task) -> Belief:
        """Return the model of all of ``task.data``, with its errors on ``task.held``."""
