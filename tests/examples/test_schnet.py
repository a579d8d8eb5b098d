import copy
import importlib

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation
from torch_geometric.nn.models.schnet import GaussianSmearing

from sknngp import NNGPRegressor


@pytest.fixture
def fitted():
    X, y = importlib.import_module("qm9").made_up_molecules(20, 0)
    options = {
        "scale_inputs": False,
        "inference_dropout": 0.05,
        "max_steps": 3,
        "learning_rate": 1e-3,
    }
    network = importlib.import_module("schnet").MoleculeNet
    return (
        NNGPRegressor(network, calibrate=False, random_state=0, **options).fit(X, y),
        X.astype(float),
        y,
    )


def test_energy_and_variance_have_a_molecules_symmetries(fitted):
    model, X, _ = fitted
    moved = X.copy()
    moved[..., 1:] = X[..., 1:] @ Rotation.random(random_state=0).as_matrix() + [3, -1, 7]
    # Shuffling the slots reorders the atoms and puts padding, moved as well, between them.
    for rows in (moved, moved[:, [3, 5, 0, 4, 1, 2]]):
        assert_allclose(
            model.predict(rows, return_std=True), model.predict(X, return_std=True), 1e-6
        )
    wider = np.pad(X, [(0, 0), (0, 4), (0, 0)])
    twins = [
        NNGPRegressor(model.module_, prefit=True, calibrate=False).fit(rows, X[:, 0, 0])
        for rows in (X, wider)
    ]
    assert_allclose(
        twins[0].predict(X, return_std=True), twins[1].predict(wider, return_std=True), 1e-6
    )


def test_the_kernel_is_brute_force_dropout_summed_over_atoms(fitted):
    model, X, y = fitted
    features, network, outputs = model.kernel_features(X[:4]), model.module_, []
    network.dropout.train().p = 0.05
    for row in torch.tensor(X[:4]).float():
        torch.manual_seed(0)
        outputs.append(network(row.expand(3000, -1, -1)).numpy() * y.std())
    assert np.linalg.norm(features @ features.T - np.cov(outputs)) < 0.1 * np.linalg.norm(
        np.cov(outputs)
    )


def test_the_tabulated_filters_are_pytorch_geometrics(fitted):
    model, X, _ = fitted
    network, schnet = model.module_, importlib.import_module("schnet")
    rows = torch.tensor(X[np.argmax((X[..., 0] > 0).sum(axis=1))]).float()
    atoms = rows[rows[:, 0] > 0]
    distances = torch.cdist(atoms[:, 1:], atoms[:, 1:]).fill_diagonal_(torch.inf)
    near = distances < network.cutoff
    expanded = GaussianSmearing(0, network.cutoff, 40)(distances[near])
    h = network.embedding(atoms[:, 0].long())
    for block in copy.deepcopy(network.blocks):
        block.conv.lin2.weight *= schnet.FILTER_GAIN
        h = h + block(h, near.nonzero().T, distances[near], expanded)
    energy = schnet.ATOM_SCALE * network.atomic(network.wide(h)).sum() + network.offset
    assert_allclose(network(rows[None]), energy, atol=2e-3)
    assert energy.abs() > 0.05
