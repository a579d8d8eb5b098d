"""Labels as people and oracles give them, and the facts that they become."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sknngp.data.checks import check_targets, refuse_non_numbers
from sknngp.data.rows import column_names
from sknngp.loop.ledger import Label, Row
from sknngp.loop.store import Draft


class LabelMismatch(ValueError):
    """A label has other targets than the earlier ones."""


class Labels(NamedTuple):
    """Values of shape (n_rows, n_targets), NaN where not measured, and any names of the targets.

    A lone name is `doubtful` if it may be a row's, as in ``table.loc[table.run == 7, "yield"]``.
    """

    values: np.ndarray
    names: list[str]
    doubtful: bool = False

    @classmethod
    def of(cls, y: Any, n_rows: int, name: str = "y") -> "Labels":
        """Check the labels of several rows. Only named targets may be left out."""
        if isinstance(y, dict) and not any(map(np.ndim, y.values())):
            raise ValueError(f"For several rows, a dict as {name} holds a list for each target.")
        if isinstance(y, dict) or (isinstance(y, list) and y and hasattr(y[0], "keys")):
            y = pd.DataFrame(y if isinstance(y, dict) else list(map(dict, y)))
        names = _distinct(column_names(y))
        return cls(check_targets(y, n_rows, name, gaps=bool(names)), names)

    @classmethod
    def of_one(cls, label: Any) -> "Labels":
        """Check one row's label: a number, a row of numbers, a dict or a Series."""
        if isinstance(label, pd.Series):
            refuse_non_numbers(label, "y")
        return cls.of(label if column_names(label) else [label], 1)._replace(
            doubtful=_is_doubtful(label)
        )

    @classmethod
    def of_answer(cls, answer: Any) -> "Labels":
        """Check an oracle's answer. A NaN fails it, and the message keeps the other values."""
        names = _distinct(list(answer.keys()) if hasattr(answer, "keys") else column_names(answer))
        values = list(answer.values()) if isinstance(answer, dict) else answer
        refuse_non_numbers(values, "The oracle's answer")
        try:
            row: np.ndarray = np.ma.filled(np.ma.asarray(values, float), np.nan).reshape(1, -1)
        except (TypeError, ValueError):
            raise ValueError(f"The oracle returned {answer!r}; a label is numbers only.") from None
        labels = cls(row, names, _is_doubtful(answer))
        left_out = [v is None for v in values] if isinstance(answer, dict) else False
        if not np.isfinite(row).any() or not (np.isfinite(row) | left_out).all():
            shown = labels if answer is not None else None
            raise ValueError(f"The oracle returned {shown}; a label must be finite, not NaN.")
        return labels

    def __str__(self) -> str:
        """Return the first label with all its digits."""
        values = self.values[0].tolist()
        if self.names:
            return str(dict(zip(self.names, values, strict=True)))
        return str(values[0] if len(values) == 1 else values)

    def arranged(self, draft: Draft, adds_to_rows: bool = False) -> list[Label]:
        """Return the labels in the store's order of targets, and record any new names.

        The first label to name several targets fixes them. While one alone is known, another
        may join it in the same label, or in one that `adds_to_rows` which have the first.
        """
        ledger, width = draft.ledger, self.values.shape[1]
        known = ledger.targets
        if self.doubtful and len(known) < 2:
            return Labels(self.values, []).arranged(draft)
        if not (known and self.names) and ledger.n_targets not in (0, width):
            raise LabelMismatch(f"Each label so far has {ledger.n_targets} values; got {width}.")
        if new := [name for name in self.names if name not in known]:
            if known and (len(known) > 1 or not (adds_to_rows or known[0] in self.names)):
                raise LabelMismatch(
                    f"The targets so far are {known}; got {self.names}. Name all the targets in "
                    "the first label, with None for any that is not measured yet."
                )
            draft.add(None, "targets", known + new)
        values = self.ordered(ledger.targets)
        return list(np.where(np.isnan(values), None, values).tolist())  # type: ignore[call-overload]

    def ordered(self, targets: list[str]) -> np.ndarray:
        """Return the values with a column for each of these targets, if both have names."""
        if not (self.names and targets):
            return self.values
        return pd.DataFrame(self.values, columns=self.names).reindex(columns=targets).to_numpy()


def as_array(labels: list[Label], n_targets: int) -> np.ndarray:
    """Return labels as an array of shape (n_rows, n_targets), with NaN where not measured."""
    y = np.full((len(labels), max(n_targets, 1)), np.nan)
    for row, label in zip(y, labels, strict=True):
        row[: len(label)] = label
    return y


def completes(label: Label, row: Row) -> bool:
    """Say whether the label adds a target to what the row has, and contradicts nothing."""
    earlier = as_array([m.label for m in row.measurements], len(label))
    values = np.array(label, dtype=float)
    given, measured = ~np.isnan(values), ~np.isnan(earlier).all(axis=0)
    agrees = (earlier[:1] == values)[:, given & measured].all()
    return bool((given & ~measured).any() and agrees)


def _is_doubtful(label: Any) -> bool:
    lone = isinstance(label, pd.Series) and len(label) == 1
    return lone and not (label.name is None and isinstance(label.index[0], str))


def _distinct(names: list[Any]) -> list[str]:
    """Return names that tell targets apart. The 0 of a lone unnamed column is no name."""
    texts = list(map(str, names))
    return texts if len(set(texts)) == len(texts) and names != [0] else []
