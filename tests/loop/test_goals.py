from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF

from sknngp import ActiveLearner, BatchQuery, Contour, Maximize, Minimize, Space
from tests.helpers import small, stacked
from tests.loop.helpers import POOL, Constant, run, stored

LINE = pd.DataFrame({"name": [f"S{n}" for n in range(41)], "x": np.linspace(0, 1, 41)})
SQUARE = Space({"a": (0, 1), "b": (0, 1)})


def kriging(goal, noise=1e-8, size=3):
    model = GaussianProcessRegressor(RBF(0.5), alpha=noise, optimizer=None, normalize_y=True)
    return BatchQuery(model, size, goal, random_state=0)


def test_the_default_model_finds_an_optimum_between_the_candidates():
    space = Space({"a": (0, 1), "b": stats.loguniform(1e-9, 1), "c": (0, 1), "gas": ["Ar", "N2"]})

    def oracle(row):
        return (row.a - 0.3) ** 2 + (np.log10(row.b) / 9 + 0.8) ** 2 + row.c + (row.gas == "Ar")

    learner = run(ActiveLearner(BatchQuery(stacked(), 10, Minimize(), 0), space), oracle, 3)
    best = learner.best().iloc[0]
    assert (best.c, best.gas) == (0, "N2")
    assert best.target < min(space.sample(4096, 0).apply(oracle, axis=1)) / 10


def test_an_optimum_on_a_constraint_is_found_from_no_feasible_row():
    def oracle(row):
        return {"stress": (row.a - 0.8) ** 2 + (row.b - 0.7) ** 2, "mass": row.a + row.b}

    goal = Minimize("mass", {"stress": (None, 0.05**2)})
    learner = run(ActiveLearner(kriging(goal, size=4), SQUARE), oracle, 7)
    history, best = pd.DataFrame(learner.history_), learner.best()
    assert np.isnan(history.best[0])
    assert best.stress.max() <= 0.05**2
    assert (
        history.best_label.iloc[-1] == best.mass[0] == pytest.approx(1.5 - 0.05 * 2**0.5, abs=3e-3)
    )
    assert learner.query_.select(SQUARE.sample(9)).shape == (4,)


def test_refined_picks_keep_to_where():
    space = Space(SQUARE.dimensions, where=lambda rows: rows.a + rows.b <= 1)
    learner = run(ActiveLearner(kriging(Maximize()), space), lambda row: row.a * row.b, 4)
    assert learner.X_pool.sum(axis=1).max() <= 1
    assert learner.best().target[0] > 0.249


def test_near_rows_are_of_the_space():
    dimensions = {"n": stats.poisson(5), "t": stats.norm(), "k": [1, 2, 4], "gas": ["Ar", None]}
    space = Space(dimensions | {"x": (0.1, 0.3), "u": stats.uniform(2, 1)})
    centre = space.sample(1, 0)
    assert space.near(centre, 1, 1e-9, 0).round(6).equals(centre.round(6))
    rows = space.near(centre, 2000, 1, 0)
    assert rows.dtypes.equals(centre.dtypes)
    assert (set(rows.k), rows.x.min(), rows.x.max(), rows.n.min()) == ({1, 2, 4}, 0.1, 0.3, 0)
    assert rows.t.abs().max() < 4


def test_rows_that_crash_are_not_taken_for_the_best():
    def oracle(row):
        return np.nan if row.a > 0.6 else 3 * row.a - 5 * (row.b - 0.3) ** 2

    with pytest.warns(UserWarning, match="oracle failed"):
        learner = run(ActiveLearner(kriging(Maximize(), size=8), SQUARE), oracle, 5)
    assert learner.best().target[0] > 1.65


def test_the_best_row_is_not_the_luckiest():
    learner = ActiveLearner(kriging(Maximize(), noise=0.5), LINE, ids="name")
    y = LINE.x.to_numpy() + 0.6 * (LINE.x == 0.5).to_numpy()
    learner.tell(np.arange(41), y)
    learner.tell(40, 0.9, repeat=True)
    best = learner.best()
    assert (best.name[0], best.target[0], len(best)) == ("S40", 0.95, 41)
    assert_allclose(best.predicted, learner.predict(best[["x"]]))
    assert best.columns.drop(["predicted", "outlier"]).equals(learner.to_frame().columns)
    assert learner.history_[-1]["best"] == best.predicted[0]


def test_a_row_is_feasible_by_its_label_and_by_the_model():
    load = LINE.x.to_numpy().copy()
    load[[19, 40]] = 0.53, 0.49
    initial = {
        "X_initial": pd.DataFrame({"x": [0.46, 0.2]}),
        "y_initial": {"gain": [0.46, 0.2], "load": [None, 0.2]},
    }
    goal = Maximize("gain", {"load": (None, 0.49)})
    query = BatchQuery(stacked(), 3, goal)
    learner = ActiveLearner(query, LINE, ids="name", **initial)
    learner.tell(np.arange(41), {"gain": LINE.x.tolist(), "load": load})
    best = learner.best()
    assert 0.49 not in best.load.tolist()
    assert not {19, 40} & set(best.position.dropna())
    assert (best.x[0], best.position.isna().sum()) == (0.46, 2)


