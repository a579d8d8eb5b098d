"""Modules that differentiate inside their forward pass, as potentials do for their forces."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


class InnerGradients(TorchFunctionMode):
    """Inside this block, calls of ``torch.autograd.grad`` are `seen`, and multiplied by `factor`.

    They also keep their graph, which many potentials do in training only.
    """

    def __init__(self, factor: float = 1.0) -> None:
        super().__init__()
        self.factor, self.seen = factor, False

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        if func is not torch.autograd.grad:
            return func(*args, **(kwargs or {}))
        self.seen = True
        options: Any = (kwargs or {}) | {"create_graph": True, "retain_graph": True}
        gradients = func(*args, **options)
        return tuple(None if each is None else self.factor * each for each in gradients)
