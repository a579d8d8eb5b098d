"""Campaigns with an oracle that crashes, and with many workers.

crashes: 8 batches of 12 from the unit cube, a quarter of which crashes the simulator.
workers: how busy 8 workers are when run times are lognormal. Run it on an idle machine.
"""

import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import harness
import numpy as np
import pandas as pd
from joblib import parallel_config
from sklearn.base import BaseEstimator

from sknngp import ActiveLearner, BatchQuery, NNGPRegressor, Space
from sknngp.loop import OracleWarning

# The number of columns, and how far inside the crashing region a row lies.
REGIONS = {
    "a corner, 2 columns": (2, lambda X: np.minimum(X[..., 0], X[..., 1]) - 0.5),
    "a slab, 4 columns": (4, lambda X: X[..., 0] - 0.75),
    "beyond a slanted plane, 5 columns": (5, lambda X: (X[..., :3].sum(-1) - 1.853) / 3**0.5),
}
EDGE = 0.1
N_WORKERS, MEDIAN_SECONDS = 8, 0.5


def learner_on(model, n_columns: int, batch_size: int, seed: int) -> ActiveLearner:
    space = Space({f"x{column}": (0, 1) for column in range(n_columns)})
    return ActiveLearner(BatchQuery(model, batch_size, random_state=seed), space)


def response(x: np.ndarray) -> float:
    return np.sin(3 * x[0]) + 2 * x[1] * x[-1] + np.cos(4 * x[1:].mean())


def crash_job(region: str, seed: int, *, quick: bool) -> list[dict]:
    n_columns, depth = REGIONS[region]

    def oracle(row: pd.Series) -> float:
        return np.nan if depth(x := row.to_numpy()) > 0 else response(x)

    learner = learner_on(NNGPRegressor(**(harness.QUICK if quick else {})), n_columns, 12, seed)
    with warnings.catch_warnings(action="ignore", category=OracleWarning):
        learner.run(oracle, 1 if quick else 8, verbose=False)
    late = depth(learner.X_pool.to_numpy()[len(learner.X_pool) // 2 :])
    anywhere = depth(np.random.default_rng(0).random((100_000, n_columns)))
    return [
        {
            "late picks that crash, %": 100 * np.mean(late > 0),
            "late picks at the edge, %": 100 * np.mean((late > -EDGE) & (late <= 0)),
            "the edge's share of the good region, %": 100
            * np.mean(anywhere[anywhere <= 0] > -EDGE),
        }
    ]


class Instant(BaseEstimator):
    """A model that takes no time to fit, so that only the scheduling is measured."""

    def fit(self, X, y):
        self.mean_ = np.mean(y)
        return self

    def kernel_features(self, X):
        return np.asarray(X)

    def predict(self, X):
        return np.full(len(X), self.mean_)


def worker_job(how: str, seed: int, *, quick: bool) -> list[dict]:
    """Busy is the time in calls over all the workers' time, up to the last call's start."""
    rng, calls = np.random.default_rng(seed), []

    def oracle(row: pd.Series) -> float:
        start = time.perf_counter()
        time.sleep(0.001 if quick else MEDIAN_SECONDS * rng.lognormal())
        calls.append((start, time.perf_counter()))
        return response(row.to_numpy())

    learner = learner_on(Instant(), 3, N_WORKERS, seed)
    with ThreadPoolExecutor(N_WORKERS) as executor, parallel_config("threading"):
        options = {"executor": executor} if how == "executor" else {"n_jobs": N_WORKERS}
        learner.run(oracle, 2 if quick else 12, verbose=False, **options)
    starts, ends = np.transpose(calls)
    busy = np.sum(np.minimum(ends, starts.max()) - starts)
    return [{"busy, %": 100 * busy / (N_WORKERS * np.ptp(starts))}]


def main(argv: list[str] | None = None) -> None:
    options = harness.parser(__doc__)
    options.add_argument("part", choices=["crashes", "workers"])
    args = options.parse_args(argv)
    job, key, values = {
        "crashes": (crash_job, "region", REGIONS),
        "workers": (worker_job, "how", ["executor", "n_jobs"]),
    }[args.part]
    jobs = [{key: value, "seed": seed} for value in values for seed in args.seeds]
    out = harness.folder(args, args.part)
    results = harness.run_jobs(partial(job, quick=args.quick), jobs, out, args.jobs)
    means = results.drop(columns="seed").groupby(key, sort=False)
    harness.show(args.part.capitalize(), means.agg(partial(harness.mean_and_error, digits=0)))


if __name__ == "__main__":
    main()
