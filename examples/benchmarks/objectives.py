"""The optimisation problems: three tables of experiments, and three functions with bounds.

Every objective is to be maximised, so the functions are negated.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import tables
import torch
from scipy.stats import qmc

from sknngp import Space

TABLES = ("crossed_barrel", "p3ht", "buchwald_hartwig")
FUNCTIONS = ("Branin", "Hartmann", "ConstrainedHartmann")


@dataclass
class Experiments:
    """A label is one of a row's recorded measurements, and its true value is their mean."""

    table: pd.DataFrame
    n_constraints = 0

    @cached_property
    def _groups(self):
        return self.table.groupby(list(self.table.columns.drop("target")), observed=True).target

    @cached_property
    def domain(self) -> pd.DataFrame:
        return self._groups.mean().index.to_frame(index=False)

    @cached_property
    def optimum(self) -> float:
        return self._groups.mean().max()

    def start(self, n_rows: int, seed: int) -> pd.DataFrame:
        return self.domain.sample(n_rows, random_state=seed)

    def labels(self, rows: pd.DataFrame, seed: int) -> np.ndarray:
        """A seed fixes the measurement of each row, so that every method gets the same."""
        return self._groups.sample(random_state=seed).to_numpy()[rows.index, None]

    def values(self, rows: pd.DataFrame) -> np.ndarray:
        return self._groups.mean().to_numpy()[rows.index]

    def random_values(self, seed: int) -> np.ndarray:
        return np.random.default_rng(seed).permutation(self._groups.mean().to_numpy())


class Function:
    """One of BoTorch's test functions. Any further label is a slack, feasible from 0 up."""

    def __init__(self, name: str) -> None:
        from botorch.test_functions import synthetic

        self.function = getattr(synthetic, name)(negate=True)
        self.bounds, self.optimum = self.function.bounds.numpy(), self.function.optimal_value
        self.n_constraints = getattr(self.function, "num_constraints", 0)
        self.domain = Space({f"x{n}": tuple(ends) for n, ends in enumerate(self.bounds.T)})

    def start(self, n_rows: int, seed: int) -> pd.DataFrame:
        return self.domain.sample(n_rows, seed)

    def labels(self, rows, seed: int = 0) -> np.ndarray:
        X = torch.tensor(np.asarray(rows))
        slacks = [self.function.evaluate_slack(X)] if self.n_constraints else []
        return np.column_stack([self.function(X), *slacks])

    def values(self, rows) -> np.ndarray:
        """An infeasible row counts as 0, the constrained function's worst value."""
        y = self.labels(rows)
        return np.where((y[:, 1:] >= 0).all(axis=1), y[:, 0], 0)

    def random_values(self, seed: int) -> np.ndarray:
        unit = np.random.default_rng(seed).random((100_000, self.bounds.shape[1]))
        return self.values(qmc.scale(unit, *self.bounds))


def load(name: str, data_dir: Path | None) -> Experiments | Function:
    if name == tables.SYNTHETIC:
        X, y = tables.load(name, None)
        return Experiments(pd.DataFrame(X[:60]).add_prefix("x").assign(target=y[:60]))
    return Experiments(tables.read(name, data_dir)) if name in TABLES else Function(name)
