"""The benchmark tables: loading, and splitting without leaks.

Each table is ``<data-dir>/<name>.parquet`` with its label in the column ``target``.
docs/data.md says where to get each one.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import make_friedman1

TEN_TABLES = (
    "sgemm",
    "kin40k",
    "pol",
    "bike",
    "diamonds",
    "elevators",
    "california",
    "protein",
    "taxi_yellow",
    "kegg_directed",
)
MOLECULES = ("esol", "lipophilicity")
SYNTHETIC = "friedman"


class Split(NamedTuple):
    """Shuffled rows, so the first rows of the pool are a random start."""

    X_pool: np.ndarray
    y_pool: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


def read(name: str, data_dir: Path | None) -> pd.DataFrame:
    """Return a table as it is stored."""
    if data_dir is None or not (path := data_dir / f"{name}.parquet").exists():
        raise SystemExit(f"--data-dir must hold {name}.parquet; see docs/data.md.")
    return pd.read_parquet(path)


def morgan_bits(smiles: pd.Series) -> np.ndarray:
    """Return 2,048 Morgan bits of radius 2 for each molecule."""
    from rdkit.Chem import MolFromSmiles, rdFingerprintGenerator

    generator = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=2048)
    return np.array([generator.GetFingerprintAsNumPy(MolFromSmiles(text)) for text in smiles])


@cache
def load(name: str, data_dir: Path | None) -> tuple[np.ndarray, np.ndarray]:
    """Return a table with its categories one-hot and its repeated rows dropped."""
    if name == SYNTHETIC:
        return make_friedman1(600, n_features=6, noise=0.3, random_state=0)
    table = read(name, data_dir)
    table = table.loc[:, ~table.columns.str.startswith("test_")]  # The UCI splits' own marks.
    if name in MOLECULES:
        table = pd.DataFrame(morgan_bits(table.smiles)).assign(target=table.target.to_numpy())
    # A row with a copy in the pool would be a test row that the model has seen.
    table = table.drop_duplicates(subset=table.columns.drop("target"))
    y = table.pop("target").to_numpy(float)
    return pd.get_dummies(table).to_numpy(float), np.log(y) if name == "sgemm" else y


def split(name: str, data_dir: Path | None, seed: int, max_pool: int = 20_000) -> Split:
    """Hold out a fifth of the rows, at most 10,000, and draw the pool from the rest."""
    X, y = load(name, data_dir)
    order = np.random.default_rng(seed).permutation(len(y))
    n_test = min(len(y) // 5, 10_000)
    test, pool = order[:n_test], order[n_test : n_test + max_pool]
    return Split(X[pool], y[pool], X[test], y[test])
