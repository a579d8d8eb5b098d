"""PyTorch Geometric's SchNet, made small, with the read-out of Tsymbalov et al. 2019."""

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.nn.models.schnet import SchNet, ShiftedSoftplus
from torch_geometric.utils import to_dense_batch

CUTOFF = 4.0
MASKED_LAYER = "lin1.2"
"""The paper's dropout is on this layer's input."""


def as_graphs(numbers: list, positions: list) -> list[Data]:
    """Return molecules from their atoms' numbers and positions."""
    return [
        Data(z=torch.tensor(z).long(), pos=torch.tensor(np.reshape(xyz, (-1, 3))).float())
        for z, xyz in zip(numbers, positions, strict=True)
    ]


def neighbours(pos: Tensor, batch: Tensor) -> tuple[Tensor, Tensor]:
    """Return the pairs of atoms within the cutoff, and their distances.

    SchNet's own neighbour list needs a compiled extra; this one does not.
    """
    padded, real = to_dense_batch(pos, batch)
    near = (torch.cdist(padded, padded) < CUTOFF) & real[:, :, None] & real[:, None]
    near.diagonal(dim1=1, dim2=2).fill_(False)
    molecule, *atoms = near.nonzero().T
    edges = torch.stack(atoms) + torch.searchsorted(batch, molecule.contiguous())
    return edges, (pos[edges[0]] - pos[edges[1]]).norm(dim=1)


def small_schnet() -> SchNet:
    """Return a new network."""
    # A standardised energy is the sum of about twenty atoms' shares.
    network = SchNet(64, 64, 3, 40, CUTOFF, interaction_graph=neighbours, mean=0.0, std=0.1)
    network.lin1 = nn.Sequential(nn.Linear(64, 256), ShiftedSoftplus(), nn.Linear(256, 128))
    network.lin2 = nn.Linear(128, 1)
    # Shifted softplus is almost linear near zero, so larger activations learn sooner.
    network.embedding.weight.data *= 4
    for block in network.interactions:
        block.conv.lin2.weight.data *= 1.5
    return network
