import numpy as np
import pytest
import uncertainty_toolbox as uct
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.stats import norm
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sknngp import metrics
from tests.helpers import small

rng = np.random.default_rng(0)
MEAN, STD = rng.normal(size=5000), rng.uniform(0.5, 2, 5000)
Y = rng.normal(MEAN + 0.2, 1.5 * STD)
MEASURES = [
    "gaussian_nll",
    "crps",
    "interval_coverage",
    "msce",
    "rmsce",
    "mace",
    "miscalibration_area",
]


def test_crps_is_its_integral():
    below = quad(lambda t: norm.cdf(t, 1, 2) ** 2, -30, 0.3)[0]
    assert_allclose(
        metrics.crps([0.3], [1], [2]), below + quad(lambda t: norm.sf(t, 1, 2) ** 2, 0.3, 30)[0]
    )


def test_closed_forms_for_a_std_that_is_half_too_small():
    y = 2 * norm.ppf((np.arange(100_000) + 0.5) / 100_000)
    prediction = y, np.zeros_like(y), np.ones_like(y)
    p, observed = metrics.calibration_curve(*prediction)
    assert_allclose(p, np.arange(1, 101) / 101)
    assert_allclose(observed, norm.cdf(norm.ppf(p) / 2), atol=1e-4)
    assert_allclose(metrics.msce(*prediction), np.mean((observed - p) ** 2))
    assert_allclose(metrics.msce(cdf=norm.cdf(y)), metrics.rmsce(*prediction) ** 2)
    assert_allclose(metrics.gaussian_nll(*prediction), np.log(2 * np.pi) / 2 + 2, rtol=1e-3)
    assert_allclose(
        metrics.interval_coverage(*prediction, 0.8), 2 * norm.cdf(0.6408) - 1, rtol=1e-3
    )
    assert (metrics.sharpness([1, 7]), metrics.dispersion([1, 3])) == (5, 0.5)


def test_agrees_with_uncertainty_toolbox():
    theirs, ours = (MEAN, STD, Y), (Y, MEAN, STD)
    assert_allclose(metrics.gaussian_nll(*ours), uct.nll_gaussian(*theirs))
    assert_allclose(metrics.crps(*ours), uct.crps_gaussian(*theirs))
    assert_allclose(metrics.sharpness(STD), uct.sharpness(STD))
    # Their grid of 102 is ours and its two ends, where the gap is zero.
    grid = {"num_bins": 102, "prop_type": "quantile"}
    assert_allclose(
        metrics.mace(*ours) / 1.02, uct.mean_absolute_calibration_error(*theirs, **grid)
    )
    root = uct.root_mean_squared_calibration_error(*theirs, **grid)
    assert_allclose(metrics.msce(*ours) / 1.02, root**2)
    assert_allclose(
        metrics.miscalibration_area(*ours), uct.miscalibration_area(*theirs, **grid), rtol=1e-3
    )


@pytest.mark.parametrize("name", MEASURES)
def test_bad_input_is_named_and_a_column_is_flat(name):
    measure = getattr(metrics, name)
    assert measure(Y[:, None], MEAN, STD) == measure(Y, MEAN, STD)
    for arguments, message in [
        (([1, 2], [1], [1, 1]), "same shape"),
        (([1], [np.nan], [1]), "mean contains NaN"),
        (([1], [1], [0]), "std must be positive"),
    ]:
        with pytest.raises(ValueError, match=message):
            measure(*arguments)


def test_scorers_work_through_a_pipeline(data):
    (X, y), pipeline = data, make_pipeline(StandardScaler(), small())
    scoring = {name: getattr(metrics, f"neg_{name}_scorer") for name in ("nll", "crps", "msce")}
    scores = cross_validate(pipeline, X, y, scoring=scoring, cv=[(np.r_[:50], np.r_[50:80])])
    prediction = y[50:], *pipeline.fit(X[:50], y[:50]).predict(X[50:], return_std=True)
    for name, measure in zip(
        scoring, (metrics.gaussian_nll, metrics.crps, metrics.msce), strict=True
    ):
        assert_allclose(scores[f"test_{name}"], -measure(*prediction))


def test_performance_profile_is_its_definition():
    errors = rng.uniform(1, 3, (9, 4))
    taus, shares = metrics.performance_profile(errors)
    ratios = errors / errors.min(axis=1, keepdims=True)
    assert_allclose(shares, [(ratios <= tau).mean(axis=0) for tau in taus])
    with pytest.raises(ValueError, match="positive"):
        metrics.performance_profile([[0, 1]])
