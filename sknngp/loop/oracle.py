"""One call of an oracle, wherever it runs."""

import copy
import pickle
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from sknngp.data.objects import objects_in
from sknngp.data.rows import Rows, is_dict, take
from sknngp.loop.labels import Labels


class OracleWarning(UserWarning):
    """The oracle failed on some rows, which will not be asked again unless they are retried."""


@dataclass(frozen=True)
class Failure:
    """The oracle's error. `fatal` says that a worker process died while the call was in flight."""

    error: BaseException
    fatal: bool = False

    def __reduce__(self) -> tuple:
        # An error that cannot be rebuilt from its pickle would break the pool of workers, and
        # lose the labels that the others are working on.
        try:
            error = pickle.loads(pickle.dumps(self.error))
        except Exception:
            error = RuntimeError(repr(self.error))
        return Failure, (error, self.fatal)


Outcome: TypeAlias = Labels | Failure | None
"""None for a call that never ran."""


@dataclass(eq=False)
class Call:
    """The oracle and one row.

    In the run's own process it hands its outcome to `report` at once, so that Ctrl-C cannot come
    between a finished answer and the store. Elsewhere there is only the value that it returns.
    """

    oracle: Callable
    row: Any
    position: int
    report: Callable[["Call", Outcome], None] | None
    begun: bool = False
    cancelled: bool = False
    key: str = field(default_factory=lambda: secrets.token_hex(8))
    """Keeps Dask from answering a retried row from its cache."""

    def finish(self, outcome: Outcome) -> None:
        """Report the outcome; only the first report counts."""
        if self.report is not None:
            self.report(self, outcome)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"report": None}


def make_call(call: Call) -> tuple[int, Outcome]:
    """Return the row's position, and the oracle's label or error."""
    outcome: Outcome = None
    call.begun = True
    if not call.cancelled:
        try:
            outcome = Labels.of_answer(call.oracle(call.row))
        except Exception as error:
            outcome = Failure(error)
        except BaseException as error:
            call.finish(Failure(error))
            raise
    call.finish(outcome)
    return call.position, outcome


def row_at(pool: Rows, position: int) -> Any:
    """Return a copy of one row: an array or object, a pandas Series, or a dict of its entries."""
    rows = take(pool, np.array([position]))
    if is_dict(rows):
        rows = objects_in(rows)
    if hasattr(rows, "iloc"):
        # Without this, a frame of integer and float columns gives a row of floats.
        return (rows if rows.dtypes.nunique() == 1 else rows.astype(object)).iloc[0]
    if hasattr(rows, "row"):
        return rows.row(0, named=True)
    return rows.toarray()[0] if sparse.issparse(rows) else copy.deepcopy(rows[0])
