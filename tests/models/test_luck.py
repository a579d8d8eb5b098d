"""Chance must not pass for a pattern where a few groups or huge labels are all the evidence."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sknngp.data.labelled import Labelled
from sknngp.kriging.tuning import Tuning
from sknngp.metrics import interval_coverage
from sknngp.models.belief import Task
from sknngp.models.kriging import ROUGH
from sknngp.models.repeatability import repeatability
from sknngp.models.weights import trust_over
from tests.helpers import stacked


def batches(n_groups, seed):
    """Two columns are the same throughout a batch, and so is an offset that none explains."""
    rng, groups = np.random.default_rng(seed), np.repeat(np.arange(n_groups), 15)
    X = np.c_[rng.normal(size=(n_groups, 2))[groups], rng.random(len(groups))]
    noise = rng.normal(size=n_groups)[groups] + rng.normal(0, 0.05, len(groups))
    return X, X[:, 0] + 2 * X[:, 2] + noise, groups


def test_a_new_group_has_its_own_offset_also_beside_a_known_one():
    X, y, groups = batches(12, seed=0)
    model = stacked().fit(X, y, groups=groups)
    again = X[:, 0] + 2 * X[:, 2] + np.random.default_rng(1).normal(size=len(y))
    mean, std = model.predict(X, return_std=True)
    assert std.min() > 0.5
    assert interval_coverage(again, mean, std) > 0.7


def test_groups_of_copies_add_no_offset():
    X = np.repeat(np.linspace(0, 1, 20), 3)[:, None]
    y = np.abs(np.sin(7 * X[:, 0]))  # Two kinks keep the held-out errors well above rounding.
    model = stacked().fit(X, y, groups=np.arange(60) // 3)
    assert np.median(model.predict(X, return_std=True)[1]) < 0.3 * model.cv_rmse_


@pytest.mark.parametrize(("hits", "trusted"), [(1, False), (6, True)])
def test_one_lucky_hit_earns_no_trust(hits, trusted):
    rng = np.random.default_rng(0)
    baseline, weight = np.r_[[30] * hits, rng.normal(size=200 - hits)], np.full(200, 1 / 200)
    errors = np.r_[[0] * hits, baseline[hits:] + rng.normal(size=200 - hits)]
    trust = trust_over(errors, baseline, weight, rng, 1.0)
    assert trust > 0.95 if trusted else trust < 0.05


def repeated(y, groups):
    X = np.random.default_rng(1).normal(size=(len(y), 3))[groups]
    return repeatability(Task(Labelled(X, y[:, None]), groups, []))[0]


def test_one_pair_that_agrees_under_heavy_tails_shows_nothing():
    y = np.r_[1.0, 1.3, np.random.default_rng(0).lognormal(0, 1.5, 200)]
    assert repeated(y, np.r_[0, np.arange(201)]) == 0


def test_many_repeats_show_the_share_that_is_no_noise():
    rng, groups = np.random.default_rng(0), np.arange(600) // 3
    y = rng.normal(size=200)[groups] + rng.normal(0, 0.5, 600)
    assert repeated(y, groups) == pytest.approx(0.8, abs=0.06)


def test_a_copy_shows_nothing_unless_it_has_confirmed_a_peak():
    rng, rows = np.random.default_rng(0), np.r_[0, :80]
    X, y = rng.normal(size=(80, 3))[rows], np.r_[60, rng.normal(size=79)][rows, None]
    copied, confirmed = (
        repeatability(Task(Labelled(X, y), rows, [], peaks=peaks))[0] for peaks in ([], [0, 1])
    )
    assert copied == 0
    assert confirmed > 0.95


@pytest.mark.parametrize("n_rows", [30, 3000])
def test_huge_labels_show_a_peak_only_if_their_rows_are_neighbours(n_rows):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(n_rows, 3)), np.r_[rng.normal(size=n_rows - 2), 600, 580][:, None]
    apart, beside = (
        repeatability(Task(Labelled(rows, y), np.arange(n_rows), []))[0]
        for rows in (X, np.vstack([X[:-1], X[-2] + 0.02]))
    )
    assert apart == 0
    assert beside > 0.8


def test_huge_labels_do_not_tell_a_folds_search_where_they_are():
    rng, fold, lengths = np.random.default_rng(0), np.arange(200) < 40, []
    X, y = rng.normal(size=(200, 5)), np.r_[30, 30, rng.normal(size=198)][:, None]
    for _ in range(2):
        y[fold] = rng.permutation(y[fold])
        tuning = Tuning(ROUGH(X), Labelled(X, y), warp_target=False)
        lengths.append(tuning.without(fold).kernel.lengths)
    assert_allclose(*lengths, rtol=1e-3)
