"""One cycle of a skorch net's training, among the several that a fit runs."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from skorch import NeuralNet
from skorch.callbacks import Checkpoint, LoadInitState, LRScheduler, TrainEndCheckpoint
from skorch.dataset import Dataset
from skorch.helper import predefined_split


class OutOfSteps(Exception):
    """The net has spent its steps."""


@dataclass(frozen=True)
class Unpickled:
    """A function that a net holds during a fit, and that stays out of its checkpoints."""

    function: Callable[[], Any] | None

    def __call__(self) -> Any:
        assert self.function is not None
        return self.function()

    def __reduce__(self) -> tuple:
        return Unpickled, (None,)


def run_epochs(net: NeuralNet, train: Dataset, valid: Dataset | None, epochs: int) -> None:
    """Do what ``net.partial_fit`` does, except that Ctrl-C gets through and schedules go on."""
    net.train_split = None if valid is None else predefined_split(valid)
    callbacks = [callback for _, callback in net.callbacks_]
    net.on_train_begin(net, X=train, y=None)
    for callback in callbacks:
        running = isinstance(callback, LRScheduler) and callback.lr_scheduler_ is not None
        if not (running or _loads_own_checkpoint(callback, callbacks)):
            callback.on_train_begin(net, X=train, y=None)
    with _noting_ctrl_c() as pressed:
        try:
            net.fit_loop(train, epochs=epochs)
        except OutOfSteps:
            pass
        except KeyboardInterrupt:  # This is how skorch's callbacks stop training.
            if pressed:
                raise
    net.notify("on_train_end", X=train, y=None)


def _loads_own_checkpoint(callback: Any, callbacks: list[Any]) -> bool:
    """Such weights come from another fold or an earlier fit, which saw the held-out rows."""
    if not isinstance(callback, LoadInitState):
        return False
    written = [c for c in callbacks if isinstance(c, Checkpoint | TrainEndCheckpoint)]
    source = callback.checkpoint
    return any((c.dirname, c.fn_prefix) == (source.dirname, source.fn_prefix) for c in written)


@contextmanager
def _noting_ctrl_c() -> Iterator[list[int]]:
    """Give a list that gains an entry at each Ctrl-C."""
    pressed: list[int] = []
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield pressed
        return

    def note(number: int, frame: Any) -> None:
        pressed.append(number)
        handler(number, frame)

    signal.signal(signal.SIGINT, note)
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, handler)
