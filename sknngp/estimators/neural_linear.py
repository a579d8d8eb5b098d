"""Bayesian regression on a network's last hidden layer."""

import copy
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np
from torch import Tensor, nn

from sknngp._sklearn import StrOptions
from sknngp.data.checks import dense
from sknngp.data.rows import Rows
from sknngp.estimators.own_module import ModuleRegressor
from sknngp.estimators.variational import Variational
from sknngp.kernels import Kernel, LastLayerKernel, VariationalHeadKernel
from sknngp.models.process import LinearProcess, Process, VariationalProcess
from sknngp.nn.bayesian import GaussianNetwork
from sknngp.nn.mlp import AutoDropout, trunk


@dataclass(kw_only=True, repr=False, eq=False)
class NeuralLinearRegressor(Variational, ModuleRegressor):
    """A deterministic network with a Bayesian last layer (Snoek et al. 2015).

    It also takes the parameters of `NNGPRegressor`, except those about dropout and the
    covariance, and has the same attributes.

    Parameters
    ----------
    module : torch module, module class or skorch net, optional
        Your own network, for exact inference. The input of the last ``nn.Linear`` that it
        calls is taken as the last hidden layer. It needs no dropout.
    inference : {"exact", "variational"}, default="exact"
        "exact" trains the network, then solves Bayesian linear regression on its last hidden
        layer, with the ratio of noise to prior that maximises the evidence; `jitter` is not
        used. "variational" trains mean-field heads for the mean and the noise together with
        the trunk.
    heteroscedastic : bool, default=True
        Let the noise of the exact form depend on the input. The variational form's always does.
    kl_weight, ncp_weight, ncp_noise : float
        For variational inference, as in `BayesianMLPRegressor`.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(300, noise=0.5, random_state=0)
    >>> model = NeuralLinearRegressor(random_state=0).fit(X[:200], y[:200])
    >>> mean, std = model.update(X[200:], y[200:]).predict(X[:5], return_std=True)
    >>> std.shape
    (5,)
    """

    inference: Literal["exact", "variational"] = "exact"

    _parameter_constraints: ClassVar[dict] = (
        ModuleRegressor._parameter_constraints
        | Variational._parameter_constraints
        | {"inference": [StrOptions({"exact", "variational"})]}
    )

    def update(self, X: Rows, y: Any) -> Self:
        """Add labels to the last layer's posterior exactly, without training the network.

        The prior, the noise and the calibration stay as `fit` chose them.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The new rows only.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)

        Returns
        -------
        self
        """
        X = dense(self._check_rows(X))
        if not isinstance(process := copy.copy(self._process), LinearProcess):
            raise ValueError("update needs a model fitted with inference='exact'.")
        process.update(X, self._y_scaling.apply(self._check_targets(y, len(X))))
        self._process, self.X_train_ = process, np.concatenate([self.X_train_, X])
        return self

    def _validate_params(self) -> None:
        super()._validate_params()
        if self.inference == "variational" and (self.module is not None or self.prefit):
            raise ValueError("module and prefit need inference='exact'.")
        if self.inference == "exact" and self.ncp_weight:
            raise ValueError("ncp_weight needs inference='variational'.")

    def _built_in_network(self) -> nn.Module:
        sizes, n_targets = self.hidden_layer_sizes, len(self._y_spread)
        if self.inference == "variational":
            layers = trunk(self._n_columns, sizes, self.activation, self.embedding)
            return GaussianNetwork(layers, sizes[-1], n_targets)
        dropout = partial(AutoDropout, len(self.X_train_))
        layers = trunk(self._n_columns, sizes, self.activation, self.embedding, dropout)
        return layers.append(nn.Linear(sizes[-1], n_targets))

    def _objective(self) -> nn.Module:
        return super()._objective() if self.inference == "exact" else self._negative_elbo()

    @property
    def _auto_rate(self) -> float:
        return super()._auto_rate if self.inference == "exact" else 0.01

    @property
    def _models_noise(self) -> bool:
        return self.heteroscedastic and self.inference == "exact"

    def _kernel(
        self, module: nn.Module, probe: Tensor, rng: np.random.Generator
    ) -> tuple[Kernel, type[Process]]:
        if self.inference == "exact":
            return LastLayerKernel(module, probe, self.max_kernel_features, rng), LinearProcess
        kernel = VariationalHeadKernel(module, probe, self.max_kernel_features, rng)
        return kernel, VariationalProcess
