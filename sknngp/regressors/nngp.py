"""A dropout network as a Gaussian process."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import ClassVar, Literal

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions
from torch import Tensor, nn

from sknngp.kernels import Kernel, LinearizedKernel, SampledKernel
from sknngp.nn.mlp import auto_dropout, trunk
from sknngp.regressors.own_module import ModuleRegressor
from sknngp.regressors.process import Process


@dataclass(kw_only=True, repr=False, eq=False)
class NNGPRegressor(ModuleRegressor):
    """DOC"""

    dropout: float | Literal["auto"] = "auto"
    inference_dropout: float | None = None
    covariance: Literal["linearized", "sampled"] = "linearized"
    n_passes: int = 256

    _parameter_constraints: ClassVar[dict] = ModuleRegressor._parameter_constraints | {
        "dropout": [Interval(Real, 0, 1, closed="left"), StrOptions({"auto"})],
        "inference_dropout": [Interval(Real, 0, 1, closed="neither"), None],
        "covariance": [StrOptions({"linearized", "sampled"})],
        "n_passes": [Interval(Integral, 2, None, closed="left")],
    }

    def _built_in_network(self) -> nn.Module:
        rate = auto_dropout(len(self.X_train_)) if self.dropout == "auto" else self.dropout
        sizes = self.hidden_layer_sizes
        layers = trunk(self._n_columns, sizes, self.activation, self.embedding, rate)
        return layers.append(nn.Linear(sizes[-1], len(self._y_spread)))

    def _kernel(
        self, module: nn.Module, probe: Tensor, rng: np.random.Generator
    ) -> tuple[Kernel, type[Process]]:
        rate, width = self.inference_dropout, self.max_kernel_features
        if self.covariance == "sampled":
            return SampledKernel(module, probe, rate, self.n_passes, width, rng), Process
        return LinearizedKernel(module, probe, rate, width, rng), Process
