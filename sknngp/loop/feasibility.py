"""Learning where the oracle fails."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import mannwhitneyu
from sklearn.ensemble import ExtraTreesClassifier

from sknngp.data.raw import RawColumns
from sknngp.data.rows import Rows, count, rows_in_memory, slices, take

# A row is worth trying if its chance of success is this share of a usual good row's. The rules
# seek the edge of what is allowed, so a half would have them fail about every other time there.
_LEAST_SHARE = 0.8
# Failures follow a pattern if the forest's ranking of them has at most this p-value.
_SIGNIFICANCE = 0.05
_TREES = 100


@dataclass(frozen=True)
class Feasibility:
    """Each row's chance of success, by extremely randomised trees, and the `least` worth trying."""

    columns: RawColumns
    forest: ExtraTreesClassifier
    least: float

    @classmethod
    def fit(cls, X: Rows, succeeded: np.ndarray) -> Self | None:
        """Return None if the inputs do not predict the failures, as with a flaky network."""
        if succeeded.all() or not succeeded.any():
            return None
        columns = RawColumns.of(X)
        forest = ExtraTreesClassifier(
            _TREES, max_features=1.0, bootstrap=True, oob_score=True, random_state=0
        )
        chance = forest.fit(columns.points(X), succeeded).oob_decision_function_[:, 1]
        ranking = mannwhitneyu(chance[succeeded], chance[~succeeded], alternative="greater")
        if not ranking.pvalue <= _SIGNIFICANCE:
            return None
        return cls(columns, forest, _LEAST_SHARE * float(np.median(chance[succeeded])))

    def chance(self, X: Rows) -> np.ndarray:
        """Return each row's chance of success."""
        size = min(2**16, rows_in_memory(32 * len(self.columns.numeric)))
        chunks = (self.columns.points(take(X, part)) for part in slices(count(X), size))
        return np.concatenate([self.forest.predict_proba(points)[:, 1] for points in chunks])
