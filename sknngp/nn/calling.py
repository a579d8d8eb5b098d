"""How to call a module that may be the user's: from rows to its arguments, and from its result."""

import copy
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import default_collate

from sknngp.data.objects import is_graph
from sknngp.data.rows import is_records

Inputs = Any
"""A tensor of scaled rows, or an array of records."""


@dataclass(frozen=True)
class Calling:
    """The user's `collate` and `output`, and a skorch net's own `infer` and `nonlinearity`."""

    collate: Callable[[list[Any]], Any] | None = None
    output: Callable[[Any], Tensor] | str | int | None = None
    infer: Callable[[nn.Module, Any], Any] | None = None
    nonlinearity: Callable[[Tensor], Tensor] | None = None

    def __call__(self, module: nn.Module, x: Inputs, batch: Any = None) -> Tensor:
        """Return the output, as (n_rows, n_outputs). `batch` is that of x, if it is at hand."""
        wanted = torch.is_grad_enabled()
        batch = self.batch(module, x) if batch is None else batch
        # A potential differentiates its energy inside its forward pass.
        with torch.enable_grad():
            output = self.picked(self.result(module, arguments(module, batch)))
        output = as_columns(
            output if self.nonlinearity is None else self.nonlinearity(output), len(x)
        )
        return output if wanted else output.detach()

    def batch(self, module: nn.Module, x: Inputs) -> Any:
        """Return the rows as one batch, on the module's device."""
        if not is_records(x):
            return x
        device = next((p.device for p in module.parameters()), torch.device("cpu"))
        with torch.inference_mode(False):
            return _moved((self.collate or _collated)(list(x["object"])), device)

    def result(self, module: nn.Module, given: Any) -> Any:
        """Return whatever the module returns for the result of `arguments`."""
        if self.infer is not None:
            return self.infer(module, given)
        return module(**given) if isinstance(given, Mapping) else module(given)

    def picked(self, result: Any) -> Any:
        """Return the part of a module's result that holds the targets."""
        output = self.output
        if callable(output):
            return output(result)
        if output is None and isinstance(result, Tensor):
            return result
        if output is None:
            output = 0 if isinstance(result, tuple | list) else "logits"
        if isinstance(output, int) and not isinstance(result, Tensor):
            return result[output]
        named = result if isinstance(result, Mapping) else {}
        found = named.get(output) if named else getattr(result, str(output), None)
        if found is None:
            parts = f", with {list(named)}" if named else ""
            raise ValueError(
                f"The module returns a {type(result).__name__}{parts}, which has no {output!r}. "
                "Set output to the name of the targets, or to a function that takes them from it."
            )
        return found


def arguments(module: nn.Module, batch: Any) -> Any:
    """Return the module's arguments by name, or else its only one."""
    if isinstance(batch, Tensor):
        return batch
    names, required = _parameters(type(getattr(module, "_orig_mod", module)).forward)
    if isinstance(batch, Mapping):
        whole = len(required) == 1 and required[0] not in batch
        return {required[0]: batch} if whole else dict(batch)
    if isinstance(batch, tuple | list) and len(required) != 1:
        return dict(zip(names[: len(batch)], batch, strict=True))
    if not is_graph(batch) or len(required) == 1:
        return batch
    # The batch has methods too, such as `size`, which are no arguments.
    values = {name: getattr(batch, name, None) for name in names}
    values = {name: v for name, v in values.items() if v is not None and not callable(v)}
    if lacking := [name for name in required if name not in values]:
        raise ValueError(
            f"The module's forward needs {lacking}, but the graphs have {sorted(batch.keys())}."
        )
    return values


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
            f"({n_rows}, n_targets); got {got}. A function passed as output can make it so."
        )
    return output if output.ndim == 2 else output[:, None]


@cache
def _parameters(forward: Callable) -> tuple[list[str], list[str]]:
    """Return the names that a forward method takes, and those of them that have no default."""
    _, *parameters = inspect.signature(forward).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return [p.name for p in named], [p.name for p in named if p.default is p.empty]


def _collated(rows: list[Any]) -> Any:
    if is_graph(rows[0]):
        from torch_geometric.data import Batch

        # The same rows with and without their labels must go in one batch.
        return Batch.from_data_list(
            rows, exclude_keys=None if all("y" in r for r in rows) else ["y"]
        )
    try:
        return default_collate([{name: _tensor(v) for name, v in row.items()} for row in rows])
    except (AttributeError, KeyError, RuntimeError, TypeError) as error:
        raise ValueError(
            f"Rows of type {type(rows[0]).__name__} could not be stacked ({error}). Pass collate, "
            "a function from a list of rows to the module's input."
        ) from error


def _tensor(value: Any) -> Any:
    """Lists and Python's numbers have no type of their own to keep, so they get torch's."""
    if isinstance(value, Tensor | str | Mapping):
        return value
    return torch.tensor(value)


def _moved(batch: Any, device: torch.device) -> Any:
    if isinstance(batch, Mapping):
        return {name: _moved(part, device) for name, part in batch.items()}
    if type(batch) in (list, tuple):
        return type(batch)(_moved(part, device) for part in batch)
    if type(batch).__module__ == "numpy" and batch.dtype.kind in "biufc":
        return torch.tensor(batch, device=device)
    if isinstance(batch, Tensor):  # It may be the user's own, which a module must not change.
        return batch.to(device, copy=True)
    return copy.copy(batch).to(device) if hasattr(batch, "to") else batch
