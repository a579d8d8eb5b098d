import numpy as np
from numpy.testing import assert_allclose

from sknngp.data.extent import Extent


def test_the_distance_is_that_to_the_nearest_labelled_value_of_each_column():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.lognormal(size=50), rng.choice([2, 7], 50), rng.random(50)])
    rows = rng.uniform(-2, 9, (300, 3))
    nearest = np.abs(rows[:, None] - X).min(axis=1) / X.std(axis=0)
    between = (rows > X.min(axis=0)) & (rows < X.max(axis=0))
    expected = np.linalg.norm(np.maximum(nearest - 0.15 * between, 0), axis=1)
    assert_allclose(np.linalg.norm(Extent.of(X).distances(rows), axis=1), expected)


def test_remoteness_runs_from_zero_at_the_labels_to_one():
    X = np.array([[-1.0, 300], [1, 300]])
    rows = np.vstack([X, [[1.25, 300], [0, 300], [1e300, 300], [1, 303]]])
    assert_allclose(Extent.of(X).remoteness(rows)[:, 0], [0, 0, 0.5, 1, 1, 1])


def test_any_other_value_of_a_held_column_is_far_but_its_rounding_is_not():
    extent = Extent.of(np.tile([0.3, 0, 101325], (7, 1)))
    rows = np.array([[np.float32(0.3), 1e-16, 101325], [0.299, 1e-6, 101326], [0.6, 5, 0]])
    assert_allclose(extent.distances(rows), [[0, 0, 0], [-2, 2, 2], [10, 5, -10]], atol=1e-6)
