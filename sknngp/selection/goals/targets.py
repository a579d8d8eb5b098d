"""Finding a goal's targets among the labels' columns."""

from numbers import Integral
from typing import Any, NamedTuple


class Targets(NamedTuple):
    """How many targets there are, and their names if they have any."""

    number: int
    names: list[Any]

    def position(self, target: int | str) -> int:
        """Return the position of a target that is given by position or by name."""
        if isinstance(target, str) and target in self.names:
            return self.names.index(target)
        if not isinstance(target, str) and target < self.number:
            return int(target)
        known = f"the labels have {self.number}, without names, so give a position from 0"
        if self.names:
            known = f"the labels' targets are {self.names}"
        raise ValueError(f"Unknown target {target!r}: {known}.")


def check_target(target: Any) -> None:
    """Refuse what is neither a position nor a name."""
    is_position = isinstance(target, Integral) and not isinstance(target, bool) and int(target) >= 0
    if not (is_position or isinstance(target, str)):
        raise ValueError(f"A target is a position from 0, or a name; got {target!r}.")
