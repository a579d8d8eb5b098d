"""The default rule: lower the variance over the whole pool."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from sknngp.selection.blocks import Ledger, Scorer
from sknngp.selection.rules.base import FeatureScorer, Rule, joined, squared_norm

_LONG_LIST = 16_384
_PICKS_PER_LONG_LIST = 512
_SHORTLIST = 1024
_PICKS_PER_SHORTLIST = 16


class VarianceReduction(Rule):
    """The largest Σ_z c(x,z)² / (v₀(z) + λ), over v(x) + λ; z runs over a sample of the pool.

    With whitened features ψ, and S the covariance of the weights after the picks so far,
    c(x,z) = ψ(x)ᵀ S ψ(z). The sum is then ψᵀ S G S ψ with G = Σ_z ψ(z) ψ(z)ᵀ / (v₀(z) + λ),
    and we work in the basis that makes G diagonal.

    One pass over the pool gives a long list. Picks come from a shortlist of that, which is
    drawn up again after every few picks. A pool that fits the shortlist gets the exact loop.
    """

    @property
    def unit(self) -> float:
        return 1.0

    @cached_property
    def _basis(self) -> tuple[Tensor, Tensor]:
        """Return the matrix that takes φ to ψ, and the diagonal of G."""
        posterior, features = self.problem.posterior, self.problem.features(self.problem.sample)
        psi = features @ posterior.root.to(features)
        psi /= (squared_norm(psi) + posterior.jitter).sqrt()[:, None]
        importance, rotation = torch.linalg.eigh((psi.T @ psi).double())
        return posterior.root @ rotation, importance.clamp(min=0)

    def utility(self, picked: np.ndarray | None = None) -> Scorer:
        basis, importance = self._basis
        problem, weights = self.problem, self._weights(picked)
        dtype = torch.float64 if problem.precise else problem.source.dtype
        if picked is not None:
            # With S = L Lᵀ, the features Lᵀψ are white again and G becomes Lᵀ G L.
            lower = torch.linalg.cholesky(weights)
            importance, rotation = torch.linalg.eigh(lower.T @ (importance[:, None] * lower))
            basis = basis @ lower @ rotation
        columns = torch.stack([importance, torch.ones_like(importance)], dim=1).to(dtype)
        function = partial(_utility, basis.to(dtype), columns, problem.posterior.jitter)
        return FeatureScorer(problem.source, function, problem.precise)

    def select(self, size: int) -> Ledger:
        picks: list[Ledger] = []
        while (left := size - len((done := joined(picks)).positions)) > 0:
            picked = self.pool.inputs(done.positions) if picks else None
            if len(self.pool) > _LONG_LIST or not picks:
                self.pool.score(self.utility(picked) if len(self.pool) > _LONG_LIST else _zeros)
            rows = self.candidates(_LONG_LIST, picks)
            if not len(rows.positions):
                break
            state = _State(self._weights(picked), self._basis[1], self.problem.posterior.jitter)
            psi = self._whiten(self.pool.inputs(rows.positions))
            chosen, scores = state.greedy(psi, min(left, len(psi), _PICKS_PER_LONG_LIST))
            picks.append(rows.at(chosen)._replace(scores=scores))
        return joined(picks)

    def _whiten(self, inputs: np.ndarray) -> Tensor:
        chunks = self.problem.source.features(inputs, self.problem.precise)
        psi = self._basis[0].new_empty(len(inputs), len(self._basis[0]))
        for rows, features in chunks:
            psi[rows] = features @ self._basis[0].to(features)
        if not psi.sum().isfinite():
            raise ValueError("The model overflows on the pool: rows lie too far from its data.")
        return psi

    def _weights(self, picked: np.ndarray | None) -> Tensor:
        """Return S = (I + ΨᵀΨ/λ)⁻¹ for the picked rows."""
        basis = self._basis[0]
        eye = torch.eye(len(basis), dtype=basis.dtype, device=basis.device)
        if picked is None:
            return eye
        psi = self._whiten(picked)
        return torch.cholesky_inverse(
            torch.linalg.cholesky(eye + psi.T @ psi / self.problem.posterior.jitter)
        )


def _zeros(inputs: np.ndarray) -> np.ndarray:
    return np.zeros(len(inputs))


def _utility(basis: Tensor, columns: Tensor, jitter: float, features: Tensor) -> Tensor:
    reduction, variance = ((features @ basis).square_() @ columns).unbind(dim=1)
    return reduction / (variance + jitter)


@dataclass
class _Rows:
    """Candidates, with ψᵀ S G S ψ and the variance ψᵀ S ψ of each."""

    psi: Tensor
    reduction: Tensor
    variance: Tensor

    def scores(self, jitter: float) -> Tensor:
        return self.reduction / (self.variance.clamp(min=0) + jitter)

    def absorb(self, updates: list[Tensor]) -> None:
        """Apply updates S ← S − u uᵀ, each given as u and (2 S G − u uᵀ G) u."""
        products = (torch.cat(updates) @ self.psi.T).unflatten(0, (-1, 2))
        self.variance -= products[:, 0].square().sum(dim=0)
        self.reduction -= products.prod(dim=1).sum(dim=0)


@dataclass
class _State:
    """S, the diagonal of G, and λ."""

    weights: Tensor
    importance: Tensor
    jitter: float

    def greedy(self, psi: Tensor, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Return `size` picks among these rows, and their utilities."""
        untouched = bool(self.weights.trace() == len(self.weights))
        moved = psi if untouched else psi @ self.weights
        rows = _Rows(psi, moved.square() @ self.importance, torch.linalg.vecdot(moved, psi))
        chosen: list[int] = []
        scores: list[float] = []
        while len(chosen) < size:
            top = rows.scores(self.jitter).topk(min(_SHORTLIST, len(psi))).indices.sort().values
            short, updates = _Rows(psi[top], rows.reduction[top], rows.variance[top]), []
            for _ in range(min(_PICKS_PER_SHORTLIST, size - len(chosen))):
                score, best = short.scores(self.jitter).max(dim=0)
                updates.append(self._pick(short.psi[best]))
                short.absorb(updates[-1:])
                short.reduction[best] = rows.reduction[top[best]] = -torch.inf
                chosen.append(int(top[best]))
                scores.append(max(float(score), 0.0))
            rows.absorb(updates)
        return np.array(chosen), np.array(scores)

    def _pick(self, psi: Tensor) -> Tensor:
        """Condition on one row, and return the update in the form that `absorb` takes."""
        u = self.weights @ psi
        u /= ((u @ psi).clamp(min=0) + self.jitter).sqrt()
        weighted = self.importance * u
        update = torch.stack([u, 2 * (self.weights @ weighted) - (u @ weighted) * u])
        self.weights.addr_(u, u, alpha=-1)
        return update
