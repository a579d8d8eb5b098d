import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sknngp.datasets import ANNULUS_RANGES, annulus_flow, annulus_friction, make_annulus_pool


@pytest.mark.parametrize("k", [0.2, 0.5, 0.8])
@pytest.mark.parametrize("rotation", [0, 3])
def test_newtonian_concentric_flow_is_the_closed_form(k, rotation):
    exact = 16 * (1 - k) ** 2 / (1 + k**2 + (1 - k**2) / np.log(k))
    assert_allclose(500 * annulus_friction([k, 0, 1, 0, 500, rotation]), exact, rtol=0.005)


def test_newtonian_eccentric_flow():
    rows = [[0.5, e, 1, 0, 100, 0] for e in (0.2, 0.5, 0.8)]
    assert_allclose(100 * annulus_friction(rows), [22.5413, 17.6709, 12.7554], rtol=0.005)


@pytest.mark.parametrize(
    ("index", "yield_stress", "flow_rate"),
    [(1, 0, 0.04947382), (0.5, 0, 0.00933986), (1, 0.1, 0.02147316), (0.5, 0.1, 0.00230107)],
)
def test_herschel_bulkley_flow_rates(index, yield_stress, flow_rate):
    # The outer radius, the hydraulic diameter, the pressure gradient and K are all 1.
    stress = (flow_rate / (0.75 * np.pi)) ** index
    gradient = 2 * 100 * annulus_friction([0.5, 0, index, yield_stress / stress, 100, 0]) * stress
    assert_allclose(gradient, 1, rtol=0.005)


def test_converges_with_the_grid():
    coarse, default, fine = (
        annulus_friction([0.3, 0.8, 0.5, 15, 100, 0.5], n) for n in (12, 24, 48)
    )
    assert abs(default - fine) < min(abs(coarse - default) / 2.5, 0.005 * fine)


def test_rotation_thins_a_shear_thinning_fluid():
    assert np.all(np.diff(annulus_friction([[0.6, 0.3, 0.6, 5, 900, r] for r in (0, 1, 5)])) < 0)


def test_every_corner_of_the_ranges_converges():
    corners = [row for row in itertools.product(*ANNULUS_RANGES.values()) if row[4] == 100]
    assert annulus_friction(np.vstack([corners, make_annulus_pool(5, 0)]), 12).min() > 0


def test_errors(monkeypatch):
    with pytest.raises(ValueError, match="eccentricity must be"):
        annulus_friction([0.5, 1.0, 1, 0, 100, 0])
    with pytest.raises(ValueError, match="NaN"):
        annulus_friction([0.5, np.nan, 1, 0, 100, 0])
    monkeypatch.setattr(annulus_flow, "_MOST_ITERATIONS", 1)
    with pytest.raises(RuntimeError, match="did not converge"):
        annulus_friction([0.5, 0.5, 0.5, 10, 100, 0])
