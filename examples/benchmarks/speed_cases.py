"""The cases of speed.py. Each does its set-up and returns the work to time."""

import time
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
import rivals
import simulators
import tables
import torch
from scipy import sparse
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits
from torch import nn

from sknngp import ActiveLearner, BatchQuery, NNGPRegressor, select_batch
from sknngp.selection import Minimize

SIZES = (256, 128, 128)


@dataclass
class Bench:
    """The data and the network, at full size or quick."""

    data_dir: Path | None
    quick: bool
    device: str

    def size(self, full: int | str) -> int:
        return max(8, int(full) // 2000) if self.quick else int(full)

    @cached_property
    def table(self) -> tuple[np.ndarray, np.ndarray]:
        name = tables.SYNTHETIC if self.quick else "sgemm"
        data = tables.split(name, self.data_dir, seed=100, max_pool=201_280)
        return scale(data.X_pool).astype(np.float32), scale(data.y_pool).astype(np.float32)

    @property
    def pool(self) -> np.ndarray:
        return self.table[0][-self.size(200_000) :]

    def labelled(self, n_rows: int = 1000) -> tuple[np.ndarray, np.ndarray]:
        return tuple(part[: self.size(n_rows)] for part in self.table)

    def model(self, X: np.ndarray, y: np.ndarray, **params) -> NNGPRegressor:
        """Train the plain network, and wrap it as it is."""
        steps = {"max_steps": 5} if self.quick else {}
        plain = NNGPRegressor(
            hidden_layer_sizes=SIZES, embedding=False, dropout=0.05, random_state=0, **steps
        )
        wrapper = NNGPRegressor(
            plain.fit(X, y).module_, prefit=True, calibrate=False, heteroscedastic=False
        )
        return wrapper.set_params(device=self.device, random_state=0, **params).fit(X, y)

    def warm_up(self) -> None:
        """Torch imports much on an optimiser's first use, and a GPU takes seconds to start."""
        NNGPRegressor(max_steps=2, device=self.device).fit(X := normal_rows(8), X[:, 0])

    def synthetic_model(self) -> NNGPRegressor:
        X = normal_rows(self.size(1000))
        return self.model(X, np.sin(X).sum(axis=1) / 2)


def normal_rows(n_rows: int) -> np.ndarray:
    return np.random.default_rng(n_rows).standard_normal((n_rows, 10))


def simulated(name: str, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    simulator = simulators.load(name)
    return (X := simulator.random(n_rows, 100)), simulator.run(X)


def forward_flop(n_columns: int) -> int:
    return 2 * sum(a * b for a, b in pairwise([n_columns, *SIZES, 1]))


def matmul(bench: Bench):
    a, b = torch.randn(bench.size(4096), 512), torch.randn(512, 512)

    def rate(left, right) -> float:
        start = time.perf_counter()
        for _ in range(30):
            left @ right
        return 30 * 2 * len(a) * 512**2 / (time.perf_counter() - start) / 1e9

    return lambda: {
        "gflops": max(rate(a, b), rate(a, b)),
        "numpy_gflops": rate(a.numpy(), b.numpy()),
    }


def select(bench: Bench, strategy: str, batch_size: int = 256):
    model, pool, width = bench.model(*bench.labelled()), bench.pool, sum(SIZES)
    # The products that one look at the pool needs: forward, backward, and with a matrix that is
    # square, triangular, or the centres.
    product = {"variance_reduction": 2 * width, "max_variance": width, "lcmd": 2 * 1256}[strategy]
    gflop = len(pool) * (2 * forward_flop(pool.shape[1]) + product * width) / 1e9

    def work():
        select_batch(model, pool, bench.size(batch_size), strategy, random_state=0)
        return {"gflop": gflop} if batch_size == 256 else None

    return work


def batch(bench: Bench, strategy: str):
    return select(bench, strategy, 2500)


def peer(bench: Bench, method: str):
    import peer as bmdal

    X, y = bench.labelled()
    network = bench.model(X, y).module_.requires_grad_(True).to(bench.device)
    rows = [torch.tensor(part, device=bench.device) for part in (X, bench.pool)]
    return lambda: bmdal.select(network, *rows, bench.size(256), method)


def pool(bench: Bench, strategy: str, n_rows: str):
    model, rows = bench.synthetic_model(), normal_rows(bench.size(n_rows))
    return lambda: select_batch(model, rows, bench.size(256), strategy, random_state=0)


def anchors(bench: Bench, n_rows: str):
    model = bench.synthetic_model()
    rows, known = normal_rows(bench.size(200_000)), normal_rows(bench.size(n_rows))
    return lambda: select_batch(model, rows, bench.size(256), anchors=known, random_state=0)


def predict(bench: Bench, n_rows: str):
    X = normal_rows(bench.size(1000))
    y = (
        np.sin(X).sum(axis=1)
        + X[:, 0] * X[:, 1]
        + 0.3 * np.random.default_rng(0).normal(size=len(X))
    )
    model, rows = NNGPRegressor(random_state=0).fit(X, y), normal_rows(bench.size(n_rows))
    return lambda: model.predict(rows, return_std=True)


def fit(bench: Bench, who: str, labels: str, threads: str = ""):
    """`labels` is a number of sgemm rows, or the name of a simulator to run 100 times."""
    import peer as bmdal

    if threads:
        torch.set_num_threads(int(threads))
        threadpool_limits(int(threads))
    X, y = bench.labelled(int(labels)) if labels.isdigit() else simulated(labels, bench.size(100))
    rows = X.astype(float), y.astype(float)
    work = {
        "ours": lambda: NNGPRegressor(random_state=0, device=bench.device).fit(X, y),
        "peer": lambda: bmdal.fit(X, y, 0, bench.device),
        "botorch": lambda: rivals.BoTorch(*rows, 0),
    }[who]
    # BoTorch imports much on a model's first use.
    work() if who == "botorch" else bench.warm_up()
    return work


def whole_round(bench: Bench, who: str):
    """Each library fits its own default model to 1,000 labels, then picks 256 rows."""
    import peer as bmdal

    (X, y), pool, size = bench.labelled(), bench.pool, bench.size(256)
    bench.warm_up()

    def ours():
        model = NNGPRegressor(random_state=0, device=bench.device).fit(X, y)
        select_batch(model, pool, size, random_state=0)

    def theirs():
        bmdal.select_with_own_network(bmdal.fit(X, y, 0, bench.device), X, pool, size)

    return ours if who == "ours" else theirs


def fit_size(bench: Bench, n_rows: str):
    X = np.random.default_rng(0).standard_normal((bench.size(n_rows), 20))
    bench.warm_up()
    return lambda: NNGPRegressor(random_state=0, device=bench.device).fit(X, np.sin(X).sum(axis=1))


def fit_shape(bench: Bench, n_columns: str, n_targets: str):
    """100 rows. Several targets are points along a curve."""
    X = np.random.default_rng(0).random((bench.size(100), int(n_columns)))
    y = np.sin(3 * X[:, :1] + (2 + 4 * X[:, 1:2]) * np.linspace(1, 2, int(n_targets))) * X[:, 2:3]
    bench.warm_up()
    return lambda: NNGPRegressor(random_state=0, device=bench.device).fit(X, y)


def sparse_pool(bench: Bench, n_rows: str, n_columns: str, stage: str):
    """Ten picks from a pool with 20 values a row: by a model of 50 labels, or as a first ask."""
    shape = bench.size(n_rows), bench.size(n_columns)
    rng = np.random.default_rng(0)  # With a plain seed, SciPy would shuffle every entry.
    pool = sparse.random_array(shape, density=min(20 / shape[1], 0.5), random_state=rng).tocsr()
    if stage == "first":
        return ActiveLearner(BatchQuery(batch_size=10, random_state=0), pool).ask
    X = pool[: bench.size(50)]
    model = NNGPRegressor(random_state=0, max_steps=20).fit(X, X @ np.sin(np.arange(shape[1])))
    return lambda: select_batch(model, pool, min(10, shape[0]), random_state=0)


def steps(bench: Bench, loop: str):
    """The same network, optimiser and batches. Our time also holds the rest of ``fit``."""
    (X, y), n_steps = bench.labelled(1280), bench.size(3000)
    module = bench.model(X, y).module_.requires_grad_(True).train()
    if loop == "skorch":
        model = NNGPRegressor(
            module, max_steps=n_steps, batch_size=128, calibrate=False, heteroscedastic=False
        )
        return lambda: model.fit(X, y)
    x, target = torch.tensor(X), torch.tensor(y)[:, None]

    def work():
        optimiser = torch.optim.AdamW(module.parameters(), 0.003, betas=(0.9, 0.95), fused=True)
        for _ in range(max(1, n_steps // 10)):
            for rows in torch.randperm(len(x)).split(128):
                optimiser.zero_grad()
                nn.functional.mse_loss(module(x[rows]), target[rows]).backward()
                optimiser.step()

    return work


def passes(bench: Bench, who: str):
    """The variance over 64 passes at 20,000 rows."""
    model = bench.model(*bench.labelled(), covariance="sampled", n_passes=64)
    rows = bench.pool[: bench.size(20_000)]
    work_done = {"gflop": 64 * len(rows) * forward_flop(rows.shape[1]) / 1e9}

    def ours():
        select_batch(model, rows, 1, "mcdue")
        return work_done

    def plain():
        layers = [nn.Dropout(0.05) if isinstance(m, nn.Dropout) else m for m in model.module_]
        network, x = nn.Sequential(*layers), torch.tensor(rows)
        torch.cat([network(x) for _ in range(64)], dim=1).var(dim=1)
        return work_done

    return ours if who == "ours" else plain


def _whitened(model: NNGPRegressor, X: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return ψ with posterior covariance ψ·ψ', in units of λ."""
    known = model.kernel_features(X)
    lower = np.linalg.cholesky(known.T @ known + model.jitter_ * np.eye(known.shape[1]))
    return model.kernel_features(rows) @ np.linalg.inv(lower).T


def greedy_gain(bench: Bench):
    """The default batch against the plain greedy loop, both judged on the whole pool."""
    (X, y), size = bench.labelled(), bench.size(256)
    model = bench.model(X, y)
    psi = _whitened(model, X, bench.pool)
    variance, eye = (psi**2).sum(axis=1), np.eye(psi.shape[1])
    weighted = psi.T @ (psi / (variance + 1)[:, None])

    def gain(picks) -> float:
        return np.trace((eye - np.linalg.inv(eye + psi[picks].T @ psi[picks])) @ weighted)

    def work():
        cov, left, picks = eye.copy(), variance.copy(), []
        reduction = np.einsum("ij,ij->i", psi @ weighted, psi)
        for _ in range(size):
            picks.append(best := np.argmax(reduction / (left + 1)))
            u = cov @ psi[best] / np.sqrt(left[best] + 1)
            c, e = np.stack([u, cov @ weighted @ u]) @ psi.T
            reduction += c * (c * (u @ weighted @ u) - 2 * e)
            reduction[best], left, cov = -np.inf, left - c**2, cov - np.outer(u, u)
        shares = [
            gain(select_batch(model, bench.pool, size, random_state=s)) / gain(picks)
            for s in range(3)
        ]
        return {"lowest_share": min(shares), "mean_share": np.mean(shares)}

    return work


def greedy_picks(bench: Bench):
    """max_variance against the plain greedy loop in float64."""
    (X, y), size = bench.labelled(), bench.size(256)
    model = bench.model(X, y)
    psi = _whitened(model, X, bench.pool)

    def work():
        cov, left, picks = np.eye(psi.shape[1]), (psi**2).sum(axis=1), []
        for _ in range(size):
            picks.append(best := left.argmax())
            u = cov @ psi[best] / np.sqrt(left[best] + 1)
            left, cov = left - (psi @ u) ** 2, cov - np.outer(u, u)
            left[best] = -np.inf
        return {
            "same_picks": int(
                np.sum(select_batch(model, bench.pool, size, "max_variance") == picks)
            )
        }

    return work


def dask(bench: Bench, n_rows: str, goal: str = ""):
    """The default rule, or with `goal` a screen for the 10,000 lowest values."""
    import resource

    import dask.array as da
    from distributed import Client

    model, n_rows = bench.synthetic_model(), bench.size(n_rows)
    rows = da.random.default_rng(0).standard_normal((n_rows, 10), chunks=(bench.size(250_000), 10))
    client = Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    select_batch(model, rows[: bench.size(500_000)], 1, "random")  # The workers import torch.

    def work():
        with client:
            strategy = Minimize(top=bench.size(10_000)) if goal else None
            select_batch(model, rows, bench.size(256), strategy, random_state=0)
            peaks = client.run(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20)
        return {"worker_peak_gib": max(peaks.values())}

    return work
