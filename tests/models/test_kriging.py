"""What the Kriging members bring. The network is barely trained here, so they do the work."""

from itertools import product

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_friedman1
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.preprocessing import StandardScaler

from sknngp import NNGPRegressor
from sknngp.data.labelled import Labelled
from sknngp.kriging import process, tuning
from sknngp.kriging.search import Likelihood
from sknngp.kriging.warps import PowerFamily
from sknngp.metrics import interval_coverage
from sknngp.models import kriging
from sknngp.models.belief import Task
from tests.helpers import stacked


def cube(n_rows, n_columns, seed=0):
    return np.random.default_rng(seed).random((n_rows, n_columns))


def error(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2)) / y.std()


def fitted_error(function, n_rows, n_columns, place=np.asarray):
    X, X_test = place(cube(n_rows, n_columns)), place(cube(500, n_columns, 1))
    return error(stacked().fit(X, function(X)), X_test, function(X_test))


def pipe_flow(X):
    return X[:, 0] ** 4 * X[:, 1] / (X[:, 2] * X[:, 3] + 0.3 * X[:, 0])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_power_law_needs_far_fewer_labels_than_with_plain_kriging():
    X, X_test = 1 + 2 * cube(40, 4), 1 + 2 * cube(500, 4, 1)
    kernel = 1.0 * RBF(np.ones(4)) + WhiteKernel(1e-3, (1e-10, 1))
    plain = GaussianProcessRegressor(kernel, normalize_y=True).fit(X, pipe_flow(X))
    ours = stacked().fit(X, pipe_flow(X))
    assert error(ours, X_test, pipe_flow(X_test)) < 0.1 * error(plain, X_test, pipe_flow(X_test))
    assert interval_coverage(pipe_flow(X_test), *ours.predict(X_test, return_std=True)) > 0.75


def test_a_column_that_begins_near_zero_by_chance_is_not_bent_sharply_there():
    assert fitted_error(lambda X: np.log(0.2 + X[:, 0]) + 1 / (0.3 + X[:, 1]) - 2, 25, 2) < 1e-3


def test_a_column_over_five_decades():
    def function(X):
        return np.sin(np.log10(X[:, 0])) + X[:, 1] / 1e5

    assert fitted_error(function, 50, 2, lambda unit: 10 ** (5 * unit)) < 0.02


@pytest.mark.parametrize(
    ("function", "most"),
    [
        (lambda X: X[:, 0] / (1e-5 + X[:, 0]) * (1 + X[:, 1]), 0.03),
        (lambda X: X[:, 0] + X[:, 1], 1e-5),
    ],
    ids=["saturates in the low decades", "linear all the same"],
)
def test_twenty_labels_of_a_column_over_six_decades(function, most):
    assert fitted_error(function, 20, 2, lambda u: np.c_[10 ** (-6 * u[:, 0]), u[:, 1]]) < most


@pytest.mark.parametrize("sign", [1, -1])
def test_a_target_over_four_decades_keeps_its_sign(sign):
    X, X_test = cube(60, 3), cube(1000, 3, 1)
    model = stacked().fit(X, sign * 10 ** (4 * X[:, 0] * np.sqrt(X[:, 1])))
    assert (sign * model.predict(X_test) > 0).all()


def test_ripples_are_not_taken_for_noise():
    assert fitted_error(lambda X: np.sin(40 * np.pi * X[:, 0]), 150, 1) < 0.02


def test_a_rough_response_goes_to_the_rough_member():
    X = np.linspace(0, 1, 400)[:, None]
    walk = np.random.default_rng(0).normal(size=400).cumsum()
    assert stacked().fit(X[::2], walk[::2]).member_weights_["rough"] > 0.25


def test_few_labels_do_not_mute_columns_that_matter_alike():
    X = cube(30, 10)
    task = Task(Labelled(X, np.abs(X - 0.5).sum(axis=1, keepdims=True)), np.arange(30), [])
    (rough,) = kriging.kriging_members(X)["rough"].fit(task).processes
    assert np.log(rough.model.kernel.lengths).std() < 0.6


def test_the_smooth_member_serves_where_there_are_too_many_curves():
    def function(X):
        return np.sin(3 * X[:, 0] * X[:, 1])

    assert fitted_error(function, 110, 45) < 0.02


def test_a_sum_of_curves_is_learnt_column_by_column():
    assert fitted_error(lambda X: np.sin(6 * X + np.arange(6)).sum(axis=1), 80, 6) < 0.02


