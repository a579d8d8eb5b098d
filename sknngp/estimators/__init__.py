"""The estimators: validation, scaling, training and calibration."""

from sknngp.estimators.bayesian_mlp import BayesianMLPRegressor
from sknngp.estimators.neural_linear import NeuralLinearRegressor
from sknngp.estimators.nngp import NNGPRegressor

__all__ = ["BayesianMLPRegressor", "NNGPRegressor", "NeuralLinearRegressor"]
