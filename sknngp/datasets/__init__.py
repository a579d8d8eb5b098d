"""Oracles to try active learning on."""

from sknngp.datasets.annulus import ANNULUS_RANGES, annulus_friction, make_annulus_pool

__all__ = ["ANNULUS_RANGES", "annulus_friction", "make_annulus_pool"]
