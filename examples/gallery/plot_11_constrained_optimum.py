"""
The lightest beam that does not break
=====================================

A thinner beam is lighter, but its stress and its sag both have limits. The lightest one that keeps
them lies where the two limits cross, and the picks gather there.
"""

import matplotlib.pyplot as plt
import numpy as np

from sknngp import ActiveLearner, BatchQuery, Minimize, Space
from sknngp.plotting import LearningCurveDisplay

LIMITS = {"stress": 250, "sag": 2.0}


def simulate(beam):
    width, height = beam["width"], beam["height"]
    return {
        "mass": width * height,
        "stress": 1500 / (width * height**2) + 300 / (width**2 * height),
        "sag": 12 / (width * height**3) + 3.5 / (width**3 * height),
    }


goal = Minimize("mass", constraints={name: (None, limit) for name, limit in LIMITS.items()})
space = Space({"width": (0.5, 3), "height": (1, 4)})
learner = ActiveLearner(BatchQuery(batch_size=6, strategy=goal, random_state=0), space)
learner.run(simulate, n_rounds=4, verbose=False)
best = learner.best()
print(best[["width", "height", "mass", "stress", "sag"]].head(3))

_, (ax, curve) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
width, height = np.meshgrid(np.linspace(0.5, 3, 200), np.linspace(1, 4, 200))
truth = simulate({"width": width, "height": height})
for name, limit in LIMITS.items():
    ax.contourf(width, height, truth[name], [limit, np.inf], colors="0.5", alpha=0.2)
rows = learner.to_frame()
dots = ax.scatter(rows.width, rows.height, c=rows.position // 6 + 1)
ax.scatter(best.width[:1], best.height[:1], 200, "none", edgecolors="red", label="The best")
ax.set(xlabel="Width (cm)", ylabel="Height (cm)", title="Grey beams break a limit")
ax.legend()
ax.figure.colorbar(dots, label="Batch", ticks=range(1, 5))
LearningCurveDisplay.from_histories({"Mass": learner.history_}, "best_label", ax=curve)
plt.show()
