"""Does a narrow peak spoil the model, as a campaign finds it and then fills in its flanks?

A peak of height 300 stands on a smooth response of range 23. One of the first rows lies on it.
The table covers each fit after the first batch. "On the peak" is within three of its widths.
"""

from functools import partial

import harness
import numpy as np
import pandas as pd

from sknngp import Maximize, NNGPRegressor, metrics, select_batch

HEIGHT, FIRST_ROWS, BATCH, ROUNDS, POOL_ROWS = 300, 60, 4, 10, 30_000
# The peak's width along each column of the unit cube, and the noise as a share of the label.
CASES = {
    "3 columns": ([0.03] * 3, 0),
    "2 columns": ([0.015] * 2, 0),
    "6 columns": ([0.12] * 6, 0),
    "wider": ([0.08] * 3, 0),
    "oblong": ([0.02, 0.03, 0.08], 0),
    "ridge": ([0.015, 0.015, 1], 0),
    "noisy": ([0.03] * 3, 0.03),
    "long flanks": ([0.03] * 3, 0),
    "Maximize": ([0.03] * 3, 0),
}


def job(name: str, seed: int, *, quick: bool) -> list[dict]:
    rng, (widths, noise) = np.random.default_rng(seed), CASES[name]
    X, pool, test = (rng.random((n, len(widths))) for n in (FIRST_ROWS, POOL_ROWS, 4000))
    centre = X[0] + np.multiply(widths, rng.uniform(-0.5, 0.5, len(widths)))
    near = centre + np.multiply(widths, rng.uniform(-3, 3, (20_000, len(widths))))

    def distance(X):
        return np.linalg.norm((X - centre) / widths, axis=1)

    def run(X):
        squares = distance(X) ** 2 / 2
        peak = (1 + squares) ** -2 if name == "long flanks" else np.exp(-squares)
        y = 50 + 10 * np.sin(3 * X[:, 0]) + 8 * X[:, 1] ** 2 + 5 * X[:, -1] + HEIGHT * peak
        return y * rng.normal(1, noise, len(X))

    near = near[(distance(near) < 3) & (np.abs(near - 0.5) < 0.5).all(axis=1)][:500]
    tests = {"peak": near, "away": test[distance(test) > 6]}
    model = NNGPRegressor(random_state=seed, **(harness.QUICK if quick else {}))
    goal, y, rows = Maximize() if name == "Maximize" else None, run(X), []
    model.fit(X, y)
    for done in range(1 if quick else ROUNDS):
        batch = pool[select_batch(model, pool, BATCH, goal, random_state=done)]
        model.fit(X := np.r_[X, batch], y := np.r_[y, run(batch)])
        rows.append({"round": done})
        for where, X_test in tests.items():
            (mean, std), truth = model.predict(X_test, return_std=True), run(X_test)
            rows[-1][f"{where}_rmse"] = harness.errors(mean, truth)["rmse"]
            rows[-1][f"{where}_coverage"] = 100 * metrics.interval_coverage(truth, mean, std)
    return rows


def main(argv: list[str] | None = None) -> None:
    options = harness.parser(__doc__)
    options.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES)
    args = options.parse_args(argv)
    names = args.cases[:1] if args.quick else args.cases
    jobs = [{"name": name, "seed": seed} for name in names for seed in args.seeds]
    run = partial(job, quick=args.quick)
    results = harness.run_jobs(run, jobs, harness.folder(args, "peaks"), args.jobs)
    fits = results.groupby("name", sort=False)
    runs = results.groupby(["name", "seed"], sort=False).mean().groupby("name", sort=False)
    columns = {}
    for where in ("away", "peak"):
        rmse, coverage = f"{where}_rmse", f"{where}_coverage"
        columns[f"{where}: RMSE"] = runs[rmse].agg(partial(harness.mean_and_error, digits=2))
        columns[f"{where}: coverage, %"] = runs[coverage].agg(harness.mean_and_error, digits=0)
        columns[f"{where}: lowest"] = fits[coverage].min().round()
    harness.show("Over the seeds", pd.DataFrame(columns))


if __name__ == "__main__":
    main()
