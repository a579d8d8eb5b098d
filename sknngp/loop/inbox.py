"""Storing each answer as it comes, from whichever thread brings it."""

import threading

from sknngp.loop.claims import Claims
from sknngp.loop.database import StoreError
from sknngp.loop.labels import LabelMismatch, Labels
from sknngp.loop.oracle import Call, Failure, Outcome

# A wait must wake now and then, or Windows would not deliver Ctrl-C.
_WAKE_SECONDS = 1.0


class Inbox:
    """The calls in flight. Their answers are stored even if the run has ended meanwhile.

    An answer stays in `unsaved` until the store has it.
    """

    def __init__(self, claims: Claims, unsaved: dict[int, Labels]) -> None:
        self.claims, self.unsaved = claims, unsaved
        self.error: StoreError | None = None
        self._calls: set[Call] = set()
        self._outcomes: list[tuple[Call, Outcome]] = []
        self._changed, self._closed = threading.Condition(), False

    def expect(self, calls: list[Call]) -> None:
        """Count these calls as in flight."""
        with self._changed:
            self._calls.update(calls)

    def report(self, call: Call, outcome: Outcome) -> None:
        """Take a call's outcome, unless it has had one."""
        with self._changed:
            if call not in self._calls:
                return
            try:
                if isinstance(outcome, Labels):
                    self.unsaved[call.position] = outcome
                    outcome = self._store(call.position, outcome)
            finally:
                self._calls.remove(call)
                self._outcomes.append((call, outcome))
                self._end_lease_if_done()
                self._changed.notify_all()

    def outcomes(self, wait: bool) -> list[tuple[Call, Outcome]]:
        """Return the outcomes that have come in; with `wait`, at least one."""
        with self._changed:
            while wait and not self._outcomes:
                self._changed.wait(_WAKE_SECONDS)
            outcomes, self._outcomes = self._outcomes, []
        return outcomes

    def save(self) -> None:
        """Store what an interrupt or a full disk has left unsaved, or say what that is."""
        with self._changed:
            self.error = None
            for position, labels in list(self.unsaved.items()):
                self._store(position, labels)
            if self.error is not None:
                answers = "; ".join(f"{p}: {labels}" for p, labels in self.unsaved.items())
                raise type(self.error)(
                    f"{self.error} These answers, by position, are not in it yet: {answers}. "
                    "This learner keeps them, and stores them at its next ask or run."
                )

    def close(self, patience: float | None) -> None:
        """Wait so many seconds for the calls in flight, or with None until they end."""
        with self._changed:
            self._closed = True
            self._end_lease_if_done()
            self._changed.wait_for(lambda: not self._calls, patience or 0)
            while self._calls and patience is None:
                self._changed.wait(_WAKE_SECONDS)

    def _store(self, position: int, labels: Labels) -> Outcome:
        outcome: Outcome = labels
        try:
            self.claims.answer(position, labels)
        except LabelMismatch as mismatch:  # The values stay in the reason for the failure.
            outcome = Failure(ValueError(f"The oracle returned {labels}. {mismatch}"))
        except StoreError as error:
            self.error = error
            return outcome
        del self.unsaved[position]
        return outcome

    def _end_lease_if_done(self) -> None:
        if self._closed and not self._calls and self.claims.lease:
            self.claims.lease.close()
