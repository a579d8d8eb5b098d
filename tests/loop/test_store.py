import resource
import shutil
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from sknngp import ActiveLearner, BatchQuery, read_store
from sknngp.loop import StoreError
from sknngp.loop.fingerprint import fingerprint
from tests.helpers import small
from tests.loop.helpers import FIXTURE_POOL, POOL, check_format_1, processes, run
from tests.loop.helpers import stored as campaign

pytestmark = pytest.mark.usefixtures("short_search")


def fixture(version, folder):
    return Path(shutil.copy(Path(__file__).with_name(f"store_v{version}.sqlite"), folder))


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
        (edit("PRAGMA user_version = 3"), "newer"),
        (edit("PRAGMA application_id = 0"), "not a label store"),
        (edit("DROP TABLE facts"), "damaged"),
        (edit("DELETE FROM facts WHERE number = 4"), "missing or altered"),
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


def test_the_fingerprint_sees_values_and_not_containers():
    forms = [np.float32, np.int64, np.ndarray.tolist, sparse.csr_array, pd.DataFrame, pl.DataFrame]
    assert {fingerprint(form(POOL), 3000) for form in forms} == {fingerprint(POOL, 3000)}
    mixed = {"x": [1.5, None], "kind": ["a", None]}
    tables = pd.DataFrame(mixed), pd.DataFrame(mixed).convert_dtypes(), pl.DataFrame(mixed)
    assert len({fingerprint(table, 2) for table in tables}) == 1
    assert fingerprint(tables[0].assign(kind=["b", None]), 2) != fingerprint(tables[0], 2)


def test_a_version_1_store_opens_whole_and_then_bears_rounding(tmp_path):
    path = fixture(1, tmp_path)
    with pytest.raises(StoreError, match="exactly its original pool"):
        campaign(path, FIXTURE_POOL.assign(x=FIXTURE_POOL.x + 1e-9))
    check_format_1(campaign(path, FIXTURE_POOL))
    check_format_1(learner := campaign(path, FIXTURE_POOL.assign(x=FIXTURE_POOL.x + 1e-9)))
    learner.tell(2, [4, 5])
    frame = read_store(path)
    assert frame.x.tolist() == [0, 0.5, 0.75, 1.25, 1.75, 2.75]
    assert frame.iloc[1, 3:5].tolist() == [4, 5]


def test_a_version_1_store_gives_its_labels_without_a_pool(tmp_path):
    before = (path := fixture(1, tmp_path)).read_bytes()
    frame = read_store(path).set_index("position")
    assert frame.state.to_dict() == {0: "labelled", 2: "pending", 3: "pending"} | {
        5: "labelled",
        7: "failed",
        11: "labelled",
    }
    assert frame.loc[5].tolist()[:2] == [-40.123456789012344, 1.0]
    assert path.read_bytes() == before


def test_a_damaged_version_1_store_is_refused_and_left_alone(tmp_path):
    edit("DELETE FROM labels WHERE arrival = 1")(path := fixture(1, tmp_path))
    before = path.read_bytes()
    with pytest.raises(StoreError, match="missing or altered"):
        campaign(path, FIXTURE_POOL)
    assert path.read_bytes() == before


def test_a_version_1_store_says_so_if_its_initial_rows_are_missing(tmp_path):
    edit("""INSERT INTO history VALUES (4, '{"n_labels": 4}')""")(path := fixture(1, tmp_path))
    with pytest.warns(UserWarning, match="once had 4 labels"):
        campaign(path, FIXTURE_POOL)


def test_a_version_2_store_opens_whole(tmp_path):
    pool = FIXTURE_POOL.assign(name=[f"s{n}" for n in range(12)])
    learner = campaign(fixture(2, tmp_path), pool, ids="name")
    positions, y = learner.labels()
    assert positions.tolist() == [5, 0, 5, 12]
    assert_array_equal(y, [[-40.123456789012344, 1], [0.2, 2], [-41, np.nan], [1e-300, 3]])
    assert learner.pending_.tolist() == [2, 3]
    assert learner.failed_ == {7: "no convergence"}
    assert learner.history_ == [{"round": 0, "n_labels": 5, "pool_variance": 0.5}]
    assert learner.X_pool.iloc[12].tolist() == [9.5, "b", "new"]
    frame = learner.to_frame()
    assert frame.loc[0, ["x", "kind", "u", "v"]].tolist() == [-1, "a", 7, 8]
    assert frame.state[frame.name == "s11"].item() == "withdrawn"


@pytest.fixture
def make_read_only(monkeypatch):
    """Root may write any file, so open it as SQLite would if its permissions forbade that."""

    def connect(address, *args, connect=sqlite3.connect, **options):
        address = address if address == ":memory:" else f"{address.as_uri()}?mode=ro"
        return connect(address, *args, **options, uri=True)

    return lambda: monkeypatch.setattr(sqlite3, "connect", connect)


def test_a_read_only_store_predicts_and_names_the_cause_of_a_refusal(path, make_read_only):
    campaign(path).tell(100, 3.0)
    make_read_only()
    learner = campaign(path)
    assert learner.predict(POOL[:2]).tolist() == [0, 0]
    for change in (learner.ask, lambda: learner.tell(9, 1), lambda: run(learner, pytest.fail)):
        with pytest.raises(StoreError, match="read-only"):
            change()


def test_a_read_only_store_of_version_1_opens_whole(tmp_path, make_read_only):
    make_read_only()
    check_format_1(campaign(fixture(1, tmp_path), FIXTURE_POOL))


def fill_the_disk(path):
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    learner, (_, unlimited) = campaign(path), resource.getrlimit(resource.RLIMIT_FSIZE)

    def oracle(row):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1, unlimited))
        return 0.123456789

    try:
        run(learner, oracle)
    except StoreError as error:
        resource.setrlimit(resource.RLIMIT_FSIZE, (unlimited, unlimited))
        learner.ask()
        return str(error)


def test_a_full_disk_is_named_and_the_answer_is_kept(tmp_path):
    with processes.Pool(1) as workers:
        message = workers.apply(fill_the_disk, (path := tmp_path / "run.sqlite",))
    assert "disk is full" in message
    assert "0.123456789" in message
    assert "damaged" not in message
    assert campaign(path).labels()[1].tolist() == [0.123456789]


def test_the_one_byte_that_a_fat_drive_leaves_is_a_new_store(tmp_path):
    (path := tmp_path / "run.sqlite").write_bytes(b"S")
    campaign(path).tell(1, 2.0)
    assert read_store(path).target.tolist() == [2]


def test_a_store_that_was_deleted_is_not_begun_again(path):
    learner = campaign(path)
    path.unlink()
    with pytest.raises(StoreError, match="does not exist"):
        learner.tell(9, 1.0)


@pytest.mark.parametrize("in_memory", [True, False])
def test_threads_lose_no_label(tmp_path, in_memory):
    learner, n_labels = campaign(None if in_memory else tmp_path / "s"), 1000 if in_memory else 60
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(learner.tell, range(n_labels), range(n_labels)))
    positions, y = learner.labels()
    assert sorted(positions) == list(range(n_labels))
    assert_array_equal(positions, y)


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
