"""Largest cluster, maximum distance (Holzmüller et al. 2023)."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from sknngp.data.rows import rows_in_memory, slices
from sknngp.selection.blocks import Scored, Scorer
from sknngp.selection.rules.base import FeatureScorer, Rule, require_finite, squared_norm, uniform

# Distances to likely picks are computed together: so many rows from so many clusters.
_CLUSTERS_AHEAD = 32
_ROWS_AHEAD = 2


class LCMD(Rule):
    """The farthest row of the cluster with the largest sum of squared distances.

    Each row belongs to its nearest anchor or pick. The rule needs the features of all its
    candidates at once, so it takes a random part of a pool that exceeds ``working_memory``.
    """

    def utility(self, picked: np.ndarray | None = None) -> Scorer:
        distance = partial(_squared_distance, self._centres(picked))
        return FeatureScorer(self.problem.source, distance, self.problem.always_precise)

    def select(self, size: int) -> Scored:
        source, width = self.problem.source, self.problem.width
        self.pool.score(partial(uniform, self.problem.seed))
        rows = self.candidates(max(size, rows_in_memory(source.dtype.itemsize * width)), [])
        if not len(rows.positions):
            return rows
        features = torch.empty(len(rows.keys), width, dtype=source.dtype, device=source.device)
        done = 0
        for inputs in self.pool.chunks(rows.positions):
            for part, chunk in source.features(inputs, False):
                features[done:][part] = chunk
            done += len(inputs)
        chosen, scores = _greedy(features, self._centres(None), min(size, len(features)))
        return rows.at(chosen)._replace(scores=scores)

    def _centres(self, picked: np.ndarray | None) -> Tensor:
        problem = self.problem
        inputs = [problem.pool.first[:0], *problem.anchors] + ([] if picked is None else [picked])
        features = problem.source.features(np.concatenate(inputs), problem.always_precise)
        chunks = [chunk for _, chunk in features]
        empty = torch.empty(0, problem.width, device=problem.source.device)
        return torch.cat(chunks) if chunks else empty


def _nearest(centres: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
    """Return each row's squared distance to its nearest centre, and that centre's number."""
    if not len(centres):  # The first pick is then the row of largest prior variance.
        return squared_norm(features), features.new_zeros(len(features), dtype=torch.long)
    distance = features.new_empty(len(features))
    owner = torch.empty_like(distance, dtype=torch.long)
    norms = squared_norm(centres)
    for part in slices(len(features), min(1024, rows_in_memory(16 * len(centres)))):
        owner[part] = torch.addmm(norms, features[part], centres.T, alpha=-2).min(dim=1).indices
        distance[part] = squared_norm(features[part] - centres[owner[part]])
    return distance, owner


def _squared_distance(centres: Tensor, features: Tensor) -> Tensor:
    return _nearest(centres, features)[0]


def _greedy(features: Tensor, centres: Tensor, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the picks and their squared distances."""
    distance, owner = _nearest(centres, features)
    require_finite(distance)
    features -= features.mean(dim=0)  # Less cancellation in the distances below.
    norms, tiny = squared_norm(features), torch.finfo(features.dtype).tiny
    distance.clamp_(min=tiny)  # Only picked rows are at zero.
    rounding = 8 * torch.finfo(features.dtype).eps
    ahead: dict[int, Tensor] = {}
    chosen, scores = [], []
    for step in range(size):
        sizes = torch.bincount(owner, distance)
        best = int((distance * (owner == sizes.argmax())).argmax())
        if distance.max() <= rounding * norms[best]:  # The rows are shuffled, and none is new.
            best = int((distance > 0).int().argmax())
        if best not in ahead:
            likely = dict.fromkeys([best, *_likely_picks(distance, owner, sizes)])
            ahead = {row: ahead[row] for row in likely if row in ahead}
            new = [row for row in likely if row not in ahead]
            products = torch.addmm(norms[new], features, features[new].T, alpha=-2).T.contiguous()
            ahead |= zip(new, map(torch.clone, products.add_(norms).clamp_(min=tiny)), strict=True)
        chosen.append(best)
        scores.append(float(distance[best]))
        if step == 0 and not len(centres):
            distance.fill_(torch.inf)
        owner.masked_fill_(ahead[best] < distance, len(centres) + step)
        torch.minimum(distance, ahead[best], out=distance)
        distance[best] = 0
    return np.array(chosen), np.array(scores)


def _likely_picks(distance: Tensor, owner: Tensor, sizes: Tensor) -> list[int]:
    """Return the farthest rows of the largest clusters."""
    likely = []
    for cluster in sizes.topk(min(_CLUSTERS_AHEAD, len(sizes))).indices:
        members = (owner == cluster).nonzero()[:, 0]
        likely += members[distance[members].topk(min(_ROWS_AHEAD, len(members))).indices].tolist()
    return likely
