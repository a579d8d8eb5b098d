"""Rows that differ in cost: the error at equal spend, when selection knows the costs and when not.

A row's cost rises tenfold with the rank of one column, which the seed draws. After 30 random
labels, three batches each spend what 25 average rows cost.
"""

from functools import partial

import harness
import numpy as np
import simulators
import tables
from scipy.stats import rankdata

from sknngp import NNGPRegressor, select_batch

PROBLEMS = ("Borehole", "Piston", "RobotArm", "kin40k", "diamonds")
START, ROWS_PER_BATCH, POOL_ROWS = 30, 25, 3000


def problem(name: str, data_dir, seed: int) -> tables.Split:
    if name not in simulators.THIRTEEN:
        return tables.split(name, data_dir, seed, POOL_ROWS)
    simulator = simulators.load(name)
    X, X_test = simulator.random(POOL_ROWS, [seed, 1]), simulator.random(2000, [0, 2])
    return tables.Split(X, simulator.run(X), X_test, simulator.run(X_test))


def job(name: str, seed: int, *, data_dir, quick: bool) -> list[dict]:
    X, y, X_test, y_test = problem(name, data_dir, seed)
    varied = [column for column in X.T if len(np.unique(column)) > 10]
    cost = 10 ** (rankdata(varied[np.random.default_rng(seed).integers(len(varied))]) / len(X))

    def fit(rows: np.ndarray) -> NNGPRegressor:
        options = harness.QUICK if quick else {}
        return NNGPRegressor(random_state=seed, **options).fit(X[rows], y[rows])

    first, records = fit(np.arange(START)), []
    for method, known in {"weighed": cost, "ignored": None}.items():
        model, rows, funds = first, np.arange(START), 0.0
        for _ in range(1 if quick else 3):
            funds += ROWS_PER_BATCH * cost.mean()
            picks = select_batch(model, X, int(funds / cost.min()), cost=known, random_state=seed)
            picks = picks[np.cumsum(cost[picks]) <= funds]
            funds -= cost[picks].sum()
            model = fit(rows := np.r_[rows, picks])
        rmse = harness.errors(model.predict(X_test), y_test)["rmse"]
        records.append({"method": method, "rmse": rmse, "n_labels": len(rows)})
    return records


def main(argv: list[str] | None = None) -> None:
    args = harness.parser(__doc__).parse_args(argv)
    names = [tables.SYNTHETIC] if args.quick else PROBLEMS
    jobs = [{"name": name, "seed": seed} for seed in args.seeds for name in names]
    run = partial(job, data_dir=args.data_dir, quick=args.quick)
    results = harness.run_jobs(run, jobs, harness.folder(args, "costs"), args.jobs)
    results = results.pivot(index=["name", "seed"], columns="method")
    ratios = results.rmse.weighed / results.rmse.ignored
    table = results.n_labels.groupby("name").mean().round().astype(int).add_prefix("labels, ")
    table["RMSE, weighed over ignored"] = ratios.groupby("name").agg(harness.geometric_mean)
    harness.show(f"In all: {harness.geometric_mean(ratios)}", table)


if __name__ == "__main__":
    main()
