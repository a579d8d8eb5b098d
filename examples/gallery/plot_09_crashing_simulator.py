"""
A simulator from bounds, with a region that crashes
===================================================

There is no pool, only ranges. The solver diverges when the flow is both hot and fast. The learner
finds that region from its first failures, and then works up to its edge.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import loguniform

from sknngp import ActiveLearner, BatchQuery, Space
from sknngp.loop import OracleWarning


def stability_limit(heat):
    return 10 ** (1 - (heat - 500) / 280)


def simulate(row):
    if row["speed"] > stability_limit(row["heat"]):
        raise RuntimeError("the solver diverged")
    return np.sin(row["heat"] / 150) * row["speed"] ** 0.3


space = Space({"heat": (300, 900), "speed": loguniform(0.1, 10)})
learner = ActiveLearner(BatchQuery(batch_size=20, random_state=0), space)
with warnings.catch_warnings(action="ignore", category=OracleWarning):
    learner.run(simulate, n_rounds=4, verbose=False)
print(learner)

rows = learner.to_frame()
_, ax = plt.subplots(layout="constrained")
heat = np.linspace(500, 900, 50)
ax.fill_between(heat, stability_limit(heat), 10, color="0.9", label="The solver diverges")
for state, marker in {"labelled": "o", "failed": "x"}.items():
    some = rows[rows.state == state]
    colours = {"c": some.position // 20 + 1, "vmin": 1, "vmax": 4}
    dots = ax.scatter(some.heat, some.speed, marker=marker, label=state.capitalize(), **colours)
ax.set(xlabel="Heat (K)", ylabel="Speed (m/s)", yscale="log")
ax.figure.colorbar(dots, label="Batch", ticks=range(1, 5))
ax.figure.legend(loc="outside upper center", ncols=3)
plt.show()
