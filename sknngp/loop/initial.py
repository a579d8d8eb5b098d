"""Labelled rows from outside the pool."""

import json
import warnings

from sknngp.data.rows import Rows, column_names
from sknngp.loop.catalogue import Catalogue
from sknngp.loop.labels import Labels
from sknngp.loop.matching import id_text
from sknngp.loop.store import Draft


def replace_initial(draft: Draft, catalogue: Catalogue, X: Rows, labels: Labels) -> None:
    """Make these the initial rows. One that the store has in the same place is left as it is."""
    ledger, tolerance = draft.ledger, catalogue.tolerance()
    stored = {ledger.rows[number].position: number for number in ledger.initial}
    inputs, n_before = catalogue.inputs(X), len(stored)
    has_ids = catalogue.id_column in column_names(X)
    names = list(map(id_text, X[catalogue.id_column])) if has_ids else [None] * len(inputs)
    ids = catalogue.ids
    if both := [name for name in names if ids and name and ids.exactly(name) is not None]:
        raise ValueError(
            f"The initial row {both[0]!r} is in the pool too, and would be asked again. For "
            "labelled rows of the pool, call tell."
        )
    for place, (now, label) in enumerate(zip(inputs, labels.arranged(draft), strict=True)):
        row = ledger.rows[stored[place]] if place in stored else None
        if row is None or tolerance.first_difference(json.loads(row.inputs or ""), now) is not None:
            draft.add(catalogue.describe(draft, "initial", place, names[place], now), "told", label)
            continue
        number, old = stored.pop(place), ledger.padded(row.measurements[0].label)
        if any(was is not None and value is None for was, value in zip(old, label, strict=True)):
            draft.add(number, "withdrawn")
        if old != label:
            draft.add(number, "corrected", label)
    for number in stored.values():
        draft.add(number, "withdrawn")
    if len(inputs) < n_before:
        warnings.warn(
            f"These {len(inputs)} initial rows replace the {n_before} in the store. To add to "
            "those, pass them all.",
            stacklevel=2,
        )