def test_a_deterministic_simulator_has_no_noise_and_no_doubt_at_its_labels():
    X = cube(60, 3)
    y = np.sin(3 * X[:, 0]) + 2 * X[:, 1] * X[:, 2]
    model = stacked().fit(X, y)
    mean, std = model.predict(X, return_std=True)
    assert max(np.abs(mean - y).max(), std.max()) < 1e-4
    assert np.sqrt(model.predict_variance(cube(500, 3, 1))[1].mean()) < 1e-4


@pytest.mark.parametrize("distance", [0.1, 0.6, 3, 1e3])
def test_the_std_is_honest_beyond_the_labels(distance):
    X, slopes = 1 + cube(60, 8), np.linspace(-1, 2, 8)
    model = stacked().fit(X, X @ slopes + 0.1 * np.sin(3 * X[:, 0]))
    for outside in (2 + distance + 0.1 * cube(50, 8, 1), 1 - distance - 0.1 * cube(50, 8, 1)):
        y = outside @ slopes + 0.1 * np.sin(3 * outside[:, 0])
        assert interval_coverage(y, *model.predict(outside, return_std=True)) > 0.8


def kinked(X):
    return np.prod((np.abs(4 * X - 2) + np.array([0, 1, 4])) / [1, 2, 5], axis=1)


def test_outside_the_labels_the_std_allows_for_wrong_hyperparameters():
    X = cube(600, 3)
    y = kinked(X)
    outside = X[:, 0] > 0.8
    model = stacked().fit(X[~outside][:80], y[~outside][:80])
    mean, std = model.predict(X[outside], return_std=True)
    assert interval_coverage(y[outside], mean, std) > 0.75
    covariance = model.predict(X[outside], return_cov=True)[1]
    assert np.allclose(covariance.diagonal(), std**2, rtol=1e-3)


@pytest.mark.parametrize("given", ["many rows", "X_val", "a hole"])
def test_wrong_hyperparameters_count_wherever_a_column_has_no_labels(given):
    X = cube(2000, 3)
    away = np.abs(X[:, 0] - 0.25) < 0.2 if given == "a hole" else X[:, 0] > 0.8
    known = X[~away][: 900 if given == "many rows" else 80]
    valid = {"X_val": X[~away][-40:], "y_val": kinked(X[~away][-40:])} if given == "X_val" else {}
    model = stacked().fit(known, kinked(known), **valid)
    for name, member in model.belief_.others.items():
        if name != "constant" and model.member_weights_[name] > 0.05:
            added = member.moments(X).epistemic - member.posterior_variance(X)
            assert (added[away] > 0).mean() > 0.7
            assert (added[~away] > 0).mean() < 0.1
    assert interval_coverage(kinked(X[away]), *model.predict(X[away], return_std=True)) > 0.7


@pytest.mark.parametrize(("n_rows", "is_void"), [(18, False), (80, True)])
def test_a_hole_may_hide_four_times_the_usual_error_and_a_void_more(n_rows, is_void):
    X = cube(200, 3)
    X = X[np.abs(X[:, 0] - 0.5) > 0.2][:n_rows]
    model, row = stacked().fit(X, y := X @ [1, 2, 3]), np.array([[0.5, *X[0, 1:]]])
    depth = np.abs(X[:, 0] - 0.5).min() / X[:, 0].std()
    added = model.predict_variance(row)[0] - model.belief_.moments(row).epistemic[0]
    hole = 16 * model.belief_.held_out.epistemic.mean() * np.arcsinh(2 * (depth - 0.15)) ** 2
    void = y.var() / 3 * np.tanh(2 * depth) ** 4
    assert np.allclose(added, hole + is_void * void, rtol=1e-6, atol=0)


def test_a_close_fit_does_not_vouch_for_a_kink_in_a_void():
    X = cube(500, 2)
    y, void = np.abs(X[:, 0] - 0.5) + X[:, 1], np.abs(X[:, 0] - 0.5) < 0.2
    model = stacked().fit(X[~void], y[~void])
    assert interval_coverage(y[void], *model.predict(X[void], return_std=True)) > 0.9
    assert model.predict(X[~void], return_std=True)[1].max() < 1e-2


def test_a_void_among_whole_numbers_hides_as_much_as_its_column_does_elsewhere():
    X = np.column_stack([np.arange(240) % 24, cube(240, 7)])
    y, void = np.sin(X[:, 0] / 5), np.abs(X[:, 0] - 8.5) < 3
    voids = stacked().fit(X[~void], y[~void]).doubts_[-1]
    assert voids.edges.tolist() == [[5], [12]]
    assert voids.stds[0, 0] == pytest.approx(y[~void].std(), rel=0.15)


