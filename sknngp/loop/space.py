"""A region of inputs that stands in for a pool."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import qmc
from sklearn.utils import check_random_state, check_scalar

# So many rows are drawn before `where` is taken to allow too few.
_MOST_DRAWS = 2**22
# A local search keeps out of this share at each end of a distribution that has no bound.
_TAIL = 1e-4


@dataclass(frozen=True)
class Space:
    """The inputs that could be tried, when there is no list of candidates.

    Parameters
    ----------
    dimensions : dict
        For each column's name: a tuple ``(low, high)`` for a continuous range, a list of
        choices, which may be words, or a frozen distribution of ``scipy.stats``.
    where : callable, optional
        Takes a pandas frame of rows, and returns True for each row that is allowed.

    Examples
    --------
    >>> from scipy.stats import loguniform
    >>> space = Space(
    ...     {"heat": (300, 900), "pressure": loguniform(1e-3, 10), "gas": ["Ar", "N2"]},
    ...     where=lambda rows: rows.heat * rows.pressure < 4000,
    ... )
    >>> space.sample(16, random_state=0).shape
    (16, 3)
    """

    dimensions: Mapping[str, Any]
    where: Callable[[pd.DataFrame], Any] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.dimensions, Mapping) or not self.dimensions:
            raise ValueError(
                f"A Space needs a dict with an entry per column; got {self.dimensions!r}."
            )
        if not (self.where is None or callable(self.where)):
            raise TypeError(f"where must be a function of a frame of rows; got {self.where!r}.")
        self.empty()

    def empty(self) -> pd.DataFrame:
        """Return a frame with the columns and their types, but no rows."""
        return self._rows(np.full((1, len(self.dimensions)), 0.5)).iloc[:0]

    def sample(self, n: int, random_state: Any = None) -> pd.DataFrame:
        """Return `n` allowed rows, spread evenly: a scrambled Sobol design.

        Rows repeat only if every column has few choices. Words come as pandas categories.
        """
        check_scalar(n, "n", Integral, min_val=1)
        seed = check_random_state(random_state).randint(2**31 - 1)
        sobol, parts, n_kept = qmc.Sobol(len(self.dimensions), seed=seed), [], 0
        while n_kept < n:
            if sobol.num_generated >= max(_MOST_DRAWS, 64 * n):
                raise ValueError(
                    f"where allows only {n_kept} of {sobol.num_generated:,} rows, and {n} are "
                    "needed. Narrow the ranges, or pass a pool of allowed rows."
                )
            size = min(sobol.num_generated, 2**16) or 1 << int(n - 1).bit_length()
            # Half a step keeps off 0, where a distribution's quantile may be infinite.
            parts.append(self._allowed(self._rows(sobol.random(size) + 2.0**-31)))
            n_kept += len(parts[-1])
        return pd.concat(parts, ignore_index=True).iloc[:n]

    def near(self, centres: pd.DataFrame, n: int, radius: float, seed: int) -> pd.DataFrame:
        """Return up to `n` allowed rows around the centres, for a local search.

        A step's size is a tenth of `radius` to all of it, as a share of each column's range or
        distribution. It changes some of the columns, and stops at a bound.
        """
        rng = np.random.default_rng(seed)
        specs = self.dimensions.items()
        start = np.column_stack([_quantiles(spec, centres[name], rng) for name, spec in specs])
        start = np.resize(start, (n, len(specs)))
        moves = rng.random(start.shape) < rng.uniform(0.5 / len(specs), 1.5, (n, 1))
        moves[np.arange(n), rng.integers(len(specs), size=n)] = True
        steps = rng.normal(size=start.shape) * radius * 0.1 ** rng.random((n, 1))
        edges = np.array([_edge(spec) for _, spec in specs])
        quantiles = np.clip(start + moves * steps, edges, 1 - edges)
        # Choices have no order, so now and then another is drawn.
        redrawn = (rng.random(start.shape) < radius) & [_is_choices(spec) for _, spec in specs]
        return self._allowed(self._rows(np.where(redrawn, rng.random(start.shape), quantiles)))

    def _rows(self, quantiles: np.ndarray) -> pd.DataFrame:
        columns = zip(self.dimensions.items(), quantiles.T, strict=True)
        return pd.DataFrame({name: _values(name, spec, q) for (name, spec), q in columns})

    def _allowed(self, rows: pd.DataFrame) -> pd.DataFrame:
        if self.where is None:
            return rows
        mask = np.asarray(self.where(rows.copy()))
        if mask.dtype != bool or mask.shape != (len(rows),):
            raise ValueError("where must return True or False for each row of its frame.")
        return rows[mask]


def _values(name: str, spec: Any, quantiles: np.ndarray) -> Any:
    """Return one column's values at these quantiles."""
    if _is_distribution(spec):
        values = (spec.ppf if hasattr(spec, "ppf") else spec.icdf)(quantiles)
        if not np.isfinite(values).all():
            raise ValueError(f"The distribution of {name!r} has invalid parameters.")
        return values.astype(int) if _is_discrete(spec) else values
    if isinstance(spec, tuple):
        numbers = len(spec) == 2 and all(
            isinstance(e, Real) and not isinstance(e, bool) for e in spec
        )
        if not (numbers and -np.inf < spec[0] < spec[1] < np.inf):
            raise ValueError(
                f"The range of {name!r} must be two finite numbers, the lower first; got {spec}. "
                "Choices go in a list."
            )
        return np.minimum(spec[0] + quantiles * (spec[1] - spec[0]), spec[1])
    if not _is_choices(spec) or not len(spec):
        raise ValueError(
            f"{name!r} needs a tuple (low, high), a list of choices or a scipy.stats "
            f"distribution; got {spec!r}."
        )
    choices = pd.Series(spec).drop_duplicates()
    if choices.dtype.kind not in "biuf":
        if not all(isinstance(choice, str | Real) for choice in choices.dropna()):
            raise ValueError(f"The choices of {name!r} must be numbers or words; got {spec!r}.")
        choices = choices.astype(pd.CategoricalDtype(choices.dropna()))
    return choices.array[(quantiles * len(choices)).astype(int)]


def _quantiles(spec: Any, values: pd.Series, rng: np.random.Generator) -> np.ndarray:
    """Return where these values lie in their column. A choice that it lacks lies anywhere."""
    if _is_choices(spec):
        choices = pd.Index(pd.Series(spec).drop_duplicates().astype(object))
        places = choices.get_indexer(values.astype(object))
        return np.where(places < 0, rng.random(len(values)), (places + 0.5) / len(choices))
    numbers = values.to_numpy(float, na_value=np.nan)
    if isinstance(spec, tuple):
        quantiles = (numbers - spec[0]) / (spec[1] - spec[0])
    else:
        quantiles = spec.cdf(numbers) - (spec.pmf(numbers) / 2 if _is_discrete(spec) else 0)
    return np.nan_to_num(quantiles, nan=0.5)


def _edge(spec: Any) -> float:
    """Return how near to 0 and 1 a quantile may come."""
    if isinstance(spec, tuple):
        return 0.0
    return _TAIL if _is_distribution(spec) and np.isinf(spec.support()).any() else 2.0**-31


def _is_distribution(spec: Any) -> bool:
    return hasattr(spec, "ppf") or hasattr(spec, "icdf")


def _is_discrete(spec: Any) -> bool:
    return hasattr(getattr(spec, "dist", spec), "pmf")


def _is_choices(spec: Any) -> bool:
    return isinstance(spec, list | range | np.ndarray)
