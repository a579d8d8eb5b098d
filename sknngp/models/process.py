"""A trained network as a Gaussian process on its training rows, before calibration."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from sknngp.data.labelled import Labelled
from sknngp.data.rows import row_keys, thinned
from sknngp.gp import Posterior, gram_matrix, relative_jitter, ridge_by_evidence
from sknngp.models.belief import Moments
from sknngp.models.noise import MOST_ROWS, NoiseShape
from sknngp.models.scaled import Chunk, ScaledNetwork


@dataclass(frozen=True, kw_only=True)
class NetworkProcess:
    """The paper's model: the network's own mean, and the posterior variance of its kernel.

    Means are in the target's units. The raw epistemic variance is v(x)/λ, which means the same
    for any network and so lets a calibration pass from one network to the next. The raw noise
    is 1, or comes from `noise_shapes`.
    """

    network: ScaledNetwork
    posteriors: list[Posterior]
    noise_shapes: list[NoiseShape] | None = None

    @classmethod
    def conditioned(cls, network: ScaledNetwork, data: Labelled, jitter: float) -> Self:
        """Make these rows the anchors, with λ a share `jitter` of their mean prior variance."""
        return cls(network=network, posteriors=_posteriors(network, data, jitter))

    def with_noise_model(self, data: Labelled) -> Self:
        """Return the process with a model of the size of its residuals at these rows."""
        own = [np.flatnonzero(measured) for measured in data.measured.T]
        own = [rows[thinned(len(rows), MOST_ROWS)] for rows in own]
        X, y, *_ = data.take(some := np.unique(np.concatenate(own)))
        parts = [(c.x, self._scaled_mean(c), c.prior) for c in self.network.chunks(X)]
        x, mean, prior = (np.concatenate(part) for part in zip(*parts, strict=True))
        y, places = self.network.scalings.y.apply(y), [np.isin(some, rows) for rows in own]
        shapes = [
            NoiseShape.fit(x[r], mean[r, t], prior[r, t], y[r, t]) for t, r in enumerate(places)
        ]
        return replace(self, noise_shapes=shapes)

    @property
    def jitters(self) -> np.ndarray:
        """λ for each target."""
        return np.array([posterior.jitter for posterior in self.posteriors])

    def own_scales(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the factors that the model itself implies for its raw variances, if unscaled."""
        return self.jitters, self._noise_scale(self.jitters)

    def mean(self, X: Any) -> np.ndarray:
        """Return the mean alone."""
        return self.network.scalings.y.undo(self.network.outputs(X))

    def moments(self, X: Any) -> Moments:
        """Return the mean and both raw variances."""
        result = Moments(*np.empty((3, X.shape[0], len(self.posteriors))))
        for chunk in self.network.chunks(X):
            result.mean[chunk.rows] = self.network.scalings.y.undo(self._scaled_mean(chunk))
            result.epistemic[chunk.rows] = np.square(self._factor(chunk)).sum(axis=2)
            result.noise[chunk.rows] = self._noise(chunk)
        return result

    def factor(self, X: Any) -> np.ndarray:
        """Return ψ, (n_targets, n_rows, width), whose dot products are the raw covariance."""
        return np.concatenate(list(map(self._factor, self.network.chunks(X)))).swapaxes(0, 1)

    def _scaled_mean(self, chunk: Chunk) -> np.ndarray:
        return chunk.output[:, : len(self.posteriors)].cpu().numpy()

    def _factor(self, chunk: Chunk) -> np.ndarray:
        pairs = zip(self.posteriors, chunk.features.unbind(dim=1), strict=True)
        return torch.stack([p.whiten(phi) / p.jitter**0.5 for p, phi in pairs], 1).cpu().numpy()

    def _noise(self, chunk: Chunk) -> np.ndarray:
        if self.noise_shapes is None:
            return np.ones(chunk.features.shape[:2])
        targets = zip(self.noise_shapes, self._scaled_mean(chunk).T, chunk.prior.T, strict=True)
        return np.column_stack([shape.variance(chunk.x, *columns) for shape, *columns in targets])

    def _noise_scale(self, constant: np.ndarray) -> np.ndarray:
        return constant if self.noise_shapes is None else np.ones_like(constant)


