"""
Variance shrinks with each pick
===============================

The band is the 90% interval of a new label. Below it, the posterior variance falls around each
pick, with no label and no retraining. Labels are noisy, so one does not close the gap.
"""

import matplotlib.pyplot as plt
import numpy as np

from sknngp import NNGPRegressor, select_batch

rng = np.random.default_rng(0)
X = np.r_[rng.uniform(-3, -1, 40), rng.uniform(1.2, 3, 40)][:, None]
y = np.sin(2 * X[:, 0]) + 0.1 * rng.normal(size=len(X))
pool = np.linspace(-2.9, 2.9, 400)[:, None]

model = NNGPRegressor(members="network", random_state=0).fit(X, y)
picks = select_batch(model, pool, 3, "max_variance")

_, (top, bottom) = plt.subplots(2, sharex=True, figsize=(7, 6), layout="constrained")
top.fill_between(pool[:, 0], *model.predict_interval(pool), alpha=0.25, label="90% interval")
top.plot(pool, model.predict(pool), label="Mean")
top.plot(pool, np.sin(2 * pool), "k:", label="Truth")
top.plot(X, y, "k.", label="Labels")
top.set(ylabel="y")
top.legend(ncols=4, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
for n in range(len(picks) + 1):
    variance = model.posterior_variance(pool, anchors=np.vstack([X, pool[picks[:n]]]))
    label = f"After pick {n}" if n else "Before picking"
    bottom.plot(pool, variance, label=label, linewidth=4 - n)
    if n < len(picks):
        bottom.plot(pool[picks[n]], variance[picks[n]], "kv", zorder=3)
bottom.set(xlabel="x", ylabel="Posterior variance (▼ picks)", yscale="log")
bottom.legend(ncols=4, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False, fontsize=9)
plt.show()
