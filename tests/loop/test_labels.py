import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError

from sknngp import OutlierWarning
from tests.helpers import small
from tests.loop.helpers import POOL, campaign, run, stored


def test_corrections_repeats_and_withdrawals_refit_and_stay_on_record(tmp_path):
    learner = stored(path := tmp_path / "run.sqlite")
    learner.tell([1, 2, 3], [10, 999, 30])
    steps = [
        (lambda: learner.tell(2, 20, replace=True), [10, 20, 30]),
        (lambda: learner.tell([1, 1], [11, 12], repeat=True), [10, 11, 12, 20, 30]),
        (lambda: learner.retract(3), [10, 11, 12, 20]),
        (lambda: learner.tell(1, 13, replace=True), [13, 20]),
        (lambda: learner.tell(3, 31), [13, 20, 31]),
    ]
    for step, labels in steps:
        step()
        assert learner.query_.estimator_.y_.tolist() == labels
        assert stored(path).query_.estimator_.y_.tolist() == labels
    assert [record["n_labels"] for record in learner.history_] == [3, 5, 4, 2, 3]
    with closing(sqlite3.connect(path)) as db:
        record = db.execute("SELECT kind, value FROM facts WHERE row = 1").fetchall()
    assert record[2:] == [("told", "[999.0]"), ("corrected", "[20.0]")]


def test_a_second_tell_is_refused_with_the_ways_out():
    (learner := stored()).tell(1, 1.0)
    with pytest.raises(ValueError, match=r"replace=True.*repeat=True.*retract"):
        learner.tell(1, 1.0)
    with pytest.raises(ValueError, match="only one"):
        learner.tell(1, 2.0, replace=True, repeat=True)


def test_a_withdrawn_row_can_be_asked_again_and_the_last_label_takes_the_model_along():
    learner = stored(None, POOL[:3])
    learner.tell(0, 1.0)
    learner.retract([learner.ask()[0], 0])
    with pytest.raises(NotFittedError):
        learner.predict(POOL)
    assert len(learner.ask()) == 2


def test_a_warm_start_does_not_keep_what_it_learned_from_a_wrong_label(pool):
    y, models = pool[:20].sum(axis=1), []
    for first in (y[0], y[0] + 2):
        learner = campaign(pool, warm_start=True)
        learner.tell(range(20), [first, *y[1:]])
        learner.refit().tell(0, y[0], replace=True)
        models.append(learner.predict(pool))
    assert_array_equal(*models)


def test_retried_rows_come_first_in_ask_and_in_run():
    learner = stored(batch_size=3)
    learner.mark_failed([7, 8, 9])
    assert learner.retry(8).tolist() == learner.pending_.tolist() == [8]
    learner.tell(batch := learner.ask(), [1, 2, 3])
    assert batch[0] == 8
    assert learner.retry().tolist() == [7, 9]
    assert run(learner, np.sum, 1).labels()[0][3:].tolist() == [7, 9]
    assert not learner.failed_


@pytest.mark.parametrize(
    ("method", "position", "message"),
    [
        ("retract", 5, "5 is unasked"),
        ("retry", 1, "has the label"),
        ("mark_failed", 1, "the label"),
    ],
)
def test_a_change_that_makes_no_sense_is_refused_whole(method, position, message):
    (learner := stored()).tell(1, 1.0)
    with pytest.raises(ValueError, match=message):
        getattr(learner, method)([position, 6])
    assert learner.to_frame().state.tolist() == ["labelled"]
    learner.tell([6, 5], [2, 3])
    assert learner.to_frame().x0.tolist() == POOL[[1, 5, 6], 0].tolist()


