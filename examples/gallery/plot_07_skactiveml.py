"""
In a scikit-activeml loop
=========================

``NNGPStrategy`` is a pool strategy. Unlabelled rows have NaN in y, and it can start from none.
"""

import matplotlib.pyplot as plt
import numpy as np
from skactiveml.regressor import SklearnNormalRegressor

from sknngp import NNGPRegressor
from sknngp.integrations.skactiveml import NNGPStrategy

X = np.random.default_rng(0).uniform(-2, 2, (2000, 2))
truth, y = np.tanh(4 * (X[:, 0] - X[:, 1] ** 2 + 1)), np.full(len(X), np.nan)

strategy, reg = NNGPStrategy(random_state=0), SklearnNormalRegressor(NNGPRegressor(random_state=0))
batches = []
for _ in range(3):
    batches.append(indices := strategy.query(X, y, reg, batch_size=25))
    y[indices] = truth[indices]

figure, ax = plt.subplots(layout="constrained")
figure.colorbar(ax.tricontourf(*X.T, truth, cmap="Greys", alpha=0.35), label="The function")
for number, (indices, marker) in enumerate(zip(batches, "o^s", strict=True), 1):
    ax.scatter(*X[indices].T, marker=marker, label=f"Batch {number}")
ax.set(xlabel="$x_1$", ylabel="$x_2$")
figure.legend(loc="outside upper center", ncols=3)
plt.show()
