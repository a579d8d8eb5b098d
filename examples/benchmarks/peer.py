"""The peer, bmdal_reg (Holzmüller et al. 2023), behind two small functions."""

import contextlib
import io

import numpy as np
import torch
from bmdal_reg.bmdal.algorithms import select_batch
from bmdal_reg.bmdal.feature_data import TensorFeatureData
from bmdal_reg.nn_interface import NNRegressor

np.Inf = np.inf  # noqa: NPY201 - bmdal_reg uses this name, which NumPy 2 removed


def fit(X: np.ndarray, y: np.ndarray, seed: int, device: str = "cpu") -> NNRegressor:
    """Train the peer's own network on its default settings."""
    model = NNRegressor(seed=seed, device=device)
    with contextlib.redirect_stdout(io.StringIO()):
        model.fit(X, y)
    return model


def select(
    network: torch.nn.Module,
    X_train: torch.Tensor,
    X_pool: torch.Tensor,
    batch_size: int,
    method: str = "lcmd",
) -> np.ndarray:
    """Pick with the gradient kernel sketched to 512 features, as its authors advise."""
    transforms = [("rp", [512])]
    if method != "lcmd":
        transforms.append(("train", [1e-3]))
    with contextlib.redirect_stdout(io.StringIO()):
        picks, _ = select_batch(
            batch_size=batch_size,
            models=[network],
            data={"train": TensorFeatureData(X_train), "pool": TensorFeatureData(X_pool)},
            y_train=None,
            selection_method=method,
            sel_with_train=method == "lcmd",
            base_kernel="grad",
            kernel_transforms=transforms,
        )
    return picks.cpu().numpy()


def select_with_own_network(
    model: NNRegressor, X_train: np.ndarray, X_pool: np.ndarray, batch_size: int
) -> np.ndarray:
    """Pick by LCMD, on inputs prepared as ``NNRegressor.predict`` prepares them."""

    def prepare(X: np.ndarray) -> torch.Tensor:
        scaled = (torch.as_tensor(X).to(model.means_) - model.means_) / (model.stds_ + 1e-30)
        return 5 * torch.tanh(0.2 * scaled)

    network = model.model_.get_single_model(0)
    return select(network, prepare(X_train), prepare(X_pool), batch_size)
