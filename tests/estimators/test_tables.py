import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

from sknngp import BatchQuery, NNGPRegressor
from sknngp.metrics import interval_coverage
from tests.helpers import small, stacked

rng = np.random.default_rng(0)
EFFECTS = {"Ar": 0.0, "N2": 1.0, "He": -1.0, "Xe": 2.0, "Kr": -1.5}
TABLE = pd.DataFrame(
    {
        "heat": rng.uniform(size=300),
        "idle": rng.uniform(size=300),
        "gas": rng.choice(["Ar", "N2", "He"], 300),
        "stirred": rng.random(300) < 0.5,
    }
)


def truth(table):
    return 3 * table.heat + table.gas.map(EFFECTS) + 0.5 * table.stirred


@pytest.fixture(scope="module")
def fitted():
    return stacked().fit(TABLE[:60], truth(TABLE[:60]))


def test_categories_are_learned(fitted):
    assert fitted.score(TABLE[60:], truth(TABLE[60:])) > 0.999


@pytest.mark.parametrize(
    "form",
    [
        lambda table: table.astype({"gas": "category"}),
        lambda table: table.astype(object),
        lambda table: table.convert_dtypes(),
        lambda table: table.assign(heat=table.heat.map(repr)),
        pl.from_pandas,
        lambda table: pl.from_pandas(table).cast({"gas": pl.Categorical}),
    ],
)
def test_every_form_of_a_table_with_gaps_gives_the_same_model(form):
    table, y = TABLE.astype({"stirred": "boolean"})[:40], truth(TABLE[:40])
    table.loc[3, "gas"], table.loc[4, "idle"], table.loc[5, "stirred"] = None, np.nan, pd.NA
    plain, other = (small().fit(X, y).predict(X, return_std=True) for X in (table, form(table)))
    assert_allclose(plain, other, rtol=1e-4)


@pytest.mark.parametrize("unknown", [{"heat": np.nan}, {"gas": "Xe"}, {"gas": "Kr"}, {"gas": None}])
def test_a_gap_or_a_new_category_widens_the_std_enough(fitted, unknown):
    rows = TABLE[60:].assign(**unknown)
    y = truth(rows) if unknown.get("gas") else truth(TABLE[60:])
    mean, std = fitted.predict(rows, return_std=True)
    assert interval_coverage(y, mean, std) > 0.8
    assert np.sqrt(np.mean(std**2) / np.mean((mean - y) ** 2)) < 2.5
    assert_allclose(
        fitted.predict(rows[:5], return_cov=True)[1].diagonal(), std[:5] ** 2, rtol=1e-5
    )
    assert_allclose(fitted.sample_y(rows[:5], 4000).std(axis=1), std[:5], rtol=0.1)


def test_a_gap_in_a_column_that_does_not_matter_costs_little(fitted):
    assert fitted.predict(TABLE[60:].assign(idle=np.nan), return_std=True)[1].max() < 0.05


def test_gaps_in_training_are_learned_around():
    X = np.random.default_rng(1).uniform(size=(400, 3))
    y, gaps = 3 * X[:, 0] + X[:, 1], np.arange(400) % 8 == 0
    X[gaps, 0] = np.nan
    mean, std = stacked(max_steps=100).fit(X[:120], y[:120]).predict(X, return_std=True)
    assert np.abs(mean - y)[~gaps].mean() < 0.1
    assert std[gaps].min() > 2 * np.median(std[~gaps])
    assert interval_coverage(y[gaps], mean[gaps], std[gaps]) > 0.8


def test_rows_with_different_new_categories_are_no_copies():
    query = BatchQuery(small(), 4).fit(pd.DataFrame({"gas": ["Ar", "N2"] * 3}), [0, 1] * 3)
    pool = pd.DataFrame({"gas": ["Ar", "N2", "Xe", "Xe", "Kr", "He", "Ne"]})
    assert sorted(query.select(pool)) == [2, 4, 5, 6]


def test_a_warm_start_begins_afresh_with_new_categories():
    model = small(warm_start=True).fit(TABLE[:40].replace("He", "Ar"), truth(TABLE[:40]))
    fresh = small().fit(TABLE[:40], truth(TABLE[:40]))
    assert_array_equal(
        model.fit(TABLE[:40], truth(TABLE[:40])).predict(TABLE), fresh.predict(TABLE)
    )


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([f"s{n}" for n in range(300)], "'odd'.*nearly every row, such as 's0'"),
        ([*map(str, range(299)), "1,5"], "'odd'.*numbers, but also '1,5'"),
        (pd.date_range("2026-01-01", periods=300), "'odd'.*dates.*2026-01-01"),
        (pd.date_range("2026-01-01", periods=300).date, "'odd'.*2026, 1, 1"),
        (np.r_[np.ones(299), np.inf], "'odd'.*infinity: inf"),
    ],
)
def test_a_column_that_is_no_input_is_refused_by_name_with_an_example(column, message):
    for table in (TABLE, TABLE[["heat"]]):
        with pytest.raises(ValueError, match=message):
            small().fit(table.assign(odd=column), truth(TABLE))


@pytest.mark.parametrize("form", ["{},5", "1,{}00.5", "{}%", "-{},2e-3"])
def test_numbers_in_another_notation_do_not_pass_for_categories(form):
    table = TABLE[:30].assign(odd=[form.format(n % 15) for n in range(30)])
    with pytest.raises(ValueError, match=f"'odd'.*numbers, but also '{form.format(0)}'"):
        small().fit(table, truth(table))


def test_a_declared_category_is_never_refused():
    table = TABLE[["heat"]].assign(odd=pd.Categorical([f"s{n}" for n in range(300)]))
    assert np.isfinite(small().fit(table, truth(TABLE)).predict(table)).all()


def test_a_word_in_a_column_of_numbers_is_refused_at_predict(fitted):
    with pytest.raises(ValueError, match=r"'heat'.*'hot'"):
        fitted.predict(TABLE[:2].assign(heat=[0.5, "hot"]))


def test_a_module_of_ones_own_takes_neither_words_nor_gaps():
    model = NNGPRegressor(nn.Sequential(nn.Dropout(), nn.Linear(4, 1)))
    with pytest.raises(ValueError, match=r"\['gas'\].*text"):
        model.fit(TABLE, truth(TABLE))
    with pytest.raises(ValueError, match="X contains NaN"):
        model.fit(TABLE.assign(gas=np.nan), truth(TABLE))


@pytest.mark.parametrize("other", [0.1 + 0.2, float(np.float32(0.3))])
def test_a_column_that_varies_by_rounding_alone_is_constant(data, pool, other):
    (X, y), rows = data, np.c_[pool, np.full(300, 0.301)]
    rounded, constant = (stacked().fit(np.c_[X, [0.3, v] * 40], y) for v in (other, 0.3))
    assert_allclose(rounded.predict(rows, True), constant.predict(rows, True))


def test_times_a_second_apart_differ(data):
    X = np.c_[data[0], 1.7e9 + np.arange(80) % 2]
    assert stacked().fit(X, X[:, 3] % 2 + data[1]).cv_rmse_ < 0.2


def test_a_typo_among_few_levels_is_refused_but_a_level_that_is_a_word_is_not():
    X = pd.DataFrame({"heat": ["20", "40", "60", "80", "100"] * 8, "time": np.arange(40.0)})
    assert small().fit(X.replace("20", "ambient"), X.time).n_features_in_ == 2
    X.loc[1, "heat"] = "4O"
    with pytest.raises(ValueError, match=r"'heat'.*'4O'"):
        small().fit(X, X.time)
