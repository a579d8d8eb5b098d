import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.stats import loguniform, norm, randint

from sknngp import Space
from tests.helpers import stacked
from tests.loop.helpers import campaign, run

pytestmark = pytest.mark.usefixtures("short_search")

SPACE = Space(
    {
        "heat": (300, 900),
        "pressure": loguniform(1e-3, 10),
        "gas": ["Ar", "N2"],
        "passes": [1, 2, 4],
    },
    where=lambda rows: rows.heat * rows.pressure < 3000,
)


def oracle(row):
    return row["heat"] / 300 + {"Ar": 0, "N2": 1}[row["gas"]] + len(range(row["passes"]))


def test_a_sample_is_even_in_each_distribution():
    space = Space({"a": (2, 4), "b": norm(), "c": randint(0, 4), "d": ["x", "y"], "e": range(8)})
    rows = space.sample(32, random_state=0)
    for quantiles in ((rows.a - 2) / 2, norm.cdf(rows.b)):
        assert sorted((32 * quantiles).astype(int)) == list(range(32))
    assert [set(rows[name].value_counts()) for name in "cde"] == [{8}, {16}, {4}]
    assert rows.c.dtype.kind == rows.e.dtype.kind == "i"
    assert_frame_equal(rows, space.sample(32, random_state=0))


def test_where_keeps_the_allowed_rows():
    rows = Space({"a": (0, 1)}, where=lambda rows: rows.a > 0.999).sample(5)
    assert len(rows) == (rows.a > 0.999).sum() == 5


@pytest.mark.parametrize(
    ("dimension", "where", "message"),
    [
        ((2, 1), None, "range of 'a'"),
        ((0, np.inf), None, "range of 'a'"),
        (("Ar", "N2"), None, "Choices go in a list"),
        ([], None, "'a' needs"),
        ("Ar", None, "'a' needs"),
        ([(1, 2)], None, "numbers or words"),
        (norm(0, -1), None, "invalid parameters"),
        ((0, 1), lambda rows: rows.a > 1, "allows only 0"),
        ((0, 1), lambda rows: rows.a, "True or False"),
    ],
)
def test_a_bad_space_is_named(dimension, where, message):
    with pytest.raises(ValueError, match=message):
        Space({"a": dimension}, where).sample(3)


def test_the_first_batch_is_a_space_filling_design():
    learner = campaign(Space({"a": (0, 1), "b": (0, 1)}), 16)
    assert len(learner.X_pool) == 0
    assert learner.ask().tolist() == list(range(16))
    assert_array_equal(np.sort((16 * learner.X_pool).astype(int), axis=0).T, [range(16)] * 2)
    assert learner.ask().tolist() == list(range(16, 32))
    assert not learner.X_pool.duplicated().any()


def test_words_work_with_the_stack_and_the_same_code_resumes(tmp_path):
    def script(name, max_labels):
        learner = campaign(SPACE, 8, stacked(), store=tmp_path / name)
        return run(learner, oracle, max_labels=max_labels)

    script("broken", 8).ask()
    resumed, whole = script("broken", 24), script("whole", 24)
    assert_frame_equal(resumed.X_pool, whole.X_pool)
    assert resumed.X_pool.dtypes.equals(SPACE.sample(1).dtypes)
    assert SPACE.where(resumed.X_pool).all()
    rows = SPACE.sample(50, random_state=1)
    assert np.abs(resumed.predict(rows) - rows.apply(oracle, axis=1)).mean() < 0.1


def test_a_space_of_few_choices_runs_out():
    learner = run(campaign(Space({"gas": ["Ar", "N2"], "n": [1, 2, 3]}), 4), lambda row: row["n"])
    assert len(learner.labels()[0]) == len(learner.X_pool.drop_duplicates()) == 6


def test_a_campaign_goes_on_in_a_changed_space_and_takes_rows_of_its_own(tmp_path):
    path = tmp_path / "run.sqlite"
    run(campaign(Space({"a": (0, 1), "gas": ["Ar"]}), store=path), lambda row: row["a"], 1)
    learner = campaign(Space({"gas": ["N2"], "a": (2, 3)}), store=path)
    learner.tell(learner.add_candidates(pd.DataFrame({"a": [9.0], "gas": ["He"]})), [9])
    run(learner, lambda row: row["a"], 1)
    assert learner.X_pool.gas.tolist() == ["Ar"] * 5 + ["He"] + ["N2"] * 5
    assert_array_equal(learner.X_pool.a, learner.labels()[1])
