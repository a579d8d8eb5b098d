import importlib

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation
from torch_geometric.data import Batch, Data

from sknngp import NNGPRegressor


@pytest.fixture
def schnet():
    return importlib.import_module("schnet")


@pytest.fixture
def molecules():
    return importlib.import_module("qm9").made_up_molecules(20, 0)


def test_the_neighbours_are_the_close_atoms_of_one_molecule(schnet, molecules):
    batch = Batch.from_data_list(molecules[0])
    pos = 2 * batch.pos
    distances = torch.cdist(pos, pos).fill_diagonal_(torch.inf)
    near = (distances < schnet.CUTOFF) & (batch.batch[:, None] == batch.batch)
    edges, lengths = schnet.neighbours(pos, batch.batch)
    assert torch.equal(edges, near.nonzero().T)
    assert_allclose(lengths, distances[near], atol=1e-4)


def test_energy_and_variance_have_a_molecules_symmetries(schnet, molecules):
    X, y = molecules
    options = {"dropout_layers": [schnet.MASKED_LAYER], "max_steps": 3, "learning_rate": 1e-3}
    model = NNGPRegressor(schnet.small_schnet, calibrate=False, random_state=0, **options).fit(X, y)
    turn = torch.tensor(Rotation.random(random_state=0).as_matrix()).float()
    moved = [Data(z=each.z.flip(0), pos=each.pos.flip(0) @ turn + 3) for each in X]
    assert model.kernel_features(X).shape == (len(X), 256)
    assert_allclose(*(np.array(model.predict(rows, return_std=True)) for rows in (moved, X)), 1e-3)
