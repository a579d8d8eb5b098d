"""The benchmark simulators: test functions from uqtestfuns, and our annular flow solver."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.stats import qmc

from sknngp.datasets import ANNULUS_RANGES, annulus_friction

THIRTEEN = (
    "Borehole",
    "Piston",
    "WingWeight",
    "OTLCircuit",
    "RobotArm",
    "Ishigami",
    "Sulfur",
    "DampedOscillator",
    "Flood",
    "Friedman6D",
    "Franke2",
    "SobolG",
    "annulus_friction",
)
DISCONTINUOUS = "step"
RIPPLES = {f"ripples{periods}": periods for periods in (8, 12, 16, 20)}


class Simulator(NamedTuple):
    """`place` takes points of the unit cube to the inputs' own distributions."""

    n_columns: int
    place: Callable[[np.ndarray], np.ndarray]
    run: Callable[[np.ndarray], np.ndarray]

    def sobol(self, n_rows: int, seed: int) -> np.ndarray:
        """Return the first rows of a scrambled Sobol sequence."""
        sequence = qmc.Sobol(self.n_columns, seed=seed)
        return self.place(sequence.random_base2(int(np.ceil(np.log2(n_rows))))[:n_rows])

    def random(self, n_rows: int, seed: int | list[int]) -> np.ndarray:
        """Return independent draws of the inputs."""
        return self.place(np.random.default_rng(seed).random((n_rows, self.n_columns)))


def step(X: np.ndarray) -> np.ndarray:
    """A smooth response that jumps by 2 across a curved boundary."""
    a, b, c, d = X.T
    return np.sin(3 * a) + b * c + 0.3 * d + 2 * (a + b**2 > 0.9)


def load(name: str) -> Simulator:
    """Return one of the simulators named above, or any function of uqtestfuns."""
    if name == DISCONTINUOUS:
        return Simulator(4, np.asarray, step)
    if name in RIPPLES:
        return Simulator(1, np.asarray, lambda X: np.sin(2 * np.pi * RIPPLES[name] * X[:, 0]))
    if name == "annulus_friction":
        low, high = np.array(list(ANNULUS_RANGES.values())).T
        return Simulator(len(low), lambda unit: qmc.scale(unit, low, high), annulus_friction)
    import uqtestfuns

    function = getattr(uqtestfuns, name)(**({"input_dimension": 5} if name == "SobolG" else {}))
    marginals = function.prob_input.marginals

    def place(unit: np.ndarray) -> np.ndarray:
        return np.column_stack([m.icdf(u) for m, u in zip(marginals, unit.T, strict=True)])

    return Simulator(len(marginals), place, function)
