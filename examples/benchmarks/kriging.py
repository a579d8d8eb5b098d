"""Few labels: the default model against Kriging, BoTorch and extra trees.

simulators: 32 Sobol rows plus batches of our choosing, against rivals on Sobol designs.
tables:     100 and 500 random labels of thirteen tables, two of them fingerprints.

It needs the `benchmarks` extra.
"""

from functools import partial
from pathlib import Path

import harness
import numpy as np
import pandas as pd
import rivals
import simulators
import tables
from joblib import Memory
from matplotlib.figure import Figure

from sknngp import NNGPRegressor, metrics, select_batch

KRIGING = ["botorch", "sklearn_gp"]
# Our campaigns' label counts, and the sizes of the Sobol designs.
CAMPAIGNS = {30: (15, 20, 25, 30), 128: (32, 56, 80, 104, 128), 300: (32, 128, 214, 300)}
DESIGNS = (30, 128, 300, 600)
LEGEND = {
    "extra_trees": ("Extra trees", "C7x"),
    "botorch": ("BoTorch", "C1s"),
    "sklearn_gp": ("scikit-learn's Kriging", "C2^"),
    "chosen": ("sknngp", "C0o"),
}
POOL_ROWS, TEST_ROWS = 5000, 2000
THIRTEEN_TABLES = (*tables.TEN_TABLES, *tables.MOLECULES, "buchwald_hartwig")


def fit(method: str, X: np.ndarray, y: np.ndarray, seed: int, quick: bool):
    if method in rivals.FITS:
        return rivals.FITS[method](X, y, seed)
    return NNGPRegressor(random_state=seed, **(harness.QUICK if quick else {})).fit(X, y)


def judge(method: str, model, X: np.ndarray, y: np.ndarray) -> list[dict]:
    """Return the test RMSE over the target's std, and how well the error bars hold."""
    if method == "extra_trees":
        return [{"rmse": harness.errors(model.predict(X), y)["rmse"] / y.std()}]
    mean, std = model.predict(X, return_std=True)
    std, rmse = np.maximum(std, 1e-150), harness.errors(mean, y)["rmse"]
    return [
        {
            "rmse": rmse / y.std(),
            "coverage": 100 * metrics.interval_coverage(y, mean, std),
            "width": float(np.sqrt(np.mean(std**2))) / rmse,
            "cv_rmse": getattr(model, "cv_rmse_", np.nan) / rmse,
        }
    ]


def simulator_job(name, method, n_labels, seed, *, out: Path, quick: bool) -> list[dict]:
    """The method "chosen" is our model with our picks; all others get a Sobol design."""
    simulator = simulators.load(name)
    run = simulator.run
    if name == "annulus_friction":  # The only slow one.
        run = Memory(out / "cache", verbose=0).cache(run)
    sizes = (n_labels,) if method != "chosen" else (6, n_labels) if quick else CAMPAIGNS[n_labels]
    X, pool = simulator.sobol(sizes[0], seed), simulator.random(POOL_ROWS, [seed, 1])
    model = fit(method, X, y := run(X), seed, quick)
    for size in np.diff(sizes):
        picked = pool[select_batch(model, pool, size, random_state=seed)]
        X, y = np.r_[X, picked], np.r_[y, run(picked)]
        model = fit(method, X, y, seed, quick)
    X_test = simulator.random(TEST_ROWS, [0, 2])
    return judge(method, model, X_test, run(X_test))


def simulator_jobs(args) -> list[dict]:
    names = args.only or [*simulators.THIRTEEN, simulators.DISCONTINUOUS]
    budgets, designs = ((12,), (12, 24)) if args.quick else (CAMPAIGNS, DESIGNS)
    cells = [(m, n) for m in ("chosen", "sobol", "extra_trees") for n in budgets]
    return [
        {"name": name, "method": method, "n_labels": n, "seed": seed}
        for seed in args.seeds
        for method, n in cells + [(m, n) for m in KRIGING for n in designs]
        for name in (["Ishigami", simulators.DISCONTINUOUS] if args.quick else names)
        if n < DESIGNS[-1] or seed == args.seeds[0]  # The largest design is slow to fit.
    ]


def table_job(name, method, n_labels, seed, *, data_dir, quick: bool) -> list[dict]:
    data = tables.split(name, data_dir, seed)
    model = fit(method, data.X_pool[:n_labels], data.y_pool[:n_labels], seed, quick)
    return judge(method, model, data.X_test, data.y_test)


def table_jobs(args) -> list[dict]:
    def methods(name: str) -> list[str]:
        # scikit-learn cannot learn 2,048 length scales in any reasonable time.
        process = "tanimoto_gp" if name in tables.MOLECULES else "sklearn_gp"
        return ["sknngp", "botorch", process, "extra_trees"]

    return [
        {"name": name, "method": method, "n_labels": n, "seed": seed}
        for seed in args.seeds
        for n in ((12,) if args.quick else (100, 500))
        for name in ([tables.SYNTHETIC] if args.quick else args.only or THIRTEEN_TABLES)
        for method in methods(name)
    ]


def by_problem(values: pd.Series, summary, **options) -> pd.Series:
    return values.groupby("name", sort=False).agg(partial(summary, **options))


