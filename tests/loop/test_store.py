import multiprocessing
import os
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from sknngp import ActiveLearner, BatchQuery
from sknngp.loop import StoreError
from sknngp.loop.fingerprint import fingerprint
from tests.helpers import Identity, small

POOL = np.arange(6000.0).reshape(-1, 2)
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(["sknngp"])


class Constant(Identity):
    def predict(self, X):
        return np.zeros(len(X))


def campaign(path, pool=POOL):
    return ActiveLearner(BatchQuery(Constant(), 20, "random", random_state=0), pool, path)


@pytest.fixture
def path(tmp_path):
    learner = campaign(path := tmp_path / "odd name?#%.sqlite")
    learner.tell([4, 2], [0.1, 1e-300])
    learner.mark_failed(7, "'); DROP TABLE labels; --")
    learner.ask()
    return path


def test_opening_the_same_path_resumes(path):
    learner = campaign(path)
    assert_array_equal(learner.labels(), [[4, 2], [0.1, 1e-300]])
    assert learner.failed_ == {7: "'); DROP TABLE labels; --"}
    assert [record["n_labels"] for record in learner.history_] == [2]
    assert len(pending := learner.pending_) == 20
    assert not set(learner.ask()) & {2, 4, 7, *pending}


def test_a_resumed_campaign_picks_what_an_unbroken_one_would(tmp_path, pool):
    def learner(name):
        return ActiveLearner(BatchQuery(small(), 6, random_state=0), pool, tmp_path / name)

    learner("broken").run(np.sum, 1, verbose=False).ask()
    resumed, whole = (
        learner(n).run(np.sum, max_labels=18, verbose=False) for n in ("broken", "whole")
    )
    assert set(resumed.labels()[0]) == set(whole.labels()[0])


@pytest.mark.parametrize(
    ("positions", "y", "message"),
    [
        ([9, 4], [1, 2], "already has the label"),
        ([9, 9], [1, 1], "twice"),
        ([9, 3000], [1, 2], "Unknown positions"),
        ([9, -1], [1, 2], "Unknown positions"),
        ([9, 1.5], [1, 2], "whole numbers"),
        ([True, False], [1, 2], "whole numbers"),
        ([9, 10], [1, np.nan], "NaN"),
        ([9, 10], pd.Series([1, 2], index=[10, 9]), "in another"),
        ([9], np.array([1], "m8[s]"), "durations"),
        ([9, 10], [1], "1 labels for 2 rows"),
        ([9], [[1, 2]], "has 1 values"),
    ],
)
def test_a_bad_tell_changes_nothing(path, positions, y, message):
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        campaign(path).tell(positions, y)
    assert path.read_bytes() == before


