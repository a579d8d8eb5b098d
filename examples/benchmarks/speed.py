"""Speed and memory, side by side with bmdal_reg (pip install --no-deps bmdal_reg).

Each measurement runs alone, in a fresh process, so that its peak memory is its own. Selection
is 256 picks from 200,000 sgemm rows with 1,000 labels; both libraries get the same 256-128-128
network. Run nothing else meanwhile.
"""

import json
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import harness
import numpy as np
import pandas as pd
import speed_cases
import torch
from threadpoolctl import threadpool_limits

COMPARISONS = [
    ("default against the peer's LCMD", "peer:lcmd", "select:variance_reduction"),
    ("max_variance against its MaxDet", "peer:maxdet", "select:max_variance"),
    ("lcmd against its LCMD", "peer:lcmd", "select:lcmd"),
    ("a round against the peer's", "whole_round:peer", "whole_round:ours"),
    ("default fit against its NNRegressor", "fit:peer:1000", "fit:ours:1000"),
    ("one thread over two, 1,000 labels", "fit:ours:1000:1", "fit:ours:1000"),
    ("one thread over two, 100 labels", "fit:ours:100:1", "fit:ours:100"),
    ("default fit over BoTorch's, sgemm", "fit:ours:100", "fit:botorch:100"),
    ("the same on one thread", "fit:ours:100:1", "fit:botorch:100:1"),
    ("default fit over BoTorch's, Borehole", "fit:ours:Borehole", "fit:botorch:Borehole"),
    ("sampled covariance against a plain loop", "passes:plain", "passes:ours"),
    ("a step through skorch over a bare step", "steps:skorch", "steps:bare"),
    (
        "default: 2,000,000 rows over 200,000",
        "pool:variance_reduction:2000000",
        "pool:variance_reduction:200000",
    ),
    ("max_variance: the same", "pool:max_variance:2000000", "pool:max_variance:200000"),
    ("default: a batch of 2,500 over 256", "batch:variance_reduction", "select:variance_reduction"),
    ("max_variance: the same", "batch:max_variance", "select:max_variance"),
    ("default: 100,000 anchors over 10,000", "anchors:100000", "anchors:10000"),
    ("std of 1,000,000 rows over 100,000", "predict:1000000", "predict:100000"),
]
ONCE = ["greedy_gain", "greedy_picks", "dask:10000000", "dask:10000000:goal"]
ONCE += [f"fit_size:{n_rows}" for n_rows in (100, 1000, 10_000, 500_000)]
ONCE += [f"fit_shape:{n_columns}:1" for n_columns in (4, 40, 400, 4000)]
ONCE += [f"fit_shape:4:{n_targets}" for n_targets in (20, 200, 2000)]
ONCE += ["sparse_pool:20000:20000:fitted", "sparse_pool:3000:100000:first"]


def measure(case: str, data_dir, quick: bool, repeats: int, threads: int, device: str) -> dict:
    """Set a case up, then time its work."""
    torch.set_num_threads(threads)
    threadpool_limits(threads)
    name, *options = case.split(":")
    work = getattr(speed_cases, name)(speed_cases.Bench(data_dir, quick, device), *options)
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        extra = work()
        seconds.append(time.perf_counter() - start)
        if sum(seconds) > 15:
            break
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return {"seconds": seconds, "peak_gib": peak, **(extra if isinstance(extra, dict) else {})}


def main(argv: list[str] | None = None) -> None:
    options = harness.parser(__doc__)
    options.add_argument("--cases", nargs="+", help="by default, all")
    options.add_argument("--repeats", type=int, default=3, help="fewer once a case has taken 15 s")
    options.add_argument("--device", default="cpu", help="for the fit and selection cases")
    args = options.parse_args(argv)
    out, results = harness.folder(args, f"speed-{args.device}"), {}
    cases = args.cases or [*dict.fromkeys(c for _, *pair in COMPARISONS for c in pair), *ONCE]
    for case in ["matmul", *cases]:
        if not (path := out / f"{case.replace(':', '-')}.json").exists():
            repeats = 1 if args.quick or case in ONCE else args.repeats
            job = partial(measure, case, args.data_dir, args.quick, repeats, args.jobs, args.device)
            if args.quick:
                result = job()
            else:
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    result = process.submit(job).result()
            path.write_text(json.dumps(result))
        results[case] = json.loads(path.read_text())

    rate, rows = results["matmul"]["gflops"], {}
    for case, result in results.items():
        seconds = result.pop("seconds")
        rows[case] = {
            "seconds": harness.mean_and_error(pd.Series(seconds), 2),
            "peak GiB": f"{result.pop('peak_gib'):.2f}",
            "share of matmul rate": f"{result.pop('gflop') / np.mean(seconds) / rate:.0%}"
            if "gflop" in result
            else "",
            "notes": ", ".join(f"{key} {value:.4g}" for key, value in result.items()),
        }
        result["mean"] = np.mean(seconds)
    harness.show("Measurements", pd.DataFrame(rows).T)
    ratios = [
        (title, f"{results[a]['mean'] / results[b]['mean']:.2f}")
        for title, a, b in COMPARISONS
        if a in results and b in results
    ]
    harness.show(
        "Ratios of time",
        pd.DataFrame(ratios, columns=["comparison", "ratio"]).set_index("comparison"),
    )


if __name__ == "__main__":
    main()
