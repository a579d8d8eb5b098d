"""Bayesian regression on a network's last hidden layer."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted

from sknngp._sklearn import StrOptions
from sknngp.data.rows import Rows
from sknngp.estimators.own_module import ModuleRegressor
from sknngp.estimators.variational import Variational
from sknngp.kernels import LastLayerKernel, VariationalHeadKernel
from sknngp.models.network import Network, TrainedNetwork
from sknngp.models.process import LinearProcess, VariationalProcess
from sknngp.nn.recipe import Recipe

# In stds.
_FARTHEST = 10.0


@dataclass(kw_only=True, repr=False, eq=False)
class NeuralLinearRegressor(Variational, ModuleRegressor):
    """A deterministic network with a Bayesian last layer (Snoek et al. 2015).

    It also takes the parameters of `NNGPRegressor`, except `members` and those about dropout
    and the covariance, and has the same attributes.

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

        The prior, the noise and the calibration stay as `fit` chose them. So a label is refused if
        it misses the prediction by over ten times the labels' std and its own. The hidden layers
        learn nothing, so the std stays wide outside the rows of `fit` until you fit again.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The new rows only.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)

        Returns
        -------
        self
        """
        check_is_fitted(self)
        data, network = self.encoder_.labelled(X, y), self.belief_.stack.network
        if not isinstance(network.process, LinearProcess):
            raise ValueError("update needs a model fitted with inference='exact'.")
        mean, *variances = self.belief_.moments(data.X)
        scale = np.maximum(np.sqrt(sum(variances)), self.belief_.spread)
        for row, target in np.argwhere(np.abs(data.y - mean) > _FARTHEST * scale)[:1]:
            raise ValueError(
                f"The label {data.y[row, target]:g} at position {row} lies far from the earlier "
                "ones. Correct it, or call fit with all the rows, which judges outliers."
            )
        network = replace(network, process=network.process.updated(data))
        self.belief_ = replace(self.belief_.stack, network=network)
        self.X_train_ = np.concatenate([self.X_train_, data.X])
        return self

    def _validate_params(self) -> None:
        super()._validate_params()
        if self.inference == "variational" and (self.module is not None or self.prefit):
            raise ValueError("module and prefit need inference='exact'.")
        if self.inference == "exact" and self.ncp_weight:
            raise ValueError("ncp_weight needs inference='variational'.")

    def _network(self, device: torch.device) -> Network | TrainedNetwork:
        if self.inference == "exact":
            inference = self._inference(
                LastLayerKernel, LinearProcess, device, self.heteroscedastic
            )
            return self._squared_error_network(inference, dropout="auto")
        trainer = self._elbo_trainer(self._layers().with_bayesian_heads, Recipe.of(self))
        inference = self._inference(VariationalHeadKernel, VariationalProcess, device)
        return self._scaled_network(trainer, inference)