def test_a_named_target_that_is_left_out_may_come_later(pool):
    learner = campaign(pool)
    learner.tell(range(6), pd.DataFrame({"u": pool[:6, 0]}))
    with pytest.raises(ValueError, match="targets so far"):
        learner.tell(0, {"U": 1}, replace=True)
    learner.tell([0, 1, 2], {"v": pool[:3, 1]})
    learner.tell(3, {"v": 7, "u": pool[3, 0]})
    learner.tell([6, 7], [{"v": 1.0}, {"u": 2.0, "v": None}])
    assert np.isnan(learner.labels()[1]).sum(axis=0).tolist() == [1, 3]
    assert len(learner.query_.estimator_.X_train_) == 8
    assert len(learner.ask()) == 5
    with pytest.raises(ValueError, match="already has"):
        learner.tell(4, {"v": 1, "u": 99})
    with pytest.raises(ValueError, match="targets so far"):
        learner.tell(4, {"w": 1})
    with pytest.raises(ValueError, match="NaN"):
        learner.tell(9, [1, np.nan])
    learner.tell(3, {"v": 8}, replace=True)
    assert learner.labels()[1][3].tolist() == [pool[3, 0], 8]


def test_a_model_waits_for_every_target_and_one_that_needs_whole_rows_gets_those(pool):
    for learner, n_rows in [(campaign(pool, model=small()), 2), (stored(None, pool), 1)]:
        learner.tell(0, {"u": 1, "v": None})
        with pytest.warns(UserWarning, match="no model yet"):
            assert len(learner.ask())
        with pytest.raises(NotFittedError, match="Some target"):
            learner.predict(pool)
        learner.tell(1, {"u": 2, "v": 3})
        assert len(learner.query_.X_labelled_) == n_rows


INDEXES = {
    "sampled": np.random.default_rng(0).permutation(40),
    "names": [f"s{n}" for n in np.random.default_rng(0).permutation(40)],
    "from one": np.arange(1, 41),
    "default": np.arange(40),
}


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_labels_that_their_index_would_put_on_other_rows_are_refused(index):
    pool, batch = pd.DataFrame(POOL[:40], index=index), np.array([17, 4, 30, 9, 2, 21])
    labels, learner = pool[0].iloc[batch], stored(None, pool)
    wrong = [(batch, labels.sort_index()), (batch, labels[::-1]), (batch, pool[0].iloc[batch + 1])]
    if index is INDEXES["sampled"] or index is INDEXES["from one"]:
        wrong.append((labels.index, labels))
    for positions, y in wrong:
        with pytest.raises(ValueError, match="index of y"):
            learner.tell(positions, y)
    results = pd.DataFrame({"position": batch, "y": labels.to_numpy()}).sort_values("y")
    for positions, y in [(batch, labels), (batch, pd.Series(labels.to_numpy()))]:
        learner.tell(positions, y, replace=True)
    learner.tell(results.position, results.y, replace=True)
    assert_array_equal(learner.labels(), [batch, POOL[batch, 0]])


def test_labels_indexed_by_ids_are_checked_and_an_unrelated_index_is_not():
    names = [f"s{n}" for n in range(3000)]
    with pytest.raises(ValueError, match="index of y"):
        stored(ids=names).tell([5, 3], pd.Series([1, 2], ["s3", "s5"]))
    (learner := stored()).tell([5, 3], pd.Series([1, 2], [70, 12]))
    assert_array_equal(learner.labels(), [[5, 3], [1, 2]])


def test_a_lone_name_counts_unless_it_may_be_a_rows():
    table, learner = pd.DataFrame({"x": POOL[:, 0], "y": POOL[:, 1]}), stored(batch_size=3)
    run(learner, lambda row: table.loc[table.x == row[0], "y"], 1)
    assert_array_equal(learner.labels()[1], POOL[learner.labels()[0], 1])
    learner.ask()
    sheet = learner.to_frame().fillna({"target": 1.0})
    learner.tell(0, {"u": 1})
    with pytest.raises(ValueError, match="targets so far"):
        learner.tell(1, pd.Series({"v": 2}))
    assert len(learner.tell_frame(sheet)) == 3


def test_an_outlier_is_named_by_its_place_in_the_pool_and_stays_stored(data):
    learner, positions = campaign(data[0]), np.arange(79, 19, -1)
    learner.tell(positions, np.where(positions == 50, -999, data[1][positions]))
    with pytest.warns(OutlierWarning, match="-999.0 at position 50") as caught:
        learner.refit()
    assert len(caught) == 1
    assert np.abs(learner.predict(data[0])).max() < 5
    assert learner.labels()[1].min() == -999
