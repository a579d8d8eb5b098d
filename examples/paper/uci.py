"""The UCI experiment of Tsymbalov et al. 2019, section 3.2, with its Dolan-Moré curves.

Splits of 10, 5, 5 and 80%, a 256-128-128 network, and 16 rounds of 200. All methods start from
one network, whose training goes on from round to round until the paper's rule stops it.
"""

import copy
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

from sknngp import NNGPRegressor, select_batch
from sknngp.plotting import PerformanceProfileDisplay

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
import harness
import tables

TABLES = ("kegg_directed", "sgemm")
# The network and training of Appendix B. What it calls an epoch we take to be one step.
RECIPE = {
    "hidden_layer_sizes": (256, 128, 128),
    "activation": "leaky_relu",
    "embedding": False,
    "dropout": 0.1,
    "batch_size": 200,
    "learning_rate": 1e-3,
    "lr_decay": 0.97,
    "lr_decay_steps": 50_000,
    "min_learning_rate": 1e-5,
    "weight_decay": 0.0,
    "l2": 1e-4,
    "early_stopping": True,
    "warm_start": True,
}
UNCALIBRATED = {"calibrate": False, "heteroscedastic": False}
# The model that trains is never asked for a variance, so it gets the cheapest kernel.
NO_KERNEL = {"covariance": "sampled", "n_passes": 2}
# The kernel as the authors' code sets it up, with at most 1,000 anchors.
AUTHORS = {"covariance": "sampled", "n_passes": 25, "inference_dropout": 0.5}
METHODS = {
    "random": ({}, {"strategy": "random"}),
    "MCDUE": (AUTHORS, {"strategy": "mcdue"}),
    "NNGP": (AUTHORS, {"strategy": "max_variance", "n_steps": 1}),
    "M-step NNGP": (AUTHORS, {"strategy": "max_variance", "n_steps": 10}),
    "default": ({}, {}),
}
MANDATORY_STEPS, MOST_STEPS = 10_000, 10**6
# The test error moves by several percent from one check to the next, so so many rounds are pooled.
LAST_ROUNDS = 4


def experiment(table: str, seed: int, *, data_dir, n_candidates: int, quick: bool) -> list[dict]:
    X, y = tables.load(table, data_dir)
    order = np.random.default_rng(seed).permutation(len(y))
    start, valid, test, rest = np.split(order, len(y) * np.array([2, 3, 4]) // 20)
    X = StandardScaler().fit(X[start]).transform(X)
    y = (y - y[start].mean()) / y[start].std()
    n_rounds, size, most_steps = (1, 10, 3) if quick else (16, 200, MOST_STEPS)
    first = NNGPRegressor(**RECIPE, **UNCALIBRATED, **NO_KERNEL, max_steps=most_steps)
    first.set_params(min_steps=MANDATORY_STEPS, random_state=seed)
    first.fit(X[start], y[start], X_val=X[valid], y_val=y[valid])

    rows = []
    for method, (kernel, rule) in METHODS.items():
        model, train, pool, rng = copy.deepcopy(first), start, rest, np.random.default_rng(seed)
        rows.append({"method": method, "added": 0} | outcome(model, X[test], y[test]))
        for done in range(1, n_rounds + 1):
            anchors = rng.permutation(train)[: 1000 if kernel else None]
            offered = rng.permutation(pool)[:n_candidates]
            process = NNGPRegressor(model.module_, prefit=True, **UNCALIBRATED, **kernel)
            process.set_params(random_state=seed + done).fit(X[anchors], y[anchors])
            picks = offered[select_batch(process, X[offered], size, random_state=seed, **rule)]
            batch = {
                "error at picks": harness.errors(model.predict(X[picks]), y[picks])["rmse"],
                "spacing": float(np.median(NearestNeighbors().fit(X[picks]).kneighbors()[0][:, 0])),
            }
            train, pool = np.r_[train, picks], np.setdiff1d(pool, picks)
            model.set_params(min_steps=0, random_state=seed + done)
            model.fit(X[train], y[train], X_val=X[valid], y_val=y[valid])
            rows.append(
                {"method": method, "added": done * size} | batch | outcome(model, X[test], y[test])
            )
    return rows


def outcome(model: NNGPRegressor, X: np.ndarray, y: np.ndarray) -> dict:
    return {"epochs": len(model.history_), **harness.errors(model.predict(X), y)}


def over_random(rounds: pd.DataFrame, measure: str) -> pd.DataFrame:
    """Return each method's mean over these rounds as a ratio to random's, for each table."""
    means = rounds.pivot_table(measure, ["table", "seed"], "method")[list(METHODS)]
    ratios = means.div(means.pop("random"), axis=0)
    ratios["NNGP / MCDUE"] = ratios["NNGP"] / ratios["MCDUE"]
    return ratios.groupby("table").agg(harness.geometric_mean)


def main(argv: list[str] | None = None) -> None:
    options = harness.parser(__doc__)
    options.set_defaults(seeds=range(100, 105))
    options.add_argument("--tables", nargs="+", default=TABLES)
    options.add_argument("--candidates", type=int, default=20_000, help="pool rows seen a round")
    args = options.parse_args(argv)
    names = [tables.SYNTHETIC] if args.quick else args.tables
    jobs = [{"table": table, "seed": seed} for seed in args.seeds for table in names]
    job = partial(
        experiment, data_dir=args.data_dir, n_candidates=args.candidates, quick=args.quick
    )
    out = harness.folder(args, f"paper-uci-{args.candidates}")
    results = harness.run_jobs(job, jobs, out, args.jobs)
    rounds = results[results.added > 0]
    last = rounds[rounds.added.isin(rounds.added.unique()[-LAST_ROUNDS:])]
    for measure in ("rmse", "mae", "max_error"):
        harness.show(f"{measure} in the last rounds, over random's", over_random(last, measure))
    for measure in ("error at picks", "spacing"):
        harness.show(f"A batch's {measure}, over random's", over_random(rounds, measure))
    random = results[results.method == "random"].pivot_table("rmse", "added", "table")
    harness.show("Random's RMSE, in stds of the target", random.round(4))
    rmse = last.pivot_table("rmse", ["table", "seed"], "method")[list(METHODS)]
    PerformanceProfileDisplay.from_errors(rmse).figure_.savefig(out / "profile.png", dpi=110)


if __name__ == "__main__":
    main()
