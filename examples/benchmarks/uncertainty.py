"""Do the error bars hold?

coverage: 90% intervals and NLL on the ten tables, at 100 and 1,000 random or chosen labels.
uci:      test NLL on the standard UCI splits, in <data-dir>/uci_splits.
taxi:     the ProbFlow experiment on taxi fares; MAE against time, and calibration.
memory:   the peak memory of a fit on 2,400,000 rows.
"""

import resource
import time
from functools import partial
from pathlib import Path

import harness
import numpy as np
import pandas as pd
import tables
from matplotlib import pyplot
from rivals import fit_gaussian_process

from sknngp import (
    BayesianMLPRegressor,
    NeuralLinearRegressor,
    NNGPRegressor,
    ScoreOverTime,
    metrics,
    select_batch,
)
from sknngp.plotting import CalibrationDisplay

MODELS = {
    "nngp": NNGPRegressor,
    "linear_exact": NeuralLinearRegressor,
    "linear_variational": partial(NeuralLinearRegressor, inference="variational"),
    "bayesian": BayesianMLPRegressor,
}
# The better of MC dropout (Gal's repository) and deep ensembles (Lakshminarayanan et al. 2017).
PUBLISHED_NLL = {
    "concrete": 2.93,
    "energy": 1.21,
    "kin8nm": -1.20,
    "naval": -5.63,
    "power": 2.79,
    "wine": 0.93,
    "yacht": 1.18,
}
LARGE = ("kin8nm", "naval", "power")


def build(model: str, seed: int, quick: bool, **params):
    return MODELS[model](random_state=seed, **(harness.QUICK if quick else {}), **params)


