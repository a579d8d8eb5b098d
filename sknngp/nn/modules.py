"""Small tools for working on a torch module that may be the user's."""

import copy
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from sknngp.data.rows import is_records
from sknngp.nn.calling import Calling, Inputs

# Operations, by the names of their nodes in torch's graph.
_NEVER_NEGATIVE = {"Abs", "ClampMin", "Exp", "Relu", "Sigmoid", "Softmax", "Softplus"}
_SYMMETRIC = {"Hardtanh", "Tanh"}
_RESHAPING = {"Clone", "Select", "Slice", "Squeeze", "UnsafeView", "Unsqueeze", "View"}
_STRETCHING = {"Div", "Mul"}


def check_usable(module: nn.Module, trained: bool) -> None:
    """Refuse a module that hooks cannot enter, or a `trained` one that has no weights yet."""
    if isinstance(module, torch.jit.ScriptModule):
        raise ValueError("A TorchScript module takes no hooks; pass the original nn.Module.")
    if trained and any(map(nn.parameter.is_lazy, module.parameters())):
        raise ValueError("The module has lazy layers, so it cannot have been trained.")


def with_sizes(module: nn.Module, calling: Calling, rows: np.ndarray) -> nn.Module:
    """Let any lazy layers take their sizes from these rows, and return the module."""
    if any(map(nn.parameter.is_lazy, module.parameters())):
        training = module.training
        with torch.no_grad():
            calling(module.eval(), as_inputs(rows, module))
        module.train(training)
    return module


def bounds_output(module: nn.Module, calling: Calling, rows: np.ndarray) -> bool:
    """Say whether the module ends in an operation that keeps its output from ±1 or below 0."""
    with torch.enable_grad():
        output = calling(copied(module).requires_grad_(True), as_inputs(rows, module))
    node, bounding = output.grad_fn, _NEVER_NEGATIVE | _SYMMETRIC
    while node is not None:
        name = node.name().partition("Backward")[0]
        sources = [source for source, _ in node.next_functions if source is not None]
        if name not in _RESHAPING | _STRETCHING or len(sources) != 1:
            return name in bounding
        node, bounding = sources[0], _NEVER_NEGATIVE if name in _STRETCHING else bounding
    return False


def dtype_of(module: nn.Module) -> torch.dtype:
    """Return the floating-point type of the module's parameters."""
    return next((p.dtype for p in module.parameters() if p.is_floating_point()), torch.float32)


def as_inputs(rows: np.ndarray, module: nn.Module) -> Inputs:
    """Return scaled rows as a new tensor that the module can take, and records as they are."""
    if is_records(rows):
        return rows
    device = next((p.device for p in module.parameters()), None)
    with torch.inference_mode(False):
        return torch.tensor(rows, dtype=dtype_of(module), device=device)


def copied(module: nn.Module) -> nn.Module:
    """Return a deep copy. Tensors that are cached, as by weight norm, lose their graph."""
    cached = [value for layer in module.modules() for value in vars(layer).values()]
    memo = {id(t): t.detach().clone() for t in cached if isinstance(t, Tensor) and not t.is_leaf}
    with torch.inference_mode(False):
        return copy.deepcopy(module, memo)


def frozen(module: nn.Module) -> nn.Module:
    """Return a copy on the CPU, in eval mode, with no gradients."""
    module = copied(module).cpu().eval().requires_grad_(False)
    module.zero_grad()
    for layer in module.modules():
        if isinstance(layer, nn.TransformerEncoder):  # Nested tensors take no masks.
            layer.use_nested_tensor = False
    return module


@contextmanager
def hooked(layers: Iterable[nn.Module], hook: Callable) -> Iterator[None]:
    """Call `hook` after each of these layers' forward methods, inside the block."""
    with ExitStack() as stack:
        for layer in layers:
            stack.enter_context(layer.register_forward_hook(hook))
        yield