@pytest.mark.parametrize(("typo", "shown"), [(999, True), (-999, False)])
def test_a_better_label_that_was_set_aside_is_flagged(typo, shown):
    learner = ActiveLearner(BatchQuery(small(max_steps=100), 3, Maximize()), LINE, ids="name")
    learner.tell(np.arange(41), np.where(np.arange(41) == 7, typo, LINE.x))
    with pytest.warns(UserWarning, match="Set aside"):
        best = learner.best()
    assert best.x[0] > 0.9
    assert best[best.outlier].target.to_dict() == ({1: typo} if shown else {})
    assert learner.history_[-1]["best_label"] <= 1


def test_a_contour_gathers_labels_at_the_level():
    learner = run(ActiveLearner(kriging(Contour(1.2)), SQUARE), np.sum, 5)
    assert np.median(np.abs(learner.labels()[1][6:] - 1.2)) < 0.05
    with pytest.raises(ValueError, match="best needs"):
        learner.best()


def test_mistakes_are_refused_early_and_lose_no_label():
    with pytest.raises(ValueError, match="lower first"):
        ActiveLearner(kriging(Maximize(0, {1: (2, 1)})), SQUARE)
    with pytest.raises(TypeError, match="no posterior"):
        ActiveLearner(BatchQuery(Constant(), 3, Maximize()), POOL).ask()
    learner = ActiveLearner(kriging(Maximize("yeild")), SQUARE)
    with pytest.raises(ValueError, match=r"'yeild'.*\['yield'\]"):
        run(learner, lambda row: {"yield": row.a}, 3)
    assert learner.to_frame()["yield"].count() == 3


class TestBudget:
    COST = 1 + np.arange(len(POOL)) % 10

    def spent(self, learner):
        return self.COST[learner.to_frame().position].sum()

    @pytest.mark.parametrize("workers", [0, 3])
    def test_it_is_used_up_and_never_exceeded(self, tmp_path, workers):
        for budget in (57, 57, 200):
            learner = stored(tmp_path / "store", batch_size=6, cost=self.COST)
            with ThreadPoolExecutor(3) as executor:
                run(learner, max_cost=budget, executor=executor if workers else None)
            assert self.spent(learner) == learner.history_[-1]["cost"] == budget

    def test_failures_retries_repeats_and_withdrawn_labels_were_paid_for(self):
        learner = stored(cost=lambda rows: np.full(len(rows), 0.1))
        learner.tell([0, 1], [1, 2])
        learner.tell(0, 1.5, repeat=True)
        learner.retract(1)
        learner.mark_failed(2)
        learner.retry()
        assert len(run(learner, max_cost=1).labels()[1]) == 2 + 6

    def test_two_runs_share_it(self, tmp_path):
        learners = [stored(tmp_path / "store", batch_size=3, cost=self.COST) for _ in range(2)]
        with ThreadPoolExecutor(2) as threads:
            list(threads.map(lambda learner: run(learner, max_cost=150), learners))
        assert self.spent(learners[0]) == 150

    def test_a_function_sees_the_ids_and_added_rows(self):
        query = kriging("variance_reduction")
        learner = ActiveLearner(query, LINE, ids="name", cost=lambda rows: rows.name.str.len())
        learner.add_candidates(pd.DataFrame({"name": ["T"], "x": [2.0]}))
        assert run(learner, lambda row: row.x, max_cost=1).to_frame().name.tolist() == ["T"]

    def test_a_goal_on_a_space_keeps_to_it(self):
        learner = ActiveLearner(kriging(Maximize()), SQUARE, cost=lambda rows: 1 + 9 * rows.a)
        assert 39 < (1 + 9 * run(learner, max_cost=40).X_pool.a).sum() <= 40

    def test_what_cannot_be_priced_is_refused(self):
        with pytest.raises(ValueError, match="max_cost needs"):
            run(stored(), max_cost=5)
        with pytest.raises(ValueError, match="function of the rows"):
            ActiveLearner(kriging(Maximize()), SQUARE, cost=[1, 2])
        with pytest.raises(ValueError, match="function of the rows"):
            stored(cost=self.COST).add_candidates(-POOL[1:2])
        with pytest.raises(ValueError, match="position 0"):
            stored(cost=lambda rows: rows[:, 0])
        with pytest.raises(ValueError, match="cost needs"):
            ActiveLearner(kriging("lcmd"), POOL, cost=self.COST)
