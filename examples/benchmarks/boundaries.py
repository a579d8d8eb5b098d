"""Learning where a simulator crosses a limit: Contour against Kriging with the U criterion.

All get the same 12 Sobol rows, and choose 48 more from 20,000 random ones. "kriging" picks batches
of 8, as we do; "kriging, one by one" refits after each pick. It needs the `benchmarks` extra.
"""

from functools import partial

import harness
import numpy as np
import pandas as pd
import rivals
import simulators
from sklearn.base import clone

from sknngp import Contour, NNGPRegressor, select_batch

# The last two fail below 0. Piston has no limit of its own; a tenth of its cycles exceed 0.65 s.
LEVELS = {"Piston": 0.65, "FourBranch": 0.0, "RSSpeedReducerShaft": 0.0}
BATCHES = {"sknngp": 8, "kriging": 8, "kriging, one by one": 1}
START, RUNS, POOL_ROWS, TEST_ROWS = 12, 60, 20_000, 100_000


def least_u(model, X: np.ndarray, y: np.ndarray, pool: np.ndarray, level: float, size: int) -> list:
    """Return the rows of least |mean − level| / std, each believed to come out at its mean."""
    scale, fitted = model[0].transform, model[-1]
    # Without its noise term the kernel gives the std of the function itself.
    believer = clone(fitted).set_params(
        kernel=fitted.kernel_.k1, alpha=fitted.kernel_.k2.noise_level, optimizer=None
    )
    X, pool, picks = scale(X), scale(pool), []
    mean = fitted.predict(pool)
    for _ in range(size):
        std = believer.fit(np.r_[X, pool[picks]], np.r_[y, mean[picks]]).predict(pool, True)[1]
        u = np.abs(mean - level) / np.maximum(std, 1e-150)
        u[picks] = np.inf
        picks.append(u.argmin())
    return picks


def job(name: str, method: str, seed: int, *, quick: bool) -> list[dict]:
    simulator, level, shrink = simulators.load(name), LEVELS[name], 100 if quick else 1
    X, pool = simulator.sobol(START, seed), simulator.random(POOL_ROWS // shrink, [seed, 1])
    while True:
        y = simulator.run(X)
        if method == "sknngp":
            model = NNGPRegressor(random_state=seed, **(harness.QUICK if quick else {})).fit(X, y)
        else:
            model = rivals.fit_gaussian_process(X, y, seed)
        if len(X) >= (START + 1 if quick else RUNS):
            break
        if method == "sknngp":
            picks = select_batch(model, pool, BATCHES[method], Contour(level), random_state=seed)
        else:
            picks = least_u(model, X, y, pool, level, BATCHES[method])
        X, pool = np.r_[X, pool[picks]], np.delete(pool, picks, axis=0)
    X_test = simulator.random(TEST_ROWS // shrink, [0, 2])
    wrong = (model.predict(X_test) > level) != (simulator.run(X_test) > level)
    return [{"wrong": int(wrong.sum())}]


def main(argv: list[str] | None = None) -> None:
    options = harness.parser(__doc__)
    options.set_defaults(seeds=list(range(100, 110)))
    args = options.parse_args(argv)
    jobs = [
        {"name": name, "method": method, "seed": seed}
        for seed in args.seeds
        for name in (["FourBranch"] if args.quick else LEVELS)
        for method in BATCHES
    ]
    run = partial(job, quick=args.quick)
    results = harness.run_jobs(run, jobs, harness.folder(args, "boundaries"), args.jobs)
    wrong = results.pivot(index=["name", "seed"], columns="method", values="wrong")[list(BATCHES)]
    table = wrong.groupby("name").agg(partial(harness.mean_and_error, digits=0))
    table.loc["all"] = ""
    for rival in wrong.columns.drop("sknngp"):
        ratios = (wrong.sknngp + 1) / (wrong[rival] + 1)  # One more, so that none is zero.
        each = ratios.groupby("name").agg(partial(harness.geometric_mean, digits=3))
        table[f"over {rival}"] = pd.concat(
            [each, pd.Series({"all": harness.geometric_mean(ratios)})]
        )
    harness.show("Test rows on the wrong side of the limit", table)


if __name__ == "__main__":
    main()
