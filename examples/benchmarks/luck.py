"""Does the model take chance for a pattern, where the evidence is thin?

Groups: batches of 15 rows. A batch has two fixed columns, and an offset that none explains.
Few labels: random rows of california.
Heavy tails: a few huge labels hold most of the variance, and the inputs explain little or nothing.
"""

from functools import partial

import harness
import numpy as np
import pandas as pd
import tables

from sknngp import NNGPRegressor, metrics

SIZES = {
    "groups": (5, 8, 20),
    "california": (8, 16),
    "news_14col": (100, 300),
    "lognormal noise": (100, 300),
}
TEST_ROWS, BATCH_ROWS = 3000, 15


def problem(name: str, size: int, seed: int, data_dir) -> tuple:
    """Return the rows and labels, those for the test last, and the groups of the others."""
    rng = np.random.default_rng(seed)
    if name == "groups":
        groups = np.arange(size * BATCH_ROWS + TEST_ROWS) // BATCH_ROWS
        first, second, offset = rng.normal(size=(3, groups[-1] + 1))[:, groups]
        time = rng.random(len(groups))
        y = first + 2 * time + offset + rng.normal(0, 0.05, len(groups))
        return np.c_[first, second, time], y, groups[:-TEST_ROWS]
    if name == "lognormal noise":
        return rng.normal(size=(size + TEST_ROWS, 8)), rng.lognormal(0, 1.3, size + TEST_ROWS), None
    X, y = tables.load(name, data_dir)
    rows = rng.permutation(len(y))[: size + TEST_ROWS]
    return X[rows], y[rows], None


def job(name: str, size: int, seed: int, *, data_dir, quick: bool) -> list[dict]:
    X, y, groups = problem(name, size, seed, data_dir)
    n_labels = size if groups is None else len(groups)
    model = NNGPRegressor(random_state=seed, **(harness.QUICK if quick else {}))
    model.fit(X[:n_labels], y[:n_labels], groups=groups)
    (mean, std), truth = model.predict(X[n_labels:], return_std=True), y[n_labels:]
    ours, plain = (harness.errors(guess, truth)["rmse"] for guess in (mean, y[:n_labels].mean()))
    return [{"coverage": 100 * metrics.interval_coverage(truth, mean, std), "ratio": ours / plain}]


def main(argv: list[str] | None = None) -> None:
    options = harness.parser(__doc__)
    options.set_defaults(seeds=list(range(100, 116)))
    args = options.parse_args(argv)
    jobs = [
        {"name": name, "size": size, "seed": seed}
        for name, sizes in ({"groups": (3,)} if args.quick else SIZES).items()
        for size in sizes
        for seed in args.seeds
    ]
    run = partial(job, data_dir=args.data_dir, quick=args.quick)
    results = harness.run_jobs(run, jobs, harness.folder(args, "luck"), args.jobs)
    runs = results.groupby(["name", "size"], sort=False)
    columns = {
        "coverage, %": runs.coverage.agg(partial(harness.mean_and_error, digits=0)),
        "lowest": runs.coverage.min().round(),
        "RMSE over that of the labels' mean": runs.ratio.agg(harness.mean_and_error),
        "highest": runs.ratio.max().round(3),
    }
    harness.show("Over the seeds", pd.DataFrame(columns))


if __name__ == "__main__":
    main()
