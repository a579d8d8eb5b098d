"""Which of a module's layers get the kernel's masks."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from sknngp.nn.calling import Calling, Inputs
from sknngp.nn.derivatives import InnerGradients
from sknngp.nn.modules import hooked

DROPOUTS = (nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d)
_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)
# The rate at inference when no layer has one and none was asked for.
_DEFAULT_RATE = 0.1
# Without dropout, so many layers before the output are masked.
_LAST_LAYERS = 2


def mask_rates(
    module: nn.Module,
    calling: Calling,
    probe: Inputs,
    names: Sequence[str] | None,
    rate: float | None,
) -> dict[str, float]:
    """Return the rate for each layer to mask: the named ones, or dropout, or else the last ones."""
    layers = dict(module.named_modules())
    if names is not None and (unknown := [name for name in names if name not in layers]):
        raise ValueError(
            f"dropout_layers names {unknown}, which the module lacks. Its last layers are "
            f"{list(layers)[-8:]}."
        )
    called = _called(module, calling, probe)
    if names is not None and (idle := [name for name in names if name not in called]):
        raise ValueError(f"dropout_layers names {idle}, which the module's forward never calls.")
    names = names or [name for name in called if isinstance(layers[name], DROPOUTS)]
    names = names or _last_linear(module, calling, probe, {name: layers[name] for name in called})
    own = {n: float(layers[n].p) if isinstance(layers[n], DROPOUTS) else None for n in names}
    if rate is not None or not any(own.values()):
        return dict.fromkeys(own, rate or _DEFAULT_RATE)
    if full := [name for name, p in own.items() if p == 1]:
        raise ValueError(f"The layer {full[0]!r} has p=1 and drops everything; use a rate below 1.")
    return {name: p or _DEFAULT_RATE for name, p in own.items() if p != 0}


def _called(module: nn.Module, calling: Calling, probe: Inputs) -> list[str]:
    names, called = {layer: name for name, layer in module.named_modules()}, set()
    with hooked(names, lambda layer, *_: called.add(layer)), torch.no_grad():
        calling(module, probe)
    return [name for layer, name in names.items() if layer in called]


def _last_linear(
    module: nn.Module, calling: Calling, probe: Inputs, layers: dict[str, nn.Module]
) -> list[str]:
    """Return the linear layers from which a path reaches the output through at most one other."""
    # PyTorch Geometric has a Linear of its own.
    names = {
        m: n for n, m in layers.items() if isinstance(m, nn.Linear) or type(m).__name__ == "Linear"
    }
    names = names or {m: n for n, m in layers.items() if isinstance(m, _CONVOLUTIONS)}
    nodes: dict[Any, str] = {}

    def mark(layer: nn.Module, inputs: tuple, output: Tensor) -> Tensor:
        output = output + torch.zeros((), requires_grad=True)
        nodes[output.grad_fn] = names[layer]
        return output

    with hooked(names, mark), torch.enable_grad(), InnerGradients():
        front: list[Any] = [calling(module, probe).grad_fn]
    found, seen = set(), set[Any]([None])
    for _ in range(_LAST_LAYERS):
        beyond: list[Any] = []
        while front:
            if (node := front.pop()) not in seen:
                seen.add(node)
                (beyond if node in nodes else front).extend(n for n, _ in node.next_functions)
                found.add(nodes.get(node))
        front = beyond
    if not (last := [name for name in names.values() if name in found]):
        raise ValueError(
            "The module's output comes from no dropout layer and no linear layer that has a "
            "gradient. Name the layers whose inputs should be masked in dropout_layers."
        )
    return last
