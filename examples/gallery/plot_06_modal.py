"""
In a modAL loop
===============

A ``BatchQuery`` is a modAL query strategy. modAL's ``teach`` fails on scikit-learn 1.8 and
newer, so this loop refits the learner's estimator itself, which works on every version.
"""

import matplotlib.pyplot as plt
import numpy as np
from modAL.models import ActiveLearner
from sklearn.datasets import make_friedman1

from sknngp import BatchQuery, NNGPRegressor

X, y = make_friedman1(3000, n_features=5, random_state=0)
X_pool, y_pool, X_test, y_test = X[:2000], y[:2000], X[2000:], y[2000:]

learner = ActiveLearner(NNGPRegressor(random_state=0), BatchQuery(batch_size=25, random_state=0))
labelled, scores = np.empty(0, dtype=int), {}
for _ in range(4):
    positions, _ = learner.query(X_pool)  # Rows that the model has trained on are not picked again.
    labelled = np.r_[labelled, positions]
    learner.estimator.fit(X_pool[labelled], y_pool[labelled])
    scores[len(labelled)] = learner.score(X_test, y_test)

plt.plot(list(scores), list(scores.values()), marker="o")
plt.gca().set(xlabel="Labels", ylabel="Test $R^2$", xticks=list(scores))
plt.show()
