"""Uncertainty and batch active learning for neural networks, as scikit-learn estimators."""

from sknngp.data.outliers import OutlierWarning
from sknngp.estimators import BayesianMLPRegressor, NeuralLinearRegressor, NNGPRegressor
from sknngp.loop import ActiveLearner, Space, read_store
from sknngp.nn.callbacks import ScoreOverTime
from sknngp.selection import BatchQuery, Contour, Maximize, Minimize, select_batch

__version__ = "0.3.0"

__all__ = [
    "ActiveLearner",
    "BatchQuery",
    "BayesianMLPRegressor",
    "Contour",
    "Maximize",
    "Minimize",
    "NNGPRegressor",
    "NeuralLinearRegressor",
    "OutlierWarning",
    "ScoreOverTime",
    "Space",
    "read_store",
    "select_batch",
]