@pytest.mark.parametrize("members", ["auto", "network"])
def test_each_target_has_its_own_holes(members):
    X = cube(120, 2)
    y, void = np.column_stack([X.sum(axis=1)] * 2), np.abs(X[:, 0] - 0.5) < 0.25
    y[void, 1] = np.nan
    model = stacked(members=members).fit(X, y)
    added = sum(doubt.variance(np.full((1, 2), 0.5)) for doubt in model.doubts_)[0]
    assert added[0] == 0
    assert added[1] > 0.2 * np.nanvar(y[:, 1])


def test_a_network_alone_doubts_a_column_that_it_has_learnt_to_ignore():
    X, far = cube(300, 3), cube(100, 3, 1) + np.array([0, 0, 1.5])
    model = NNGPRegressor(members="network", random_state=0).fit(X, X[:, 0] + X[:, 1] ** 2)
    y = far[:, 0] + far[:, 1] ** 2 + 0.2 * (far[:, 2] - 1) ** 2
    assert interval_coverage(y, *model.predict(far, return_std=True)) > 0.9


def test_the_std_grows_along_a_column_that_was_held_constant():
    X = np.column_stack([cube(40, 2), np.full(40, 300)])
    model = stacked().fit(X, X[:, 0] * X[:, 1] + np.sin(3 * X[:, 0]))
    held, moved = model.predict([[0.5, 0.5, 300], [0.5, 0.5, 320]], return_std=True)[1]
    assert moved > 30 * held


@pytest.mark.parametrize("scatter", [0, 0.002])
@pytest.mark.parametrize("n_levels", [2, 3])
def test_the_std_is_honest_between_the_levels_of_a_column(n_levels, scatter):
    def function(X):
        return X[:, 0] + 2 * X[:, 1] + X[:, 2] ** n_levels

    X, X_test = cube(24, 3), cube(200, 3, 1)
    X[:, 2] = np.arange(24) % n_levels / (n_levels - 1) + scatter * X[:, 2]
    model = stacked().fit(X, function(X) + scatter * np.random.default_rng(0).normal(size=24))
    assert interval_coverage(function(X_test), *model.predict(X_test, return_std=True)) > 0.8
    X_test[:, 2] = X[0, 2]
    assert model.predict(X_test, return_std=True)[1].max() < 0.02


def test_the_centre_of_a_factorial_design_is_not_certain():
    X = np.array(list(product([300, 400], [1, 5], [10, 20])))
    mean, std = stacked().fit(X, X[:, 0] * X[:, 1] / X[:, 2]).predict([[350, 3, 15]], True)
    assert abs(mean - 70) < 2 * std


def process_with(family, X, y, **changes):
    """The process whose hyperparameters are their priors' centres, but for these."""
    data = Labelled(X, y[:, None], None)
    likelihood = Likelihood(family(X), PowerFamily.of(data.y), False, data)
    parameters = {name: prior.centre for name, prior in likelihood.priors.items()}
    parameters |= {name: np.asarray(value, dtype=float) for name, value in changes.items()}
    return process.Process.conditioned(likelihood.hyperparameters(parameters), data)


def test_a_pole_beside_the_labels_cannot_give_a_huge_mean():
    X = 10 ** cube(40, 1)
    model = process_with(kriging.SMOOTH, X, X[:, 0] ** -6, powers=[-6])
    assert np.abs(model.mean(np.array([[0.5], [0.1], [0.0]]))).max() < 30


def test_steep_labels_at_a_columns_end_cannot_give_a_huge_mean():
    X = cube(40, 2) * [1, 0.85] + [0, 0.15]
    y = X[:, 0] - 300 * (X[:, 1] == X[:, 1].min())
    y[np.argsort(X[:, 1])[1]] = -100
    assert np.abs(stacked().fit(X, y).predict(cube(500, 2, 1))).max() < 30 * 300


def test_waves_that_fit_a_kink_are_not_trusted_beyond_the_labels():
    X, beyond = 0.8 * cube(300, 1) - 0.5, np.linspace(0.32, 0.46, 30)[:, None]
    y = np.abs(X[:, 0])
    short = {"log_curves": [2], "log_curve_lengths": [-1.6], "log_profiles": [-12, -12]}
    model = process_with(kriging.ADDITIVE, X, y, log_noise=[-9], **short)
    mean, epistemic, _ = model.moments(beyond).T
    assert interval_coverage(beyond[:, 0], mean, epistemic**0.5) > 0.7


