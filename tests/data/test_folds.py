import numpy as np
import pytest

from sknngp.data.folds import copy_groups, make_folds

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("jitter", [0, 1e-6, 1e-3])
def test_copies_and_near_copies_share_a_group(jitter):
    X = np.repeat(RNG.normal(size=(60, 5)), 4, axis=0) + jitter * RNG.normal(size=(240, 5))
    groups = copy_groups(X * [1e-6, 1, 1, 1, 1e6]).reshape(60, 4)
    assert (groups == groups[:, :1]).all()
    assert len(np.unique(groups)) == 60


@pytest.mark.parametrize(
    "X",
    [np.linspace(0, 1, 900)[:, None], RNG.normal(size=(200, 4)), np.c_[[0, 1e-3, 1, 1.001]]],
    ids=["a fine sweep", "a cloud", "two clusters"],
)
def test_other_rows_stay_apart(X):
    assert len(np.unique(copy_groups(X))) == len(X)


@pytest.mark.parametrize(
    ("n_groups", "n_folds", "n_held"),
    [(1, 0, 0), (2, 2, 2), (3, 3, 3), (100, 5, 100), (500, 3, 300), (8000, 1, 1000)],
)
def test_folds_are_disjoint_and_hold_whole_groups(n_groups, n_folds, n_held):
    groups = np.tile(np.arange(n_groups), 2)
    folds = make_folds(groups, np.ones(len(groups), dtype=bool), 300, 0)
    times_held = np.sum([0 * groups, *folds], axis=0)
    assert (len(folds), times_held.sum()) == (n_folds, 2 * n_held)
    assert times_held.max() <= 1
    assert all((fold[:n_groups] == fold[n_groups:]).all() for fold in folds)


def test_a_group_with_a_row_that_is_not_eligible_is_never_held_out():
    groups = np.arange(400) // 2
    held = np.any(make_folds(groups, np.arange(400) > 200, 150, 0), axis=0)
    assert np.flatnonzero(held).tolist() == list(range(202, 400))


def test_a_table_that_is_searched_in_slices_has_the_same_groups(monkeypatch):
    rng = np.random.default_rng(0)
    X = np.tile(rng.random((500, 5)), (3, 1)) + 1e-6 * rng.normal(size=(1500, 5))
    monkeypatch.setattr("sknngp.data.folds._MOST_OPERATIONS", 1)
    assert (copy_groups(X) == np.arange(1500) % 500).all()
