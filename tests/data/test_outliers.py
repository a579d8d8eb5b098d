import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_friedman1

from sknngp.data.outliers import far_labels


def found(X, y):
    return np.flatnonzero(far_labels(X, y[:, None]).outliers).tolist()


def cube(n_rows, n_columns, seed=0):
    X = np.random.default_rng(seed).random((n_rows, n_columns))
    return X, np.sin(3 * X[:, 0]) + 2 * X[:, 1] * X[:, -1]


@pytest.mark.parametrize(
    ("n_rows", "wrong"),
    [
        (300, [-999]),
        (25, [-999]),
        (8, [1e30]),
        (300, [140]),
        (150, [1e6] * 3),
        (300, [-999] * 45),
        (100, [999, -999, 1e6]),
    ],
)
def test_codes_and_slips_are_found(n_rows, wrong):
    X, y = make_friedman1(n_rows, noise=0.5, random_state=0)
    y[: len(wrong)] = wrong
    assert found(X, y) == list(range(len(wrong)))


def test_a_slipped_decimal_point_is_found_in_any_of_a_few_rows():
    X, y = cube(40, 3)
    for row in range(40):
        assert found(X, (40 + 12 * y) * np.where(np.arange(40) == row, 10, 1)) == [row]


def test_a_zero_is_found_among_large_labels():
    X, y = cube(80, 3)
    assert found(X, np.r_[0, 300 + y[1:]]) == [0]


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, y: rng.lognormal(0, 2, len(y)),
        lambda rng, y: y + 0.3 * rng.standard_t(3, len(y)),
        lambda rng, y: 10 ** (2 * y),
        lambda rng, y: rng.poisson(0.2, len(y)),
        lambda rng, y: np.where(rng.random(len(y)) < 0.85, 0, rng.lognormal(size=len(y))),
        lambda rng, y: np.arange(len(y)) == 3,
        lambda rng, y: 0 * y,
    ],
    ids=["lognormal", "student", "decades", "counts", "mostly zero", "one hit", "flat"],
)
def test_heavy_tails_and_rare_hits_are_data(draw):
    X, y = cube(200, 3)
    for seed in range(10):
        assert not found(X, draw(np.random.default_rng(seed), y).astype(float))


def test_far_labels_that_the_inputs_explain_are_data():
    X, y = cube(200, 10)
    assert not found(X + 1e9, y + 100 * (X[:, 5] > 0.95))
    X, y = cube(300, 2)
    assert not found(X, y + 30 * np.exp(-(((X - 0.5) / 0.06) ** 2).sum(axis=1)))


@pytest.mark.parametrize("apart", [0, 0.01])
def test_a_second_label_that_agrees_makes_the_first_data_but_not_a_typo_elsewhere(apart):
    X, y = cube(100, 3)
    X[1], y[:3] = X[0] + apart, [100, 90, 1e6]
    assert found(X, y) == [2]


@pytest.mark.parametrize("code", [-999, 9999, -999.9, -888])
@pytest.mark.parametrize("where", ["one row twice", "a corner"])
def test_codes_do_not_confirm_each_other(code, where):
    X, y = cube(100, 3)
    X[1] = X[0]
    rows = [0, 1] if where == "one row twice" else sorted(np.argsort(-X[:, 0])[:6])
    y[rows] = code
    assert sorted(found(X, y)) == rows


def test_codes_are_found_at_any_share_and_beside_a_heavy_tail():
    X, y = cube(100, 3)
    assert found(X, np.r_[[-999] * 60, y[60:]]) == list(range(60))
    assert found(X, np.r_[-999, 10 ** (2 + y[1:])]) == [0]


@pytest.mark.parametrize(
    "codes", [[9.96921e36] * 40, [-999] * 14 + [-888] * 16, [-999, 1e30, 1e30, 1e30, -32768] * 8]
)
def test_fill_values_and_mixed_codes_are_found_where_the_solver_fails(codes):
    X, y = cube(100, 3)
    assert found(X[np.argsort(X[:, 0])], np.r_[codes, y[len(codes) :]]) == list(range(len(codes)))


def test_a_plateau_and_a_peak_that_is_run_twice_are_no_fill_values():
    X, y = cube(100, 3)
    assert not found(X, np.where(X[:, 0] > 0.6, 1000, y))
    assert not found(X, np.where(X[:, 0] > 0.6, 1, 1e-9 * y))
    X[1], y[:2] = X[0], 1e5
    assert not found(X, y)


def test_nines_in_proportion_to_the_other_labels_are_data():
    X, y = cube(100, 3)
    assert not found(X, np.r_[999, 300 * y[1:]])
    assert not found(X, np.where(X[:, 0] > 0.5, 999.0, 0))


@pytest.mark.parametrize("seed", [0, 3, 5])
def test_one_wrong_value_is_found_among_narrow_moving_peaks(seed):
    rng = np.random.default_rng(seed)
    X, t = rng.random((100, 2)), np.linspace(0, 1, 80)
    y = (1 + X[:, :1]) * np.exp(-(((t - 0.2 - 0.6 * X[:, 1:]) / 0.04) ** 2))
    y += 0.01 * rng.normal(size=y.shape)
    assert not far_labels(X, y).outliers.any()
    y[3, 40] = -100
    assert np.flatnonzero(far_labels(X, y).outliers.any(axis=1)).tolist() == [3]