def test_a_typo_in_a_row_cannot_get_a_huge_mean():
    X = cube(40, 2) - 0.5
    assert abs(stacked().fit(X, X[:, 0]).predict([[1e6, 0]])[0]) < 100


@pytest.mark.parametrize("jitter", [0, 1e-6])
def test_copies_do_not_pass_for_unseen_rows(jitter):
    X, y = make_friedman1(1060, noise=1, random_state=0)
    rows = np.repeat(X[:60], 3, axis=0) + jitter * cube(180, 10)
    model = stacked().fit(rows, np.repeat(y[:60], 3))
    assert interval_coverage(y[60:], *model.predict(X[60:], return_std=True)) > 0.8


@pytest.mark.parametrize("apart", [0, 1e-4])
def test_copied_labels_do_not_prove_that_there_is_no_noise(apart):
    X, noise = cube(60, 2), 0.2 * np.random.default_rng(1).normal(size=60)
    model = stacked().fit(np.vstack([X, X + apart * cube(60, 2, 2)]), np.tile(X[:, 0] + noise, 2))
    assert 0.13 < np.sqrt(model.predict_variance(X)[1].mean()) < 0.3


def test_repeats_that_happen_to_agree_all_count():
    X = np.repeat(cube(12, 2), 10, axis=0)
    model = stacked().fit(X, np.tile([0] * 8 + [1] * 2, 12))
    assert abs(model.predict(X).mean() - 0.2) < 0.03


def test_repeats_give_the_noise():
    X = np.repeat(cube(15, 2), 5, axis=0)
    y = np.sin(3 * X[:, 0]) + X[:, 1] + 0.05 * np.random.default_rng(0).normal(size=75)
    assert 0.03 < np.sqrt(stacked().fit(X, y).predict_variance(X)[1].mean()) < 0.08


def test_hyperparameters_that_fit_noise_do_not_flatter_a_process():
    X, y = np.split(np.random.default_rng(0).normal(size=(1040, 21)), [20], axis=1)
    model = stacked().fit(X[:40], y[:40])
    assert interval_coverage(y[40:, 0], *model.predict(X[40:], return_std=True)) > 0.8
    assert model.cv_rmse_ > 0.8


def test_fingerprints_get_tanimotos_kernel_however_they_are_stored():
    rng = np.random.default_rng(0)
    families = rng.random((8, 400)) < 0.1
    family = rng.integers(8, size=300)
    bits, y = families[family] ^ (rng.random((300, 400)) < 0.02), np.sin(family)
    scaled = StandardScaler().fit(bits[:80]).transform(bits)
    for X in (sparse.csr_matrix(bits), scaled):
        model = stacked().fit(X[:80], y[:80])
        assert list(model.member_weights_) == ["network", "tanimoto", "constant"]
        assert error(model, X[80:], y[80:]) < 0.25


def test_twenty_thousand_columns():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(60, 2))
    X, y = hidden @ rng.normal(size=(2, 20_000)), np.sin(hidden[:, 0]) + hidden[:, 1]
    model = stacked(max_steps=2).fit(X[:40], y[:40])
    assert model.member_weights_["isotropic"] > 0.9
    assert error(model, X[40:], y[40:]) < 0.1


def test_there_is_no_step_in_the_error_where_the_cost_is_capped(monkeypatch):
    monkeypatch.setattr(kriging, "MEAN_ROWS", 90)
    monkeypatch.setattr(tuning, "_SEARCH_ROWS", 50)
    monkeypatch.setattr(process, "VARIANCE_ROWS", 70)
    X, y = make_friedman1(1400, n_features=5, noise=0.5, random_state=0)
    models = [stacked().fit(X[:n], y[:n]) for n in (90, 91, 400)]
    errors = [error(model, X[400:], y[400:]) for model in models]
    assert max(errors) < 1.35 * errors[0]
    assert interval_coverage(y[400:], *models[2].predict(X[400:], return_std=True)) > 0.84
    (last,) = models[2].belief_.others["additive"].processes
    assert (len(last.points), len(last.anchors.points)) == (90, 70)


def test_three_labels_on_a_line():
    model = stacked().fit([[1], [2], [4]], [2, 4, 8])
    mean, std = model.predict([[3]], return_std=True)
    assert abs(mean[0] - 6) < min(0.7, 2 * std[0])
