"""Labelling campaigns."""

from sknngp.loop.database import StoreError
from sknngp.loop.frames import read_store
from sknngp.loop.learner import ActiveLearner
from sknngp.loop.oracle import OracleWarning
from sknngp.loop.space import Space

__all__ = ["ActiveLearner", "OracleWarning", "Space", "StoreError", "read_store"]
