"""On small matrices a second thread only waits, and those of the libraries fight."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from threadpoolctl import ThreadpoolController

_LOCK = threading.RLock()


@contextmanager
def one_thread() -> Iterator[None]:
    """Limit linear algebra to one thread. The limit is global, so callers take turns."""
    with _LOCK, one_torch_thread(), _libraries().limit(limits=1):
        yield


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Limit torch to one thread, for the calling thread's work."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()
