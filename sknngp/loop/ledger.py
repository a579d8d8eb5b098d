"""What a store's facts add up to. docs/store.md says what each kind of fact means."""

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

Label: TypeAlias = list[float | None]
"""One value per target, with None for one that was not measured."""


class Fact(NamedTuple):
    """One thing that happened, to a row or to the whole campaign. `value` is JSON."""

    time: str | None
    row: int | None
    kind: str
    value: str


class Layout(NamedTuple):
    """The names, if any, and the shape of a row's inputs, and the name of the ids' column."""

    names: list[str]
    shape: list[int]
    id_column: str | None


@dataclass
class Measurement:
    """A label, and when it came. `arrival` orders all the campaign's labels."""

    label: Label
    arrival: int
    time: str | None


@dataclass
class Row:
    """A row's present state. An initial row's `position` is its place in ``X_initial``."""

    origin: str = "pool"
    position: int = -1
    id: str | None = None
    inputs: str | None = None
    state: str = "unasked"
    measurements: list[Measurement] = field(default_factory=list)
    withdrawn: list[Label] = field(default_factory=list)
    asked_at: str | None = None
    reason: str | None = None
    worker: str | None = None
    """The run that has claimed this pending row."""
    retried: bool = False
    """It is pending again, and nobody has been handed it since."""
    n_retries: int = 0
    running: bool = False
    deaths: int = 0
    """How often a run's own process died while it called the oracle on this row."""
    suspect: bool = False
    """It was in flight when a worker process died."""

    @property
    def touched(self) -> bool:
        """Whether it is more than a candidate."""
        return self.state != "unasked"

    def settle(self, state: str, reason: str | None = None) -> None:
        """End whatever attempt was under way."""
        self.state, self.reason, self.worker, self.deaths = state, reason, None, 0
        self.retried = self.running = self.suspect = False


@dataclass
class Ledger:
    """The campaign after its first `n_facts` facts. Rows are numbered by their place in `rows`.

    `revision` counts the facts that changed a label, and `n_amendments` those that took one back.
    """

    rows: list[Row] = field(default_factory=list)
    layout: Layout | None = None
    targets: list[str] = field(default_factory=list)
    n_targets: int = 0
    workers: set[str] = field(default_factory=set)
    n_facts: int = 0
    revision: int = 0
    n_amendments: int = 0

    def apply(self, fact: Fact) -> None:
        """Take in the next fact."""
        self.n_facts += 1
        if fact.row is None:
            self._apply_to_all(fact.kind, json.loads(fact.value))
            return
        if fact.row == len(self.rows):
            self.rows.append(Row())
        row = self.rows[fact.row]
        if fact.kind == "inputs":  # They can be many, and are seldom needed.
            row.inputs = fact.value
        elif fact.kind in ("told", "repeated", "corrected", "withdrawn"):
            self._apply_to_label(row, fact)
        else:
            self._apply_to_row(row, fact.kind, json.loads(fact.value), fact.time)

    @property
    def initial(self) -> list[int]:
        """The numbers of the initial rows that count, in their order."""
        numbers = [n for n, r in enumerate(self.rows) if r.origin == "initial" and r.measurements]
        return sorted(numbers, key=lambda number: self.rows[number].position)

    def padded(self, label: Label) -> Label:
        """Return the label with a place for any target that was named later."""
        return label + [None] * (self.n_targets - len(label))

    def _apply_to_all(self, kind: str, value: Any) -> None:
        if kind == "layout":
            self.layout = Layout(**value)
        else:
            self.targets, self.n_targets = value, len(value)

    def _apply_to_label(self, row: Row, fact: Fact) -> None:
        self.revision += bool(row.measurements) or fact.kind != "withdrawn"
        self.n_amendments += bool(row.measurements) and fact.kind in ("corrected", "withdrawn")
        if fact.kind == "withdrawn":
            row.withdrawn += [measurement.label for measurement in row.measurements]
            row.measurements = []
            row.settle("withdrawn")
            return
        label = json.loads(fact.value)
        self.n_targets = len(label)
        if fact.kind == "repeated" or not row.measurements:
            row.measurements.append(Measurement(label, self.n_facts, fact.time))
        else:
            first, *repeats = row.measurements
            pairs = zip(self.padded(first.label), label, strict=True)
            first.label, first.time = [old if new is None else new for old, new in pairs], fact.time
            for repeat in repeats if fact.kind == "corrected" else ():
                pairs = zip(self.padded(repeat.label), label, strict=True)
                repeat.label = [old if new is None else None for old, new in pairs]
            row.measurements = [m for m in row.measurements if set(m.label) != {None}]
        row.settle("labelled")

    def _apply_to_row(self, row: Row, kind: str, value: Any, time: str | None) -> None:
        match kind:
            case "row":
                row.origin, row.position, row.id = value["origin"], value["position"], value["id"]
            case "asked":
                row.deaths += row.running
                row.state, row.worker, row.asked_at = "pending", value, time
                row.reason, row.running, row.retried = None, False, False
                self.workers |= {value} - {None}
            case "started":
                row.running = True
            case "erred":
                row.reason, row.running = value, False
            case "crashed":
                row.suspect = True
            case "released":
                row.worker, row.running = None, False
            case "failed":
                row.settle("failed", value)
            case "retried":
                row.settle("pending")
                row.retried, row.n_retries = True, row.n_retries + 1
