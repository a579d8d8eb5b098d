import numpy as np
import pytest
from mapie.conformity_scores import StdConformityScore
from mapie.regression import SplitConformalRegressor

from tests.helpers import smooth


@pytest.mark.parametrize("scaled", [False, True])
def test_conformal_intervals_cover(model, scaled):
    X = np.random.default_rng(5).normal(size=(3000, 3))
    y, score = smooth(X), StdConformityScore() if scaled else "absolute"
    conformal = SplitConformalRegressor(model, 0.9, conformity_score=score, prefit=True)
    bounds = conformal.conformalize(X[:1000], y[:1000]).predict_interval(X[1000:])[1][:, :, 0]
    assert 0.87 < np.mean((bounds[:, 0] <= y[1000:]) & (y[1000:] <= bounds[:, 1])) < 0.93
    widths = np.diff(bounds).ravel() / (
        model.predict(X[1000:], return_std=True)[1] if scaled else 1
    )
    np.testing.assert_allclose(widths, widths[0])
