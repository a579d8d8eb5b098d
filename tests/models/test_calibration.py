import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import invgamma

from sknngp.data.labelled import Labelled
from sknngp.models.belief import HeldOut, Task
from sknngp.models.calibration import Calibration, Rescaling
from sknngp.models.noise import NoiseShape

ONE, Y = np.ones(1), np.linspace(-1, 1, 5000)[:, None]


def held(residuals, epistemic, noise):
    columns = np.broadcast_arrays(residuals, epistemic, noise)
    return HeldOut(*(np.array(c, dtype=float)[:, None] for c in columns), np.ones(len(residuals)))


def test_the_fit_recovers_known_variances():
    rng = np.random.default_rng(0)
    epistemic, noise = rng.lognormal(size=(2, 20_000))
    truth = 2 * epistemic + 3 * noise**0.5
    fitted = Calibration.fit(held(rng.normal(scale=truth**0.5), epistemic, noise), Y)
    assert_allclose(sum(fitted.variances(epistemic, noise)), truth, rtol=0.15)


def test_a_stacks_factor_follows_the_noise_model_as_far_as_the_errors_do():
    rng = np.random.default_rng(0)
    variance, g = rng.lognormal(size=(2, 20_000, 1))
    errors = held(rng.normal(scale=(3 * variance * g**0.5) ** 0.5)[:, 0], variance[:, 0], 0)
    assert_allclose(Rescaling.fit(errors, g, Y)(variance, g), 3 * g**0.5, rtol=0.05)


def test_narrowing_ends_far_beyond_the_held_out_variances():
    rescaling = Rescaling.fit(held(np.full(1000, 0.2), 1, 0), np.ones((1000, 1)), Y)
    factors = rescaling(np.array([[0.5], [1], [2], [1e9]]), np.ones((4, 1)))
    assert_allclose(factors[:, 0], [0.04, 0.04, 0.16, 1], rtol=0.01)


def test_narrowing_ends_away_from_the_labels():
    rescaling = Rescaling.fit(held(np.full(1000, 0.2), 1, 0), np.ones((1000, 1)), Y)
    factors = rescaling(np.ones((3, 1)), np.ones((3, 1)), np.array([[0], [0.5], [1]]))
    assert_allclose(factors[:, 0], [0.04, 0.2, 1], rtol=0.01)


@pytest.mark.parametrize(
    ("n_rows", "size", "factor"), [(8, 0.7, 1), (800, 0.7, 0.727), (800, 3, 3)]
)
def test_narrowing_needs_proof_and_widening_does_not(n_rows, size, factor):
    errors = held(np.resize([0, (2 * size) ** 0.5], n_rows), 1, 0)
    assert_allclose(Rescaling.fit(errors, np.ones((n_rows, 1)), Y)(ONE, ONE), factor, rtol=0.01)


def test_the_std_is_narrowed_at_most_tenfold():
    assert Rescaling.fit(held(np.full(30, 1e-4), 1, 0), np.ones((30, 1)), Y)(ONE, ONE) == 0.01


def test_few_residuals_give_students_variance():
    assert_allclose(Rescaling.fit(held(np.ones(6), 1, 0), np.ones((6, 1)), Y)(ONE, ONE), 6 / 4)


@pytest.mark.parametrize("n_errors", [8, 12, 40])
def test_a_few_small_errors_may_be_luck(n_errors):
    """Under a flat prior the variance of new errors, over theirs, is inverse gamma."""
    freedom, size = n_errors - 3, 0.2
    posterior = invgamma(freedom / 2 - 1, scale=freedom / 2)
    expected = posterior.expect(ub=2 * Y.var() / size**2, conditional=True)
    errors = held(np.full(n_errors, size), size**2, 0)
    assert_allclose(Rescaling.fit(errors, np.ones((n_errors, 1)), Y)(ONE / 25, ONE), expected, 0.01)


def test_many_groups_show_how_much_of_the_error_is_their_offset():
    rng = np.random.default_rng(0)
    variance, g = rng.lognormal(size=5000), np.ones((5000, 1))
    for offset in (0, 1.5 * variance.mean()):
        errors = held(rng.normal(scale=(variance + offset) ** 0.5), variance, 0)
        assert_allclose(Rescaling.fit(errors, g, Y, grouped=True).offset, offset, 0.1, 0.01)


def test_related_rows_count_as_one_error():
    groups = np.arange(60) // 10
    task = Task(Labelled(np.zeros((60, 1)), Y[:60]), groups, [groups < 3, groups >= 3])
    rescaling = Rescaling.fit(held(np.ones(60), 1, 0), np.ones((60, 1)), Y, task.independence)
    assert_allclose(rescaling(ONE, ONE), 6 / 4)


def test_a_few_errors_do_not_prove_that_some_rows_have_no_noise():
    g = np.geomspace(0.1, 10, 8)[:, None]
    factors = Rescaling.fit(held(g[:, 0] ** 0.6, 1, 0), g, Y)(np.ones_like(g), g)
    assert factors[0] > 0.35


def test_the_noise_is_nowhere_far_below_any_that_was_seen():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 8))
    sizes, zeros = np.exp(0.4 * x.sum(axis=1)), np.zeros(2000)
    shape = NoiseShape.fit(x, zeros, zeros + 1, sizes * rng.normal(size=2000))
    corner = shape.variance(np.full((1, 8), -2.0), zeros[:1], ONE)
    assert corner**0.5 > 0.7 * np.quantile(sizes, 0.1)
