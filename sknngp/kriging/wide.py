"""Kernels for wide rows, such as fingerprints and spectra, with no parameter per column."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np

from sknngp.data.scaling import Scaling
from sknngp.kriging.columns import n_values
from sknngp.kriging.covariance import Covariance, Kernel, Parameters, Pullback, log_amplitudes
from sknngp.kriging.profiles import exponential, gaussian

Similarities: TypeAlias = Callable[[np.ndarray, np.ndarray], list[np.ndarray]]
"""Takes a·b and a·a + b·b to the terms of a kernel."""


def tanimoto(products: np.ndarray, norms: np.ndarray) -> list[np.ndarray]:
    """Return a·b, T = a·b / (a·a + b·b − a·b), and T³, which is large for close analogues only."""
    union = norms - products
    similarity = np.divide(products, union, out=np.ones_like(union), where=union > 0)
    return [products, similarity, similarity * similarity * similarity]


def euclidean(products: np.ndarray, norms: np.ndarray) -> list[np.ndarray]:
    """Return a·b, and smooth and rough functions of the distance."""
    squares = np.maximum(norms - 2 * products, 0)
    return [products, gaussian(squares)[0], gaussian(8 * squares)[0], exponential(squares)[0]]


@dataclass(frozen=True)
class WideKernel(Kernel):
    """k = 1 + a weighted sum of fixed similarities. A point is a scaled row, then its a·a."""

    scaling: Scaling
    similarities: Similarities
    amplitudes: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray) -> Self:
        """Return Tanimoto's kernel for bits and counts, and the Euclidean one for other rows."""
        low, high = X.min(axis=0), X.max(axis=0)
        bits = n_values(X) == 2
        if holds_counts(X):
            scaling, similarities = Scaling(low, np.where(bits, high - low, 1)), tanimoto
        else:
            # Standardised, one rare bit would outweigh all the other columns.
            plain = Scaling.of(X)
            scaling = Scaling(plain.mean, np.where(bits, (high - low) / 2, plain.scale))
            similarities = euclidean
        size = np.sqrt(np.square(scaling.apply(X)).sum(axis=1).mean()) or 1.0
        return cls(Scaling(scaling.mean, scaling.scale * size), similarities, np.empty(0))

    def points(self, X: np.ndarray) -> np.ndarray:
        scaled = self.scaling.apply(X)
        return np.column_stack([scaled, np.square(scaled).sum(axis=1)])

    def terms(self, a: np.ndarray, b: np.ndarray) -> list[np.ndarray]:
        """Return each similarity between two sets of points."""
        return self.similarities(a[:, :-1] @ b[:, :-1].T, a[:, -1:] + b[:, -1])

    def __call__(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return 1 + np.tensordot(self.amplitudes, self.terms(a, b), axes=1)

    def diagonal(self, a: np.ndarray) -> np.ndarray:
        return 1 + self.amplitudes @ self.similarities(a[:, -1], 2 * a[:, -1])


class WideCovariance(Covariance):
    """Only the amplitudes are learned, so the rows are compared once for the whole search."""

    terms: np.ndarray

    def __init__(self, X: np.ndarray) -> None:
        self.base = WideKernel.of(X)
        n_terms = len(self.base.similarities(np.ones(1), np.ones(1)))
        self.priors = {"log_amplitudes": log_amplitudes(n_terms, -1.0)}

    def on(self, X: np.ndarray) -> Self:
        covariance, points = copy.copy(self), self.base.points(X)
        covariance.terms = np.array(self.base.terms(points, points))
        return covariance

    def kernel(self, parameters: Parameters) -> WideKernel:
        return replace(self.base, amplitudes=np.exp(parameters["log_amplitudes"]))

    def matrix(self, parameters: Parameters) -> tuple[np.ndarray, Pullback]:
        amplitudes = np.exp(parameters["log_amplitudes"])

        def pullback(W: np.ndarray) -> Parameters:
            return {"log_amplitudes": amplitudes * np.tensordot(self.terms, W)}

        return 1 + np.tensordot(amplitudes, self.terms, axes=1), pullback


def holds_counts(X: np.ndarray) -> bool:
    """Say whether every column holds counts, or at most two values, as a rescaled bit does."""
    counts = (X.min(axis=0) >= 0) & (X.round() == X).all(axis=0)
    return bool((counts | (n_values(X) <= 2)).all())
