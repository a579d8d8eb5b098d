"""A network with a mean-field posterior over every weight."""

from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import ClassVar

import torch

from sknngp._sklearn import Interval
from sknngp.estimators.base import BaseRegressor
from sknngp.estimators.variational import Variational
from sknngp.kernels import WeightDrawKernel
from sknngp.models.network import Network
from sknngp.models.process import VariationalProcess
from sknngp.nn.recipe import Recipe


@dataclass(kw_only=True, repr=False, eq=False)
class BayesianMLPRegressor(Variational, BaseRegressor):
    """A fully Bayesian network, trained by mean-field variational inference.

    Every weight has a N(0, 1) prior and its own Gaussian posterior. The mean is the network
    at the posterior means, a second head predicts the noise, and the kernel is the covariance
    over weight draws. It also takes the parameters of `NNGPRegressor` for the built-in
    network, training and calibration, and has the same attributes. The prior takes the place
    of `weight_decay` and `l2`, which have no effect.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, default=(128, 64, 32)
    embedding : bool, default=False
        The embedding's few parameters are not Bayesian.
    n_draws : int, default=64
        The number of weight draws behind the kernel, fixed at ``fit``.
    kl_weight : float, default=1.0
        The weight of KL(posterior ‖ prior)/n in the loss; 1 is the evidence lower bound.
    ncp_weight : float, default=0.0
        The weight of the noise contrastive prior (Hafner et al. 2018), which keeps the
        variance high just outside the data.
    ncp_noise : float, default=0.1
        The standard deviation of the noise that this prior adds to standardised inputs.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(200, noise=0.5, random_state=0)
    >>> model = BayesianMLPRegressor(max_steps=100, random_state=0).fit(X, y)
    >>> model.kernel_features(X).shape
    (200, 64)
    """

    hidden_layer_sizes: tuple[int, ...] = (128, 64, 32)
    embedding: bool = False
    n_draws: int = 64

    _parameter_constraints: ClassVar[dict] = (
        BaseRegressor._parameter_constraints
        | Variational._parameter_constraints
        | {"n_draws": [Interval(Integral, 2, None, closed="left")]}
    )

    def _network(self, device: torch.device) -> Network:
        kernel = partial(WeightDrawKernel, n_draws=self.n_draws)
        trainer = self._elbo_trainer(self._layers().fully_bayesian, Recipe.of(self))
        return Network(trainer, self._inference(kernel, VariationalProcess, device))
