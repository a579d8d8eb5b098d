"""
MCDUE clumps, NNGP spreads
==========================

The largest variances lie side by side, so a top-k batch asks one question twenty times.
Conditioning on each pick spreads the batch. Compare Figure 1 of Tsymbalov et al. (2019).
"""

import matplotlib.pyplot as plt
import numpy as np

from sknngp import NNGPRegressor, select_batch

rng = np.random.default_rng(0)
X, pool = rng.uniform(-2, 2, (60, 2)), rng.uniform(-2, 2, (4000, 2))
model = NNGPRegressor(members="network", random_state=0).fit(
    X, np.sin(2 * X[:, 0]) * np.cos(X[:, 1])
)

titles = {"mcdue": "MCDUE", "max_variance": "NNGP", "variance_reduction": "Variance reduction"}
figure, axes = plt.subplots(1, 3, figsize=(10, 3.8), sharey=True, layout="constrained")
for ax, (strategy, title) in zip(axes, titles.items(), strict=True):
    ax.scatter(*X.T, color="silver", s=14, label="Labelled")
    ax.scatter(*pool[select_batch(model, pool, 20, strategy)].T, color="C3", s=28, label="Picked")
    ax.set(title=title, aspect="equal", xlabel="$x_1$")
axes[0].set_ylabel("$x_2$")
figure.legend(*ax.get_legend_handles_labels(), loc="outside right center")
plt.show()
