"""Curves of 200 values from 100 runs, against principal components with a Gaussian process each."""

import pickle
from functools import partial

import harness
import numpy as np
import rivals
from sklearn.decomposition import PCA

from sknngp import NNGPRegressor, metrics

T = np.linspace(0, 1, 200)
# Each takes four inputs from the unit cube, as columns.
CURVES = {
    "ringing": lambda a, b, c, d: (
        (1 + a) * np.exp(-(1 + 3 * b) * T) * np.cos((12 + 10 * c) * T + d)
    ),
    "front": lambda a, b, c, d: (1 + a) * np.tanh((T - 0.2 - 0.6 * b) / (0.03 + 0.05 * c)) + d * T,
    "pulse": lambda a, b, c, d: (
        (1 + a * d) * np.exp(-(((T - 0.2 - 0.6 * b) / (0.08 + 0.1 * c)) ** 2))
    ),
    "kinetics": lambda a, b, c, d: (
        (1 + d) * (np.exp(-(1 + 2 * a) * T) - np.exp(-(5 + 20 * b * c) * T))
    ),
}
NOISES = (0, 0.05)


def job(curve: str, noise: float, seed: int, *, quick: bool) -> list[dict]:
    """Errors are from the noise-free curves, and coverage is of noisy ones."""
    rng, n_runs = np.random.default_rng(seed), 8 if quick else 100
    X = rng.random((n_runs + 500, 4))
    truth = CURVES[curve](*X.T[:, :, None])
    y = truth + noise * truth.std() * rng.normal(size=truth.shape)
    train, test = slice(n_runs), slice(n_runs, None)

    model = NNGPRegressor(random_state=seed, **(harness.QUICK if quick else {}))
    model.fit(X[train], y[train])
    mean, std = model.predict(X[test], return_std=True)

    # The rival gets whichever number of components is best on the test rows.
    pca = PCA(min(n_runs, 20)).fit(y[train])
    scores = [
        rivals.fit_gaussian_process(X[train], column, seed).predict(X[test])
        for column in pca.transform(y[train]).T
    ]
    sums = pca.mean_ + np.cumsum(np.einsum("cn,ct->cnt", scores, pca.components_), axis=0)
    theirs = np.sqrt(np.mean((sums - truth[test]) ** 2, axis=(1, 2))).min()
    return [
        {
            "RMSE over the rival's": np.sqrt(np.mean((mean - truth[test]) ** 2)) / theirs,
            "coverage, %": 100 * metrics.interval_coverage(y[test], mean, std),
            "pickle, MB": len(pickle.dumps(model)) / 1e6,
        }
    ]


def main(argv: list[str] | None = None) -> None:
    args = harness.parser(__doc__).parse_args(argv)
    jobs = [
        {"curve": curve, "noise": noise, "seed": seed}
        for seed in args.seeds
        for curve in (["kinetics"] if args.quick else CURVES)
        for noise in (NOISES[:1] if args.quick else NOISES)
    ]
    out = harness.folder(args, "curves")
    results = harness.run_jobs(partial(job, quick=args.quick), jobs, out, args.jobs)
    means = results.drop(columns="seed").groupby(["curve", "noise"], sort=False)
    harness.show("Curves", means.agg(partial(harness.mean_and_error, digits=2)))


if __name__ == "__main__":
    main()
