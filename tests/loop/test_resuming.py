import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse

from sknngp import read_store
from sknngp.data.containers import flat_table
from sknngp.loop import StoreError
from sknngp.loop.cells import MOST_CELLS
from tests.loop.helpers import POOL, run, stored

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "heat": rng.uniform(300, 900, 40),
        "dose": np.where(np.arange(40) == 3, np.nan, rng.normal(size=40)),
        "gas": ["Ar", "None", "N2", "é"] * 10,
        "stirred": [True, False] * 20,
        "day": pd.date_range("2026-01-01", periods=40),
    }
)
NAMED = TABLE.assign(name=[f"{n:03d}" for n in range(40)])


def through_csv(table, **options):
    return pd.read_csv(io.StringIO(table.to_csv(index=False, **options)))


def through_excel(table):
    table.to_excel(file := io.BytesIO(), index=False)
    return pd.read_excel(file)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.sqlite"


def begin(path, pool, **options):
    learner = stored(path, pool, **options)
    learner.tell([3, 1, 20], [30.0, 10.0, 200.0])
    learner.mark_failed(2)
    return learner


@pytest.mark.parametrize(
    "change",
    [
        through_csv,
        through_excel,
        lambda table: through_csv(table, float_format="%g"),
        lambda table: through_csv(table, float_format="%.6f"),
        lambda table: table.astype({"heat": "float32", "dose": "float32", "gas": "category"}),
        lambda table: table[table.columns[::-1]],
        lambda table: pd.concat([table, table[:5].assign(heat=1.0)]),
        lambda table: table.fillna({"dose": 0.5}),
        lambda table: table.assign(heat=table.heat.mask(table.index == 30, 0)),
        lambda table: table[:21].convert_dtypes(),
        pl.from_pandas,
    ],
)
def test_a_campaign_resumes_if_its_touched_rows_are_the_same(path, change):
    begin(path, TABLE)
    learner = stored(path, change(TABLE))
    assert_array_equal(learner.labels(), [[3, 1, 20], [30, 10, 200]])
    X = learner.query_.estimator_.X_
    assert list(X.columns) == list(TABLE.columns)
    assert_allclose(X["heat"], TABLE.heat[[1, 3, 20]], rtol=1e-5)


def test_a_filled_gap_is_recorded(path):
    begin(path, TABLE)
    stored(path, TABLE.fillna({"dose": 0.5}))
    assert read_store(path).set_index("position").dose[3] == 0.5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t[::-1], "position 1 had"),
        (lambda t: t.drop(index=10), "position 20 had"),
        (lambda t: t[:20], "row at position 20"),
        (lambda t: t.assign(heat=t.heat * (1 + 1e-4 * (t.index > 1))), "position 2 had.*'heat'"),
        (lambda t: t.replace("é", "e"), "position 3 had 'é' in column 'gas', not 'e'"),
        (lambda t: t.assign(heat=np.nan), "position 1"),
        (lambda t: t.drop(columns="gas"), "columns"),
    ],
)
def test_a_pool_that_really_differs_is_refused_with_its_first_such_row(path, change, message):
    begin(path, TABLE)
    before = path.read_bytes()
    with pytest.raises(StoreError, match=f"different pool.*{message}"):
        stored(path, change(TABLE))
    assert path.read_bytes() == before


@pytest.mark.parametrize("touched", [0, 500])
@pytest.mark.parametrize("sweep", [1 + np.arange(1001) * 1e-6, 1.7e9 + np.arange(1001)])
def test_a_fine_sweep_shifted_by_one_row_is_refused_and_a_rounded_one_is_not(path, sweep, touched):
    pool = np.column_stack([sweep, np.full(1001, np.pi)])
    stored(path, pool[:-1]).tell(touched, 1.0)
    with pytest.raises(StoreError, match=f"position {touched} has shifted"):
        stored(path, pool[1:])
    assert stored(path, pool.astype(np.float32)).labels()[0].tolist() == [touched]


@pytest.mark.parametrize("save", [lambda table: table, through_csv])
def test_with_ids_rows_may_be_reordered_and_dropped(path, save):
    begin(path, NAMED, ids="name")
    learner = stored(path, save(NAMED.drop(index=[0, 2, 20]).sample(frac=1, random_state=0)))
    positions, y = learner.labels()
    assert_allclose(learner.X_pool.heat.iloc[positions], TABLE.heat[[3, 1, 20]])
    assert y.tolist() == [30, 10, 200]
    assert list(learner.query_.estimator_.X_.columns) == list(TABLE.columns)
    learner.retract(positions[2])
    names = run(learner, lambda row: int(row["name"])).to_frame().query("state == 'labelled'").name
    assert sorted(names.astype(int)) == [n for n in range(40) if n not in (0, 2, 20)]


def test_ids_may_be_a_list_and_may_begin_later(path):
    begin(path, POOL[:40])
    names = np.array([f"s{n}" for n in range(40)])
    stored(path, POOL[:40], ids=names)
    learner = stored(path, POOL[:40][::-1], ids=names[::-1])
    assert learner.labels()[0].tolist() == [36, 38, 19]
    with pytest.raises(StoreError, match="the row 's1' had"):
        stored(path, POOL[:40][::-1], ids=names)


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        ("nome", "not one of"),
        ("gas", "'Ar' is given twice"),
        ("dose", "3 has no id"),
        ([1], "1 ids"),
    ],
)
def test_bad_ids_are_named(ids, message):
    with pytest.raises(ValueError, match=message):
        stored(None, TABLE, ids=ids)


