"""Axial flow over an annular cross-section, by bilinear finite elements.

Lengths are in hydraulic diameters, speeds in the mean axial speed, and the consistency is 1.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

# The shear rate is never below a floor, which keeps the viscosity of a plug finite. The floor
# is lowered in stages.
_SHEAR_FLOORS = (3.0, 0.3, 0.03, 0.003)
_MOST_ITERATIONS = 100
_GAUSS_POINTS = 0.5 + np.array([-0.5, 0.5]) / np.sqrt(3)


class CrossSection:
    """Half of the annulus, in polar coordinates about the inner pipe with the gap scaled to 1.

    `values`, `radial` and `angular` take the velocity at the free nodes to its value and its
    two derivatives at the quadrature points. `area` holds those points' weights.
    """

    def __init__(self, ratio: float, eccentricity: float, resolution: int) -> None:
        inner, offset = ratio / (2 * (1 - ratio)), eccentricity / 2
        outer = inner + 0.5
        even = np.linspace(0, 1, resolution + 1)
        # The nodes crowd a little towards the walls, where a yield-stress fluid shears.
        s, ds, across, d_across = _elements(even - 0.04 * np.sin(2 * np.pi * even))
        t, dt, around, d_around = _elements(np.linspace(0, np.pi, 2 * resolution // 3 + 1))
        across, d_across = across[:, 1:-1], d_across[:, 1:-1]  # No slip at the walls.
        s, t = (grid.ravel() for grid in np.meshgrid(s, t, indexing="ij"))

        root = np.sqrt(outer**2 - (offset * np.sin(t)) ** 2)
        wall = offset * np.cos(t) + root
        gap, widening = wall - inner, -offset * np.sin(t) * wall / root
        radius = inner + s * gap
        self.area = np.outer(ds, dt).ravel() * radius * gap
        self.values = sparse.kron(across, around, format="csr")
        self.radial = _scaled(1 / gap, sparse.kron(d_across, around))
        turning = sparse.kron(across, d_around) - _scaled(s * widening, self.radial)
        self.angular = _scaled(1 / radius, turning)
        # Couette shear between circles as far apart as the local gap, per unit surface speed.
        self.couette = 2 * inner * wall**2 / ((wall**2 - inner**2) * radius**2)


def pressure_gradient(
    section: CrossSection, index: float, bingham: float, rotation: float
) -> float:
    """Return the −dp/dz that drives a mean speed of 1.

    The velocity w minimises ∫ γ̇ⁿ⁺¹/(n + 1) + Bn·γ̇ at that flow rate, with γ̇² = |∇w|² plus the
    square of the rotational shear. The pressure gradient is the Lagrange multiplier. Newton's
    method keeps the direction of the yield stress as a second unknown, which
    spares it a line search.
    """
    gradient = sparse.vstack([section.radial, section.angular], format="csr")
    mean = section.values.T @ section.area / section.area.sum()
    w, direction = np.zeros(len(mean)), np.zeros((2, len(section.area)))
    for floor in _SHEAR_FLOORS:
        tolerance = 1e-4 if floor == _SHEAR_FLOORS[-1] else 3e-2
        for _ in range(_MOST_ITERATIONS):
            slope = (gradient @ w).reshape(2, -1)
            rate = np.sqrt((slope**2).sum(axis=0) + (rotation * section.couette) ** 2 + floor**2)
            unit, power, plastic = slope / rate, rate ** (index - 1), bingham / rate
            # The stress is (power + plastic)·∇w; this is its derivative, made symmetric.
            softening = (1 - index) * power + plastic
            crossed = softening * direction[:, None] * unit[None]
            tangent = (power + plastic) * np.eye(2)[..., None] - (
                crossed + crossed.swapaxes(0, 1)
            ) / 2
            solve = splu(_stiffness(gradient, tangent * section.area), "MMD_AT_PLUS_A").solve
            relax = solve(gradient.T @ (section.area * (power + plastic) * slope).ravel())
            push = solve(mean)
            multiplier = (1 - mean @ (w - relax)) / (mean @ push)
            step = multiplier * push - relax
            change = (gradient @ step).reshape(2, -1) / rate
            direction = unit + change - direction * (unit * change).sum(axis=0)
            direction /= np.maximum(np.hypot(*direction), 1)
            w += step
            if np.abs(step).max() < tolerance:
                break
        else:
            raise RuntimeError(
                f"The solver did not converge for n={index}, Bn={bingham}, rotation={rotation}."
            )
    return float(multiplier / section.area.sum())


def _elements(
    nodes: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, sparse.csr_array, sparse.csr_array]:
    """Return Gauss points, their weights, and the hat functions and their slopes there."""
    element, place = np.repeat(np.arange(len(nodes) - 1), 2), np.tile(_GAUSS_POINTS, len(nodes) - 1)
    width, eye = np.diff(nodes)[element], sparse.eye_array(len(nodes), format="csr")
    left, right = eye[element], eye[element + 1]
    values = _scaled(1 - place, left) + _scaled(place, right)
    return nodes[element] + place * width, width / 2, values, _scaled(1 / width, right - left)


def _scaled(factors: np.ndarray, matrix: sparse.sparray) -> sparse.csr_array:
    return sparse.csr_array(sparse.diags_array(factors) @ matrix)


def _stiffness(gradient: sparse.csr_array, tangent: np.ndarray) -> sparse.csc_array:
    """Return ∇ᵀ T ∇, for a symmetric 2-by-2 tangent T at each quadrature point."""
    n_points, off = tangent.shape[2], tangent[0, 1]
    diagonals = [off, np.concatenate([tangent[0, 0], tangent[1, 1]]), off]
    middle = sparse.diags_array(diagonals, offsets=[-n_points, 0, n_points], format="csr")
    return sparse.csc_array(gradient.T @ (middle @ gradient))
