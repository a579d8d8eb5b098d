"""Do the error bars hold outside the data?

Tables and simulators: learn below the top fifth of the most important column, and predict in it.
Many labels: the same with 1,000 labels, and our default alone.
Holes: leave out the middle 40% of that column instead.
Molecules: learn from some scaffolds, and predict for others.
"""

from functools import partial

import harness
import numpy as np
import rivals
import simulators
import tables
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.model_selection import GroupShuffleSplit

from sknngp import NNGPRegressor, metrics

GROUPS = {
    "tables": (tables.TEN_TABLES, 300),
    "simulators": (simulators.THIRTEEN[:-1], 100),
    "many labels": (simulators.THIRTEEN[:-1], 1000),
    "holes": (simulators.THIRTEEN[:-1], 100),
    "molecules": (tables.MOLECULES, 500),
}
ROWS = 4000


def main_column(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the column that matters most to a forest, of those that have a top fifth."""
    importances = ExtraTreesRegressor(50, random_state=0).fit(X, y).feature_importances_
    return X[:, np.argmax(importances * (np.quantile(X, 0.8, axis=0) < X).any(axis=0))]


def left_out(X: np.ndarray, y: np.ndarray, hole: bool) -> np.ndarray:
    """Return a mask of the rows in the top fifth of the main column, or in its middle 40%."""
    low, high = np.quantile(column := main_column(X, y), [0.3, 0.7] if hole else [0.8, 1])
    return (column > low) & (column <= high)


def new_scaffolds(name: str, data_dir, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return fingerprints, labels, and a mask of the molecules with a fifth of the scaffolds."""
    from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles

    table = tables.read(name, data_dir).sample(frac=1, random_state=seed)
    splits = GroupShuffleSplit(1, test_size=0.2, random_state=seed)
    _, test = next(splits.split(table, groups=table.smiles.map(MurckoScaffoldSmiles)))
    outside = np.isin(np.arange(len(table)), test)
    return tables.morgan_bits(table.smiles).astype(float), table.target.to_numpy(), outside


def job(group: str, name: str, seed: int, *, data_dir, quick: bool) -> list[dict]:
    if group == "molecules":
        X, y, outside = new_scaffolds(name, data_dir, seed)
    else:
        if group == "tables":
            X, y, *_ = tables.split(name, data_dir, seed, ROWS)
        else:
            simulator = simulators.load(name)
            y = simulator.run(X := simulator.random(ROWS, seed))
        outside = left_out(X, y, hole=group == "holes")
    train = np.flatnonzero(~outside)[: 12 if quick else GROUPS[group][1]]
    ours = partial(NNGPRegressor, random_state=seed, **(harness.QUICK if quick else {}))
    fit_rival = rivals.fit_tanimoto if group == "molecules" else rivals.fit_gaussian_process
    models = {"ours": ours().fit(X[train], y[train])}
    if group != "many labels":
        models["network"] = ours(members="network").fit(X[train], y[train])
        models["process"] = fit_rival(X[train], y[train], seed)
    row = {}
    for who, model in models.items():
        mean, std = model.predict(X[outside], return_std=True)
        row[f"coverage, {who}"] = 100 * metrics.interval_coverage(y[outside], mean, std)
        row[f"NLL, {who}"] = metrics.gaussian_nll(y[outside], mean, std) - np.log(y.std())
        row[f"RMSE, {who}"] = harness.errors(mean, y[outside])["rmse"] / y.std()
    return [row]


def main(argv: list[str] | None = None) -> None:
    options = harness.parser(__doc__)
    options.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS))
    args = options.parse_args(argv)
    groups = {group: GROUPS[group] for group in args.only}
    groups = {"tables": ([tables.SYNTHETIC], 0)} if args.quick else groups
    jobs = [
        {"group": group, "name": name, "seed": seed}
        for seed in args.seeds
        for group, (names, _) in groups.items()
        for name in names
    ]
    run = partial(job, data_dir=args.data_dir, quick=args.quick)
    results = harness.run_jobs(run, jobs, harness.folder(args, "outside"), args.jobs)
    results = results.set_index(["group", "name", "seed"]).sort_index(axis=1)
    summary = partial(harness.mean_and_error, digits=2)
    by_seed = results.groupby(["group", "seed"], sort=False).mean()
    harness.show("The mean of each group", by_seed.groupby("group", sort=False).agg(summary))
    harness.show("Each problem", results.groupby(["group", "name"], sort=False).agg(summary))
    lowest = results.filter(like="coverage").groupby("group", sort=False).min()
    harness.show("The lowest coverage of any run", lowest.round())


if __name__ == "__main__":
    main()
