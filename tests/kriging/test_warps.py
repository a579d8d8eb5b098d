import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from sknngp.kriging.warps import PowerFamily, Warp

RNG = np.random.default_rng(0)
# Positive, negative, of both signs, and positive but too narrow for Box-Cox to bend.
X = np.column_stack(
    [RNG.lognormal(size=50), -RNG.lognormal(size=50), RNG.normal(size=50), 1e3 + RNG.random(50)]
)
POWERS = [-1.0, 0.0, 0.4, 1.0, 2.0, 3.0]


def warp(power):
    family, powers = PowerFamily.of(X), np.full(4, power)
    return Warp(family, powers, family.standardised(X, powers).scaling)


@pytest.mark.parametrize("power", POWERS)
def test_the_warps_are_scipys(power):
    t = warp(power).family.unit.apply(X)
    expected = [stats.boxcox(np.abs(X[:, c]), power) for c in (0, 1)]
    expected += [stats.yeojohnson(t[:, c], power) for c in (2, 3)]
    assert_allclose(warp(power).apply(X), stats.zscore(np.column_stack(expected)), atol=1e-9)


@pytest.mark.parametrize("power", POWERS)
def test_every_value_has_a_warp_that_can_be_undone(power):
    values = np.tile([[-1e6], [-30], [-1e-9], [0], [1e-9], [0.5], [30], [1e6]], 4)
    warped = warp(power).apply(values)
    assert (np.diff(warped * [1, -1, 1, 1], axis=0) >= 0).all()
    assert_allclose(warp(power).undo(warp(power).apply(X)), X)
    back, inside = warp(power).undo(warped), np.clip(values, *warp(power).ends)
    assert (np.abs(back - inside) <= np.abs(values - inside) * (1 + 1e-6) + 1e-6).all()
    if 0 <= power <= 1:
        assert_allclose(back[:, :2], values[:, :2], rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(("power", "end", "step"), [(3.0, 0, -1), (-2.0, 1, 1)])
def test_beside_a_pole_the_way_back_is_not_steep(power, end, step):
    edge = warp(power).ends[[end]]
    beyond = warp(power).undo(warp(power).apply(edge) + 1e-3 * step)
    assert 0 < step * (beyond - edge)[0, 0] < edge[0, 0] + 1


def test_one_huge_value_does_not_squeeze_the_rest():
    column = np.r_[RNG.normal(size=99), 1e5][:, None]
    warped = PowerFamily.of(column).standardised(column, np.zeros(1)).values
    assert warped[:99].std() > 0.3
