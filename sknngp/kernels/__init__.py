"""From a trained network to features φ(x) whose dot product is its kernel."""

from sknngp.kernels.base import Kernel
from sknngp.kernels.last_layer import LastLayerKernel, VariationalHeadKernel
from sknngp.kernels.linearized import LinearizedKernel
from sknngp.kernels.sampled import SampledKernel
from sknngp.kernels.weight_draws import WeightDrawKernel

__all__ = [
    "Kernel",
    "LastLayerKernel",
    "LinearizedKernel",
    "SampledKernel",
    "VariationalHeadKernel",
    "WeightDrawKernel",
]
