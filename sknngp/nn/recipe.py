"""The training settings that all estimators share, and the rules behind their "auto"."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, ClassVar, Literal

from sknngp._sklearn import Interval, StrOptions

_WARM_UP = 0.05
# Weight decay removes this share of each weight per epoch, at the peak learning rate.
_DECAY_PER_EPOCH = 0.04

_AUTO = StrOptions({"auto"})
_COUNT = Interval(Integral, 1, None, closed="left")
_NOT_NEGATIVE = Interval(Real, 0, None, closed="left")


@dataclass(kw_only=True, repr=False, eq=False)
class Recipe:
    """How a network is trained. `NNGPRegressor` documents each field."""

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
    callbacks: list[Any] | None = None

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
        "callbacks": [list, None],
    }

    @property
    def _auto_rate(self) -> float:
        return 0.01

    @property
    def _peak_rate(self) -> float:
        return self._auto_rate if self.learning_rate == "auto" else self.learning_rate

    def _batch_size(self, n_rows: int) -> int:
        if self.batch_size != "auto":
            return int(self.batch_size)
        return int(min(max(3 * n_rows**0.5, 32), 512))

    def _steps(self, n_rows: int) -> int:
        if self.max_steps != "auto":
            return int(self.max_steps)
        # Linear in the rows at first, then their cube root, but never under four epochs.
        steps = min(200 + 0.6 * n_rows, 3000 * (n_rows / 4000) ** (1 / 3))
        return int(max(steps, 4 * n_rows / self._batch_size(n_rows)))

    def _weight_decay(self, n_rows: int) -> float:
        """Like a prior, the automatic decay counts for less the more rows there are."""
        if self.weight_decay != "auto":
            return self.weight_decay
        epochs_per_step = min(self._batch_size(n_rows) / n_rows, 0.3)
        return _DECAY_PER_EPOCH * epochs_per_step / self._auto_rate

    def _rate(self, steps_taken: int, step: int, length: int) -> float:
        """Return the rate at `step` of a cycle of `length`, after `steps_taken` in all."""
        if self.lr_decay is None:
            rise, fall = (step + 1) / (_WARM_UP * length), (1 - step / length) / (1 - _WARM_UP)
            share = min(rise, fall, 1)
        else:
            share = self.lr_decay ** (steps_taken // self.lr_decay_steps)
        return max(self._peak_rate * share, self.min_learning_rate)
