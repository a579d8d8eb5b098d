"""A dropout network as a Gaussian process."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Literal

import numpy as np
import torch

from sknngp._sklearn import Interval, StrOptions
from sknngp.data.labelled import Labelled
from sknngp.estimators.own_module import ModuleRegressor
from sknngp.kernels import LinearizedKernel, SampledKernel
from sknngp.models.belief import Member
from sknngp.models.kriging import kriging_members
from sknngp.models.network import Network, TrainedNetwork
from sknngp.models.process import NetworkProcess


@dataclass(kw_only=True, repr=False, eq=False)
class NNGPRegressor(ModuleRegressor):
    """A dropout network as a Gaussian process (Tsymbalov et al. 2019), stacked with Kriging.

    The covariance of the network's output under dropout is a kernel, and the posterior variance
    given the training rows is its epistemic uncertainty. No one model is best with few labels,
    so by default the network is weighed against a few exact Gaussian processes, by their errors
    on rows that they have not seen. Inputs and targets are scaled inside, so raw data will do.

    Parameters
    ----------
    module : torch module, module class or skorch net, optional
        Your own network. It is copied, never changed. An instance starts each fit from its own
        weights; a class, or any function, is called with no arguments. A skorch net is trained
        by its own settings, not those below.
    collate : callable, optional
        Takes a list of rows of X, which may then be any objects, and returns the module's input.
        A dict of arrays and PyTorch Geometric's graphs need none.
    output : str, int or callable, optional
        The name or the position of the targets in the module's result, or a function that takes
        them from it. By default a tensor itself, the first of a tuple, or ``logits``.
    dropout_layers : list of str, optional
        The layers to mask in the kernel, by their names in ``module.named_modules()``: the output
        of a dropout layer, or the input of any other. By default the dropout layers, or if there
        are none the last two linear layers.
    members : {"auto", "network"}, default="auto"
        "auto" stacks the default network with the Gaussian processes that suit the table.
        "network" is the paper's model alone, whose mean is the network with dropout off. So is
        a module of your own, or ``embedding=False``.
    prefit : bool, default=False
        Take `module` as trained: neither train it nor scale its inputs and outputs.
    scale_inputs : bool, default=True
        Standardise each column, or inputs of more dimensions as a whole.
    scale_targets : bool, default=True
        Standardise the targets. Turn it off for a module whose output is bounded.
    hidden_layer_sizes : sequence of int, default=(96, 96, 96, 96)
        The layers of the built-in network.
    activation : {"silu", "relu", "leaky_relu", "tanh"}, default="silu"
    embedding : bool, default=True
        Begin the built-in network with a gate and a few learned sine waves for each column.
    dropout : float or "auto", default="auto"
        The built-in network's rate in training, which may be 0. "auto" falls from about 0.3
        at 100 rows to 0 at 1,000, and is lower for smooth data.
    inference_dropout : float, optional
        The rate of every mask in the kernel. By default each layer's own rate, or
        0.1 where there is none.
    covariance : {"linearized", "sampled"}, default="linearized"
        "sampled" is the paper's estimate from `n_passes` masks. "linearized" is its limit for
        infinitely many passes, to first order, from one forward and one backward pass.
    n_passes : int, default=256
    jitter : float, default=1e-4
        λ, as a share of the training rows' mean prior variance.
    max_kernel_features : int, default=1024
        Wider features are sketched down to this.
    calibrate : bool, default=True
        Scale the variance to fit the errors on rows that the model had not seen. False gives
        the same mean and picks, but leaves the paper's raw kernel, whose std is no error bar.
    heteroscedastic : bool, default=True
        Let the noise depend on the input, as far as the held-out rows bear that out.
    max_steps : int or "auto", default="auto"
        Optimiser steps for the final network. "auto" is about 800 for 1,000 rows.
    batch_size : int or "auto", default="auto"
        The largest minibatch. "auto" grows from 32 to 512 with the rows.
    learning_rate : float or "auto", default="auto"
        AdamW's peak rate. "auto" is 0.025 for the default network and 0.01 for any other.
    lr_decay : float, optional
        Multiply the rate by this every `lr_decay_steps`, as the paper does. By default it warms
        up and then falls linearly to zero. A skorch ``LRScheduler`` replaces both.
    lr_decay_steps : int, default=50_000
    min_learning_rate : float, default=0.0
    weight_decay : float or "auto", default="auto"
        AdamW's decoupled decay. "auto" falls with the rows and with the held-out error.
    l2 : float, default=0.0
        Add l2/2 times the squared weights to the loss.
    early_stopping : bool, default=False
        After `min_steps`, check the validation RMSE every `stop_check_steps`. One that exceeds
        the last accepted value by the share `stop_tolerance` is a warning, and more than
        `stop_warnings` in a row end training.
    min_steps : int, default=0
    stop_check_steps : int, default=100
    stop_tolerance : float, default=0.01
    stop_warnings : int, default=3
    callbacks : list of skorch callbacks, optional
        Each network that `fit` trains initialises them anew; the final network comes last.
    warm_start : bool, default=False
        Go on from the last fit's weights and scaling; pass all the rows, old and new. It starts
        afresh if the columns change, or their centre or spread moves fivefold.
    device : str or torch.device, default="cpu"
        "cpu" or a CUDA device. A fitted model falls back to the CPU where that is absent.
    verbose : bool, default=False
        Show a progress bar.
    random_state : int or RandomState, optional

    Attributes
    ----------
    member_weights_ : dict
        Each member's weight in the mean, by name: a float, or one value per target. They sum to 1.
    cv_rmse_ : float or ndarray of shape (n_targets,)
        The RMSE on held-out rows, in the target's units; NaN if no rows were held out.
    outliers_ : ndarray
        The positions in X of rows with a label that was set aside as a gross outlier.
    X_train_ : ndarray
        The training rows, which are the default anchors. Any categories and gaps are encoded.
        Rows that are objects are in its field "object".
    history_ : list of dict
        skorch's record of each epoch of the final network.
    n_features_in_ : int
    feature_names_in_ : ndarray
        Only if X had column names.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(400, noise=0.5, random_state=0)
    >>> model = NNGPRegressor(random_state=0).fit(X[:300], y[:300])
    >>> mean, std = model.predict(X[300:], return_std=True)
    >>> bool(model.score(X[300:], y[300:]) > 0.9)
    True
    """

    members: Literal["auto", "network"] = "auto"
    dropout: float | Literal["auto"] = "auto"
    inference_dropout: float | None = None
    dropout_layers: Sequence[str] | None = None
    covariance: Literal["linearized", "sampled"] = "linearized"
    n_passes: int = 256

    _parameter_constraints: ClassVar[dict] = ModuleRegressor._parameter_constraints | {
        "members": [StrOptions({"auto", "network"})],
        "dropout": [Interval(Real, 0, 1, closed="left"), StrOptions({"auto"})],
        "inference_dropout": [Interval(Real, 0, 1, closed="neither"), None],
        "dropout_layers": [list, tuple, None],
        "covariance": [StrOptions({"linearized", "sampled"})],
        "n_passes": [Interval(Integral, 2, None, closed="left")],
    }

    def _network(self, device: torch.device) -> Network | TrainedNetwork:
        masks: dict[str, Any] = {"rate": self.inference_dropout, "layers": self.dropout_layers}
        kernel: Any = partial(LinearizedKernel, **masks)
        if self.covariance == "sampled":
            kernel = partial(SampledKernel, n_passes=self.n_passes, **masks)
        inference = self._inference(kernel, NetworkProcess, device, self.heteroscedastic)
        return self._squared_error_network(inference, self.dropout)

    def _other_members(self, data: Labelled, groups: np.ndarray) -> Mapping[str, Member]:
        stacked = self.members == "auto" and self._default and data.X.ndim == 2
        # A fold must leave a process two labels to learn from.
        return kriging_members(data.X) if stacked and len(np.unique(groups)) >= 3 else {}
