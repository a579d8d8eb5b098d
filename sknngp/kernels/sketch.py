"""A CountSketch: shorter features with the same dot products in expectation."""

import numpy as np
import torch
from torch import Tensor


class Sketch:
    """Fold the last axis down to `max_width`, with a fixed random sign and bucket per entry.

    Narrower features pass unchanged. Otherwise the error of a dot product is about
    ‖a‖‖b‖/√max_width.
    """

    def __init__(self, n_features: int, max_width: int, rng: np.random.Generator) -> None:
        self.width = min(n_features, max_width)
        padded = -(-n_features // self.width) * self.width
        order = rng.permutation(padded)
        self.order = torch.from_numpy(order % n_features)
        self.signs = torch.from_numpy(rng.choice([-1.0, 1.0], padded) * (order < n_features))

    def __call__(self, features: Tensor) -> Tensor:
        if features.shape[-1] == self.width:
            return features
        shuffled = features.index_select(-1, self.order.to(features.device))
        return (shuffled * self.signs.to(features)).unflatten(-1, (-1, self.width)).sum(dim=-2)
