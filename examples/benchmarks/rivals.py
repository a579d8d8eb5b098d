"""The models that people use today. Each `fit(X, y, seed)` returns something with `predict`."""

import warnings

import numpy as np
import torch
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from sknngp._sklearn import label_scale


def fit_gaussian_process(X: np.ndarray, y: np.ndarray, seed: int):
    """Fit scikit-learn's Gaussian process, with one length scale per column and a noise term.

    The noise may fall far below scikit-learn's default bound, as a simulator needs.
    """
    lengths = np.full(X.shape[1], X.shape[1] ** 0.5)
    signal = kernels.ConstantKernel() * kernels.RBF(lengths, (1e-2, 1e3))
    process = GaussianProcessRegressor(
        signal + kernels.WhiteKernel(0.1, (1e-9, 10)), normalize_y=True, random_state=seed
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return make_pipeline(StandardScaler(), process).fit(X, y)


class Tanimoto(kernels.Kernel):
    """a·b / (a·a + b·b − a·b), which for bits is the share that two rows have in common."""

    def __init__(self) -> None:
        pass

    def __call__(self, X, Y=None, eval_gradient=False):
        Y = X if Y is None else Y
        shared = X @ Y.T
        kernel = shared / ((X**2).sum(axis=1)[:, None] + (Y**2).sum(axis=1) - shared)
        return (kernel, np.empty((*kernel.shape, 0))) if eval_gradient else kernel

    def diag(self, X):
        return np.ones(len(X))

    def is_stationary(self) -> bool:
        return False


def fit_tanimoto(X: np.ndarray, y: np.ndarray, seed: int):
    """Fit a process with the Tanimoto kernel, a constant and a noise term."""
    kernel = 1.0 * Tanimoto() + kernels.ConstantKernel() + kernels.WhiteKernel(0.1)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return GaussianProcessRegressor(kernel, normalize_y=True, random_state=seed).fit(X, y)


def fit_extra_trees(X: np.ndarray, y: np.ndarray, seed: int):
    """Fit 200 extremely randomised trees."""
    return ExtraTreesRegressor(200, random_state=seed).fit(X, y)


class BoTorch:
    """BoTorch's SingleTaskGP on default settings, with the inputs scaled to the unit cube.

    On fingerprints its search would run for many minutes, so there it stops after 100 iterations.
    """

    def __init__(self, X: np.ndarray, y: np.ndarray, seed: int) -> None:
        from botorch.fit import fit_gpytorch_mll
        from botorch.models import SingleTaskGP
        from gpytorch.mlls import ExactMarginalLogLikelihood

        torch.manual_seed(seed)
        self.scale = MinMaxScaler().fit(X).transform
        with warnings.catch_warnings(action="ignore"):
            self.model = SingleTaskGP(torch.tensor(self.scale(X)), torch.tensor(y)[:, None])
            fit_gpytorch_mll(
                ExactMarginalLogLikelihood(self.model.likelihood, self.model),
                optimizer_kwargs={"options": {"maxiter": 100}} if X.shape[1] > 1000 else None,
            )

    def predict(self, X: np.ndarray, return_std: bool = False):
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            parts = [
                self.model.posterior(rows, observation_noise=True)
                for rows in torch.tensor(self.scale(X)).split(1000)
            ]
            mean = torch.cat([part.mean for part in parts]).ravel().numpy()
            std = torch.cat([part.variance for part in parts]).sqrt().ravel().numpy()
        return (mean, std) if return_std else mean


def latent(model, X: np.ndarray, joint: bool = False) -> tuple[np.ndarray, np.ndarray, float]:
    """Return a process's mean, its std or covariance without the noise, and the noise."""
    if isinstance(model, BoTorch):
        inner = model.model
        noise = (inner.likelihood.noise * inner.outcome_transform.stdvs**2).item()
        with torch.no_grad():
            covariance = joint and inner.posterior(torch.tensor(model.scale(X))).covariance_matrix
        mean, std = model.predict(X, return_std=True)
        spread = covariance.numpy().copy() if joint else std**2 - noise
    else:
        noise = model[-1].kernel_.k2.noise_level * label_scale(model[-1]) ** 2
        mean, spread = model.predict(X, return_std=not joint, return_cov=joint)
        spread = spread - noise * np.eye(len(X)) if joint else spread**2 - noise
    return mean, spread if joint else np.sqrt(np.maximum(spread, 1e-6 * noise)), float(noise)


FITS = {
    "botorch": BoTorch,
    "sklearn_gp": fit_gaussian_process,
    "extra_trees": fit_extra_trees,
    "tanimoto_gp": fit_tanimoto,
}
