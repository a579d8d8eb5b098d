"""Small versions of other people's networks, with their classes unchanged, and rows for them."""

import numpy as np
import torch
from torch import nn
from torch_geometric.data import Data
from torch_geometric.nn import global_add_pool
from torch_geometric.nn.models import GIN, SchNet


def neighbours(pos, batch):
    distances = torch.cdist(pos.detach(), pos.detach()).fill_diagonal_(torch.inf)
    edges = ((distances < 3) & (batch[:, None] == batch)).nonzero().T
    return edges, (pos[edges[0]] - pos[edges[1]]).norm(dim=1)


def schnet():
    torch.manual_seed(0)
    return SchNet(16, 16, 1, 8, 3.0, interaction_graph=neighbours)


class PooledGIN(nn.Module):
    def __init__(self, dropout=0.05, act="relu"):
        super().__init__()
        self.gin, self.head = GIN(2, 16, 2, dropout=dropout, act=act), nn.Linear(16, 1)

    def forward(self, data):
        data.x = self.gin(data.x, data.edge_index)  # As much code does, it writes to its batch.
        return self.head(global_add_pool(data.x, data.batch))


def graphs(n_rows, sizes=(2, 7), seed=0):
    """Return rings of atoms, and the sum of the first feature of each."""
    rng, rows = np.random.default_rng(seed), []
    for size in rng.integers(*sizes, n_rows):
        x, pos = torch.tensor(rng.normal(size=(size, 5))).float().split([2, 3], dim=1)
        ring = torch.stack([torch.arange(size), torch.arange(size).roll(1)])
        rows.append(Data(x=x, edge_index=ring, pos=pos, z=1 + (x[:, 0] > 0).long()))
    return rows, np.array([float(row.x[:, 0].sum()) for row in rows])


class Tabular(nn.Module):
    def __init__(self):
        super().__init__()
        self.kinds = nn.Embedding(4, 3, sparse=True)
        self.layers = nn.Sequential(nn.Linear(5, 16), nn.SiLU(), nn.Linear(16, 1))

    def forward(self, x, kind):
        assert (x.dtype, kind.dtype) == (torch.float32, torch.int64)
        return self.layers(torch.cat([x, self.kinds(kind)], dim=1))


def entries(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = {
        "x": rng.normal(size=(n_rows, 2)).astype("f4"),
        "kind": torch.tensor(rng.integers(4, size=n_rows)),
    }
    return X, X["x"][:, 0] + X["kind"].numpy()


class Potential(nn.Module):
    """An energy and its gradient, which keeps its graph only in training."""

    def __init__(self):
        super().__init__()
        self.energy = nn.Sequential(nn.Linear(2, 24), nn.SiLU(), nn.Linear(24, 1))

    def both(self, x):
        energy = self.energy(x.requires_grad_())
        return energy, torch.autograd.grad(energy.sum(), x, create_graph=self.training)[0]

    def forward(self, x):
        return torch.cat(self.both(x), dim=1)
