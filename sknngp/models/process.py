"""A trained network as a Gaussian process on its training rows, before calibration."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from sknngp.data.checks import dense
from sknngp.data.rows import thinned
from sknngp.data.scaling import Scaling
from sknngp.estimators.correction import Correction
from sknngp.gp import Posterior, gram_matrix, relative_jitter, ridge_by_evidence
from sknngp.kernels import Kernel
from sknngp.models.noise import MOST_ROWS, NoiseShape

_SLOPE_ROWS = 1000


class Chunk(NamedTuple):
    """The network's results on a run of rows."""

    rows: slice
    x: np.ndarray
    output: Tensor
    features: Tensor


class Moments(NamedTuple):
    """The mean and raw variances, in the network's units; each is (n_rows, n_targets)."""

    mean: np.ndarray
    epistemic: np.ndarray
    noise: np.ndarray


class Process:
    """The paper's model: the network's own mean, and the posterior variance of its kernel.

    The raw epistemic variance is v(x)/λ, which means the same for any network and so lets a
    calibration pass from one network to the next.
    """

    noise_shape: NoiseShape | None = None
    correction: Correction | None = None

    def __init__(self, kernel: Kernel, scaling: Scaling, device: torch.device) -> None:
        self.kernel, self.scaling, self._device = kernel, scaling, device
        self.posteriors: list[Posterior] = []

    @property
    def device(self) -> torch.device:
        """The device that was asked for, or the CPU on a machine that lacks it."""
        present = (self._device.index or 0) < torch.cuda.device_count()
        return self._device if self._device.type == "cuda" and present else torch.device("cpu")

    @property
    def jitters(self) -> np.ndarray:
        """λ for each target."""
        return np.array([posterior.jitter for posterior in self.posteriors])

    def own_scales(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the factors on the two raw variances that the model itself implies."""
        return self.jitters, self._constant_noise(self.jitters)

    def _constant_noise(self, variance: np.ndarray) -> np.ndarray:
        return variance if self.noise_shape is None else np.ones_like(variance)

    def condition(self, X: np.ndarray, y: np.ndarray, weight: np.ndarray, jitter: float) -> None:
        """Make these rows the anchors, with λ a share `jitter` of their mean prior variance."""
        self.posteriors = [Posterior(g, relative_jitter(g, len(X), jitter)) for g in self.grams(X)]

    def fit_noise(self, X: np.ndarray, y: np.ndarray) -> None:
        """Model the size of the residuals at these rows."""
        some = thinned(len(X), MOST_ROWS)
        parts = [(c.x, self._uncorrected(c), _prior(c)) for c in self.chunks(X[some])]
        x, mean, prior = (np.concatenate(part) for part in zip(*parts, strict=True))
        self.noise_shape = NoiseShape(x, mean, prior, y[some] - mean)

    def fit_correction(self, X: np.ndarray, y: np.ndarray, weight: np.ndarray) -> Correction:
        """Return a correction of the mean by these labels."""
        kernel, x = self.kernel.to(self.device), self.scaling.apply(X)
        with torch.enable_grad():
            some = kernel.tensor(x[thinned(len(x), _SLOPE_ROWS)]).requires_grad_()
            outputs = kernel.module(some).sum(dim=0)
            slopes = [torch.autograd.grad(total, some, retain_graph=True)[0] for total in outputs]
        squares = torch.stack(slopes).double().square().mean(dim=(0, 1)).cpu().numpy()
        return Correction(x, y, weight, self.network_mean(X), squares)

    def chunks(self, X: Any) -> Iterator[Chunk]:
        """Run the network over checked rows."""
        kernel = self.kernel.to(self.device)
        for rows in kernel.chunks(X.shape[0]):
            x = self.scaling.apply(dense(X[rows]))
            output, features = kernel(kernel.tensor(x))
            yield Chunk(rows, x, output.double(), features.double())

    def grams(self, X: Any) -> Tensor:
        """Return ΦᵀΦ of these rows for each target."""
        shape = (self.kernel.n_targets, self.kernel.width, self.kernel.width)
        total = torch.zeros(shape, dtype=torch.float64, device=self.device)
        for chunk in self.chunks(X):
            total += gram_matrix(chunk.features.transpose(0, 1))
        return total.cpu()

    def mean(self, X: Any) -> np.ndarray:
        """Return the mean alone."""
        return np.concatenate([self._corrected(x, mean) for x, mean in self._network_means(X)])

    def plain_mean(self, X: Any) -> np.ndarray:
        """Return the mean before any correction."""
        return self.network_mean(X) if self.correction else self.mean(X)

    def network_mean(self, X: Any) -> np.ndarray:
        """Return the network's own mean, which needs no features and no anchors."""
        return np.concatenate([mean for _, mean in self._network_means(X)])

    def _network_means(self, X: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        kernel = self.kernel.to(self.device)
        for rows in kernel.chunks(X.shape[0]):
            x = self.scaling.apply(dense(X[rows]))
            yield x, kernel.output(kernel.tensor(x))[:, : kernel.n_targets].double().cpu().numpy()

    def _corrected(self, x: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return mean if self.correction is None else self.correction(x, mean)

    def moments(self, X: Any) -> Moments:
        """Return the mean and both raw variances."""
        result = Moments(*np.empty((3, X.shape[0], self.kernel.n_targets)))
        for chunk in self.chunks(X):
            result.mean[chunk.rows] = self.chunk_mean(chunk)
            result.epistemic[chunk.rows] = np.square(self.chunk_factor(chunk)).sum(axis=2)
            result.noise[chunk.rows] = self.chunk_noise(chunk)
        return result

    def chunk_mean(self, chunk: Chunk) -> np.ndarray:
        """Return the mean, of shape (n_rows, n_targets)."""
        return self._corrected(chunk.x, self._uncorrected(chunk))

    def _uncorrected(self, chunk: Chunk) -> np.ndarray:
        return chunk.output[:, : self.kernel.n_targets].cpu().numpy()

    def chunk_factor(self, chunk: Chunk) -> np.ndarray:
        """Return ψ, (n_rows, n_targets, width), whose dot products are the raw covariance."""
        pairs = zip(self.posteriors, chunk.features.unbind(dim=1), strict=True)
        return torch.stack([p.whiten(phi) / p.jitter**0.5 for p, phi in pairs], 1).cpu().numpy()

    def chunk_noise(self, chunk: Chunk) -> np.ndarray:
        """Return the raw noise variance, of shape (n_rows, n_targets)."""
        if self.noise_shape is None:
            return np.ones(chunk.features.shape[:2])
        return self.noise_shape.variance(chunk.x, self._uncorrected(chunk), _prior(chunk))


class LinearProcess(Process):
    """Bayesian linear regression on the features, which gives the mean as well.

    λ is the ratio of noise variance to prior weight variance that maximises the evidence.
    """

    def condition(self, X: np.ndarray, y: np.ndarray, weight: np.ndarray, jitter: float) -> None:
        gram, self.moment = self._statistics(X, y, weight)
        squares = weight @ y**2
        self.posteriors = [
            Posterior(gram, ridge_by_evidence(gram, moment, float(total), len(X)))
            for moment, total in zip(self.moment, squares, strict=True)
        ]
        explained = (self._weights() * self.moment).sum(dim=1).numpy()
        self.noise_variance = np.maximum(squares - explained, 1e-12) / len(X)

    def update(self, X: np.ndarray, y: np.ndarray) -> None:
        """Condition on more labels, with the prior and the noise as they are."""
        gram, moment = self._statistics(X, y, np.ones(len(X)))
        self.moment = self.moment + moment
        self.posteriors = [Posterior(p.gram + gram, p.jitter) for p in self.posteriors]

    def own_scales(self) -> tuple[np.ndarray, np.ndarray]:
        return self.noise_variance, self._constant_noise(self.noise_variance)

    def mean(self, X: Any) -> np.ndarray:
        return np.concatenate([self.chunk_mean(chunk) for chunk in self.chunks(X)])

    def _uncorrected(self, chunk: Chunk) -> np.ndarray:
        return (chunk.features[:, 0] @ self._weights().to(chunk.features).T).cpu().numpy()

    def _weights(self) -> Tensor:
        return torch.stack(
            [p.weights(m) for p, m in zip(self.posteriors, self.moment, strict=True)]
        )

    def _statistics(
        self, X: np.ndarray, y: np.ndarray, weight: np.ndarray
    ) -> tuple[Tensor, Tensor]:
        """Return ΦᵀΦ and, for each target, Φᵀy. All targets have the same features."""
        gram = torch.zeros(self.kernel.width, self.kernel.width, dtype=torch.float64)
        moment = torch.zeros(y.shape[1], self.kernel.width, dtype=torch.float64)
        for chunk in self.chunks(X):
            root = np.sqrt(weight[chunk.rows, None])
            features = chunk.features[:, 0] * torch.tensor(root).to(chunk.features)
            gram += gram_matrix(features).cpu()
            moment += (torch.tensor(y[chunk.rows] * root).to(features).T @ features).cpu()
        return gram, moment


class VariationalProcess(Process):
    """A variational network, whose kernel is a posterior already and which predicts its noise.

    Both variances drift as training goes on, so the raw ones are relative to their usual size.
    """

    def condition(self, X: np.ndarray, y: np.ndarray, weight: np.ndarray, jitter: float) -> None:
        super().condition(X, y, weight, jitter)
        noise = [self._head_noise(chunk) for chunk in self.chunks(X[thinned(len(X), 2000)])]
        self.usual_noise = np.concatenate(noise).mean(axis=0)

    def own_scales(self) -> tuple[np.ndarray, np.ndarray]:
        return self.jitters, self.usual_noise

    def chunk_factor(self, chunk: Chunk) -> np.ndarray:
        return chunk.features.cpu().numpy() / np.sqrt(self.jitters)[:, None]

    def chunk_noise(self, chunk: Chunk) -> np.ndarray:
        return self._head_noise(chunk) / self.usual_noise

    def _head_noise(self, chunk: Chunk) -> np.ndarray:
        return chunk.output[:, self.kernel.n_targets :].square().cpu().numpy()


def _prior(chunk: Chunk) -> np.ndarray:
    return chunk.features.square().sum(dim=2).cpu().numpy()
