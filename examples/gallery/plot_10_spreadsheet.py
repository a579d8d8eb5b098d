"""
A laboratory's spreadsheet
==========================

Each week the learner writes the next samples into an Excel file, a person types in the yields, and
the file comes back. The learner is opened anew each time, from its store.
"""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sknngp import ActiveLearner, BatchQuery

rng, folder = np.random.default_rng(0), tempfile.TemporaryDirectory()
store, sheet = Path(folder.name, "yields.sqlite"), Path(folder.name, "yields.xlsx")
pool = pd.DataFrame(
    [(heat, solvent) for solvent in ("water", "ethanol", "toluene") for heat in range(20, 121, 2)],
    columns=["heat", "solvent"],
)
pool.insert(0, "sample", [f"S{number:03d}" for number in range(len(pool))])


def work_in_the_laboratory():
    """Fill in the empty cells, and sort the sheet as a person might."""
    rows = pd.read_excel(sheet)
    best = rows.solvent.map({"water": 55, "ethanol": 70, "toluene": 90})
    yields = 80 * np.exp(-(((rows.heat - best) / 35) ** 2)) + rng.normal(0, 1.5, len(rows))
    rows["target"] = rows.target.fillna(yields.round(1))
    rows.sort_values(["solvent", "heat"]).to_excel(sheet, index=False)


for _week in range(3):
    learner = ActiveLearner(BatchQuery(batch_size=9, random_state=0), pool, store, ids="sample")
    learner.ask()
    learner.to_frame().to_excel(sheet, index=False)
    work_in_the_laboratory()
    learner.tell_frame(pd.read_excel(sheet))

rows = learner.to_frame()
print(rows[["sample", "heat", "solvent", "target", "state"]].head())
_, ax = plt.subplots(layout="constrained")
for solvent, candidates in pool.groupby("solvent"):
    mean, std = learner.predict(candidates, return_std=True)
    (line,) = ax.plot(candidates.heat, mean, label=solvent)
    ax.fill_between(candidates.heat, mean - 1.645 * std, mean + 1.645 * std, alpha=0.2)
    measured = rows[rows.solvent == solvent]
    ax.plot(measured.heat, measured.target, "o", color=line.get_color())
ax.set(xlabel="Heat (°C)", ylabel="Yield (%), with 90% intervals")
ax.legend()
folder.cleanup()
plt.show()
