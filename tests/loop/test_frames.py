import csv

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

from sknngp import read_store
from tests.loop.helpers import POOL, stored

pytestmark = pytest.mark.usefixtures("short_search")

TABLE = pd.DataFrame(
    {
        "sample": [f"{n:03d}" for n in range(30)],
        "heat": np.random.default_rng(0).uniform(300, 900, 30),
        "state": ["solid", "liquid", "None"] * 10,
    }
)


@pytest.fixture(params=["sample", None])
def learner(request, tmp_path):
    pool = TABLE if request.param else TABLE.drop(columns="sample")
    initial = {"X_initial": TABLE[25:].drop(columns="sample"), "y_initial": np.arange(5) / 7}
    learner = stored(tmp_path / "run.sqlite", pool[:25], 6, ids=request.param, **initial)
    learner.tell([4, 4, 9], [1 / 3, 1e-5 / 3, -2e20 / 3], repeat=True)
    learner.mark_failed(7, "spilled")
    learner.ask()
    return learner


def in_csv(frame, path, edit):
    frame.to_csv(path := path.with_suffix(".csv"))
    header, *lines = csv.reader(path.read_text().splitlines())
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *edit(header, lines)])
    return pd.read_csv(path)


def in_excel(frame, path, edit):
    frame.to_excel(path := path.with_suffix(".xlsx"), index=False)
    header, *lines = map(list, openpyxl.load_workbook(path).active.values)
    book = openpyxl.Workbook()
    for line in [header, *edit(header, lines)]:
        book.active.append([float(f"{v:.15g}") if isinstance(v, float) else v for v in line])
    book.save(path)
    return pd.read_excel(path)


def filling(values):
    """Type values into the lines of these positions, and turn the sheet upside down."""

    def edit(header, lines):
        for line in lines:
            if (position := line[header.index("position")]) not in (None, ""):
                place = header.index("target")
                line[place] = values.get(int(position), line[place])
        return [*lines[::-1], [None] * len(header)]

    return edit


def test_the_frame_has_all_that_a_person_and_a_model_need(learner, tmp_path):
    frame = learner.to_frame()
    assert " ".join(frame).endswith("position heat state target state_ reason asked_at told_at")
    assert frame.state_.value_counts().to_dict() == {"labelled": 8, "pending": 6, "failed": 1}
    labelled, model = frame[frame.state_ == "labelled"], learner.query_.estimator_
    assert_array_equal(labelled[["heat", "state"]], model.X_)
    assert_array_equal(labelled.target, model.y_)
    assert labelled.told_at.notna().all()
    assert frame.asked_at.notna().sum() == 6
    assert_frame_equal(read_store(tmp_path / "run.sqlite"), frame)


@pytest.mark.parametrize("trip", [in_csv, in_excel])
def test_a_sheet_comes_back_sorted_and_partly_filled(learner, trip, tmp_path):
    first, second, *rest = learner.pending_
    sheet = trip(learner.to_frame(), tmp_path / "s", filling({first: 1.5, second: " 2e3", 7: 0}))
    assert sorted(learner.tell_frame(sheet)) == sorted([first, second, 7])
    assert learner.pending_.tolist() == rest
    labels = dict(zip(*learner.labels(), strict=True))
    assert (labels[first], labels[second], labels[7]) == (1.5, 2000, 0)
    assert len(learner.tell_frame(sheet)) == 0
    assert len(learner.labels()[0]) == 6


@pytest.mark.parametrize("trip", [in_csv, in_excel])
@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (9, 5.0, "9: 'target' has changed"),
        (7, "<LOD", "7: 'target' holds '<LOD'"),
        (7, "1,5", "1,5"),
    ],
)
def test_a_bad_cell_is_refused_by_row_and_nothing_is_stored(
    learner, trip, tmp_path, position, value, message
):
    before = learner.to_frame()
    sheet = trip(before, tmp_path / "s", filling({learner.pending_[0]: 1.0, position: value}))
    with pytest.raises(ValueError, match=message):
        learner.tell_frame(sheet)
    assert_frame_equal(learner.to_frame(), before)


def test_lines_that_belong_to_no_row_are_refused(learner):
    frame = learner.to_frame().query("state_ == 'pending'").assign(target=1.0)
    key = frame.columns[0]
    cases = {
        "no row has this id|no such position": frame.assign(**{key: 999}),
        "but the pool has": frame.assign(**{key: frame[key].to_numpy()[::-1]}),
        "has changed": pd.concat([frame, frame.assign(target=2.0)]),
        "no initial row has": learner.to_frame()[:1].assign(target=5.0),
        "needs the column": frame[["heat", "target"]],
        "lacks the columns": frame.rename(columns={"target": "yield"}),
    }
    for message, sheet in cases.items():
        with pytest.raises(ValueError, match=message):
            learner.tell_frame(sheet)
    assert len(learner.tell_frame(frame.set_index(key)[["target"]])) == 6


def test_an_old_sheet_does_not_bring_a_withdrawn_label_back(learner):
    sheet = learner.to_frame()
    learner.retract(9)
    with pytest.raises(ValueError, match="was withdrawn"):
        learner.tell_frame(sheet)


def test_ids_find_their_rows_after_the_pool_is_reordered(tmp_path):
    learner = stored(path := tmp_path / "run.sqlite", TABLE, ids="sample")
    learner.ask()
    sheet = learner.to_frame().assign(target=lambda frame: frame.heat)
    resumed = stored(path, TABLE[::-1], ids="sample")
    resumed.tell_frame(pl.from_pandas(sheet))
    positions, y = resumed.labels()
    assert_allclose(resumed.X_pool.heat.iloc[positions], y)


def test_a_person_may_name_the_targets_in_the_first_sheet_and_fill_them_in_turn():
    learner = stored(None, POOL, 2)
    learner.ask()
    sheet = learner.to_frame().assign(u=[1, 2], v=np.nan, notes=["ok", "late"])
    with pytest.warns(UserWarning, match=r"\['u'\] hold numbers, but were taken for notes"):
        assert len(learner.tell_frame(sheet)) == 0
    learner.tell_frame(sheet.drop(columns="target"))
    sheet = learner.to_frame().assign(v=[np.nan, 4])
    with pytest.raises(ValueError, match=r"lacks the columns of labels \['v'\]"):
        learner.tell_frame(sheet.rename(columns={"v": "v (%)"}))
    learner.tell_frame(sheet.assign(furnace=[1, 2]))
    assert_array_equal(learner.to_frame()[["u", "v"]], [[1, np.nan], [2, 4]])


def test_a_repeat_that_was_changed_into_another_is_a_change(learner):
    sheet = learner.to_frame()
    sheet.loc[sheet.position == 4, "target"] = 1 / 3
    with pytest.raises(ValueError, match="has changed"):
        learner.tell_frame(sheet)


def test_ids_that_are_one_number_are_told_apart_by_position():
    learner = stored(None, POOL[:2], ids=["1.1", "1.10"])
    sheet = pd.DataFrame({"id": [1.1], "position": [1], "target": [5]})
    with pytest.raises(ValueError, match="several rows"):
        learner.tell_frame(sheet.drop(columns="position"))
    assert learner.tell_frame(sheet).tolist() == [1]
