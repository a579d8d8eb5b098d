"""How many labels does each strategy save?

field: 256 labels plus 8 batches of 256, against bmdal_reg (pip install --no-deps bmdal_reg).
small: 10 labels plus 10 batches of 10, against a Gaussian process and scikit-activeml.

A method named with @N, such as mcdue@1, runs on the first N seeds only.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import harness
import numpy as np
import pandas as pd
import tables
from rivals import fit_gaussian_process
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sknngp import NNGPRegressor, select_batch
from sknngp.plotting import LearningCurveDisplay

PROTOCOLS = {"field": (256, 8), "small": (10, 10)}
OURS = ["variance_reduction", "random", "lcmd", "max_variance@1", "proportional@1", "mcdue@1"]
METHODS = {
    "field": [*OURS, "bmdal_reg"],
    "small": ["variance_reduction", "random", "gaussian_process", "greedy_x@1", "greedy_xy@1"],
}
LEGEND = {
    "variance_reduction": "sknngp, default",
    "random": "sknngp, random",
    "lcmd": "sknngp, LCMD",
    "bmdal_reg": "bmdal_reg, LCMD",
    "gaussian_process": "Gaussian process, largest std",
}
METRICS = {"rmse": "RMSE", "mae": "MAE", "max_error": "maximum error"}


def pick_largest_std(model, X, y, X_pool, size, seed) -> np.ndarray:
    """Pick the largest std, and condition on each pick before the next."""
    scale, fitted = model[0].transform, model[-1]
    anchors, pool, picks = scale(X), scale(X_pool), []
    for _ in range(size):
        rows = np.vstack([anchors, pool[picks]])
        process = GaussianProcessRegressor(fitted.kernel_, optimizer=None).fit(
            rows, np.zeros(len(rows))
        )
        std = process.predict(pool, return_std=True)[1]
        std[picks] = -1
        picks.append(int(std.argmax()))
    return np.array(picks)


def pick_with_skactiveml(method, model, X, y, X_pool, size, seed) -> np.ndarray:
    """Greedy sampling in the inputs (GSx) or in inputs and predictions (GSi), with our network."""
    from skactiveml.pool import GreedySamplingTarget, GreedySamplingX
    from skactiveml.regressor import SklearnRegressor

    scaler = StandardScaler().fit(X_pool)
    # Their time and memory grow with the square of the candidates.
    offered = np.random.default_rng([seed, len(X)]).permutation(len(X_pool))[:2000]
    problem = {"X": scaler.transform(X), "y": y, "candidates": scaler.transform(X_pool[offered])}
    if method == "greedy_x":
        return offered[GreedySamplingX(random_state=seed).query(**problem, batch_size=size)]
    unscaled = make_pipeline(FunctionTransformer(scaler.inverse_transform), model)
    reg = SklearnRegressor(FrozenEstimator(unscaled)).fit(problem["X"], y)
    strategy = GreedySamplingTarget(random_state=seed)
    return offered[strategy.query(**problem, reg=reg, fit_reg=False, batch_size=size)]


def method_of(name: str, settings: dict) -> tuple[Callable, Callable]:
    """Return ``fit(X, y, seed)`` and ``pick(model, X, y, X_pool, size, seed)``."""
    if name == "bmdal_reg":
        import peer

        return peer.fit, lambda model, X, y, pool, size, seed: peer.select_with_own_network(
            model, X, pool, size
        )
    if name == "gaussian_process":
        return fit_gaussian_process, pick_largest_std

    def fit(X, y, seed):
        # Calibration changes neither the mean nor the picks, so we save its time.
        model = NNGPRegressor(calibrate=False, heteroscedastic=False, random_state=seed)
        return model.set_params(**settings).fit(X, y)

    if name.startswith("greedy"):
        return fit, partial(pick_with_skactiveml, name)
    return fit, lambda model, X, y, pool, size, seed: select_batch(
        model, pool, size, name, random_state=seed
    )


def campaign(
    table: str, method: str, seed: int, *, data_dir, size, n_rounds, settings
) -> list[dict]:
    """Train afresh each round, from the same random first batch for every method."""
    data, (fit, pick) = tables.split(table, data_dir, seed), method_of(method, settings)
    labelled, rows = np.arange(size), []
    for done in range(n_rounds + 1):
        X, y = data.X_pool[labelled], data.y_pool[labelled]
        # Random picks need no new model, so that baseline is fitted at three sizes only.
        if method != "random" or done in (0, n_rounds // 2, n_rounds):
            model = fit(X, y, seed)
            errors = harness.errors(model.predict(data.X_test), data.y_test)
            rows.append({"n_labels": len(y), **errors})
        if done < n_rounds:
            rest = np.setdiff1d(np.arange(len(data.y_pool)), labelled)
            labelled = np.r_[labelled, rest[pick(model, X, y, data.X_pool[rest], size, seed)]]
    return rows


def report(results: pd.DataFrame, out: Path) -> None:
    """Print the tables and draw the learning curves."""
    methods = list(results.method.unique())
    wide = {
        m: results.pivot(index=["table", "seed", "n_labels"], columns="method", values=m)[methods]
        for m in METRICS
    }
    last = results.n_labels.max()
    final = {metric: table.xs(last, level="n_labels") for metric, table in wide.items()}
    relative = {metric: table.div(table["random"], axis=0) for metric, table in final.items()}
    summary = pd.DataFrame(
        {METRICS[m]: table.apply(harness.geometric_mean) for m, table in relative.items()}
    )
    summary["seeds"] = results.groupby("method").seed.nunique()
    # Each run's curve, over the final error of the random run on the same split.
    curves = np.log(wide["rmse"].div(final["rmse"]["random"], axis=0))
    summary["labels to match random"] = (
        curves.groupby("n_labels").mean().apply(harness.labels_needed)
    )
    harness.show(f"Relative to random selection at {last} labels", summary)

    def by_table(ratios: pd.DataFrame) -> pd.DataFrame:
        return ratios.groupby("table", sort=False).agg(partial(harness.geometric_mean, digits=2))

    for metric, table in relative.items():
        harness.show(
            f"{METRICS[metric]} relative to random", by_table(table.drop(columns="random"))
        )
    ours = curves["variance_reduction"].groupby(["n_labels", "table"]).mean().unstack()
    harness.show(
        "Labels with which the default matches random",
        ours.apply(harness.labels_needed).to_frame("labels"),
    )
    rivals = [m for m in ("lcmd", "bmdal_reg", "gaussian_process") if m in methods]
    if rivals:
        against = final["rmse"][rivals].rdiv(final["rmse"]["variance_reduction"], axis=0)
        overall = against.apply(harness.geometric_mean).to_frame("all").T
        harness.show(
            "The default's RMSE over each rival's", pd.concat([by_table(against), overall])
        )

    drawn = {}
    for method in [m for m in methods if summary.seeds[m] == summary.seeds.max()]:
        by_seed = np.exp(curves[method].groupby(["seed", "n_labels"]).mean().dropna().unstack())
        drawn[LEGEND.get(method, method)] = by_seed.columns, by_seed.to_numpy()
    display = LearningCurveDisplay(drawn, "Test RMSE over random's final RMSE").plot()
    display.ax_.axhline(1, color="grey", linestyle=":")
    display.ax_.set_title(f"Geometric mean of {results.table.nunique()} tables")
    display.figure_.savefig(out / "curves.png", dpi=130)


def main(argv: list[str] | None = None) -> None:
    options = harness.parser(__doc__)
    options.add_argument("protocol", choices=PROTOCOLS)
    options.add_argument("--tables", nargs="+", default=tables.TEN_TABLES)
    options.add_argument("--methods", nargs="+", help="must include variance_reduction and random")
    args = options.parse_args(argv)
    size, n_rounds = (10, 1) if args.quick else PROTOCOLS[args.protocol]
    settings = {"max_steps": 5, "hidden_layer_sizes": (8,)} if args.quick else {}
    methods = [name.partition("@") for name in args.methods or METHODS[args.protocol]]
    jobs = [
        {"table": table, "method": method, "seed": seed}
        for number, seed in enumerate(args.seeds)
        for method, _, n_seeds in methods
        for table in ([tables.SYNTHETIC] if args.quick else args.tables)
        if number < int(n_seeds or len(args.seeds))
    ]
    job = partial(campaign, data_dir=args.data_dir, size=size, n_rounds=n_rounds, settings=settings)
    out = harness.folder(args, args.protocol)
    results = harness.run_jobs(job, jobs, out, args.jobs)
    report(results, out)


if __name__ == "__main__":
    main()
