"""The training settings that all estimators share, and the rules behind their "auto"."""

from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, Self

from sknngp._sklearn import Interval, StrOptions

_WARM_UP = 0.05
# Weight decay removes this share of each weight per epoch, at the peak learning rate.
_DECAY_PER_EPOCH = 0.04

_AUTO = StrOptions({"auto"})
_COUNT = Interval(Integral, 1, None, closed="left")
_NOT_NEGATIVE = Interval(Real, 0, None, closed="left")


@dataclass(kw_only=True, repr=False, eq=False)
class TrainingParameters:
    """The estimators' parameters for training. `NNGPRegressor` documents each field."""

    max_steps: int | Literal["auto"] = "auto"
    batch_size: int | Literal["auto"] = "auto"
    learning_rate: float | Literal["auto"] = "auto"
    lr_decay: float | None = None
    lr_decay_steps: int = 50_000
    min_learning_rate: float = 0.0
    weight_decay: float | Literal["auto"] = "auto"
    l2: float = 0.0
    early_stopping: bool = False
    min_steps: int = 0
    stop_check_steps: int = 100
    stop_tolerance: float = 0.01
    stop_warnings: int = 3
    callbacks: list[Any] | Literal["disable"] | None = None

    _parameter_constraints: ClassVar[dict] = {
        "max_steps": [_COUNT, _AUTO],
        "batch_size": [_COUNT, _AUTO],
        "learning_rate": [Interval(Real, 0, None, closed="neither"), _AUTO],
        "lr_decay": [Interval(Real, 0, 1, closed="right"), None],
        "lr_decay_steps": [_COUNT],
        "min_learning_rate": [_NOT_NEGATIVE],
        "weight_decay": [_NOT_NEGATIVE, _AUTO],
        "l2": [_NOT_NEGATIVE],
        "early_stopping": ["boolean"],
        "min_steps": [Interval(Integral, 0, None, closed="left")],
        "stop_check_steps": [_COUNT],
        "stop_tolerance": [_NOT_NEGATIVE],
        "stop_warnings": [Interval(Integral, 0, None, closed="left")],
        "callbacks": [list, StrOptions({"disable"}), None],
    }


@dataclass(kw_only=True)
class Recipe(TrainingParameters):
    """How one kind of network is trained. `auto_rate` is the peak learning rate that suits it."""

    auto_rate: float = 0.01

    @classmethod
    def of(cls, parameters: TrainingParameters, auto_rate: float = 0.01) -> Self:
        """Copy the training parameters."""
        values = {f.name: getattr(parameters, f.name) for f in fields(TrainingParameters)}
        return cls(**values, auto_rate=auto_rate)

    @property
    def peak_rate(self) -> float:
        """The highest learning rate."""
        return self.auto_rate if self.learning_rate == "auto" else self.learning_rate

    def rows_per_batch(self, n_rows: int) -> int:
        """Return the largest minibatch."""
        if self.batch_size != "auto":
            return int(self.batch_size)
        return int(min(max(3 * n_rows**0.5, 32), 512))

    def steps(self, n_rows: int) -> int:
        """Return the number of steps in a whole run."""
        if self.max_steps != "auto":
            return int(self.max_steps)
        # Linear in the rows at first, then their cube root, but never under four epochs.
        steps = min(200 + 0.6 * n_rows, 3000 * (n_rows / 4000) ** (1 / 3))
        return int(max(steps, 4 * n_rows / self.rows_per_batch(n_rows)))

    def decay(self, n_rows: int) -> float:
        """Return the weight decay. Like a prior, "auto" counts for less the more rows there are."""
        if self.weight_decay != "auto":
            return self.weight_decay
        epochs_per_step = min(self.rows_per_batch(n_rows) / n_rows, 0.3)
        return _DECAY_PER_EPOCH * epochs_per_step / self.auto_rate

    def rate(self, steps_taken: int, step: int, length: int) -> float:
        """Return the rate at `step` of a cycle of `length`, after `steps_taken` in all."""
        if self.lr_decay is None:
            rise, fall = (step + 1) / (_WARM_UP * length), (1 - step / length) / (1 - _WARM_UP)
            share = min(rise, fall, 1)
        else:
            share = self.lr_decay ** (steps_taken // self.lr_decay_steps)
        return max(self.peak_rate * share, self.min_learning_rate)
