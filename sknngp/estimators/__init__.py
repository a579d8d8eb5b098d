"""The scikit-learn face: parameters, validation and methods. The mathematics is in models/."""

from sknngp.estimators.bayesian_mlp import BayesianMLPRegressor
from sknngp.estimators.neural_linear import NeuralLinearRegressor
from sknngp.estimators.nngp import NNGPRegressor

__all__ = ["BayesianMLPRegressor", "NNGPRegressor", "NeuralLinearRegressor"]
