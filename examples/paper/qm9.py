"""SchNet on QM9, after Tsymbalov et al. 2019, section 3.3: the energy U0 in kcal/mol.

Training goes on from round to round, and each round is saved, so a stopped run resumes. It
needs sknngp[chemistry], and qm9pack unless --data-dir is given.
"""

import pickle
import sys
from functools import partial
from pathlib import Path

import numpy as np
import torch
from schnet import MASKED_LAYER, as_graphs, small_schnet
from sklearn.linear_model import Ridge

from sknngp import NNGPRegressor, select_batch
from sknngp.plotting import LearningCurveDisplay

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
import harness
import sources

ATOM_HARTREE = {1: -0.500273, 6: -37.846772, 7: -54.583861, 8: -75.064579, 9: -99.718730}
KCAL_PER_HARTREE = 627.5095
METHODS = {
    "random": "random",
    "MCDUE": "mcdue",
    "NNGP": "max_variance",
    "default": "variance_reduction",
}
TRAINING = {"batch_size": 24, "learning_rate": 4e-3, "weight_decay": 0.01}
# Initial molecules, batch, rounds, pool, test set, steps at first and in later rounds.
SCALES = {
    "quick": (8, 4, 1, 30, 10, 2, 2),
    "reduced": (1000, 500, 4, 30_000, 5000, 1500, 2500),
    "full": (10_000, 2500, 8, 130_000, 5000, 100_000, 100_000),
}


def made_up_molecules(n_rows: int, seed: int) -> tuple[list, np.ndarray]:
    """Return random clouds of atoms, and labels for them."""
    rng = np.random.default_rng(seed)
    numbers = [rng.choice(list(ATOM_HARTREE), rng.integers(2, 6)) for _ in range(n_rows)]
    X = as_graphs(numbers, [rng.normal(size=3 * len(z)) for z in numbers])
    return X, np.array([float(molecule.pos.abs().sum()) for molecule in X])


def molecules(data_dir: Path | None, n_rows: int, seed: int) -> tuple[list, np.ndarray]:
    """Return shuffled molecules and their atomisation energies."""
    table = sources.qm9(data_dir)
    table = table.iloc[np.random.default_rng(seed).permutation(len(table))[:n_rows]]
    X = as_graphs(table.Z.tolist(), table.xyz.tolist())
    return X, (table.target.to_numpy() - counts(X) @ list(ATOM_HARTREE.values())) * KCAL_PER_HARTREE


def counts(X: list) -> np.ndarray:
    """Return the number of atoms of each element."""
    return np.array([np.bincount(molecule.z, minlength=10)[list(ATOM_HARTREE)] for molecule in X])


def campaign(method: str, seed: int, *, data_dir, scale: str, device: str, out: Path) -> list[dict]:
    n_first, size, n_rounds, n_pool, n_test, first_steps, later_steps = SCALES[scale]
    load = made_up_molecules if scale == "quick" else partial(molecules, data_dir)
    X, y = load(n_test + n_first + n_pool, seed)
    # The network learns what is left after an energy per element, fitted on the first labels.
    first = slice(n_test, n_test + n_first)
    y = y - Ridge(1e-3).fit(counts(X[first]), y[first]).predict(counts(X))
    X_test, X, y_test, y = X[:n_test], X[n_test:], y[:n_test], y[n_test:]

    model = NNGPRegressor(small_schnet, dropout_layers=[MASKED_LAYER], inference_dropout=0.5)
    model.set_params(warm_start=True, calibrate=False, heteroscedastic=False, device=device)
    model.set_params(**TRAINING)
    labelled, rows = np.arange(n_first), []
    for done in range(n_rounds + 1):
        # All the methods share the first round.
        saved = out / f"{method if done else 'start'}-{seed}-round{done}.pickle"
        if not saved.exists():
            if done:
                labelled = np.r_[
                    labelled, select_batch(model, X, size, METHODS[method], random_state=seed)
                ]
            model.set_params(
                max_steps=later_steps if done else first_steps, random_state=seed + done
            )
            model.fit([X[row] for row in labelled], y[labelled])
            rows.append(
                {"n_labels": len(labelled), **harness.errors(model.predict(X_test), y_test)}
            )
            harness.save(saved, pickle.dumps((model, labelled, rows)))
        model, labelled, rows = pickle.loads(saved.read_bytes())
    return rows


def without_denormals(**settings) -> list[dict]:
    """Run a campaign. The tails of SchNet's Gaussians are denormal numbers, and slow on a CPU."""
    torch.set_flush_denormal(True)
    try:
        return campaign(**settings)
    finally:
        torch.set_flush_denormal(False)


def main(argv: list[str] | None = None) -> None:
    options = harness.parser(__doc__)
    options.add_argument("--full", action="store_true", help="the paper's scale, for a GPU")
    options.add_argument("--device", default="cpu")
    options.set_defaults(seeds=harness.SEEDS[:2])
    args = options.parse_args(argv)
    scale = "quick" if args.quick else "full" if args.full else "reduced"
    out = harness.folder(args, "qm9" + "-full" * args.full)
    job = partial(
        without_denormals,
        data_dir=args.data_dir,
        scale=scale,
        device=args.device,
        out=out,
    )
    results = harness.run_jobs(
        job, [{"method": m, "seed": s} for m in METHODS for s in args.seeds], out, args.jobs
    )
    last = results[results.n_labels == results.n_labels.max()].set_index(["method", "seed"])[
        ["rmse", "mae"]
    ]
    harness.show(
        "Final errors in kcal/mol",
        last.groupby("method", sort=False).agg(partial(harness.mean_and_error, digits=2)),
    )
    ratios = (last / last.loc["random"]).groupby("method", sort=False).agg(harness.geometric_mean)
    curves = np.log(results.pivot_table("rmse", "n_labels", "method"))
    needed = (curves - curves["random"].iloc[-1]).apply(harness.labels_needed)
    harness.show("Relative to random", ratios.assign(**{"molecules to match random": needed}))
    display = LearningCurveDisplay(harness.curves(results, "rmse"), "Test RMSE (kcal/mol)")
    display.plot().figure_.savefig(out / "curves.png", dpi=110)


if __name__ == "__main__":
    main()
