"""Borrowing torch's global generators for one fit."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_GENERATOR_LOCK = threading.RLock()


@contextmanager
def seeded_training(seed: int, device: torch.device) -> Iterator[None]:
    """Enable gradients and seed torch's generators, and restore both afterwards.

    Torch's layers draw from the global generator, so threads take turns.
    """
    gpus = [device] if device.type == "cuda" else []
    with (
        _GENERATOR_LOCK,
        torch.random.fork_rng(devices=gpus, device_type="cuda"),
        torch.inference_mode(False),
        torch.enable_grad(),
    ):
        reseed(seed, device)
        yield


def reseed(seed: int, device: torch.device) -> None:
    """Seed the generators that `seeded_training` has borrowed."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)