@dataclass(frozen=True, kw_only=True)
class LinearProcess(NetworkProcess):
    """Bayesian linear regression on the features, which gives the mean as well.

    λ is the ratio of noise variance to prior weight variance that maximises the evidence.
    `moment` is Φᵀy for each target.
    """

    moment: Tensor
    noise_variance: np.ndarray

    @classmethod
    def conditioned(cls, network: ScaledNetwork, data: Labelled, jitter: float) -> Self:
        grams, moment = _statistics(network, data)
        squares = data.weights @ np.nan_to_num(network.scalings.y.apply(data.y)) ** 2
        counts = data.measured.sum(axis=0)
        posteriors = [
            Posterior(gram, ridge_by_evidence(gram, row, float(total), int(n_labels)))
            for gram, row, total, n_labels in zip(grams, moment, squares, counts, strict=True)
        ]
        explained = (_weights(posteriors, moment) * moment).sum(dim=1).numpy()
        noise = np.maximum(squares - explained, 1e-12) / counts
        return cls(network=network, posteriors=posteriors, moment=moment, noise_variance=noise)

    def updated(self, data: Labelled) -> Self:
        """Return the process given more labels, with the prior and the noise as they are."""
        grams, moment = _statistics(self.network, data)
        pairs = zip(self.posteriors, grams, strict=True)
        posteriors = [Posterior(p.gram + gram, p.jitter) for p, gram in pairs]
        return replace(self, posteriors=posteriors, moment=self.moment + moment)

    def own_scales(self) -> tuple[np.ndarray, np.ndarray]:
        return self.noise_variance, self._noise_scale(self.noise_variance)

    def mean(self, X: Any) -> np.ndarray:
        means = list(map(self._scaled_mean, self.network.chunks(X)))
        return self.network.scalings.y.undo(np.concatenate(means))

    def _scaled_mean(self, chunk: Chunk) -> np.ndarray:
        weights = _weights(self.posteriors, self.moment).to(chunk.features)
        return (chunk.features[:, 0] @ weights.T).cpu().numpy()


@dataclass(frozen=True, kw_only=True)
class VariationalProcess(NetworkProcess):
    """A variational network, whose kernel is a posterior already and which predicts its noise.

    Both variances drift as training goes on, so the raw ones are relative to their usual size.
    """

    usual_noise: np.ndarray

    @classmethod
    def conditioned(cls, network: ScaledNetwork, data: Labelled, jitter: float) -> Self:
        noise = list(map(_head_noise, network.chunks(data.X[thinned(len(data.y), 2000)])))
        posteriors, usual = _posteriors(network, data, jitter), np.concatenate(noise).mean(axis=0)
        return cls(network=network, posteriors=posteriors, usual_noise=usual)

    def own_scales(self) -> tuple[np.ndarray, np.ndarray]:
        return self.jitters, self.usual_noise

    def _factor(self, chunk: Chunk) -> np.ndarray:
        return chunk.features.cpu().numpy() / np.sqrt(self.jitters)[:, None]

    def _noise(self, chunk: Chunk) -> np.ndarray:
        return _head_noise(chunk) / self.usual_noise


def _posteriors(network: ScaledNetwork, data: Labelled, jitter: float) -> list[Posterior]:
    """Each target's anchors are the rows that have it, each with the noise λ over its weight."""
    grams = network.grams(data.X, data.measured * data.loss_weights[:, None])
    pairs = zip(grams, data.measured.sum(axis=0), strict=True)
    # Each is cloned, since a pickled view would carry all the targets' matrices.
    return [Posterior(g.clone(), relative_jitter(g, int(n), jitter)) for g, n in pairs]


def _statistics(network: ScaledNetwork, data: Labelled) -> tuple[list[Tensor], Tensor]:
    """Return ΦᵀΦ and Φᵀy for each target. Those measured on the same rows share one ΦᵀΦ."""
    width, weight = network.kernel.width, data.weights
    y = np.nan_to_num(network.scalings.y.apply(data.y))
    _, first, pattern = np.unique(row_keys(data.measured.T), return_index=True, return_inverse=True)
    masks = torch.from_numpy(data.measured.T[first])
    grams = [torch.zeros(width, width, dtype=torch.float64) for _ in masks]
    moment = torch.zeros(y.shape[1], width, dtype=torch.float64)
    for chunk in network.chunks(data.X):
        root = np.sqrt(weight[chunk.rows, None])
        features = chunk.features[:, 0] * torch.tensor(root).to(chunk.features)
        for gram, mask in zip(grams, masks, strict=True):
            gram += gram_matrix(features[mask[chunk.rows]]).cpu()
        moment += (torch.tensor(y[chunk.rows] * root).to(features).T @ features).cpu()
    return [grams[number] for number in pattern], moment


def _weights(posteriors: list[Posterior], moment: Tensor) -> Tensor:
    return torch.stack([p.weights(row) for p, row in zip(posteriors, moment, strict=True)])


def _head_noise(chunk: Chunk) -> np.ndarray:
    return chunk.output[:, chunk.features.shape[1] :].square().cpu().numpy()
