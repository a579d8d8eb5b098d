"""skorch callbacks that carry out a `Recipe`, and one that records a score over time."""

import math
import time
from collections.abc import Callable
from typing import Any

import torch
from sklearn.metrics import get_scorer
from skorch.callbacks import Callback

from sknngp._progress import Progress
from sknngp.data.rows import Rows
from sknngp.nn.mlp import AutoDropout, Embedding
from sknngp.nn.net import StepNet
from sknngp.nn.recipe import Recipe

_CHECKS_PER_CYCLE = 12
# The held-out RMSE, in standardised units, that gets the nominal regularisation.
_NOMINAL_ERROR = 0.35
_STRENGTHS = (0.03, 1.3)


class Schedule(Callback):
    """Set the learning rate before each step."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe, self.steps_taken = recipe, 0

    def on_train_begin(self, net: StepNet, **kwargs: Any) -> None:
        self.length = net.steps_left

    def on_batch_begin(self, net: StepNet, training: bool, **kwargs: Any) -> None:
        if training:
            step = self.length - net.steps_left
            rate = self.recipe.rate(self.steps_taken, step, self.length)
            self.steps_taken += 1
            for group in net.optimizer_.param_groups:
                group["lr"] = rate


class Penalties(Callback):
    """Apply the penalties that are not in the loss: L2 on the weights, L1 in an embedding."""

    def __init__(self, l2: float) -> None:
        self.l2 = l2

    def on_train_begin(self, net: StepNet, **kwargs: Any) -> None:
        self.embeddings = [m for m in net.module_.modules() if isinstance(m, Embedding)]

    def on_grad_computed(self, net: StepNet, **kwargs: Any) -> None:
        for weight in net.optimizer_.param_groups[0]["params"] if self.l2 else ():
            if weight.grad is not None:
                weight.grad.add_(weight.data, alpha=self.l2)

    def on_batch_end(self, net: StepNet, training: bool, **kwargs: Any) -> None:
        for embedding in self.embeddings if training else ():
            embedding.shrink(net.optimizer_.param_groups[0]["lr"])


class FollowNoise(Callback):
    """Scale the automatic weight decay and dropout by the error on unseen rows.

    Noisy data need both, but they would keep a smooth function from being fitted closely.
    """

    def __init__(self, weight_decay: float | None) -> None:
        self.weight_decay = weight_decay

    def on_train_begin(self, net: StepNet, **kwargs: Any) -> None:
        self.every = max(net.steps_left // _CHECKS_PER_CYCLE, 10)

    def on_batch_end(self, net: StepNet, training: bool, **kwargs: Any) -> None:
        if not training or net.unseen is None or net.steps_left % self.every:
            return
        strength = min(max(_STRENGTHS[0], net.unseen_error() / _NOMINAL_ERROR), _STRENGTHS[1])
        if self.weight_decay is not None:
            net.optimizer_.param_groups[0]["weight_decay"] = strength * self.weight_decay
        for layer in net.module_.modules():
            if isinstance(layer, AutoDropout):
                layer.p = strength * layer.base_rate


class StopAfterWarnings(Callback):
    """The early stopping of the paper's Appendix B.

    A check whose validation RMSE exceeds the last accepted one by more than the tolerance is
    a warning. Any other is accepted and clears the warnings. Too many in a row stop training.
    """

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe

    def on_train_begin(self, net: StepNet, **kwargs: Any) -> None:
        self.steps, self.warnings, self.accepted = 0, 0, math.inf

    def on_batch_end(self, net: StepNet, training: bool, **kwargs: Any) -> None:
        self.steps += training
        due = self.steps >= self.recipe.min_steps and self.steps % self.recipe.stop_check_steps == 0
        if training and due and net.unseen is not None and self.should_stop(net.unseen_error()):
            net.steps_left = 0

    def should_stop(self, error: float) -> bool:
        """Count one check."""
        if error > self.accepted * (1 + self.recipe.stop_tolerance):
            self.warnings += 1
        else:
            self.warnings, self.accepted = 0, error
        return self.warnings > self.recipe.stop_warnings


class CountSteps(Callback):
    """Advance a progress bar, and stop with an error as soon as training diverges."""

    def __init__(self) -> None:
        self.steps = 0
        self.follow(Progress(), 1)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"progress": Progress()}

    def follow(self, progress: Progress, n_steps: float) -> None:
        """Spread the next `n_steps` over this stretch of the bar."""
        self.progress, self.first, self.n_steps = progress, self.steps, n_steps

    def on_batch_end(self, net: Any, training: bool, loss: torch.Tensor, **kwargs: Any) -> None:
        if training:
            self.steps += 1
            self.progress.reach((self.steps - self.first) / self.n_steps)
            if not math.isfinite(value := loss.item()):
                raise ValueError(
                    f"Training diverged: the loss is {value} at step {self.steps}. Lower the "
                    "learning rate."
                )


class ScoreOverTime(Callback):
    """Record a scikit-learn scorer, and the training time so far, after each epoch.

    The scorer sees the estimator as it would be if training ended there, so it may ask for
    a standard deviation. That snapshot is conditioned on at most 10,000 training rows. The
    values go into ``history_`` under `name` and ``"seconds"``; time spent on scoring is left
    out.

    Parameters
    ----------
    scoring : str or callable
        A scorer's name, or ``scorer(estimator, X, y)``.
    X, y : array-like
        The rows to score, in the form that the regressor's ``fit`` takes.
    name : str, default="score"
        The key in ``history_``.
    every : int, default=1
        The number of epochs between scores.
    """

    def __init__(
        self, scoring: str | Callable, X: Rows, y: Any, name: str = "score", every: int = 1
    ) -> None:
        self.scoring, self.X, self.y, self.name, self.every = scoring, X, y, name, every

    def initialize(self) -> "ScoreOverTime":
        self.seconds_ = 0.0
        return self

    def on_epoch_begin(self, net: StepNet, **kwargs: Any) -> None:
        self.started_ = time.perf_counter()

    def on_epoch_end(self, net: StepNet, **kwargs: Any) -> None:
        self.seconds_ += time.perf_counter() - self.started_
        if len(net.history) % self.every == 0 or net.steps_left <= 0:
            score = get_scorer(self.scoring)(net.snapshot(), self.X, self.y)
            net.history.record(self.name, float(score))
            net.history.record("seconds", self.seconds_)
