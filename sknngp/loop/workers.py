"""Where an oracle's calls run: in this thread, through joblib, or on an executor."""

import sys
import threading
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from typing import Any, Protocol

from joblib import effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed

from sknngp.loop.oracle import Call, Failure, make_call


class Workers(Protocol):
    """Every call that is started gets finished, sooner or later and from any thread."""

    def free(self, n_running: int) -> int:
        """Return how many calls may start now."""

    def start(self, calls: list[Call]) -> None:
        """Start the calls; this may wait for them."""


def workers_for(executor: Any, n_jobs: int | None, batch_size: int) -> Workers:
    """Return the workers that a run's arguments ask for."""
    if executor is not None:
        if not hasattr(executor, "submit"):
            raise TypeError(f"executor must be a concurrent.futures executor; got {executor!r}.")
        return OnExecutor(executor, n_jobs, batch_size)
    return InThisThread() if effective_n_jobs(n_jobs) == 1 else ThroughJoblib(n_jobs)


class InThisThread:
    """One call after another."""

    def free(self, n_running: int) -> int:
        return 1

    def start(self, calls: list[Call]) -> None:
        for call in calls:
            make_call(call)


class ThroughJoblib:
    """A whole batch at once, on joblib's active backend."""

    def __init__(self, n_jobs: int | None) -> None:
        self.n_jobs = n_jobs

    def free(self, n_running: int) -> int:
        return sys.maxsize

    def start(self, calls: list[Call]) -> None:
        left = {call.position: call for call in calls}
        parallel = Parallel(self.n_jobs, return_as="generator_unordered", batch_size=1)
        try:
            # Answers that wait inside joblib are lost at Ctrl-C, so a slow disk must not hold them.
            with ThreadPoolExecutor(1) as writer:
                for position, outcome in parallel(delayed(make_call)(call) for call in calls):
                    writer.submit(left[position].finish, outcome)
                    del left[position]
        except Exception as error:
            if not _is_fatal(error):
                raise
            # Calls start in order, so the first ones left were those in flight.
            for call in list(left.values())[: effective_n_jobs(self.n_jobs)]:
                call.finish(Failure(error, fatal=True))
        finally:
            for call in left.values():
                call.cancelled = True
                if not call.begun:
                    call.finish(None)


class OnExecutor:
    """A call for each worker that is free. It needs only ``submit`` and a future's ``result``."""

    def __init__(self, executor: Any, n_jobs: int | None, batch_size: int) -> None:
        self.executor, self.n_jobs, self.batch_size = executor, n_jobs, batch_size

    def free(self, n_running: int) -> int:
        return (self.n_jobs or _n_workers(self.executor) or self.batch_size) - n_running

    def start(self, calls: list[Call]) -> None:
        waiting = list(calls)
        try:
            for call in calls:
                future = self.executor.submit(make_call, call)
                threading.Thread(target=_wait, args=(call, future), daemon=True).start()
                waiting.remove(call)
        finally:
            for call in waiting:
                call.cancelled = True
                if not call.begun:
                    call.finish(None)


def _wait(call: Call, future: Any) -> None:
    try:
        outcome = future.result()[1]
    except BaseException as error:
        outcome = Failure(error, _is_fatal(error))
    call.finish(outcome)


def _is_fatal(error: BaseException) -> bool:
    """Say whether a worker process died. KilledWorker is Dask's word for that."""
    return isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker"


def _n_workers(executor: Any) -> int:
    """Return the executor's size, or 0. The interface has no public way to ask."""
    if hasattr(client := getattr(executor, "_client", executor), "nthreads"):
        return int(sum(client.nthreads().values()))
    return int(getattr(executor, "_max_workers", 0))
