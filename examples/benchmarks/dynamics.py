"""Learning on the fly: a small potential for a cluster of 13 copper atoms, with EMT as the oracle.

Each round, molecular dynamics in ASE adds one trajectory to the pool, driven by the potential as it
is so far. We then label the frames that selection picks, or else every nth frame of the new
trajectory. It needs the `chemistry` extra.
"""

from functools import partial

import harness
import numpy as np
import torch
from ase import units
from ase.calculators.calculator import Calculator
from ase.calculators.emt import EMT
from ase.cluster import Icosahedron
from ase.md import Bussi
from torch import nn

from sknngp import BatchQuery, NNGPRegressor, metrics

N_ATOMS, KELVIN, HOT_KELVIN = 13, 700, 2000
# Frames in a trajectory, steps of 5 fs between frames, labels in a round, and rounds.
FRAMES, STRIDE, BATCH, ROUNDS = 64, 8, 8, 4


class Potential(nn.Module):
    """Each atom's energy is a function of how many neighbours it has at each distance.

    A repulsion is added. No label shows what happens when two atoms meet, so without it they may.
    """

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("radii", torch.linspace(1.8, 5.4, 10))
        self.atomic = nn.Sequential(nn.Linear(10, 32), nn.SiLU(), nn.Linear(32, 32), nn.SiLU())
        # Channel dropout gives all the atoms one mask, so their order cannot matter.
        self.dropout, self.energy = nn.Dropout1d(0.0), nn.Linear(32, 1)
        self.log_repulsion = nn.Parameter(torch.tensor(-1.0))
        self.register_buffer("others", ~torch.eye(N_ATOMS, dtype=torch.bool))

    def forward(self, positions: torch.Tensor) -> torch.Tensor:
        """Return the energy, and then the forces."""
        gaps = positions.requires_grad_()[:, :, None] - positions[:, None]
        distances = gaps[:, self.others].norm(dim=2).unflatten(1, (N_ATOMS, -1))
        shells = torch.exp(-((distances[..., None] - self.radii) / 0.6).square().clamp(max=40))
        hidden = self.dropout(self.atomic(shells.sum(dim=2) - 1.5).mT).mT
        repulsion = torch.exp(self.log_repulsion - (distances - 2.2) / 0.25).sum(
            dim=2, keepdim=True
        )
        energy = (self.energy(hidden) + repulsion).sum(dim=1)
        (slope,) = torch.autograd.grad(energy.sum(), positions, create_graph=self.training)
        return torch.cat([energy, -slope.flatten(1)], dim=1)


class Learned(Calculator):
    """A fitted model as ASE's calculator."""

    implemented_properties = ("energy", "forces")

    def __init__(self, model) -> None:
        super().__init__()
        self.model = model

    def calculate(self, atoms, properties, changes) -> None:
        super().calculate(atoms, properties, changes)
        (y,) = self.model.predict(atoms.positions[None])
        self.results = {"energy": y[0], "forces": y[1:].reshape(-1, 3)}


def oracle(frames: np.ndarray) -> np.ndarray:
    """Return each frame's energy and forces, in eV and eV/Å."""
    atoms, labels = Icosahedron("Cu", 2), []
    atoms.calc = EMT()
    for atoms.positions in frames:
        labels.append([atoms.get_potential_energy(), *atoms.get_forces().ravel()])
    return np.array(labels)


def trajectory(calculator, kelvin: float, n_frames: int, rng) -> np.ndarray:
    """Return the positions in each frame."""
    atoms, frames = Icosahedron("Cu", 2), []
    atoms.calc = calculator
    spread = np.sqrt(atoms.get_masses()[:, None] * units.kB * kelvin)
    atoms.set_momenta(spread * rng.normal(size=(N_ATOMS, 3)))
    dynamics = Bussi(atoms, 5 * units.fs, kelvin, 100 * units.fs, rng=rng)
    for _ in range(n_frames):
        dynamics.run(STRIDE)
        frames.append(atoms.get_positions())
    return np.array(frames)


def judge(model, frames: np.ndarray) -> tuple[float, float, np.ndarray]:
    """Return the forces' RMSE in meV/Å and coverage in per cent, and each frame's mean std."""
    forces, (mean, std) = oracle(frames)[:, 1:], model.predict(frames, return_std=True)
    coverage = metrics.interval_coverage(forces.ravel(), mean[:, 1:].ravel(), std[:, 1:].ravel())
    return 1000 * np.sqrt(np.mean((mean[:, 1:] - forces) ** 2)), 100 * coverage, std[:, 1:].mean(1)


def job(method: str, seed: int, *, quick: bool) -> list[dict]:
    rng, n_frames = np.random.default_rng(seed), 8 if quick else FRAMES
    usual, hot = (trajectory(EMT(), kelvin, n_frames, rng) for kelvin in (KELVIN, HOT_KELVIN))
    # The first labels come from two short runs on the oracle itself.
    pool = np.concatenate([trajectory(EMT(), KELVIN, BATCH // 2, rng) for _ in range(2)])
    groups, labelled = np.repeat([0, 1], BATCH // 2), np.arange(BATCH)
    y, records = oracle(pool), []
    training = {"batch_size": 4, "learning_rate": 0.03, "weight_decay": 0.0}
    model = NNGPRegressor(Potential, max_steps=4 if quick else 800, **training)
    query = BatchQuery(model, BATCH, random_state=seed)
    for number in range(2 if quick else ROUNDS):
        if number:
            frames = trajectory(Learned(query), KELVIN, n_frames, rng)
            picks = len(pool) + np.arange(n_frames)[n_frames // BATCH - 1 :: n_frames // BATCH]
            pool, groups = np.r_[pool, frames], np.r_[groups, [number + 1] * n_frames]
            picks = query.select(pool) if method == "selected" else picks
            labelled, y = np.r_[labelled, picks], np.r_[y, oracle(pool[picks])]
        query.fit(pool[labelled], y, groups=groups[labelled])
        (rmse, coverage, std), (hot_rmse, hot_coverage, hot_std) = (
            judge(query, f) for f in (usual, hot)
        )
        records.append(
            {
                "oracle calls": len(labelled),
                "force RMSE": rmse,
                "coverage": coverage,
                "hot: force RMSE": hot_rmse,
                "hot: coverage": hot_coverage,
                "hot: flagged": 100 * np.mean(hot_std > np.quantile(std, 0.95)),
            }
        )
    return records


def main(argv: list[str] | None = None) -> None:
    args = harness.parser(__doc__).parse_args(argv)
    jobs = [{"method": m, "seed": seed} for seed in args.seeds for m in ("selected", "every nth")]
    run = partial(job, quick=args.quick)
    results = harness.run_jobs(run, jobs, harness.folder(args, "dynamics"), args.jobs)
    runs = results.drop(columns="seed").groupby(["method", "oracle calls"])
    title = "Errors in meV/Å; a frame is flagged if its std exceeds that of 95% of the usual ones"
    harness.show(title, runs.agg(partial(harness.mean_and_error, digits=0)))


if __name__ == "__main__":
    main()
