"""The default rule: lower the variance over the whole pool."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from sknngp.gp import Posterior, gram_matrix
from sknngp.selection.blocks import Scored, Scorer
from sknngp.selection.rules.base import (
    FeatureScorer,
    Rule,
    joined,
    require_finite,
    squared_norm,
    zeros,
)

_LONG_LIST = 32_768
_PICKS_PER_LONG_LIST = 512
_SHORTLIST = 1024
_PICKS_PER_SHORTLIST = 16
# The long list looks ahead to these shares of the batch.
_STAGES = (0.0, 0.3, 1.0)
# It keeps so many of the most important directions, and folds the others into so many more.
_EXACT_DIRECTIONS, _FOLDED_DIRECTIONS = 64, 64


class VarianceReduction(Rule):
    """The largest Σ_z c(x,z)² / (v₀(z) + λ), over v(x) + λ; z runs over a sample of the pool.

    With whitened features ψ, and S the covariance of the weights after the picks so far,
    c(x,z) = ψ(x)ᵀ S ψ(z). The sum is then ψᵀ S G S ψ with G = Σ_z ψ(z) ψ(z)ᵀ / (v₀(z) + λ).

    One pass over the pool gives a long list. Picks come from a shortlist of that, which is
    drawn up again after every few picks. A pool that fits the shortlist gets the exact loop.
    """

    weighs_cost = True

    @property
    def unit(self) -> float:
        return 1.0

    def utility(self, picked: np.ndarray | None = None) -> Scorer:
        basis, importance = self._frame(picked)
        return self._scorer(basis, importance[None], torch.ones_like(importance)[None])

    def select(self, size: int) -> Scored:
        picks: list[Scored] = []
        while (left := size - len((done := joined(picks)).positions)) > 0:
            basis, importance = self._frame(self.pool.inputs(done.positions) if picks else None)
            n_picks = min(left, _PICKS_PER_LONG_LIST)
            scorer: Scorer = zeros
            if many := len(self.pool) > _LONG_LIST:
                scorer = partial(_logs, self._look_ahead(basis, importance, n_picks))
            rows = self.pool.top(scorer, _LONG_LIST, self.taken(picks), per_cost=many)
            if not len(rows.positions):
                break
            psi = self._whiten(self.pool.chunks(rows.positions), len(rows.positions), basis)
            state = _State(importance, self.problem.posterior.jitter)
            costs = psi.new_tensor(self.pool.costs(rows.positions))
            chosen, scores = state.greedy(psi, costs, min(n_picks, len(psi)))
            picks.append(rows.at(chosen)._replace(scores=scores))
        return joined(picks)

    @cached_property
    def _sample(self) -> Tensor:
        """The features of z."""
        return torch.cat(list(map(self.problem.features, self.problem.sample())))

    @cached_property
    def _weighted_gram(self) -> Tensor:
        """G, for ψ whitened by the posterior before the batch."""
        posterior = self.problem.posterior
        psi = self._sample @ posterior.root.to(self._sample)
        psi /= (squared_norm(psi) + posterior.jitter).sqrt()[:, None]
        return (require_finite(psi).T @ psi).double()

    def _frame(self, picked: np.ndarray | None) -> tuple[Tensor, Tensor]:
        """Return a matrix that takes φ to a ψ for which S = I and G is diagonal, and G."""
        root, gram = self.problem.posterior.root, self._weighted_gram
        if picked is not None:
            psi = self._whiten([picked], len(picked), root)
            further = Posterior(gram_matrix(psi), self.problem.posterior.jitter).root
            root, gram = root @ further, further.T @ gram @ further
        importance, rotation = torch.linalg.eigh(gram)
        return root @ rotation, importance.clamp(min=0)

    def _look_ahead(self, basis: Tensor, importance: Tensor, n_picks: int) -> Scorer:
        """Return a scorer that is high for rows that may be picked at any stage of the batch.

        The best first picks are alike, and one of them spoils the rest. After k picks like the
        sample's best rows, whose mean ψᵢ²/λ is mᵢ, S is close to the diagonal 1/(1 + κ mᵢ) with
        κ = k/(1 + Σ mᵢ Sᵢᵢ). Utilities under a diagonal S cost almost nothing extra.
        """
        jitter = self.problem.posterior.jitter
        basis, importance = _folded(basis, importance)
        squares = (self._sample @ basis.to(self._sample)).square_().double()
        first = squares @ importance / (squares.sum(dim=1) + jitter)
        typical = squares[first >= first.quantile(0.9)].mean(dim=0) / jitter
        stages = n_picks * typical.new_tensor(_STAGES)[:, None]
        weights = torch.ones_like(stages * typical)
        for _ in range(30):
            weights = 1 / (1 + stages / (1 + weights @ typical)[:, None] * typical)
        reductions = importance * weights**2
        utilities = squares @ reductions.T / (squares @ weights.T + jitter)
        bars = utilities.quantile(1 - _LONG_LIST / len(self.pool) / 2, dim=0)
        return self._scorer(basis, reductions / bars.clamp(min=1e-30)[:, None], weights)

    def _scorer(self, basis: Tensor, reductions: Tensor, weights: Tensor) -> Scorer:
        problem, dtype = self.problem, self._sample.dtype
        columns = torch.cat([reductions, weights]).T.to(dtype).contiguous()
        function = partial(_best_utility, basis.to(dtype), columns, problem.posterior.jitter)
        return FeatureScorer(problem.source, function, problem.precise)

    def _whiten(self, chunks: Iterable[np.ndarray], n_rows: int, basis: Tensor) -> Tensor:
        psi, matrix, start = basis.new_empty(n_rows, len(basis)), basis.to(self._sample), 0
        for inputs in chunks:
            for rows, features in self.problem.source.features(inputs, self.problem.precise):
                psi[start:][rows] = require_finite(features @ matrix)
            start += len(inputs)
        return psi


def _folded(basis: Tensor, importance: Tensor) -> tuple[Tensor, Tensor]:
    """Add up runs of the least important directions, which come first.

    Over the pool they are uncorrelated, so a sum's square stands in for the sum of the squares.
    """
    n_minor = len(importance) - _EXACT_DIRECTIONS
    if n_minor <= _FOLDED_DIRECTIONS:
        return basis, importance
    runs = torch.arange(n_minor).tensor_split(_FOLDED_DIRECTIONS)
    sums = torch.stack([basis[:, run].sum(dim=1) for run in runs], dim=1)
    means = torch.stack([importance[run].mean() for run in runs])
    return torch.cat([sums, basis[:, n_minor:]], dim=1), torch.cat([means, importance[n_minor:]])


def _logs(scorer: Scorer, inputs: np.ndarray) -> np.ndarray:
    return np.log(scorer(inputs) + 1e-300)


def _best_utility(basis: Tensor, columns: Tensor, jitter: float, features: Tensor) -> Tensor:
    reductions, variances = ((features @ basis).square_() @ columns).chunk(2, dim=1)
    return (reductions / (variances + jitter)).amax(dim=1)


@dataclass
class _Rows:
    """Candidates, with ψᵀ S G S ψ, the variance ψᵀ S ψ and the cost of each."""

    psi: Tensor
    reduction: Tensor
    variance: Tensor
    cost: Tensor

    def scores(self, jitter: float) -> Tensor:
        return self.reduction / (self.variance.clamp(min=0) + jitter) / self.cost

    def absorb(self, updates: list[Tensor]) -> None:
        """Apply updates S ← S − u uᵀ, each given as u and (2 S G − u uᵀ G) u."""
        products = (torch.cat(updates) @ self.psi.T).unflatten(0, (-1, 2))
        self.variance -= products[:, 0].square().sum(dim=0)
        self.reduction -= products.prod(dim=1).sum(dim=0)


class _State:
    """S, which starts as the identity; the diagonal of G; and λ."""

    def __init__(self, importance: Tensor, jitter: float) -> None:
        self.weights, self.importance = torch.diag(torch.ones_like(importance)), importance
        self.jitter = jitter

    def greedy(self, psi: Tensor, costs: Tensor, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Return `size` picks among these rows, and their utilities."""
        reduction = torch.cat([part.square() @ self.importance for part in psi.split(512)])
        rows = _Rows(psi, reduction, squared_norm(psi), costs)
        chosen: list[int] = []
        scores: list[float] = []
        while len(chosen) < size:
            top = rows.scores(self.jitter).topk(min(_SHORTLIST, len(psi))).indices.sort().values
            short, updates = (
                _Rows(psi[top], rows.reduction[top], rows.variance[top], costs[top]),
                [],
            )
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
