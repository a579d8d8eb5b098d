"""Displays in scikit-learn's style. They need matplotlib, the ``plot`` extra."""

from sknngp.plotting.calibration import CalibrationDisplay
from sknngp.plotting.learning_curve import LearningCurveDisplay
from sknngp.plotting.performance_profile import PerformanceProfileDisplay

__all__ = ["CalibrationDisplay", "LearningCurveDisplay", "PerformanceProfileDisplay"]
