"""
Stop a campaign and resume it
=============================

Each label is committed to the store as it arrives. Here the run is interrupted in the middle
of a batch; a new learner on the same file has every label, and finishes that batch first.
"""

import itertools
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from sknngp import ActiveLearner, BatchQuery
from sknngp.plotting import LearningCurveDisplay

pool, X_test = np.random.default_rng(0).uniform(-2, 2, (2, 2000, 2))
folder, calls = tempfile.TemporaryDirectory(), itertools.count(1)


def truth(x):
    return np.sin(x[..., 0]) * x[..., 1]


def simulator(row):
    if next(calls) == 48:
        raise KeyboardInterrupt
    return truth(row)


def open_campaign():
    query, store = BatchQuery(batch_size=20, random_state=0), Path(folder.name, "run.sqlite")
    return ActiveLearner(query, pool, store, X_test=X_test, y_test=truth(X_test))


try:
    open_campaign().run(simulator, max_labels=80, verbose=False)
except KeyboardInterrupt:
    print("Interrupted")

learner = open_campaign()
kept = len(learner.labels()[0])
print(f"{kept} labels kept, {len(learner.pending_)} rows pending")
learner.run(simulator, max_labels=80, verbose=False)
history = learner.history_
folder.cleanup()

ax = LearningCurveDisplay.from_histories({"One campaign": history}).ax_
ax.axvline(kept, color="grey", linestyle=":", label="Interrupted")
ax.legend()
plt.show()
