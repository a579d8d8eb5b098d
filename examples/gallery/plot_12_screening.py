"""
Screening a library of molecules
================================

Which 40 of 3,375 molecules score lowest? A cheap formula stands in for a docking run. The model
sees only fingerprints, and 200 scores. This needs RDKit: ``pip install ".[molecules]"``.
"""

from itertools import product

import matplotlib.pyplot as plt
import numpy as np
from rdkit import Chem
from rdkit.Chem import Crippen, Descriptors, rdFingerprintGenerator

from sknngp import ActiveLearner, BatchQuery, Minimize

GROUPS = ["C", "CC", "C(C)C", "O", "OC", "N", "NC(C)=O", "F", "Cl", "Br", "C#N", "C(=O)O"]
GROUPS += ["C(F)(F)F", "S(N)(=O)=O", "c2ccccc2"]
molecules = [
    Chem.MolFromSmiles(f"c1c({a})c({b})nc({c})c1") for a, b, c in product(GROUPS, repeat=3)
]
generator = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=512)
fingerprints = np.array([generator.GetCountFingerprintAsNumPy(each) for each in molecules])


def dock(molecule):
    return abs(Crippen.MolLogP(molecule) - 3) - Descriptors.TPSA(molecule) / 50


# Only to judge the result: a real campaign could not afford these.
scores = np.array([dock(each) for each in molecules])
is_top = scores <= np.sort(scores)[39]

query = BatchQuery(batch_size=50, strategy=Minimize(top=40), random_state=0)
learner = ActiveLearner(query, fingerprints)
for _ in range(4):
    batch = learner.ask()
    learner.tell(batch, [dock(molecules[position]) for position in batch])
for position in learner.best().position[:3]:
    print(Chem.MolToSmiles(molecules[position]), round(scores[position], 2))

found = np.cumsum(is_top[learner.labels()[0]])
_, ax = plt.subplots(layout="constrained")
ax.plot(np.arange(1, len(found) + 1), found, label="Minimize(top=40)")
ax.plot([0, len(found)], [0, len(found) * is_top.mean()], label="Random, on average")
ax.set(xlabel="Molecules scored", ylabel=f"Found, of the best {is_top.sum()}")
ax.legend()
plt.show()
