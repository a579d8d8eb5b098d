from importlib.metadata import version

import numpy as np
import pytest
import sklearn
from modAL.acquisition import max_EI
from modAL.disagreement import max_std_sampling
from modAL.models import ActiveLearner, BayesianOptimizer
from numpy.testing import assert_array_equal
from packaging.version import Version

from sknngp import BatchQuery, Maximize, select_batch
from tests.helpers import small, smooth

needs_teach = pytest.mark.skipif(
    Version(sklearn.__version__) >= Version("1.8"),
    reason=f"teach of modAL {version('modAL-python')} fails on scikit-learn >= 1.8",
)


def started(data, strategy, kind=ActiveLearner):
    return kind(small(), query_strategy=strategy, X_training=data[0], y_training=data[1])


def refitted(data, strategy, kind=ActiveLearner):
    return kind(small().fit(*data), query_strategy=strategy)


@pytest.mark.parametrize("size", [1, 2, 7])
def test_query_gives_our_batch(data, pool, size):
    learner = refitted(data, BatchQuery(batch_size=size))
    positions, rows = learner.query(pool)
    assert_array_equal(positions, select_batch(learner.estimator, pool, size))
    assert_array_equal(rows, pool[positions])
    assert len(learner.query(pool, n_instances=size + 1)[0]) == size + 1


def test_query_takes_a_goal_and_a_cost(data, pool):
    learner, cost = refitted(data, BatchQuery(None, 3, Maximize(), 0)), np.exp(pool[:, 1])
    expected = select_batch(learner.estimator, pool, 3, Maximize(), random_state=0, cost=cost)
    assert_array_equal(learner.query(pool, cost=cost)[0], expected)


def test_query_before_any_label(pool):
    assert len(set(ActiveLearner(small(), query_strategy=BatchQuery()).query(pool)[0])) == 10


@needs_teach
@pytest.mark.parametrize("size", [1, 2, 7])
def test_query_and_teach(data, pool, size):
    learner = started(data, BatchQuery(batch_size=size))
    for _ in range(3):
        rows = learner.query(pool)[1]
        learner.teach(rows, smooth(rows))
    assert len(np.unique(learner.estimator.X_train_, axis=0)) == 80 + 3 * size


def test_our_regressor_under_max_std_sampling(data, pool):
    learner = refitted(data, max_std_sampling)
    assert learner.query(pool)[0] == learner.predict(pool, return_std=True)[1].argmax()


@needs_teach
def test_our_regressor_under_the_bayesian_optimizer(data, pool):
    optimizer = started((data[0] / 3, data[0][:, 0] / 3), max_EI, BayesianOptimizer)
    for _ in range(2):
        rows = optimizer.query(pool)[1]
        optimizer.teach(rows, rows[:, 0])
    assert optimizer.get_max()[1] > data[0][:, 0].max() / 3
