"""What the search needs to know of a family of kernels, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Self, TypeAlias

import numpy as np

Parameters: TypeAlias = dict[str, np.ndarray]
Pullback: TypeAlias = Callable[[np.ndarray], Parameters]
"""Takes a symmetric W to the derivative of Σ W ∘ K with respect to each parameter."""


class Prior(NamedTuple):
    """A Gaussian prior on a vector of parameters, which stay within `limit` of `centre`.

    With `pooled`, the entries' mean has the std `std`, and they scatter about it by `pooled`.
    """

    centre: np.ndarray
    std: float | np.ndarray
    limit: float
    pooled: float | None = None

    def penalty(self, values: np.ndarray) -> tuple[float, np.ndarray]:
        """Return minus the log density, up to a constant, and its gradient."""
        offsets = values - self.centre
        if self.pooled is None:
            gradient = offsets / self.std**2
        else:
            mean = offsets.mean()
            gradient = (offsets - mean) / self.pooled**2 + mean / self.std**2 / len(offsets)
        return offsets @ gradient / 2, gradient


def log_amplitudes(count: int, centre: float = 0.0) -> Prior:
    """Return a prior under which any term of a kernel can vanish or dominate."""
    return Prior(np.full(count, centre), std=4.0, limit=25.0)


def powers(count: int) -> Prior:
    """Return the prior of warps: none is most likely, and a logarithm is within reach."""
    return Prior(np.ones(count), std=0.7, limit=3.0)


class Kernel(ABC):
    """A kernel with its parameters fixed. Rows become points once, and points are compared."""

    @abstractmethod
    def points(self, X: np.ndarray) -> np.ndarray:
        """Return one vector per row."""

    @abstractmethod
    def __call__(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Return the prior covariance between two sets of points."""

    @abstractmethod
    def diagonal(self, a: np.ndarray) -> np.ndarray:
        """Return the prior variance of each point."""


class Covariance(ABC):
    """A family of kernels. It is built from all the labelled rows, which set its scales."""

    priors: dict[str, Prior]

    @abstractmethod
    def on(self, X: np.ndarray) -> Self:
        """Return the family on some of those rows, whose likelihood is to choose the kernel."""

    def starts(self) -> list[Parameters]:
        """Return where searches begin, as changes to the priors' centres."""
        return [{}]

    @abstractmethod
    def matrix(self, parameters: Parameters) -> tuple[np.ndarray, Pullback]:
        """Return K on the rows, and the way back from it to the parameters."""

    @abstractmethod
    def kernel(self, parameters: Parameters) -> Kernel:
        """Return the kernel with these parameters, for any rows."""


def squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return ‖a − b‖² for each pair of rows."""
    squares = a @ (-2 * b.T)
    squares += np.einsum("ij,ij->i", a, a)[:, None]
    squares += np.einsum("ij,ij->i", b, b)
    return np.maximum(squares, 0, out=squares)