@pytest.mark.parametrize(
    "pool",
    [TABLE, pl.from_pandas(TABLE), POOL[:40], POOL[:40].tolist(), sparse.csr_array(POOL[:40])],
    ids=lambda pool: type(pool).__module__,
)
def test_added_candidates_are_there_on_resuming_with_or_without_them(path, pool):
    learner = stored(path, pool[:30])
    assert learner.add_candidates(pool[30:]).tolist() == list(range(30, 40))
    learner.tell([35, 1], [1.0, 2.0])
    for given in (pool[:30], pool[:33], pool):
        resumed = stored(path, given)
        assert resumed.add_candidates(pool[30:]).tolist() == list(range(30, 40))
        assert type(resumed.X_pool) is type(pool)
        assert str(flat_table(resumed.X_pool).tolist()) == str(flat_table(pool).tolist())
        assert_array_equal(resumed.labels(), [[35, 1], [1, 2]])


def test_added_candidates_give_way_to_rows_added_by_hand_until_they_are_touched(path):
    stored(path, POOL[:30]).add_candidates(POOL[50:52])
    stored(path, POOL[:33]).tell([31, 34], [1.0, 2.0])
    learner = stored(path, POOL[:33])
    assert_array_equal(learner.X_pool[learner.labels()[0]], POOL[[31, 51]])
    assert len(learner.X_pool) == 35


def test_added_candidates_need_their_ids(path):
    learner = stored(path, NAMED[:30], ids="name")
    assert learner.add_candidates(NAMED[28:32][NAMED.columns[::-1]]).tolist() == [28, 29, 30, 31]
    with pytest.raises(ValueError, match="another row with the id '000'"):
        learner.add_candidates(NAMED[35:36].assign(name="000"))
    with pytest.raises(ValueError, match="column of ids"):
        learner.add_candidates(TABLE[35:])
    assert_frame_equal(stored(path, NAMED[:30]).X_pool, NAMED[:32])


def test_initial_rows_are_stored_and_count_once(path):
    initial = {"X_initial": TABLE[30:], "y_initial": np.arange(10.0)}
    begin(path, TABLE[:30], **initial)
    before = path.read_bytes()
    stored(path, TABLE[:30], **initial | {"X_initial": through_excel(TABLE[30:])})
    assert path.read_bytes() == before
    for options in ({}, initial):
        model = stored(path, TABLE[:30], **options).query_.estimator_
        assert model.y_.tolist() == [*range(10), 10, 30, 200]
        assert_frame_equal(model.X_[:10].set_axis(range(30, 40)), TABLE[30:])


def test_changed_initial_rows_replace_the_old_on_record(path):
    stored(path, POOL[9:], X_initial=POOL[:3], y_initial=[1, 2.125, 3]).refit()
    with pytest.warns(UserWarning, match="2 initial rows replace the 3"):
        stored(path, POOL[9:], X_initial=POOL[[5, 1]], y_initial=[1, 7])
    learner = stored(path, POOL[9:])
    assert_array_equal(learner.query_.estimator_.X_, POOL[[5, 1]])
    assert learner.query_.estimator_.y_.tolist() == read_store(path).target.tolist() == [1, 7]
    assert [record["n_labels"] for record in learner.history_] == [3, 2]
    assert b"[2.125]" in path.read_bytes()


def test_rows_too_large_to_copy_are_known_by_a_digest(path):
    pool = np.random.default_rng(0).normal(size=(8, MOST_CELLS + 1))
    stored(path, pool[2:], X_initial=pool[:2], y_initial=[1, 2]).tell(1, 3.0)
    assert path.stat().st_size < 20_000
    assert read_store(path).digest.nunique() == 3
    resumed = stored(path, pool[2:].astype(np.float32), X_initial=pool[:2], y_initial=[1, 2])
    assert resumed.labels()[0].tolist() == [1]
    with pytest.raises(StoreError, match="position 1 has other values"):
        stored(path, pool[3:])
    with pytest.raises(StoreError, match="Pass X_initial"):
        stored(path, pool[2:])


def test_positions_from_before_the_pool_was_cut_down_are_refused(path):
    batch = stored(path, NAMED, 4, ids="name").ask()
    learner = stored(path, NAMED[1:])
    with pytest.raises(ValueError, match="has changed since position"):
        learner.tell(batch, [1, 2, 3, 4])
    learner.tell(batch - 1, [1, 2, 3, 4])
    assert len(learner.pending_) == 0


@pytest.mark.parametrize("ids", ["name", None])
def test_a_withdrawn_rows_inputs_may_be_corrected(path, ids):
    begin(path, NAMED, ids=ids).retract(3)
    stored(path, NAMED.assign(heat=NAMED.heat.mask(NAMED.index == 3, 441))).tell(3, 30.0)
    assert read_store(path).set_index("position").heat[3] == 441


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ids": NAMED.name[::-1]}, "different orders"),
        ({"X_initial": NAMED[:3], "y_initial": NAMED.heat[:3][::-1]}, "different orders"),
        ({"X_initial": NAMED[:3], "y_initial": [1, 2, 3], "ids": "name"}, "'000' is in the pool"),
    ],
)
def test_rows_that_do_not_go_with_their_ids_or_labels_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        stored(None, NAMED, **options)
