"""Choosing a batch from a pool. It knows features, not networks."""

from sknngp.selection.query import BatchQuery
from sknngp.selection.rules import RULES
from sknngp.selection.select import select_batch

__all__ = ["RULES", "BatchQuery", "select_batch"]
