"""Learning where a simulator crosses a limit: Contour against Kriging with the U criterion.

All get the same 12 Sobol rows, and choose 6 batches of 8 from 20,000 random ones. It needs the
`benchmarks` extra.
"""

from functools import partial

import harness
import numpy as np
import pandas as pd
import rivals
import simulators

from sknngp import Contour, NNGPRegressor, select_batch

# The last two fail below 0. Piston has no limit of its own; a tenth of its cycles exceed 0.65 s.
LEVELS = {"Piston": 0.65, "FourBranch": 0.0, "RSSpeedReducerShaft": 0.0}
METHODS, BATCH = ("sknngp", "sklearn_gp", "botorch"), 8
START, RUNS, POOL_ROWS, TEST_ROWS, THINNING = 12, 60, 20_000, 1_000_000, 30


def least_u(model, pool: np.ndarray, level: float) -> np.ndarray:
    """Return the rows of least |mean − level| / std, each believed to come out at its mean.

    A batch comes from the 1,000 rows that are least at first.
    """
    mean, std, noise = rivals.latent(model, pool)
    near = np.argsort(np.abs(mean - level) / std)[:1000]
    covariance, picks = rivals.latent(model, pool[near], joint=True)[1], []
    for _ in range(BATCH):
        u = np.abs(mean[near] - level) / np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
        u[picks] = np.inf
        picks.append(best := u.argmin())
        covariance -= np.outer(
            covariance[best], covariance[best] / (covariance[best, best] + noise)
        )
    return near[picks]


def job(name: str, method: str, seed: int, *, quick: bool) -> list[dict]:
    simulator, level, shrink = simulators.load(name), LEVELS[name], 100 if quick else 1
    X, pool = simulator.sobol(START, seed), simulator.random(POOL_ROWS // shrink, [seed, 1])
    while True:
        y = simulator.run(X)
        if method == "sknngp":
            model = NNGPRegressor(random_state=seed, **(harness.QUICK if quick else {})).fit(X, y)
        else:
            model = rivals.FITS[method](X, y, seed)
        if len(X) >= (START + 1 if quick else RUNS):
            break
        if method == "sknngp":
            picks = select_batch(model, pool, BATCH, Contour(level), random_state=seed)
        else:
            picks = least_u(model, pool, level)
        X, pool = np.r_[X, pool[picks]], np.delete(pool, picks, axis=0)
    X_test = simulator.random(TEST_ROWS // shrink, [0, 2])
    margin = simulator.run(X_test) - level
    # Nearly all mistakes are among the rows closest to the limit, so a sample stands for the rest.
    weight = np.where(np.arange(len(margin)) % THINNING == 0, THINNING, 0)
    weight[np.argsort(np.abs(margin))[: len(margin) // THINNING]] = 1
    wrong = (model.predict(X_test[weight > 0]) > level) != (margin[weight > 0] > 0)
    return [{"wrong": int(wrong @ weight[weight > 0])}]


def main(argv: list[str] | None = None) -> None:
    options = harness.parser(__doc__)
    options.set_defaults(seeds=list(range(100, 110)))
    args = options.parse_args(argv)
    jobs = [
        {"name": name, "method": method, "seed": seed}
        for seed in args.seeds
        for name in (["FourBranch"] if args.quick else LEVELS)
        for method in METHODS
    ]
    run = partial(job, quick=args.quick)
    results = harness.run_jobs(run, jobs, harness.folder(args, "boundaries"), args.jobs)
    wrong = results.pivot(index=["name", "seed"], columns="method", values="wrong")[list(METHODS)]
    table = wrong.groupby("name").agg(partial(harness.mean_and_error, digits=0))
    table.loc["all"] = ""
    for rival in wrong.columns.drop("sknngp"):
        ratios = (wrong.sknngp + 1) / (wrong[rival] + 1)  # One more, so that none is zero.
        each = ratios.groupby("name").agg(partial(harness.geometric_mean, digits=3))
        table[f"over {rival}"] = pd.concat(
            [each, pd.Series({"all": harness.geometric_mean(ratios)})]
        )
    harness.show("Of a million new rows, those on the wrong side of the limit", table)


if __name__ == "__main__":
    main()
