"""What the benchmark scripts share: options, resumable jobs, and summaries.

The scripts in examples/paper use it too.
"""

import argparse
import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from joblib import Parallel, delayed, parallel_config
from tqdm import tqdm

# Defaults were tuned on seeds 0 to 2 only.
SEEDS = [100, 101, 102]
QUICK = {"max_steps": 6, "hidden_layer_sizes": (8,)}


def parser(description: str) -> argparse.ArgumentParser:
    """Return a parser with the options that every script takes."""
    options = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    options.add_argument(
        "--data-dir", type=Path, help="the tables; docs/data.md says where to get them"
    )
    options.add_argument(
        "--out", type=Path, default=Path("results"), help="finished jobs are kept here"
    )
    options.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    options.add_argument("--jobs", type=int, default=2, help="processes, of one thread each")
    options.add_argument("--quick", action="store_true", help="a tiny run on synthetic data")
    return options


def folder(args: argparse.Namespace, name: str) -> Path:
    """Return the folder for one benchmark's results; quick runs are kept apart."""
    path = args.out / (f"{name}-quick" if args.quick else name)
    path.mkdir(parents=True, exist_ok=True)
    return path


def run_jobs(
    job: Callable[..., list[dict]], settings: Iterable[dict[str, Any]], out: Path, n_jobs: int
) -> pd.DataFrame:
    """Call ``job(**setting)`` for each setting that has no result yet, and return all rows."""
    settings = list(settings)
    paths = {_path(setting, out): setting for setting in settings}
    todo = [delayed(_run)(job, s, path) for path, s in paths.items() if not path.exists()]
    with parallel_config("loky", inner_max_num_threads=1):
        list(tqdm(Parallel(n_jobs, return_as="generator_unordered")(todo), out.name, len(todo)))
    return pd.DataFrame(s | row for s in settings for row in json.loads(_path(s, out).read_text()))


def _path(setting: dict[str, Any], out: Path) -> Path:
    return out / f"{'-'.join(map(str, setting.values()))}.json"


def _run(job: Callable[..., list[dict]], setting: dict[str, Any], path: Path) -> None:
    torch.set_num_threads(1)
    save(path, json.dumps(job(**setting)).encode())


def save(path: Path, content: bytes) -> None:
    """Write a file whole or not at all."""
    partial = path.with_suffix(f".{os.getpid()}.partial")
    partial.write_bytes(content)
    partial.replace(path)


def curves(results: pd.DataFrame, measure: str) -> dict[str, tuple]:
    """Return each method's label counts and errors, as ``LearningCurveDisplay`` takes them."""
    by_seed = {
        method: runs.pivot(index="seed", columns="n_labels", values=measure)
        for method, runs in results.groupby("method", sort=False)
    }
    return {method: (table.columns, table.to_numpy()) for method, table in by_seed.items()}


def labels_needed(curve: pd.Series) -> str:
    """Return where a curve of log error ratios, by label count, first falls to zero."""
    curve = curve.dropna()
    n_labels, values = curve.index.to_numpy(), curve.to_numpy()
    if not (reached := values <= 0).any():
        return "not reached"
    around = slice(max(reached.argmax() - 1, 0), reached.argmax() + 1)
    return f"{np.interp(0, -values[around], n_labels[around]):.0f}"


def errors(predicted: np.ndarray, y: np.ndarray) -> dict[str, float]:
    """Return the three errors that the benchmarks report."""
    sizes = np.abs(np.ravel(predicted) - y)
    return {
        "rmse": float(np.sqrt(np.mean(sizes**2))),
        "mae": float(sizes.mean()),
        "max_error": float(sizes.max()),
    }


def mean_and_error(values: pd.Series, digits: int = 3) -> str:
    """Return the mean, with its standard error if there are several values."""
    error = f" ± {values.sem():.{digits}f}" if len(values) > 1 else ""
    return f"{values.mean():.{digits}f}{error}"


def geometric_mean(ratios: pd.Series, digits: int = 3) -> str:
    """Return the geometric mean of ratios indexed by seed, with its standard error over seeds."""
    logs = np.log(ratios.dropna()).groupby("seed").mean()
    mean = np.exp(logs.mean())
    if mean < 10.0 ** (1 - digits):
        return f"{mean:.0e}"
    return f"{mean:.{digits}f}" + (f" ± {mean * logs.sem():.{digits}f}" if len(logs) > 1 else "")


def show(title: str, table: pd.DataFrame) -> None:
    """Print a table as Markdown."""
    print(f"\n{title}\n\n{table.to_markdown(disable_numparse=True)}")