def over_best(rmse: pd.DataFrame, ours: str, rivals: list[str]) -> pd.Series:
    """Return our RMSE over that of the rival that is best on each problem, over all its seeds."""
    best = np.log(rmse[rivals]).groupby("name").mean().idxmin(axis=1)
    return rmse[ours] / [rmse.at[key, best[key[0]]] for key in rmse.index]


def runs_to_match(rmse: pd.DataFrame, name: str, n_labels: int) -> str:
    """Return the size of Sobol design at which the better Kriging reaches our error."""
    logs = np.log(rmse.xs(name, level="name")).groupby("n_labels").mean()
    needed = harness.labels_needed(logs[KRIGING].min(axis=1) - logs.chosen[n_labels])
    return f"over {logs.index.max()}" if needed == "not reached" else needed


def report_simulators(results: pd.DataFrame) -> None:
    results = results.set_index(["n_labels", "name", "seed"])
    rmse, ours = results.pivot(columns="method", values="rmse"), results[results.method == "chosen"]
    names, summary = ours.index.unique("name"), {}
    for n_labels in ours.index.unique("n_labels"):
        at, chosen = rmse.loc[n_labels], ours.xs(n_labels)
        ratios = {m: over_best(at, m, KRIGING) for m in ("chosen", "sobol", "extra_trees")}
        ratios["chosen over sobol"] = at.chosen / at.sobol
        table = {m: by_problem(r, harness.geometric_mean) for m, r in ratios.items()}
        table["coverage"] = by_problem(chosen.coverage, harness.mean_and_error, digits=0)
        table["std over RMSE"] = by_problem(chosen.width, harness.mean_and_error, digits=1)
        table["cv_rmse over RMSE"] = by_problem(chosen.cv_rmse, harness.geometric_mean, digits=1)
        table["Kriging runs to match"] = pd.Series(
            {n: runs_to_match(rmse, n, n_labels) for n in names}
        )
        harness.show(f"RMSE over the best Kriging's, at {n_labels}", pd.DataFrame(table).loc[names])
        smooth = {
            m: r.drop(simulators.DISCONTINUOUS, level="name", errors="ignore")
            for m, r in ratios.items()
        }
        summary[n_labels] = {m: harness.geometric_mean(r) for m, r in smooth.items()}
        by_name = np.exp(np.log(smooth["chosen"]).groupby("name").mean())
        summary[n_labels]["chosen, median problem"] = f"{by_name.median():.2f}"
        estimates = chosen.cv_rmse.drop(simulators.DISCONTINUOUS, level="name", errors="ignore")
        quantiles = estimates.quantile([0.1, 0.5, 0.9]).map("{:.2f}".format)
        summary[n_labels]["cv_rmse over RMSE: 10%, median, 90%"] = ", ".join(quantiles)
    harness.show("Geometric means, without the discontinuous function", pd.DataFrame(summary).T)


def draw_simulators(results: pd.DataFrame, path: Path) -> None:
    """Draw each method's error on each simulator, at the middle one of our label counts."""
    n_labels = int(results.n_labels[results.method == "chosen"].median())
    at = results[results.n_labels == n_labels].assign(log=lambda rows: np.log(rows.rmse))
    errors = np.exp(at.pivot_table("log", "name", "method"))
    errors = errors.loc[(errors.chosen / errors[KRIGING].min(axis=1)).sort_values().index]
    ax = Figure((8, 3.6), layout="constrained").subplots()
    for method, (label, style) in LEGEND.items():
        ax.semilogy(errors.index, errors[method], style, label=label)
    ax.set(ylabel="RMSE over the target's std", title=f"After {n_labels} runs; lower is better")
    ax.set_xticks(range(len(errors)), errors.index, rotation=35, ha="right")
    ax.grid(alpha=0.3)
    ax.legend(loc="lower right")
    ax.figure.savefig(path, dpi=110)


def report_tables(results: pd.DataFrame) -> None:
    for n_labels, at in results.set_index(["name", "seed"]).groupby("n_labels"):
        rmse, ours = at.pivot(columns="method", values="rmse"), at[at.method == "sknngp"]
        others = list(rmse.columns.drop("sknngp"))
        ratios = over_best(rmse, "sknngp", others)
        table = {
            "best rival": np.log(rmse[others]).groupby("name").mean().idxmin(axis=1),
            "RMSE over its": by_problem(ratios, harness.geometric_mean, digits=2),
            "coverage": by_problem(ours.coverage, harness.mean_and_error, digits=1),
        }
        title = f"{n_labels} labels: {harness.geometric_mean(ratios)} of the best rival's RMSE"
        harness.show(title, pd.DataFrame(table).loc[ours.index.unique("name")])


def main(argv: list[str] | None = None) -> None:
    options = harness.parser(__doc__)
    options.add_argument("part", choices=["simulators", "tables"])
    options.add_argument("--only", nargs="+", help="other tables, or functions of uqtestfuns")
    args = options.parse_args(argv)
    out = harness.folder(args, args.part)
    if args.part == "simulators":
        job = partial(simulator_job, out=out, quick=args.quick)
        report_simulators(results := harness.run_jobs(job, simulator_jobs(args), out, args.jobs))
        draw_simulators(results, out / "errors.png")
    else:
        job = partial(table_job, data_dir=args.data_dir, quick=args.quick)
        report_tables(harness.run_jobs(job, table_jobs(args), out, args.jobs))


if __name__ == "__main__":
    main()