def edit(statement):
    def damage(path):
        with closing(sqlite3.connect(path)) as db, db:
            db.execute(statement)

    return damage


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (edit("PRAGMA user_version = 2"), "newer"),
        (edit("PRAGMA application_id = 0"), "not a label store"),
        (edit("DROP TABLE labels"), "damaged"),
        (edit("DELETE FROM labels WHERE arrival = 1"), "missing or altered"),
        (lambda p: p.write_bytes(p.read_bytes().replace(b"[0.1]", b"[0.7]")), "altered"),
        (lambda p: p.write_bytes(p.read_bytes()[:9000]), "damaged"),
        (lambda p: p.write_text("position,label\n" * 50), "damaged"),
        (lambda p: p.write_text("x"), "damaged"),
    ],
)
def test_a_bad_file_is_refused_and_left_alone(path, damage, message):
    damage(path)
    before = path.read_bytes()
    with pytest.raises(StoreError, match=message):
        campaign(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("other", [POOL[::-1], POOL[1:], POOL.reshape(-1, 3), POOL + (POOL == 999)])
def test_a_different_pool_is_refused(path, other):
    with pytest.raises(StoreError, match="different pool"):
        campaign(path, other)


def test_the_fingerprint_sees_values_and_not_containers():
    forms = [np.float32, np.int64, np.ndarray.tolist, sparse.csr_array, pd.DataFrame, pl.DataFrame]
    assert {fingerprint(form(POOL)) for form in forms} == {fingerprint(POOL)}
    mixed = {"x": [1.5, None], "kind": ["a", None]}
    tables = pd.DataFrame(mixed), pd.DataFrame(mixed).convert_dtypes(), pl.DataFrame(mixed)
    assert len({fingerprint(table) for table in tables}) == 1
    assert fingerprint(tables[0].assign(kind=["b", None])) != fingerprint(tables[0])


def test_a_version_1_store_opens_whole(tmp_path):
    path = shutil.copy(Path(__file__).with_name("store_v1.sqlite"), tmp_path)
    pool = pd.DataFrame({"x": np.arange(12) / 4, "kind": ["a", "é", None] * 4})
    learner = ActiveLearner(BatchQuery(), pool, path)
    positions, y = learner.labels()
    assert positions.tolist() == [5, 0, 11]
    assert y.tolist() == [[-40.123456789012344, 1.0], [0.1, 2.0], [1e-300, 3.0]]
    assert learner.pending_.tolist() == [2, 3]
    assert learner.failed_ == {7: "no convergence"}
    assert learner.history_ == [{"round": 0, "n_labels": 3, "pool_variance": 0.5}]
    learner.tell(2, [4, 5])
    assert len(learner.labels()[0]) == 4


def run_and_log(path, log):
    """Each call of the oracle first writes down its row, so all but the last were stored."""
    descriptor = os.open(log, os.O_WRONLY | os.O_CREAT)

    def oracle(row):
        os.write(descriptor, b"%d\n" % (row[0] // 2))
        return row[1]

    campaign(path).run(oracle, verbose=False)


def test_kill_9_at_random_moments_loses_no_label(tmp_path):
    path, finished = tmp_path / "run.sqlite", set()
    for attempt, delay in enumerate(np.random.default_rng(0).uniform(0, 0.1, 8)):
        log = tmp_path / f"log{attempt}"
        (worker := processes.Process(target=run_and_log, args=(path, log))).start()
        while worker.is_alive() and not (log.exists() and log.stat().st_size > 20):
            time.sleep(0.002)
        time.sleep(delay)
        worker.kill()
        worker.join()
        assert worker.exitcode == -9
        finished |= set(map(int, log.read_text().split()[:-1]))
        positions, y = campaign(path).labels()
        assert finished <= set(positions)
        assert_array_equal(y, POOL[positions, 1])


def ask_and_tell(path, start):
    start.wait()
    learner = campaign(path)
    for _ in range(4):
        for position in learner.ask():
            learner.tell(position, position)


def test_two_processes_at_once_lose_nothing_and_share_no_row(tmp_path):
    args = (tmp_path / "run.sqlite", processes.Barrier(2))
    workers = [processes.Process(target=ask_and_tell, args=args) for _ in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0, 0]
    positions, y = campaign(args[0]).labels()
    assert len(positions) == 160
    assert_array_equal(positions, y)


def test_named_targets_are_matched_by_name(tmp_path):
    campaign(path := tmp_path / "run.sqlite").tell([1], pd.DataFrame({"u": [1], "v": [100]}))
    learner = campaign(path)
    learner.tell([2], pl.DataFrame({"v": [200], "u": [2]}))
    learner.tell(3, pd.Series({"v": 300, "u": 3}))
    learner.tell(4, {"v": 400, "u": 4})
    learner.run(lambda row: {"v": 500, "u": 5}, max_labels=5, verbose=False)
    assert learner.labels()[1].tolist() == [[n, 100 * n] for n in range(1, 6)]
    with pytest.raises(ValueError, match="targets so far"):
        learner.tell([9], pd.DataFrame({"u": [1], "w": [1]}))