def coverage_job(table, model, n_labels, labels, seed, *, data_dir, quick) -> list[dict]:
    """Chosen labels are a random quarter and three batches of the default strategy."""
    data = tables.split(table, data_dir, seed, max_pool=10_000)
    rows = np.arange(n_labels if labels == "random" else n_labels // 4)
    while len(rows) < n_labels:
        chooser = build(model, seed, quick, calibrate=False, heteroscedastic=False)
        chooser.fit(data.X_pool[rows], data.y_pool[rows])
        rows = np.r_[rows, select_batch(chooser, data.X_pool, n_labels // 4, random_state=seed)]
    X, y = data.X_pool[rows], data.y_pool[rows]
    if model == "gp":
        fitted = fit_gaussian_process(X, y, seed)
    else:
        fitted = build(model, seed, quick).fit(X, y)
    prediction = data.y_test, *fitted.predict(data.X_test, return_std=True)
    nll = metrics.gaussian_nll(*prediction) - np.log(data.y_test.std())
    return [{"coverage": 100 * metrics.interval_coverage(*prediction), "nll": nll}]


def coverage(args, out: Path) -> None:
    few, many = (12, 24) if args.quick else (100, 1000)
    cells = [
        (m, n, how)
        for m in ("nngp", "linear_exact")
        for n in (few, many)
        for how in ("random", "chosen")
    ]
    cells += [("gp", many, "random"), ("linear_variational", many, "random")]
    jobs = [
        {"table": table, "model": model, "n_labels": n, "labels": how, "seed": seed}
        for seed in args.seeds
        for table in ([tables.SYNTHETIC] if args.quick else tables.TEN_TABLES)
        for model, n, how in cells
    ]
    results = harness.run_jobs(
        partial(coverage_job, data_dir=args.data_dir, quick=args.quick), jobs, out, args.jobs
    )
    for model in ("nngp", "linear_exact"):
        table = results[results.model == model].pivot_table(
            "coverage",
            "table",
            ["n_labels", "labels"],
            partial(harness.mean_and_error, digits=1),
            sort=False,
        )
        table.columns = [f"{n} {how}" for n, how in table.columns]
        harness.show(f"Per cent inside the 90% interval: {model}", table)
    compared = results[(results.n_labels == many) & (results.labels == "random")]
    table = compared.pivot_table(
        "nll", "table", "model", partial(harness.mean_and_error, digits=2), sort=False
    )
    harness.show(f"Test NLL of standardised targets at {many} random labels", table)


def uci_job(table, split, *, data_dir, quick) -> list[dict]:
    if quick:
        X, y = tables.load(tables.SYNTHETIC, None)
        test = np.arange(len(y)) % 10 == split
    else:
        rows = tables.read(f"uci_splits/{table}", data_dir)
        y, test = rows.pop("target").to_numpy(), rows[f"test_{split}"].to_numpy(bool)
        X = rows.loc[:, ~rows.columns.str.startswith("test_")].to_numpy()
    mean, std = (
        build("nngp", 100 + split, quick).fit(X[~test], y[~test]).predict(X[test], return_std=True)
    )
    return [{"nll": metrics.gaussian_nll(y[test], mean, std), **harness.errors(mean, y[test])}]


def uci(args, out: Path) -> None:
    jobs = [
        {"table": table, "split": split}
        for table in PUBLISHED_NLL
        for split in range(1 if args.quick else 5 if table in LARGE else 20)
    ]
    results = harness.run_jobs(
        partial(uci_job, data_dir=args.data_dir, quick=args.quick), jobs, out, args.jobs
    )
    table = results.groupby("table")[["nll"]].agg(harness.mean_and_error)
    harness.show(
        "NNGPRegressor on the UCI splits", table.assign(published_nll=pd.Series(PUBLISHED_NLL))
    )


def taxi_job(model, seed, *, data_dir, quick) -> list[dict]:
    X, y = tables.load(tables.SYNTHETIC if quick else "taxi_yellow", data_dir)
    test, train = np.split(np.random.default_rng(seed).permutation(len(y)), [len(y) // 5])
    watch = ScoreOverTime("neg_mean_absolute_error", X[test[:5000]], y[test[:5000]], every=2)
    fitted = build(model, seed, quick, callbacks=[watch]).fit(X[train], y[train])
    scored = [row for row in fitted.history_ if "score" in row]
    row = harness.errors(fitted.predict(X[test]), y[test])
    row |= {"seconds": [r["seconds"] for r in scored], "maes": [-r["score"] for r in scored]}
    for name, recalibrate in {"gaussian": False, "recalibrated": True}.items():
        cdf = fitted.predict_cdf(X[test], y[test], recalibrate)
        row |= {
            name: metrics.msce(cdf=cdf),
            f"{name}_curve": np.array(metrics.calibration_curve(cdf=cdf)).tolist(),
        }
    return [row]


def taxi(args, out: Path) -> None:
    jobs = [{"model": model, "seed": seed} for seed in args.seeds for model in list(MODELS)[1:]]
    results = harness.run_jobs(
        partial(taxi_job, data_dir=args.data_dir, quick=args.quick), jobs, out, args.jobs
    )
    goal = max(min(maes) for maes in results.maes)
    results["to_goal"] = [
        np.array(r.seconds)[np.array(r.maes) <= goal][0] for r in results.itertuples()
    ]
    results["training"] = results.seconds.str[-1]
    columns = {
        "MAE": ("mae", harness.mean_and_error),
        "MSCE, Gaussian": ("gaussian", partial(harness.mean_and_error, digits=5)),
        "MSCE, recalibrated": ("recalibrated", partial(harness.mean_and_error, digits=5)),
        "seconds of training": ("training", partial(harness.mean_and_error, digits=0)),
        f"seconds to MAE {goal:.2f}": ("to_goal", partial(harness.mean_and_error, digits=0)),
    }
    harness.show("Taxi fares", results.groupby("model", sort=False).agg(**columns))
    figure, (left, right) = pyplot.subplots(1, 2, figsize=(10, 4.4), layout="constrained")
    for number, run in enumerate(results[results.seed == args.seeds[0]].itertuples()):
        left.plot(run.seconds, run.maes, marker="o", markersize=3, label=run.model)
        CalibrationDisplay(*run.gaussian_curve, f"{run.model}, Gaussian").plot(
            right, color=f"C{number}", linestyle="--"
        )
        CalibrationDisplay(*run.recalibrated_curve, f"{run.model}, recalibrated").plot(
            right, color=f"C{number}"
        )
    left.set(xlabel="Seconds of training", ylabel="Test MAE (USD)")
    left.legend()
    right.legend(fontsize="small")
    figure.savefig(out / "taxi.png", dpi=110)


def memory_job(model, *, quick) -> list[dict]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100 if quick else 3_000_000, 9))
    y, n_train = np.sin(X).sum(axis=1) + 0.3 * rng.normal(size=len(X)), len(X) * 4 // 5
    start = time.perf_counter()
    prediction = (
        build(model, 0, quick).fit(X[:n_train], y[:n_train]).predict(X[n_train:], return_std=True)
    )
    return [
        {
            "seconds": round(time.perf_counter() - start),
            "peak GiB": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, 2),
            "coverage": round(metrics.interval_coverage(y[n_train:], *prediction), 3),
        }
    ]


def memory(args, out: Path) -> None:
    results = harness.run_jobs(
        partial(memory_job, quick=args.quick), [{"model": args.model}], out, 1
    )
    harness.show(
        "Fit on 2,400,000 rows by 9 columns, then the std of 600,000", results.set_index("model")
    )


def main(argv: list[str] | None = None) -> None:
    parts = {part.__name__: part for part in (coverage, uci, taxi, memory)}
    options = harness.parser(__doc__)
    options.add_argument("part", choices=parts)
    options.add_argument("--model", choices=MODELS, default="linear_exact", help="for memory")
    args = options.parse_args(argv)
    parts[args.part](args, harness.folder(args, args.part))


if __name__ == "__main__":
    main()
