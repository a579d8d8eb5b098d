"""Borrowing torch's global generators and modes for one fit."""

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
        full_precision(),
    ):
        reseed(seed, device)
        yield


@contextmanager
def full_precision() -> Iterator[None]:
    """Switch off any ``torch.autocast`` of the caller's, whose rounding would swamp a posterior."""
    with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
        yield


def reseed(seed: int, device: torch.device) -> None:
    """Seed the generators that `seeded_training` has borrowed."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)