def test_a_copy_confirms_a_peak_unless_most_rows_are_copied():
    X, y = cube(80, 3)
    y[7], once = 60, list(range(80))
    for rows, outliers, peaks in [
        ([*once, 7], [], [7, 80]),
        (once * 2, [7, 87], []),
        (once * 2 + [7], [], [7, 87, 160]),
    ]:
        far = far_labels(X[rows], y[rows, None])
        marks = far.outliers, far.peaks, far.narrow * (y[rows, None] == 60)
        assert [np.flatnonzero(each).tolist() for each in marks] == [outliers, peaks, peaks]


def test_a_peak_that_other_rows_explain_is_not_narrow():
    X, y = cube(200, 3)
    X = np.repeat(X, 2, axis=0)
    y = np.repeat(y, 2) + 100 * (X[:, 2] > 0.95) + np.random.default_rng(0).normal(0, 0.1, 400)
    far = far_labels(X, y[:, None])
    assert far.peaks.sum() == np.sum(X[:, 2] > 0.95)
    assert not far.narrow.any()


def bump(X, centre, width):
    return 100 * np.exp(-(((X - centre) / width) ** 2).sum(axis=1) / 2)


@pytest.mark.parametrize("seed", range(4))
def test_each_narrow_peak_has_its_own_number_and_its_flanks(seed):
    X, rng = cube(80, 3, seed)[0], np.random.default_rng(seed)
    X = np.vstack([X, *(centre + 0.03 * rng.normal(size=(15, 3)) for centre in (0.25, 0.75))])
    y = X.sum(axis=1) + (up := bump(X, 0.25, 0.03)) - (down := bump(X, 0.75, 0.03))
    far = far_labels(X, y[:, None])
    assert not far.outliers.any()
    assert [set(far.narrow[height > 1, 0]) for height in (up, down)] == [{1}, {2}]
    assert np.count_nonzero(far.narrow[:80]) < 8


def test_the_neighbours_on_a_grid_do_not_confirm_a_slip():
    X = np.mgrid[:10, :10].reshape(2, -1).T / 10
    y = X.sum(axis=1)
    y[44] = 500
    assert found(X, y) == [44]
    assert not far_labels(X, y[:, None]).narrow.any()


@pytest.mark.parametrize("n_columns", [1, 2])
@pytest.mark.parametrize("n_at_the_top", [0, 15])
def test_the_top_of_a_steep_slope_is_no_narrow_peak(n_columns, n_at_the_top):
    for seed in range(15):
        X = cube(40 + n_at_the_top, 2, seed)[0][:, :n_columns]
        X[40:] = 1 - X[40:] / 10
        for y in (np.exp(12 * X.mean(axis=1)), 1 / ((1.02 - X) ** 2).sum(axis=1)):
            assert not far_labels(X, y[:, None]).narrow.any()


def peak_of_five(seed):
    X, y = cube(75, 2, seed)
    X[:5] = 0.5 + 0.01 * np.array([[0, 0], [1, 0], [0, -1.5], [-1, 1], [1, 2]])
    return X, 1 + y + bump(X, 0.5, 0.02)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("slips", [[80, 140], [110, 120, 130], [5000, 90]])
def test_slips_elsewhere_do_not_cast_doubt_on_a_peak(seed, slips):
    X, y = peak_of_five(seed)
    corners = cdist([[0, 0], [1, 1], [0, 1]], X).argmin(axis=1)[: len(slips)]
    y[corners] = slips
    assert found(X, y) == sorted(corners)
    assert far_labels(X, y[:, None]).narrow[:5].all()


@pytest.mark.parametrize("factor", [10, 100, 10_000])
@pytest.mark.parametrize("n_repeats", [0, 1, 2])
def test_a_slip_on_a_peak_is_found(factor, n_repeats):
    X, y = (part[[*range(75), *[3] * n_repeats]] for part in peak_of_five(0))
    y[3] *= factor
    assert found(X, y) == [3]
    assert far_labels(X, y[:, None]).narrow[[0, 1, 2, 4]].all()


@pytest.mark.parametrize("centre", [0.5, 0.503, 0.512])
def test_neighbours_on_a_scan_confirm_each_other(centre):
    X = np.linspace(0, 1, 41)[:, None]
    far = far_labels(X, np.sin(4 * X) + bump(X, centre, 0.015)[:, None])
    assert not far.outliers.any()
    assert far.narrow[19:22].all()


@pytest.mark.parametrize("n_rows", [15, 25, 40])
def test_the_foot_of_a_wall_is_believed_with_its_top(n_rows):
    r = np.linspace(0.8, 3, n_rows)
    assert not found(r[:, None], 4 * (r**-12 - r**-6))


def test_a_slip_is_still_found_when_a_third_of_the_labels_lie_on_a_peak():
    X, y = cube(32, 2)
    X[:10] = 0.5 + 0.01 * np.random.default_rng(0).normal(size=(10, 2))
    y += bump(X, 0.5, 0.02)
    y[slip := X.sum(axis=1).argmax()] = 160
    assert found(X, y) == [slip]
    assert far_labels(X, y[:, None]).narrow[:10].all()
