import itertools
import os
import time
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from joblib import parallel_config

from sknngp import Space
from sknngp.loop import OracleWarning
from tests.helpers import small
from tests.loop.helpers import POOL, campaign, processes, run, stored

pytestmark = pytest.mark.filterwarnings("ignore::sknngp.loop.OracleWarning")


class Unpicklable(Exception):
    def __init__(self, a, b):
        super().__init__(f"{a}{b}")


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_a_bad_row_costs_that_row_only(pool, n_jobs):
    pool = np.column_stack([np.arange(10), pool[:10]])

    def oracle(row):
        if row[0] == 3:
            raise Unpicklable("mesh ", "broke")
        return {5: np.nan, 7: None}.get(row[0], row[1])

    with pytest.warns(OracleWarning, match=r"\[3, 5, 7\]"):
        learner = run(campaign(pool, 10), oracle, n_jobs=n_jobs)
    assert sorted(learner.labels()[0]) == [0, 1, 2, 4, 6, 8, 9]
    assert "mesh broke" in learner.failed_[3]


def test_a_nan_fails_the_row_and_the_reason_keeps_the_other_values():
    answers = iter([{"u": 0.1234567890123456, "v": np.nan}, {"u": 1, "v": None}, {"v": 3}])
    learner = run(stored(batch_size=3), lambda row: next(answers), 1)
    (reason,) = learner.failed_.values()
    assert "{'u': 0.1234567890123456, 'v': nan}" in reason
    np.testing.assert_array_equal(learner.labels()[1], [[1, np.nan], [np.nan, 3]])


@pytest.mark.parametrize("batch_size", [1, 2, 7])
def test_when_a_whole_batch_fails_and_another_row_succeeds_the_run_goes_on(batch_size):
    calls = itertools.count()
    learner = stored(batch_size=batch_size)
    run(learner, lambda row: np.nan if next(calls) < batch_size else 1.0, max_labels=10)
    assert (len(learner.labels()[0]), len(learner.failed_)) == (10, batch_size)
    assert len(learner.pending_) == 0


@pytest.mark.parametrize("workers", ["here", "joblib", "executor"])
@pytest.mark.parametrize("n_good", [0, 22, 40])
def test_an_outage_stops_the_run_and_costs_no_row(n_good, workers):
    calls, learner = itertools.count(), stored()

    def oracle(row):
        if next(calls) >= n_good:
            raise ConnectionError("no licence")
        return row[0]

    options = {"joblib": {"n_jobs": 2}, "executor": {"executor": ThreadPoolExecutor(4)}}
    with parallel_config("threading"), pytest.raises(ConnectionError, match="no licence"):
        run(learner, oracle, **options.get(workers, {}))
    assert (len(learner.labels()[0]), learner.failed_) == (n_good, {})
    assert 20 < len(pending := learner.pending_) <= 65
    assert set(run(learner, np.sum, 1).labels()[0][n_good:]) == set(pending)


@pytest.mark.parametrize("in_space", [True, False])
def test_picks_keep_out_of_a_region_that_crashes_and_still_reach_its_edge(in_space):
    space = Space(dict.fromkeys("abc", (0, 1)))
    tried = []

    def oracle(row):
        tried.append(row["a"])
        return np.nan if row["a"] > 0.75 else np.sin(3 * row["a"]) + 2 * row["b"] * row["c"]

    pool = space if in_space else space.sample(2000, random_state=0)
    run(campaign(pool, 20, small(max_steps=30)), oracle, 6)
    late = np.array(tried[60:])
    assert np.mean(late > 0.75) < 0.12
    assert np.mean((late > 0.65) & (late <= 0.75)) > 0.05


def test_failures_that_follow_no_pattern_close_no_region():
    rng, pool = np.random.default_rng(0), np.linspace(0, 1, 2000)[:, None]
    learner = stored(None, pool, 200)
    failed = rng.random(100) < 0.3
    learner.mark_failed((tried := rng.permutation(2000)[:100])[failed])
    learner.tell(tried[~failed], pool[tried[~failed], 0])
    to_nearest = np.abs(learner.ask()[:, None] - tried).argmin(axis=1)
    assert failed[to_nearest].mean() > 0.2


def test_a_run_to_the_end_of_the_pool_does_not_take_the_known_region_for_an_outage():
    pool = np.random.default_rng(0).random((120, 2))
    learner = run(stored(None, pool, 10), lambda row: np.nan if row[0] > 0.7 else row[1])
    assert sorted(learner.failed_) == np.flatnonzero(pool[:, 0] > 0.7).tolist()


def test_the_last_rows_of_a_pool_may_fail_without_blocking_it():
    (learner := stored(None, POOL[:4], 2)).tell([0, 1], [1, 2])
    assert list(run(learner, lambda row: np.nan).failed_) == [2, 3]


def deadly(row):
    return os._exit(1) if row[0] == 6 else row[1]


def check_only_the_deadly_row_failed(learner):
    assert list(learner.failed_) == [3]
    assert sorted(learner.labels()[0]) == [0, 1, 2, 4, 5, 6, 7]


def test_a_row_that_kills_a_joblib_worker_fails_and_the_run_goes_on():
    check_only_the_deadly_row_failed(run(stored(None, POOL[:8], 8), deadly, n_jobs=2))


def test_a_row_that_breaks_an_executor_fails_by_the_second_executor():
    learner = stored(None, POOL[:8], 8)
    for _ in range(3):
        with ProcessPoolExecutor(2, processes) as executor, suppress(BrokenExecutor):
            # Start both workers. Python 3.11 waits for ever for one that starts as its pool breaks.
            list(executor.map(time.sleep, [0.2, 0.2]))
            run(learner, deadly, executor=executor)
    check_only_the_deadly_row_failed(learner)


def run_deadly(path):
    run(stored(path, POOL[:8], 8), deadly)


def test_a_row_that_kills_the_run_itself_fails_after_three_restarts(tmp_path):
    codes = []
    for _ in range(4):
        (worker := processes.Process(target=run_deadly, args=(tmp_path / "run.sqlite",))).start()
        worker.join()
        codes.append(worker.exitcode)
    assert codes == [1, 1, 1, 0]
    check_only_the_deadly_row_failed(stored(tmp_path / "run.sqlite", POOL[:8]))
    assert [path.name for path in tmp_path.iterdir()] == ["run.sqlite"]
