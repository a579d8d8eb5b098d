"""The parameters of variational training."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import ClassVar

from torch import nn

from sknngp._sklearn import Interval
from sknngp.nn.losses import NegativeELBO
from sknngp.nn.recipe import Recipe
from sknngp.nn.trainers import RecipeTrainer, Setting


@dataclass(kw_only=True, repr=False, eq=False)
class Variational:
    """The weights of the two priors. `BayesianMLPRegressor` documents each field."""

    kl_weight: float = 1.0
    ncp_weight: float = 0.0
    ncp_noise: float = 0.1

    _parameter_constraints: ClassVar[dict] = {
        "kl_weight": [Interval(Real, 0, None, closed="left")],
        "ncp_weight": [Interval(Real, 0, None, closed="left")],
        "ncp_noise": [Interval(Real, 0, None, closed="neither")],
    }

    def _elbo_trainer(self, build: Callable[[Setting], nn.Module], recipe: Recipe) -> Callable:
        objective = NegativeELBO(self.kl_weight, self.ncp_weight, self.ncp_noise)
        return partial(RecipeTrainer, build, objective, recipe)
