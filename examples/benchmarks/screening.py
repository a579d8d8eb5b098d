"""Virtual screening: how many of the 100 best docking scores does each method find?

All get the same 105 random labels, and choose 5 batches of 105. The rivals take their lowest
predictions. It needs the `benchmarks` extra.
"""

from collections import Counter
from functools import partial

import harness
import numpy as np
import rivals
import tables
from sklearn.ensemble import RandomForestRegressor

from sknngp import Minimize, NNGPRegressor, select_batch

METHODS = ("sknngp", "tanimoto_gp", "random_forest", "random")


def library(data_dir, quick: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return 2,048 bits of the pairs of atoms that are 1 to 3 bonds apart, and the scores."""
    if quick:
        return tables.load(tables.SYNTHETIC, None)
    from rdkit.Chem import MolFromSmiles, rdFingerprintGenerator

    table = tables.read("docking_10k", data_dir)
    generator = rdFingerprintGenerator.GetAtomPairGenerator(1, 3, fpSize=2048)
    bits = [generator.GetFingerprintAsNumPy(MolFromSmiles(text)) for text in table.smiles]
    return np.array(bits), table.target.to_numpy()


def found(scores: np.ndarray, everything: np.ndarray, top: int) -> int:
    """Match the two lists of best scores, so that tied rows stand in for each other."""
    return (Counter(np.sort(scores)[:top]) & Counter(np.sort(everything)[:top])).total()


def job(method: str, seed: int, *, data_dir, quick: bool) -> list[dict]:
    (X, y), (size, top, n_rounds) = (
        library(data_dir, quick),
        (12, 10, 1) if quick else (105, 100, 5),
    )
    order = np.random.default_rng(seed).permutation(len(y))
    rows, records = order[:size], []
    for _ in range(n_rounds):
        rest, known = order[~np.isin(order, rows)], (X[rows].astype(float), y[rows])
        if method == "sknngp":
            model = NNGPRegressor(random_state=seed, **(harness.QUICK if quick else {})).fit(*known)
            rest = rest[select_batch(model, X[rest], size, Minimize(top=top), random_state=seed)]
        elif method != "random":
            forest = RandomForestRegressor(max_features=1 / 3, random_state=seed)
            model = (
                rivals.fit_tanimoto(*known, seed) if method == "tanimoto_gp" else forest.fit(*known)
            )
            rest = rest[np.argsort(model.predict(X[rest].astype(float)), kind="stable")]
        rows = np.r_[rows, rest[:size]]
        records.append({"n_labels": len(rows), "found": found(y[rows], y, top)})
    return records


def main(argv: list[str] | None = None) -> None:
    options = harness.parser(__doc__)
    options.set_defaults(seeds=list(range(100, 105)))
    args = options.parse_args(argv)
    jobs = [{"method": method, "seed": seed} for seed in args.seeds for method in METHODS]
    run = partial(job, data_dir=args.data_dir, quick=args.quick)
    results = harness.run_jobs(run, jobs, harness.folder(args, "screening"), args.jobs)
    counts = results.groupby(["method", "n_labels"], sort=False).found
    table = counts.agg(partial(harness.mean_and_error, digits=1)).unstack()
    harness.show("The best scores found, by the number of labels", table)


if __name__ == "__main__":
    main()
