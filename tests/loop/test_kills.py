"""kill -9 at random moments. SKNNGP_KILLS sets how many times."""

import itertools
import os
import shutil
import time
from pathlib import Path

import numpy as np
import pandas as pd

from sknngp import Space, read_store
from tests.loop.helpers import FIXTURE_POOL, POOL, check_format_1, processes, run, stored

N_KILLS = int(os.environ.get("SKNNGP_KILLS", "6"))


def killed(target, args, log, delay):
    """Return the lines that a process had logged when it was killed, soon after its first."""
    log.write_text("")
    (worker := processes.Process(target=target, args=(*args, log))).start()
    while worker.is_alive() and not log.stat().st_size:
        time.sleep(0.0005)
    time.sleep(delay)
    worker.kill()
    worker.join()
    assert worker.exitcode == -9
    return log.read_text().split()


def write(log, line):
    with open(log, "a") as file:
        print(line, file=file)


def run_and_log(path, log):
    """Each call of the oracle first writes down its row, so all but the last were stored."""
    run(stored(path), lambda row: write(log, int(row[0] // 2)) or row[1])


def test_a_killed_run_loses_no_label(tmp_path):
    finished = set()
    for number, delay in enumerate(np.random.default_rng(0).uniform(0, 0.1, N_KILLS)):
        if number % 10 == 0:
            path, finished = tmp_path / f"{number}.sqlite", set()
        finished |= set(map(int, killed(run_and_log, [path], tmp_path / "log", delay)[:-1]))
        positions, y = stored(path).labels()
        assert finished <= set(positions)
        np.testing.assert_array_equal(y, POOL[positions, 1])


def writes(path):
    """Make every kind of write, two rows at a time, and pause after each."""
    space = Space({"a": (0, 1)})
    for n in itertools.count():
        rows = pd.DataFrame({"a": [2.0 + n, 2.5 + n]})
        yield (learner := stored(path, space, 2, X_initial=-rows, y_initial=[n, -n]))
        yield (added := learner.add_candidates(rows))
        yield learner.tell(added, [1, 2])
        yield learner.tell(added, [3, 4], repeat=True)
        yield learner.tell(added, [5, 6], replace=True)
        yield learner.retract(added)
        yield learner.mark_failed(added)
        yield learner.retry()
        yield learner.tell_frame(pd.DataFrame({"position": added, "target": [7, 8]}))
        yield (asked := learner.ask())
        yield learner.tell(asked, [9, 10])


def write_and_log(path, log):
    for number, _ in enumerate(writes(path)):
        write(log, number)


def content(path):
    learner = stored(path, Space({"a": (0, 1)}))
    return read_store(path).drop(columns=["asked_at", "told_at"]).to_csv(), len(learner.X_pool)


def test_every_kind_of_write_is_stored_whole_or_not_at_all(tmp_path):
    unbroken, contents = writes(tmp_path / "whole.sqlite"), []
    for number, delay in enumerate(np.random.default_rng(0).uniform(0, 0.25, N_KILLS)):
        path = tmp_path / f"{number}.sqlite"
        done = len(killed(write_and_log, [path], tmp_path / "log", delay))
        while len(contents) <= done:
            next(unbroken)
            contents.append(content(tmp_path / "whole.sqlite"))
        assert content(path) in contents[done - 1 : done + 1]


def migrate_and_log(folder, log):
    for number in itertools.count():
        path = shutil.copy(Path(__file__).with_name("store_v1.sqlite"), folder / f"{number}")
        write(log, path)
        stored(path, FIXTURE_POOL)


def test_a_killed_migration_loses_nothing(tmp_path):
    for number, delay in enumerate(np.random.default_rng(0).uniform(0.01, 0.05, N_KILLS)):
        (folder := tmp_path / f"{number}").mkdir()
        path = killed(migrate_and_log, [folder], tmp_path / "log", delay)[-1]
        check_format_1(stored(path, FIXTURE_POOL))
        assert read_store(path).x.notna().all()
