"""Torch's fused AdamW, without the per-step bookkeeping that rivals a small network's work."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn


class AdamW(torch.optim.Optimizer):
    """AdamW with betas (0.9, 0.95). The first group holds the weight matrices, which decay."""

    def __init__(self, module: nn.Module, lr: float, weight_decay: float) -> None:
        weights: list[nn.Parameter] = []
        others: list[nn.Parameter] = []
        for name, parameter in module.named_parameters():
            decays = "weight" in name.rpartition(".")[2] and parameter.ndim > 1
            (weights if decays else others).append(parameter)
        groups: list[dict[str, Any]] = [
            {"params": weights},
            {"params": others, "weight_decay": 0.0},
        ]
        defaults = {"lr": lr, "betas": (0.9, 0.95), "weight_decay": weight_decay}
        super().__init__(groups, defaults)
        # Each parameter with its two moments; one counter of steps serves them all.
        self.slots = [
            [(p, torch.zeros_like(p), torch.zeros_like(p)) for p in group]
            for group in (weights, others)
        ]
        self.count = torch.zeros((), dtype=torch.float32, device=[*weights, *others][0].device)

    def zero_grad(self, set_to_none: bool = True) -> None:
        for group in self.param_groups:
            for parameter in group["params"]:
                parameter.grad = None

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None if closure is None else closure()
        self.count += 1
        with torch.no_grad():
            for group, slots in zip(self.param_groups, self.slots, strict=True):
                if live := [(p, p.grad, m, v) for p, m, v in slots if p.grad is not None]:
                    parameters, grads, means, squares = zip(*live, strict=True)
                    torch._fused_adamw_(
                        *(parameters, grads, means, squares, [], [self.count] * len(live)),
                        lr=group["lr"],
                        beta1=group["betas"][0],
                        beta2=group["betas"][1],
                        weight_decay=group["weight_decay"],
                        eps=1e-8,
                        amsgrad=False,
                        maximize=False,
                    )
        return loss
