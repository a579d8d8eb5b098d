"""The paper's Monte Carlo covariance over dropout masks."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from sknngp.data.rows import mix
from sknngp.kernels.base import centred
from sknngp.kernels.dropout import DropoutKernel
from sknngp.nn.calling import Calling, Inputs


class SampledKernel(DropoutKernel):
    """φ(x) is the centred output of T passes, each with one mask shared by all rows."""

    def __init__(
        self,
        module: nn.Module,
        probe: np.ndarray,
        calling: Calling,
        rate: float | None,
        layers: Sequence[str] | None,
        n_passes: int,
        max_width: int,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(module, calling, probe, rate, layers)
        self.salts = rng.integers(2**64, size=n_passes, dtype=np.uint64)
        self.finish(probe, max_width, rng)

    def evaluate(self, x: Inputs) -> tuple[Tensor, Tensor]:
        passes = []
        for salt in self.salts:
            own = x.clone() if isinstance(x, Tensor) else x
            with torch.no_grad(), self.masked(own, partial(self._mask, salt)) as output:
                passes.append(output)
        return self._plain(x), centred(passes)

    def _mask(self, salt: np.uint64, number: int, shape: tuple[int, ...], h: Tensor) -> Tensor:
        site = self.sites[number]
        kept = mix(site.keys(shape, number)[None] ^ salt) >= np.uint64(site.rate * 2**64)
        return torch.from_numpy(kept).to(h) / (1 - site.rate)
