"""PyTorch Geometric's SchNet, with molecules as rows and the read-out of Tsymbalov et al. 2019."""

import numpy as np
import torch
from torch import nn
from torch_geometric.nn.models.schnet import SchNet, ShiftedSoftplus


def as_rows(numbers: list, positions: list, n_atoms: int = 29) -> np.ndarray:
    """Return (molecules, n_atoms, 4): each atom's number and position, padded with zeros."""
    rows = np.zeros((len(numbers), n_atoms, 4), dtype=np.float32)
    for row, z, xyz in zip(rows, numbers, positions, strict=True):
        row[: len(z)] = np.column_stack([z, np.reshape(xyz, (-1, 3))])
    return rows


class MoleculeNet(nn.Module):
    """The sum of atomic energies. Its dropout has rate 0, to be switched on at inference."""

    def __init__(self, n_features: int = 64, n_blocks: int = 3, cutoff: float = 5.0) -> None:
        super().__init__()
        schnet = SchNet(n_features, n_features, n_blocks, num_gaussians=20, cutoff=cutoff)
        self.embedding, self.blocks = schnet.embedding, schnet.interactions
        self.expansion, self.cutoff = schnet.distance_expansion, cutoff
        self.wide = nn.Sequential(nn.Linear(n_features, 256), ShiftedSoftplus())
        # Channel dropout gives all atoms one mask, so their order cannot matter.
        self.dropout = nn.Dropout1d(0.0)
        self.atomic = nn.Sequential(nn.Linear(256, 128), ShiftedSoftplus(), nn.Linear(128, 1))
        self.offset = nn.Parameter(torch.zeros(1))

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        real, xyz = rows[..., 0] > 0, rows[..., 1:]
        distances = torch.linalg.vector_norm(xyz[:, :, None] - xyz[:, None], dim=-1)
        near = real[:, :, None] & real[:, None] & (distances < self.cutoff)
        near.diagonal(dim1=1, dim2=2).fill_(False)
        molecule, first, second = near.nonzero(as_tuple=True)
        atom = real.flatten().cumsum(0).view_as(real) - 1
        edges, lengths = (
            torch.stack([atom[molecule, first], atom[molecule, second]]),
            distances[near],
        )

        h, expanded = self.embedding(rows[..., 0][real].long()), self.expansion(lengths)
        for block in self.blocks:
            h = h + block(h, edges, lengths, expanded)
        padded = h.new_zeros(*real.shape, 256).index_put((real,), self.wide(h))
        energies = self.atomic(self.dropout(padded.mT).mT[real])[:, 0]
        return h.new_zeros(len(rows)).index_add(0, real.nonzero()[:, 0], energies) + self.offset
