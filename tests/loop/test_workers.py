import itertools
import os
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from distributed import Client
from joblib import parallel_config
from joblib.externals import loky
from numpy.testing import assert_array_equal

from sknngp import Space
from tests.loop.helpers import POOL, campaign, processes, run, stored

pytestmark = pytest.mark.usefixtures("short_search")

LOCAL = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp://"}


def wait_until(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.01)
    raise TimeoutError


def second_value(row):
    return row[1]


def check_labels(learner, n_labels):
    positions, y = learner.labels()
    assert (len(set(positions)), len(positions), len(learner.pending_)) == (n_labels, n_labels, 0)
    assert_array_equal(y, POOL[positions, 1])


@pytest.mark.parametrize(
    "executor", [lambda: ProcessPoolExecutor(2, processes), lambda: loky.ProcessPoolExecutor(1)]
)
def test_real_processes_serve(executor):
    with executor() as workers:
        check_labels(run(stored(batch_size=4), second_value, max_labels=11, executor=workers), 11)


def test_a_dask_cluster_serves_as_a_client_as_an_executor_and_through_joblib(pool):
    with Client(processes=False, n_workers=2, **LOCAL) as client:
        for executor in (client, client.get_executor()):
            check_labels(run(stored(batch_size=4), second_value, 3, executor=executor), 12)
        with parallel_config(backend="dask"):
            assert len(run(campaign(pool), np.sum, 2).labels()[0]) == 10


@pytest.mark.parametrize("batch_size", [3, 8, 20])
def test_every_worker_gets_a_row_and_a_call_that_hangs_holds_up_only_itself(batch_size):
    learner, calls = stored(batch_size=batch_size), itertools.count()
    all_busy = threading.Barrier(8, timeout=60)

    def oracle(row):
        if (number := next(calls)) < 8:
            all_busy.wait()
        if number == 0:
            wait_until(lambda: len(learner.labels()[0]) == 49)
        return row[1]

    with ThreadPoolExecutor(8) as executor:
        check_labels(run(learner, oracle, max_labels=50, executor=executor), 50)
    assert next(calls) == 50


def test_picks_allow_for_the_rows_in_flight():
    learner, all_busy = campaign(Space({"a": (0, 1)}), 1), threading.Barrier(4, timeout=60)
    learner.tell(learner.ask(2), [0, 1])
    with ThreadPoolExecutor(4) as executor:
        run(learner, lambda row: all_busy.wait(), 4, executor=executor)
    assert np.diff(np.sort(learner.X_pool.a[2:])).min() > 0.03


def test_a_tell_during_a_run_costs_no_call_and_no_answer():
    learner, calls = stored(batch_size=3), []
    first, second, third = np.sort(learner.ask())

    def oracle(row):
        if not calls:
            learner.tell([first, second], [-1, -2])
        calls.append(row[0] / 2)
        return row[1]

    run(learner, oracle, 1)
    assert calls == [first, third]
    assert_array_equal(learner.labels()[1], [-1, -2, POOL[first, 1], POOL[third, 1]])


def run_and_log(path, log, start):
    def oracle(row):
        with open(log, "a") as file:
            print(int(row[0] // 2), file=file)
        return row[1]

    start.wait()
    run(stored(path, batch_size=5), oracle, max_labels=60)


def test_runs_that_share_a_store_run_no_row_twice_and_keep_to_the_budget(tmp_path):
    args = (path := tmp_path / "run.sqlite"), tmp_path / "log", processes.Barrier(3)
    workers = [processes.Process(target=run_and_log, args=args) for _ in range(3)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0, 0, 0]
    assert len(args[1].read_text().split()) == 60
    check_labels(stored(path), 60)


def hang(path):
    run(stored(path, POOL[:10], 4), lambda row: time.sleep(600))


def test_a_live_run_keeps_its_rows_and_a_dead_ones_are_taken_over(tmp_path):
    learner = stored(path := tmp_path / "run.sqlite", POOL[:10])
    (worker := processes.Process(target=hang, args=(path,))).start()
    try:
        wait_until(lambda: len(learner.pending_))
        theirs = learner.pending_
        assert_array_equal(run(learner, second_value).pending_, theirs)
    finally:
        worker.kill()
        worker.join()
    check_labels(run(learner, second_value), 10)


def interrupt(path, workers):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs ignore it.
    calls, finished = itertools.count(1), []

    def oracle(row):
        if next(calls) == 35:
            os.kill(os.getpid(), signal.SIGINT)
        finished.append(row[0] / 2)
        return row[1]

    options = {"joblib": {"n_jobs": 4}, "executor": {"executor": ThreadPoolExecutor(4)}}
    with parallel_config("threading"), pytest.raises(KeyboardInterrupt):
        run(stored(path, batch_size=100), oracle, **options.get(workers, {}))
    return finished


@pytest.mark.parametrize("workers", ["here", "joblib", "executor"])
def test_ctrl_c_loses_no_finished_answer(tmp_path, workers):
    with ProcessPoolExecutor(1, processes) as child:
        finished = child.submit(interrupt, path := tmp_path / "run.sqlite", workers).result()
    assert len(finished) >= 34
    assert set(finished) == set(stored(path).labels()[0])
    check_labels(run(stored(path), second_value, max_labels=100), 100)
