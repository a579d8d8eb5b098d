"""A skorch net that trains for a number of steps on tensors that are already in memory."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from skorch import NeuralNetRegressor
from skorch.dataset import Dataset
from skorch.utils import TeeGenerator
from torch import Tensor

from sknngp.nn.calling import Calling, Inputs
from sknngp.nn.epochs import OutOfSteps


class Batches:
    """One epoch of near-equal batches, sliced from tensors. It can be iterated again."""

    def __init__(self, dataset: Dataset, batch_size: int, net: "StepNet | None" = None) -> None:
        self.dataset, self.net = dataset, net
        self.n_batches = -(-len(dataset) // batch_size)

    def __iter__(self) -> Iterator[tuple[Inputs | dict[str, Inputs], Tensor]]:
        X, y = self.dataset.X, self.dataset.y
        order = torch.randperm(len(y)) if self.net else torch.arange(len(y))
        for rows in order.to(y.device).tensor_split(self.n_batches):
            if self.net and self.net.steps_left <= 0:
                return
            if isinstance(X, dict):
                yield {k: _at(v, rows) for k, v in X.items()}, y.index_select(0, rows)
            else:
                yield _at(X, rows), y.index_select(0, rows)


def _at(x: Inputs, rows: Tensor) -> Inputs:
    return x.index_select(0, rows) if isinstance(x, Tensor) else x[rows.cpu().numpy()]


class StepNet(NeuralNetRegressor):
    """Trains until `steps_left` is spent; a callback stops it by setting that to zero.

    The module works on standardised targets, but batches and predictions are in the target's
    units, so skorch's scoring callbacks are too. With sample weights X is a dict of "x" and
    "weight".
    """

    steps_left = 0
    n_rows = 0
    has_gaps = False
    """Whether some labels are NaN. Those add nothing to the loss."""
    unseen: Dataset = None
    """Rows that the network has not trained on, if there are any."""
    calling: Calling
    y_mean: Tensor
    y_scale: Tensor
    snapshot: Callable[[], Any]
    """Returns the estimator as it would be if training ended now."""

    def get_iterator(self, dataset: Dataset, training: bool = False) -> Batches:
        return Batches(dataset, self.batch_size, self if training else None)

    def on_epoch_begin(self, net: "StepNet", **kwargs: Any) -> None:
        if self.steps_left <= 0:
            raise OutOfSteps
        super().on_epoch_begin(net, **kwargs)

    def on_batch_end(self, net: "StepNet", training: bool = False, **kwargs: Any) -> None:
        self.steps_left -= training

    def train_step(self, batch: Any, **fit_params: Any) -> dict[str, Tensor]:
        # AdamW evaluates the loss once, so skorch's closure and accumulator are not needed.
        self.optimizer_.zero_grad()
        step = self.train_step_single(batch, **fit_params)
        parameters = TeeGenerator(self.get_all_learnable_params())
        self.notify("on_grad_computed", named_parameters=parameters, batch=batch, training=True)
        self.optimizer_.step()
        return step

    def _set_training(self, training: bool = True) -> None:
        if self.module_.training != training:
            self.module_.train(training)

    def infer(self, x: Inputs | dict[str, Inputs], **fit_params: Any) -> Tensor:
        x = x["x"] if isinstance(x, dict) else x
        return self.calling(self.module_, x)

    def predict(self, X: Any) -> Any:
        """Return the mean in the target's units."""
        if not isinstance(X, Dataset):
            rows = X["x"] if isinstance(X, dict) else X
            X = Dataset(X, torch.zeros(len(rows), device=self.device))
        output = torch.cat(list(self.forward_iter(X, device=self.device)))
        mean = output[:, : len(self.y_mean)].detach() * self.y_scale + self.y_mean
        return mean.cpu().numpy()

    def unseen_error(self) -> float:
        """Return the RMSE on the unseen rows, in standardised units."""
        errors = torch.as_tensor(self.predict(self.unseen)).to(self.y_mean) - self.unseen.y
        return float((errors / self.y_scale).square().nanmean().sqrt())

    def get_loss(
        self, y_pred: Tensor, y_true: Tensor, X: Any = None, training: bool = False
    ) -> Tensor:
        y = ((y_true - self.y_mean) / self.y_scale).to(y_pred.dtype)
        if self.has_gaps:
            gaps = y.isnan()
            y = torch.where(gaps, y_pred[:, : y.shape[1]].detach(), y)
        losses = self.criterion_(y_pred, y)
        if self.has_gaps:
            losses = losses.masked_fill(gaps, 0)
        if isinstance(X, dict):
            X, losses = X["x"], losses * X["weight"][:, None]
        penalty = self.criterion_.penalty(self.module_, X, y, self.n_rows) if training else None
        return losses.mean() if penalty is None else losses.mean() + penalty
