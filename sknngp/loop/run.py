"""Keeping an oracle's workers supplied with rows until a limit is met."""

import warnings
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from tqdm.auto import tqdm

from sknngp.loop.chooser import Chooser
from sknngp.loop.database import StoreError
from sknngp.loop.failures import N_PROBES, Doubts
from sknngp.loop.inbox import Inbox
from sknngp.loop.oracle import Call, Failure, OracleWarning, Outcome, row_at
from sknngp.loop.workers import InThisThread, Workers

# After Ctrl-C, calls that end this soon are stored before the interrupt goes on.
_PATIENCE_SECONDS = 1.0


class _Start(NamedTuple):
    """When a call began, as a count of the starts before it, and whether it ran alone."""

    time: int
    alone: bool


@dataclass
class Run:
    """One call of ``ActiveLearner.run``. Its workers may be busy while it chooses more rows.

    `queue` holds the rows that are claimed and not started. A row in `suspects` was in flight
    when a worker died, and runs alone to see whether it was the cause.
    """

    oracle: Callable
    workers: Workers
    chooser: Chooser
    inbox: Inbox
    rounds_left: int | None
    is_good_enough: Callable[[], bool]
    bar: tqdm
    queue: list[int] = field(default_factory=list)
    running: dict[Call, _Start] = field(default_factory=dict)
    doubts: Doubts = field(default_factory=Doubts)
    suspects: set[int] = field(default_factory=set)
    failed: dict[int, str | None] = field(default_factory=dict)
    clock: int = 0

    def go(self) -> None:
        """Label until a limit is met. However it ends, every finished answer is stored."""
        patience: float | None = None
        try:
            self.inbox.save()
            while (started := self._start()) or self.running:
                self._collect(wait=not started)
            # The pool's last few rows cannot show an outage, and must not block every restart.
            few = len(self.doubts.entries) < N_PROBES and len(self.chooser.campaign.state().y)
            if self.doubts.probes_left is not None and not few:
                raise self.doubts.outage()
            self._fail(list(self.doubts.entries))
        except BaseException as error:
            patience = None if isinstance(error, Exception) else _PATIENCE_SECONDS
            raise
        finally:
            self._end(patience)

    def _start(self) -> bool:
        """Start as many calls as may start now, and say whether there were any."""
        if any(start.alone for start in self.running.values()):
            return False
        free = self.workers.free(len(self.running))
        if free <= 0 or not (self.queue or self._refill()):
            return False
        cleared = [position for position in self.queue if position not in self.suspects]
        if not cleared and self.running:
            return False
        chosen, claims = cleared[:free] or self.queue[:1], self.inbox.claims
        for position in chosen:
            self.queue.remove(position)
        # A call in this thread can take the run's process with it, so it leaves a trace first.
        if isinstance(self.workers, InThisThread):
            chosen = claims.note("started", dict.fromkeys(chosen))
        else:
            chosen = claims.held(chosen)
        pool = claims.campaign.catalogue.X
        calls = [Call(self.oracle, row_at(pool, p), p, self.inbox.report) for p in chosen]
        self.running |= dict.fromkeys(calls, _Start(self.clock, alone=not cleared))
        self.clock += 1
        self.inbox.expect(calls)
        try:
            with self.chooser.surrogate.timing("oracle_seconds"):
                self.workers.start(calls)
        except BrokenExecutor as error:
            self._fail([p for p, entry in self.doubts.entries.items() if entry.failure.fatal])
            error.add_note("Call run again with a new executor. The row that broke it will fail.")
            raise
        return True

    def _refill(self) -> bool:
        """Queue the next round's rows, and say whether there are any."""
        claims, batch_size = self.inbox.claims, self.chooser.batch_size
        if self.doubts.probes_left is not None:
            self._fail(self.chooser.bound_to_fail(list(self.doubts.entries)))
        self._warn()
        if (probes_left := self.doubts.probes_left) is not None:
            size = min(batch_size, probes_left)
            self.queue = self.chooser.ask(size, claims, safest=True).tolist()
            self.doubts.probes.update(self.queue)
            return bool(self.queue)
        if self.rounds_left == 0:
            return False
        claimed, failed = claims.take_over()
        self.failed |= failed
        self.suspects.update(position for position, suspect in claimed.items() if suspect)
        if not claimed and claims.room() != 0 and self.is_good_enough():
            self.rounds_left = 0
            return False
        self.queue = list(claimed) or self.chooser.ask(batch_size, claims).tolist()
        if self.queue:
            self.doubts.enough = max(len(self.queue), len(self.running))
            self.rounds_left = None if self.rounds_left is None else self.rounds_left - 1
        return bool(self.queue)

    def _collect(self, wait: bool) -> None:
        """Act on the outcomes that have come in; with `wait`, on at least one."""
        with self.chooser.surrogate.timing("oracle_seconds"):
            outcomes = self.inbox.outcomes(wait)
        for call, outcome in outcomes:
            self._act_on(call.position, self.running.pop(call), outcome)
        if self.inbox.error is not None:
            raise self.inbox.error

    def _act_on(self, position: int, start: _Start, outcome: Outcome) -> None:
        if outcome is None:
            self.queue.append(position)
        elif not isinstance(outcome, Failure):
            self.bar.update()
            self._fail(self.doubts.disproved_by(position, start.time))
        elif not isinstance(outcome.error, Exception):
            raise outcome.error
        elif outcome.fatal and not start.alone:
            self.inbox.claims.note("crashed", {position: None})
            self.suspects.add(position)
            self.queue.append(position)
        else:
            self.inbox.claims.note("erred", {position: repr(outcome.error)})
            self.doubts.add(position, outcome, self.clock)

    def _fail(self, positions: list[int]) -> None:
        reasons = self.doubts.settle(positions)
        self.failed |= {p: reasons[p] for p in self.inbox.claims.note("failed", reasons)}

    def _warn(self) -> None:
        if self.failed:
            failed, self.failed = self.failed, {}
            warnings.warn(
                f"The oracle failed on positions {sorted(failed)}, which will not be asked again "
                f"unless you call retry. At {min(failed)}: {failed[min(failed)]}",
                OracleWarning,
                stacklevel=2,
            )

    def _end(self, patience: float | None) -> None:
        """Hand back the rows that are not in flight, and wait for those that are."""
        here = [c for c in self.running if isinstance(self.workers, InThisThread)]
        for call in here:
            call.finish(None)
        with suppress(StoreError):
            idle = [*self.queue, *self.doubts.entries, *(call.position for call in here)]
            self.inbox.claims.note("released", dict.fromkeys(idle))
        self.inbox.close(patience)
        with suppress(StoreError):  # A broken executor refuses new calls before it ends the old.
            late = self.inbox.outcomes(wait=False)
            crashed = [
                call.position for call, end in late if isinstance(end, Failure) and end.fatal
            ]
            self.inbox.claims.note("crashed", dict.fromkeys(crashed))
        self.inbox.save()
        self._warn()
