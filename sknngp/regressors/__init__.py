"""The estimators: validation, scaling, training and calibration."""

from sknngp.regressors.bayesian_mlp import BayesianMLPRegressor
from sknngp.regressors.neural_linear import NeuralLinearRegressor
from sknngp.regressors.nngp import NNGPRegressor

__all__ = ["BayesianMLPRegressor", "NNGPRegressor", "NeuralLinearRegressor"]
