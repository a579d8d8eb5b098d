"""Exact Gaussian processes on warped inputs and targets. They know no network."""
