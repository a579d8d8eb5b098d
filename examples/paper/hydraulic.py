"""The hydraulic surrogate of Tsymbalov et al. 2019, section 3.4, with our own flow solver.

50 random labels and 10 rounds of 50 from a pool of 20,000, which is the paper's full scale. The
solver runs only on the chosen rows and the test set, and each campaign resumes from its store.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from sknngp import ActiveLearner, BatchQuery, NNGPRegressor
from sknngp.datasets import annulus_friction, make_annulus_pool
from sknngp.plotting import LearningCurveDisplay

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
import harness

PAPER = {"hidden_layer_sizes": (50, 50), "activation": "leaky_relu", "embedding": False}
METHODS = {
    "default network, random": ({}, "random"),
    "default network, variance_reduction": ({}, "variance_reduction"),
    "paper network, random": (PAPER, "random"),
    "paper network, max_variance": (PAPER, "max_variance"),
}


def campaign(method: str, seed: int, *, test, out: Path, quick: bool) -> list[dict]:
    n_pool, size, n_rounds = (60, 3, 1) if quick else (20_000, 50, 10)
    network, strategy = METHODS[method]
    model = NNGPRegressor(**network, calibrate=False, max_steps=5 if quick else "auto")
    query, pool = (
        BatchQuery(model, size, strategy, random_state=seed),
        make_annulus_pool(n_pool, seed),
    )
    learner = ActiveLearner(
        query, pool, out / f"{method}-{seed}.sqlite", X_test=test[0], y_test=test[1]
    )
    if not len(learner.labels()[0]):
        learner.tell(range(size), annulus_friction(pool[:size]))
    return learner.run(annulus_friction, max_labels=size * (n_rounds + 1), verbose=False).history_


def main(argv: list[str] | None = None) -> None:
    options = harness.parser(__doc__)
    options.set_defaults(seeds=range(100, 105))
    args = options.parse_args(argv)
    out, X_test = harness.folder(args, "hydraulic"), make_annulus_pool(5 if args.quick else 1000, 0)
    if not (saved := out / "test_labels.npy").exists():
        np.save(saved, annulus_friction(X_test))
    job = partial(campaign, test=(X_test, np.load(saved)), out=out, quick=args.quick)
    results = harness.run_jobs(
        job, [{"method": m, "seed": s} for s in args.seeds for m in METHODS], out, args.jobs
    )

    measures = ["test_rmse", "test_mae", "test_max_error"]
    last = results[results.n_labels == results.n_labels.max()].set_index(["method", "seed"])[
        measures
    ]
    harness.show(
        "Final errors", last.groupby("method").agg(partial(harness.mean_and_error, digits=5))
    )
    names = list(METHODS)
    ratios = {
        a: (last.loc[a] / last.loc[r]).apply(harness.geometric_mean)
        for r, a in (names[:2], names[2:])
    }
    harness.show(
        "Geometric mean over seeds of the ratio to random, with the same network",
        pd.DataFrame(ratios).T,
    )
    display = LearningCurveDisplay(
        harness.curves(results, "test_max_error"), "Maximum test error"
    ).plot()
    display.ax_.set_yscale("log")
    display.figure_.savefig(out / "curves.png", dpi=110)


if __name__ == "__main__":
    main()
