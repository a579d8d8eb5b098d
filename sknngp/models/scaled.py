"""A trained network between the scalings of its inputs and targets."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from sknngp.data.rows import dense
from sknngp.data.scaling import Scalings
from sknngp.gp import gram_matrix
from sknngp.kernels import Kernel


class Chunk(NamedTuple):
    """The network's inputs and results on a run of rows."""

    rows: slice
    x: np.ndarray
    output: Tensor
    features: Tensor

    @property
    def prior(self) -> np.ndarray:
        """k(x, x) for each row and target."""
        return self.features.square().sum(dim=2).cpu().numpy()


@dataclass(frozen=True)
class ScaledNetwork:
    """Runs a kernel's network over checked rows. Its results are in the network's units."""

    kernel: Kernel
    scalings: Scalings
    wanted_device: torch.device

    @property
    def device(self) -> torch.device:
        """The device that was asked for, or the CPU on a machine that lacks it."""
        wanted = self.wanted_device
        present = wanted.type == "cuda" and (wanted.index or 0) < torch.cuda.device_count()
        return wanted if present else torch.device("cpu")

    def chunks(self, X: Any) -> Iterator[Chunk]:
        """Yield the output and the features, a run of rows at a time."""
        kernel = self.kernel.to(self.device)
        for rows in kernel.chunks(X.shape[0]):
            x = self.scalings.x.apply(dense(X[rows]))
            output, features = kernel(kernel.tensor(x))
            yield Chunk(rows, x, output.double(), features.double())

    def outputs(self, X: Any) -> np.ndarray:
        """Return the network's own estimate of each target, which needs no features."""
        kernel = self.kernel.to(self.device)
        inputs = (self.scalings.x.apply(dense(X[rows])) for rows in kernel.chunks(X.shape[0]))
        outputs = torch.cat([kernel.output(kernel.tensor(x)).double().cpu() for x in inputs])
        return outputs[:, : kernel.n_targets].numpy()

    def grams(self, X: Any, weights: np.ndarray | None = None) -> Tensor:
        """Return ΦᵀWΦ for each target, where W holds its column of `weights`, or ones."""
        shape = (self.kernel.n_targets, self.kernel.width, self.kernel.width)
        total = torch.zeros(shape, dtype=torch.float64, device=self.device)
        for chunk in self.chunks(X):
            features = chunk.features
            if weights is not None and (weights[chunk.rows] != 1).any():
                roots = np.sqrt(weights[chunk.rows, :, None])
                features = features * torch.from_numpy(roots).to(features)
            total += gram_matrix(features.transpose(0, 1))
        return total.cpu()
