"""Telling rows that fail from an oracle that is down."""

from dataclasses import dataclass, field
from typing import NamedTuple

from sknngp.loop.oracle import Failure

# After a batch's worth of failures, so many other rows are tried before the run gives up.
N_PROBES = 5


class _Entry(NamedTuple):
    failure: Failure
    known_at: int


@dataclass
class Doubts:
    """Failures that an outage could explain: no call that began after them has succeeded.

    Times are counts of the starts so far. `enough` is a batch's worth, and `probes` are the rows
    that were asked to test for an outage.
    """

    entries: dict[int, _Entry] = field(default_factory=dict)
    enough: int = 1
    probes: set[int] = field(default_factory=set)

    def add(self, position: int, failure: Failure, now: int) -> None:
        """Hold a failure until more is known."""
        self.entries[position] = _Entry(failure, now)

    def disproved_by(self, position: int, began: int) -> list[int]:
        """Return the failures that this success shows to be no outage."""
        if position in self.probes:
            self.probes.clear()
        return [position for position, entry in self.entries.items() if entry.known_at <= began]

    def settle(self, positions: list[int]) -> dict[int, str | None]:
        """Blame these rows and not the oracle, and return their reasons."""
        return {position: repr(self.entries.pop(position).failure.error) for position in positions}

    @property
    def probes_left(self) -> int | None:
        """How many more rows to try before giving up; None while nothing points to an outage."""
        n_probes = len(self.probes & self.entries.keys())
        return max(N_PROBES - n_probes, 0) if n_probes or len(self.entries) >= self.enough else None

    def outage(self) -> BaseException:
        """Return the error that ends the run."""
        error = list(self.entries.values())[-1].failure.error
        error.add_note(
            f"The oracle failed on {len(self.entries)} rows in a row, so the fault is likely its "
            "own. They stay pending, and the next run begins with them. If the rows themselves "
            "are at fault, pass them to mark_failed."
        )
        return error
