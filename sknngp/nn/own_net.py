"""What a user's skorch net needs in order to train, and to predict, as it does on its own."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from sklearn.base import clone
from skorch import NeuralNet
from skorch.dataset import ValidSplit
from torch import Tensor, nn
from torch.utils.data import Dataset

from sknngp.nn.calling import Calling, arguments
from sknngp.nn.modules import copied

# What a net holds for training alone.
_TRAINING = ("module", "optimizer", "history", "callbacks", "iterator", "train_split", "dataset")


def cloned(net: NeuralNet) -> NeuralNet:
    """Return scikit-learn's clone, also of a net whose module cannot be deep-copied."""
    own = {"module": copied(net.module)} if isinstance(net.module, nn.Module) else {}
    return clone(_bare(type(net), vars(net) | own))


def check_net(net: NeuralNet) -> None:
    """Refuse an initialised net that cannot be honoured."""
    modules = [k for k, v in vars(net).items() if isinstance(v, nn.Module) and k.endswith("_")]
    if others := [name for name in modules if name != "module_" and "criterion" not in name]:
        raise ValueError(
            f"The skorch net has the modules {others} besides module_. Put them all in one module."
        )


def splits_itself(net: NeuralNet) -> bool:
    """Say whether the net has a split other than skorch's default, which our folds stand in for."""
    if not (net.train_split is None or isinstance(net.train_split, ValidSplit)):
        raise ValueError(
            "The skorch net's train_split must be a ValidSplit or None. Pass validation rows of "
            "your own to fit, as X_val and y_val."
        )
    return net.train_split is None or vars(net.train_split) != vars(ValidSplit(5))


def calling_of(net: NeuralNet, calling: Calling) -> Calling:
    """Return the way to call the module of an initialised net."""
    if callable(net.predict_nonlinearity):
        calling = replace(calling, nonlinearity=net.predict_nonlinearity)
    if type(net).infer is NeuralNet.infer:
        return calling
    state = {k: v for k, v in vars(net).items() if not k.startswith(_TRAINING)}
    return replace(calling, infer=_Infer(type(net), state))


def check_predictions(net: NeuralNet, calling: Calling, x: Tensor) -> None:
    """Refuse a fitted net whose ``predict`` does more than its module and `calling` do."""
    module = copied(net.module_).eval()
    with torch.no_grad():
        ours = calling(module, x.to(next(module.parameters()).device, copy=True)).cpu().numpy()
    theirs = np.asarray(_bare(type(net), vars(net) | {"module_": module}).predict(x))
    if theirs.size != ours.size or not np.allclose(theirs.ravel(), ours.ravel(), 1e-3, 1e-5):
        raise ValueError(
            "The skorch net's predict differs from its infer and predict_nonlinearity. Pass what "
            "else it does as output, a function of the module's result."
        )


@dataclass(frozen=True)
class _Infer:
    """A net's own ``infer``, around any copy of its module."""

    kind: type[NeuralNet]
    state: dict[str, Any]

    def __call__(self, module: nn.Module, given: Any) -> Any:
        device = next(module.parameters()).device
        return _bare(self.kind, self.state | {"module_": module, "device": device}).infer(given)


@dataclass
class Examples(Dataset):
    """Records and their labels. It yields positions, of which `collate` makes a batch."""

    records: np.ndarray
    y: Tensor
    calling: Calling
    module: nn.Module

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, position: int) -> int:
        return position

    def collate(self, positions: list[int]) -> "_Pair":
        """Return what skorch calls a batch."""
        batch = self.calling.batch(self.module, self.records[positions])
        return _Pair(arguments(self.module, batch), self.y[positions])


@dataclass
class _Pair:
    """X and y. Of a tuple, skorch would want every tensor in X to have a line for each row."""

    X: Any
    y: Tensor

    def __iter__(self) -> Iterator[Any]:
        return iter((self.X, self.y))

    def __getitem__(self, place: int) -> Any:
        return (self.X, self.y)[place]

    def __len__(self) -> int:
        return len(self.y)


def _bare(kind: type[NeuralNet], state: dict[str, Any]) -> NeuralNet:
    """Return a net with these attributes. skorch's own copy would pickle the module."""
    net = object.__new__(kind)
    vars(net).update(state)
    return net
