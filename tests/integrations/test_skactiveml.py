import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skactiveml.base import SingleAnnotatorPoolQueryStrategy
from skactiveml.pool import ExpectedModelVarianceReduction, GreedySamplingTarget, SubSamplingWrapper
from skactiveml.regressor import SklearnNormalRegressor, SklearnRegressor

from sknngp import Contour, Maximize, Minimize
from sknngp.integrations.skactiveml import NNGPStrategy
from sknngp.selection import RULES
from tests.helpers import small, smooth


@pytest.fixture
def problem(pool):
    X = pool[:60]
    return X, np.where(np.arange(60) % 3 == 0, smooth(X), np.nan)


@pytest.mark.parametrize("strategy", [*RULES, Maximize(), Minimize(top=9), Contour(0.3)], ids=repr)
def test_the_three_forms_of_candidates_agree(problem, strategy):
    (X, y), query = problem, NNGPStrategy(strategy, random_state=0)
    assert isinstance(query, SingleAnnotatorPoolQueryStrategy)
    free, reg = np.flatnonzero(np.isnan(y)), small().fit(X[::3], y[::3])
    options = {"fit_reg": False, "batch_size": 4, "return_utilities": True}
    (a, ua), (b, ub), (c, uc) = (
        query.query(X, y, reg, candidates=k, **options) for k in (None, free, X[free])
    )
    assert_array_equal([b, free[c]], [a, a])
    assert_allclose([ub[:, free], uc], [ua[:, free]] * 2)
    assert_array_equal(np.nanargmax(ua, axis=1), a)
    assert_array_equal(np.isnan(ua).sum(axis=1), [20, 21, 22, 23])


def test_first_utilities_do_not_depend_on_the_other_candidates(problem):
    query = NNGPStrategy(random_state=0)
    all_, few = (
        query.query(*problem, small(), candidates=c, return_utilities=True)[1]
        for c in (None, [1, 5])
    )
    assert_allclose(few[0, [1, 5]], all_[0, [1, 5]], rtol=1e-4)


@pytest.mark.parametrize("wrap", [lambda reg: reg, SklearnRegressor, SklearnNormalRegressor])
def test_a_loop_from_no_labels(pool, wrap):
    y, query = np.full(300, -9.0), NNGPStrategy(missing_label=-9.0)
    for size in (1, 1, 3, 3):
        picks = query.query(pool, y, wrap(small()), batch_size=size, sample_weight=np.ones(300))
        y[picks] = smooth(pool[picks])
    assert (y != -9).sum() == 8


def test_a_failed_fit_is_an_error_not_a_warning(problem):
    with pytest.raises(ValueError, match="max_steps"):
        NNGPStrategy().query(*problem, SklearnRegressor(small(max_steps=0)))


def test_under_their_subsampling_wrapper(problem):
    wrapper = SubSamplingWrapper(NNGPStrategy(), max_candidates=10, random_state=0)
    assert np.isnan(problem[1][wrapper.query(*problem, reg=small(), batch_size=3)]).sum() == 3


@pytest.mark.parametrize("strategy", [GreedySamplingTarget(), ExpectedModelVarianceReduction()])
def test_our_regressor_under_their_strategies(problem, strategy):
    reg = SklearnNormalRegressor(small(calibrate=False, max_steps=2)).fit(*problem)
    assert reg.is_fitted_
    assert np.isfinite(reg.predict(problem[0], return_std=True)).all()
    picks, utilities = strategy.query(*problem, reg, candidates=[1, 2], return_utilities=True)
    assert np.isfinite(utilities[0, picks]).all()


def test_the_strategys_seed_reaches_an_unseeded_regressor(problem):
    query, reg = NNGPStrategy(random_state=0), small(random_state=None)
    assert_array_equal(*(query.query(*problem, reg, batch_size=10) for _ in range(2)))
