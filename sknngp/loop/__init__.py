"""Labelling campaigns."""

from sknngp.loop.learner import ActiveLearner
from sknngp.loop.oracle import OracleWarning
from sknngp.loop.store import StoreError

__all__ = ["ActiveLearner", "OracleWarning", "StoreError"]
