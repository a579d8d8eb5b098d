"""Friction of drilling mud in an eccentric annulus whose inner pipe turns."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_array, check_random_state, check_scalar

from sknngp.data.rows import check_order
from sknngp.datasets.annulus_flow import CrossSection, pressure_gradient

ANNULUS_RANGES = {
    "diameter_ratio": (0.2, 0.8),
    "eccentricity": (0.0, 0.9),
    "flow_index": (0.4, 1.0),
    "bingham_number": (0.0, 20.0),
    "reynolds_number": (100.0, 2000.0),
    "rotation_ratio": (0.0, 5.0),
}
"""The columns of `annulus_friction`, in order, and the range of each."""


def annulus_friction(X: Any, resolution: int = 24) -> Any:
    """Return the Fanning friction factor of laminar Herschel-Bulkley flow in an annulus.

    The fluid's stress is τ₀ + K γ̇ⁿ. With the hydraulic diameter D and the mean axial speed U,
    the factor is f = (−dp/dz) D / (2ρU²). The axial velocity is solved by finite elements over
    the cross-section. Rotation enters through the shear rate alone, as Newtonian Couette shear
    across the local gap. Inertia, secondary flow, Taylor vortices and turbulence are neglected,
    so f is inversely proportional to the Reynolds number.

    Parameters
    ----------
    X : array-like of shape (n_rows, 6) or (6,)
        Inner over outer diameter; the pipe's offset over the mean gap; n; the Bingham number
        τ₀/(K (U/D)ⁿ); the Reynolds number ρU²/(K (U/D)ⁿ); and the pipe's surface speed over U.
        Each must lie in `ANNULUS_RANGES`.
    resolution : int, default=24
        The number of elements across the gap.

    Returns
    -------
    f : ndarray of shape (n_rows,), or a float for one flat row

    Raises
    ------
    ValueError
        If an input is out of range.
    RuntimeError
        If the solver does not converge.

    Examples
    --------
    >>> round(1000 * annulus_friction([0.5, 0, 1, 0, 1000, 0]))
    24
    """
    check_scalar(resolution, "resolution", Integral, min_val=4, max_val=256)
    check_order(X, list(ANNULUS_RANGES), "X")
    rows = check_array(np.atleast_2d(X), dtype=np.float64, input_name="X")
    if rows.shape[1] != len(ANNULUS_RANGES):
        raise ValueError(
            f"X needs the columns {list(ANNULUS_RANGES)}; got {rows.shape[1]} columns."
        )
    for (name, (low, high)), column in zip(ANNULUS_RANGES.items(), rows.T, strict=True):
        # The slack admits an end of the range that was rounded to float32.
        if (outside := (column < low * (1 - 1e-6)) | (column > high * (1 + 1e-6))).any():
            raise ValueError(f"{name} must be from {low} to {high}; got {column[outside][0]}.")
    friction = np.array([_friction(resolution, *row) for row in rows])
    return float(friction[0]) if np.ndim(X) == 1 else friction


def make_annulus_pool(n_rows: int, random_state: Any = None) -> np.ndarray:
    """Draw inputs of `annulus_friction`, uniformly over `ANNULUS_RANGES`."""
    low, high = np.array(list(ANNULUS_RANGES.values())).T
    return check_random_state(random_state).uniform(low, high, (n_rows, len(low)))


def _friction(
    resolution: int,
    ratio: float,
    eccentricity: float,
    index: float,
    bingham: float,
    reynolds: float,
    rotation: float,
) -> float:
    section = CrossSection(ratio, eccentricity, resolution)
    return pressure_gradient(section, index, bingham, rotation) / (2 * reynolds)
