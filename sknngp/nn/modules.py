"""Small tools for working on a torch module that may be the user's."""

import copy
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

_MASKING = (nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d)
# Operations, by the names of their nodes in torch's graph.
_NEVER_NEGATIVE = {"Abs", "ClampMin", "Exp", "Relu", "Sigmoid", "Softmax", "Softplus"}
_SYMMETRIC = {"Hardtanh", "Tanh"}
_RESHAPING = {"Clone", "Select", "Slice", "Squeeze", "UnsafeView", "Unsqueeze", "View"}
_STRETCHING = {"Div", "Mul"}


def dropout_layers(module: nn.Module) -> dict[str, Any]:
    """Return the module's dropout layers by name; there must be at least one."""
    layers = dict(module.named_modules())
    for name, layer in layers.items():
        if isinstance(layer, nn.AlphaDropout | nn.FeatureAlphaDropout):
            raise ValueError(
                f"The layer {name!r} is alpha dropout, which is not a plain mask. Replace it "
                "with nn.Dropout."
            )
    found = {n: m for n, m in layers.items() if isinstance(m, _MASKING)}
    if not found:
        raise ValueError(
            "The module has no dropout layer, so it has no covariance. Add a torch.nn.Dropout "
            "after a hidden layer; with p=0 it leaves training unchanged. Calls of F.dropout "
            "and the dropout argument of recurrent and attention layers do not count."
        )
    return found


def check_usable(module: nn.Module) -> None:
    """Refuse a module that hooks cannot enter, or that has no weights yet."""
    if isinstance(module, torch.jit.ScriptModule):
        raise ValueError("A TorchScript module takes no hooks; pass the original nn.Module.")
    if any(map(nn.parameter.is_lazy, module.parameters())):
        raise ValueError("The module has lazy layers; call it once on some rows first.")


def bounds_output(module: nn.Module, x: Tensor) -> bool:
    """Say whether the module ends in an operation that keeps its output from ±1 or below 0."""
    with torch.enable_grad():
        output = copy.deepcopy(module).requires_grad_(True)(x.to(dtype_of(module), copy=True))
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


def as_columns(output: object, n_rows: int) -> Tensor:
    """Return a module's output with shape (n_rows, n_outputs)."""
    if not isinstance(output, Tensor) or output.ndim not in (1, 2) or len(output) != n_rows:
        got = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
        if got == () and n_rows == 1:  # A forward method that ends in squeeze().
            return torch.as_tensor(output).reshape(1, 1)
        if isinstance(output, Tensor) and output.ndim == 1 and n_rows == 1:
            return output[None]
        raise ValueError(
            f"For {n_rows} rows the module must return one tensor of shape ({n_rows},) or "
            f"({n_rows}, n_targets); got {got}."
        )
    return output if output.ndim == 2 else output[:, None]


@contextmanager
def hooked(layers: Iterable[nn.Module], hook: Callable) -> Iterator[None]:
    """Call `hook` after each of these layers' forward methods, inside the block."""
    with ExitStack() as stack:
        for layer in layers:
            stack.enter_context(layer.register_forward_hook(hook))
        yield
