import os
import signal
import subprocess
import sys
import tracemalloc
from functools import partial

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sknngp import ActiveLearner, BatchQuery, Maximize, Minimize, select_batch
from sknngp.selection import RULES
from tests.helpers import small, stacked

ROWS = np.random.default_rng(4).normal(size=(20_000, 3)).round(1)


@pytest.fixture(scope="module")
def cluster():
    workers = []
    options = {"host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=0, **options) as cluster, Client(cluster) as client:
        yield client, workers
        for worker in workers:
            worker.kill()
            worker.wait()


@pytest.fixture
def client(cluster):
    """Has two workers. Dask's own nanny may never replace one that is killed as it starts."""
    client, workers = cluster
    command = [sys.executable, "-m", "distributed.cli.dask_worker", client.scheduler.address]
    command += ["--no-nanny", "--no-dashboard", "--nthreads=1", "--host=127.0.0.1"]
    workers[:] = [worker for worker in workers if worker.poll() is None]
    workers += [subprocess.Popen(command) for _ in range(2 - len(workers))]
    client.wait_for_workers(2, timeout=120)
    return client


def test_a_memory_map_is_never_copied_whole(tmp_path):
    rows = np.lib.format.open_memmap(tmp_path / "pool.npy", "w+", np.float32, (200_000, 200))
    rows[:, :3] = np.random.default_rng(0).normal(size=(200_000, 3))
    model = small(embedding=False).fit(rows[:50], rows[:50, 0])
    pool = np.load(tmp_path / "pool.npy", mmap_mode="r")
    tracemalloc.start()
    select_batch(model, pool, 5, "max_variance")
    model.predict(pool, return_std=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < pool.nbytes / 2


@pytest.mark.long
@pytest.mark.xdist_group("dask")
class TestOnACluster:
    @pytest.mark.parametrize("strategy", [*RULES, Minimize(top=100), Maximize()], ids=repr)
    def test_an_array_gives_the_picks_of_one_machine(self, client, model, strategy):
        picks = select_batch(model, da.from_array(ROWS, (7000, 2)), 30, strategy, random_state=0)
        assert_array_equal(picks, select_batch(model, ROWS, 30, strategy, random_state=0))

    def test_a_filtered_frame_goes_through_a_pipeline(self, client, data):
        table = pd.DataFrame(ROWS, columns=list("abc")).sort_values("a", ignore_index=True)
        fitted = make_pipeline(StandardScaler(), small()).fit(table[::300], table.b[::300])
        spread = dd.from_pandas(table, npartitions=4)
        picks = select_batch(fitted, spread[spread.a > 0.1], 20, "max_variance")
        assert_array_equal(picks, select_batch(fitted, table[table.a > 0.1], 20, "max_variance"))

    @pytest.mark.parametrize("strategy", [*RULES, Minimize(top=100), Maximize()], ids=repr)
    def test_killing_a_worker_changes_no_pick(self, client, model, tmp_path, strategy):
        def read(block, block_id=None):
            # Rules that read a block again lose a worker then, when it holds the pool's scores.
            with open(tmp_path / f"reads{block_id[0]}", "a") as reads:
                reads.write("x")
                count = reads.tell()
            if block_id[0] == 1 and count == (1 if strategy in ("random", "mcdue") else 2):
                (tmp_path / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return block

        pool = da.from_array(ROWS, (4000, 3)).map_blocks(read, meta=ROWS[:0])
        picks = select_batch(model, pool, 100, strategy, random_state=0)
        assert (tmp_path / "killed").exists()
        assert_array_equal(picks, select_batch(model, ROWS, 100, strategy, random_state=0))


@pytest.mark.parametrize("strategy", ["variance_reduction", "lcmd"])
def test_a_wide_sparse_pool_is_made_dense_a_chunk_at_a_time(strategy):
    pool = sparse.random_array((4000, 4000), density=0.002, format="csr", random_state=0)
    model = small(embedding=False, max_steps=2).fit(pool[:20], np.arange(20.0))
    expected = select_batch(model, pool, 5, strategy, random_state=0)
    tracemalloc.start()
    with config_context(working_memory=16):
        picks = select_batch(model, pool, 5, strategy, random_state=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 24 * 2**20
    assert_array_equal(picks, expected)


@pytest.mark.parametrize("stage", ["first ask", "stack"])
def test_very_wide_rows_are_made_dense_a_few_at_a_time(stage):
    pool = sparse.random_array((1100, 40_000), density=0.001, format="csr", random_state=0)
    pool = sparse.hstack([np.linspace(0, 50, 1100)[:, None], pool], format="csr")
    quick = stacked(hidden_layer_sizes=(2,), max_steps=2)
    if stage == "stack":
        work = partial(select_batch, quick.fit(pool[::100], np.arange(11.0)), pool, 3)
    else:
        work = ActiveLearner(BatchQuery(quick, 3), pool).ask
    tracemalloc.start()
    with config_context(working_memory=64):
        assert len(set(work())) == 3
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * np.prod(pool.shape)
