"""The UCI experiment of Tsymbalov et al. 2019, section 3.2, with its Dolan-Moré curves.

Splits of 10, 5, 5 and 80%, a 256-128-128 network, and 16 rounds of 200. Training goes on from
round to round. Without --full it is far shorter than the paper's; see docs/case-studies.md.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np

from sknngp import NNGPRegressor, select_batch
from sknngp.plotting import PerformanceProfileDisplay

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
import harness
import tables

TABLES = ("sgemm", "blog", "news_14col", "kegg_directed")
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
    "calibrate": False,
    "heteroscedastic": False,
    "warm_start": True,
}
# The kernel as the authors' code sets it up, with at most 1,000 anchors.
AUTHORS = {"covariance": "sampled", "n_passes": 25, "inference_dropout": 0.5}
METHODS = {
    "random": ({}, {"strategy": "random"}),
    "MCDUE": (AUTHORS, {"strategy": "mcdue"}),
    "NNGP": (AUTHORS, {"strategy": "max_variance", "n_steps": 1}),
    "M-step NNGP": (AUTHORS, {"strategy": "max_variance", "n_steps": 10}),
    "default": ({}, {}),
}
# Steps in the first round and in later ones, mandatory steps, and candidates per round.
SCALES = {
    "quick": (4, 2, 0, 100),
    "reduced": (1500, 150, 0, 10_000),
    "full": (10**6, 10**6, 10_000, None),
}


def campaign(table: str, method: str, seed: int, *, data_dir, scale: str) -> list[dict]:
    X, y = tables.load(table, data_dir)
    rng = np.random.default_rng(seed)
    train, valid, test, pool = np.split(rng.permutation(len(y)), len(y) * np.array([2, 3, 4]) // 20)
    first_steps, later_steps, min_steps, n_candidates = SCALES[scale]
    n_rounds, size = (1, 10) if scale == "quick" else (16, 200)
    kernel, rule = METHODS[method]
    model = NNGPRegressor(**RECIPE, **kernel, min_steps=min_steps)
    rows = []
    for done in range(n_rounds + 1):
        model.set_params(max_steps=later_steps if done else first_steps, random_state=seed + done)
        model.fit(X[train], y[train], X_val=X[valid], y_val=y[valid])
        rows.append({"added": done * size, **harness.errors(model.predict(X[test]), y[test])})
        if done < n_rounds:
            anchors = X[rng.permutation(train)[:1000]] if kernel else None
            offered = rng.permutation(pool)[:n_candidates]
            picks = offered[
                select_batch(model, X[offered], size, anchors=anchors, random_state=seed, **rule)
            ]
            train, pool = np.r_[train, picks], np.setdiff1d(pool, picks)
    return rows


def main(argv: list[str] | None = None) -> None:
    options = harness.parser(__doc__)
    options.add_argument("--full", action="store_true", help="the paper's training and whole pool")
    args = options.parse_args(argv)
    scale = "quick" if args.quick else "full" if args.full else "reduced"
    jobs = [
        {"table": table, "method": method, "seed": seed}
        for seed in args.seeds
        for table in ([tables.SYNTHETIC] if args.quick else TABLES)
        for method in METHODS
    ]
    out = harness.folder(args, "paper-uci" + "-full" * args.full)
    results = harness.run_jobs(
        partial(campaign, data_dir=args.data_dir, scale=scale), jobs, out, args.jobs
    )
    last = results[results.added == results.added.max()]
    rmse = last.pivot(index=["table", "seed"], columns="method", values="rmse")[list(METHODS)]
    ratios = rmse.div(rmse["random"], axis=0).drop(columns="random")
    table = ratios.groupby("table").agg(harness.geometric_mean)
    table.loc["all"] = ratios.apply(harness.geometric_mean)
    harness.show("Final RMSE relative to random", table)
    PerformanceProfileDisplay.from_errors(rmse).figure_.savefig(out / "profile.png", dpi=110)


if __name__ == "__main__":
    main()
