"""Rows and labels: checking, scaling, batching, and choosing which to hold out."""
