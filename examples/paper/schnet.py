"""PyTorch Geometric's SchNet, with molecules as rows and the read-out of Tsymbalov et al. 2019."""

import numpy as np
import torch
from torch import nn
from torch_geometric.nn.models.schnet import SchNet, ShiftedSoftplus

GRID_STEPS = 256
FILTER_GAIN = 1.5
# A standardised energy is the sum of about twenty atoms' shares.
ATOM_SCALE = 0.1


def as_rows(numbers: list, positions: list, n_atoms: int = 29) -> np.ndarray:
    """Return (molecules, n_atoms, 4): each atom's number and position, padded with zeros."""
    rows = np.zeros((len(numbers), n_atoms, 4), dtype=np.float32)
    for row, z, xyz in zip(rows, numbers, positions, strict=True):
        row[: len(z)] = np.column_stack([z, np.reshape(xyz, (-1, 3))])
    return rows


class MoleculeNet(nn.Module):
    """The sum of atomic energies. Its dropout has rate 0, to be switched on at inference.

    A filter depends on the distance alone, so it is computed on a grid and interpolated, which
    on a CPU is much quicker than running its network for every pair of atoms.
    """

    def __init__(self, n_features: int = 64, n_blocks: int = 3, cutoff: float = 4.0) -> None:
        super().__init__()
        schnet = SchNet(n_features, n_features, n_blocks, num_gaussians=40, cutoff=cutoff)
        self.embedding, self.blocks, self.cutoff = schnet.embedding, schnet.interactions, cutoff
        grid = torch.linspace(0, cutoff, GRID_STEPS + 1)
        # The floor keeps out denormal numbers, which are slow.
        self.register_buffer("gaussians", schnet.distance_expansion(grid).clamp(min=1e-12))
        self.register_buffer("envelope", (torch.cos(torch.pi * grid[:, None] / cutoff) + 1) / 2)
        self.wide = nn.Sequential(nn.Linear(n_features, 256), ShiftedSoftplus())
        # Channel dropout gives all atoms one mask, so their order cannot matter.
        self.dropout = nn.Dropout1d(0.0)
        self.atomic = nn.Sequential(nn.Linear(256, 128), ShiftedSoftplus(), nn.Linear(128, 1))
        self.offset = nn.Parameter(torch.zeros(1))
        # Shifted softplus is almost linear near zero, so larger activations learn sooner.
        self.embedding.weight.data *= 4

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        real = rows[..., 0] > 0
        first, second, steps = self.pairs(real, rows[..., 1:])
        below = steps.long().clamp(max=GRID_STEPS - 1)
        beyond = (steps - below)[:, None]

        h = self.embedding(rows[..., 0][real].long())
        for block in self.blocks:
            table = FILTER_GAIN * block.mlp(self.gaussians) * self.envelope
            slopes = table.diff(dim=0).index_select(0, below)
            filters = torch.addcmul(table.index_select(0, below), slopes, beyond)
            sent, received = block.conv.lin1(h), torch.zeros_like(h)
            received.index_add_(0, first, filters * sent.index_select(0, second))
            received.index_add_(0, second, filters * sent.index_select(0, first))
            h = h + block.lin(block.act(block.conv.lin2(received)))

        hidden = self.wide(h)
        if not self.training or self.dropout.p:  # Its first axis must be the molecules.
            padded = h.new_zeros(*real.shape, 256).index_put((real,), hidden)
            hidden = self.dropout(padded.mT).mT[real]
        energies = ATOM_SCALE * self.atomic(hidden)[:, 0]
        return h.new_zeros(len(rows)).index_add(0, real.nonzero()[:, 0], energies) + self.offset

    def pairs(self, real: torch.Tensor, xyz: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """Return each pair of neighbours once: both atoms, and their distance in grid steps."""
        distances = torch.cdist(xyz, xyz, compute_mode="donot_use_mm_for_euclid_dist")
        near = (real[:, :, None] & real[:, None] & (distances < self.cutoff)).triu(1)
        molecule, first, second = near.nonzero(as_tuple=True)
        atom = real.flatten().cumsum(0).view_as(real) - 1
        steps = distances[near] * (GRID_STEPS / self.cutoff)
        return atom[molecule, first], atom[molecule, second], steps
