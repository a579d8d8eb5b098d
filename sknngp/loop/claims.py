"""Which rows are in whose hands, when several runs and people share a store."""

import numpy as np

from sknngp.data.rows import Rows
from sknngp.loop.campaign import Campaign
from sknngp.loop.labels import Labels
from sknngp.loop.leases import Lease, is_alive
from sknngp.loop.ledger import Ledger
from sknngp.loop.prices import Prices
from sknngp.loop.store import Draft

# Fewer could be bad luck, such as a power cut and then a queue's time limit.
_MOST_DEATHS = 3


class Claims:
    """One run's hold on rows, or with no `lease` a person's. The limits count rows in flight."""

    def __init__(
        self,
        campaign: Campaign,
        lease: Lease | None = None,
        max_labels: int | None = None,
        budget: tuple[Prices, float] | None = None,
    ) -> None:
        self.campaign, self.lease, self.max_labels = campaign, lease, max_labels
        self.budget = budget
        self.worker = lease.worker if lease else None

    def room(self) -> int | None:
        """Return how many more rows the limit on labels allows."""
        with self.campaign.reading() as ledger:
            return self._room(ledger)

    def funds(self) -> float:
        """Return how much of the budget is left."""
        with self.campaign.reading() as ledger:
            return self._funds(ledger)

    def reserve(self, positions: np.ndarray, fresh: Rows | None, cost: float) -> np.ndarray | None:
        """Mark rows of the pool and `fresh` ones as pending; None if someone else was quicker."""
        campaign = self.campaign
        with campaign.writing() as draft:
            rows, room = campaign.rows(draft.ledger), self._room(draft.ledger)
            taken = any(rows[p].state != "withdrawn" for p in positions.tolist() if p in rows)
            if fresh is not None and (campaign.added_before(draft.ledger, fresh) >= 0).any():
                taken = True
            n_rows = len(positions) + (0 if fresh is None else len(fresh))
            if taken or (room is not None and room < n_rows) or cost > self._funds(draft.ledger):
                return None
            self._ask(draft, campaign.catalogue.enter(draft, positions))
            if fresh is not None:
                first = len(draft.ledger.rows)
                positions = np.r_[positions, campaign.describe_added(draft, fresh)]
                self._ask(draft, list(range(first, len(draft.ledger.rows))))
        campaign.refresh()
        return positions

    def take_retried(self, most: int) -> np.ndarray:
        """Return rows that were retried, and that nobody has been handed since."""
        with self.campaign.writing() as draft:
            rows = self.campaign.rows(draft.ledger)
            positions = np.array([p for p, row in rows.items() if row.retried][:most], np.intp)
            self._ask(draft, self.campaign.catalogue.enter(draft, positions))
        return positions

    def take_over(self) -> tuple[dict[int, bool], dict[int, str]]:
        """Claim the pending rows that no live run has.

        Returns
        -------
        claimed : dict
            By position, whether the row may have killed a worker.
        failed : dict
            The reason for each row that has killed the run's own process too often.
        """
        claimed, failed, catalogue = {}, {}, self.campaign.catalogue
        with self.campaign.reading() as ledger:  # A run with nothing to do needs no write.
            if not self._unclaimed(ledger):
                return {}, {}
        with self.campaign.writing() as draft:
            for position in self._unclaimed(draft.ledger):
                row = draft.ledger.rows[number := catalogue.numbers[position]]
                if row.deaths + row.running >= _MOST_DEATHS:
                    failed[position] = f"The process died {_MOST_DEATHS} times on this row."
                    draft.add(number, "failed", failed[position])
                else:
                    self._ask(draft, [number])
                    claimed[position] = row.suspect
        return claimed, failed

    def held(self, positions: list[int]) -> list[int]:
        """Return those of the rows that are still ours; a person may have told one meanwhile."""
        with self.campaign.reading() as ledger:
            return self._held(ledger, positions)

    def note(self, kind: str, values: dict[int, str | None]) -> list[int]:
        """Add a fact to each of these rows that is still ours, and return their positions."""
        if not values:
            return []
        with self.campaign.writing() as draft:
            for position in (ours := self._held(draft.ledger, list(values))):
                draft.add(self.campaign.catalogue.numbers[position], kind, values[position])
        return ours

    def answer(self, position: int, labels: Labels) -> None:
        """Store an oracle's label. If the row has got another meanwhile, this one is a repeat."""
        with self.campaign.writing() as draft:
            row = draft.ledger.rows[number := self.campaign.catalogue.numbers[position]]
            (label,) = labels.arranged(draft)
            if all(draft.ledger.padded(earlier.label) != label for earlier in row.measurements):
                draft.add(number, "repeated" if row.measurements else "told", label)

    def _ask(self, draft: Draft, numbers: list[int]) -> None:
        if self.lease:
            self.lease.hold()
        for number in numbers:
            draft.add(number, "asked", self.worker)

    def _held(self, ledger: Ledger, positions: list[int]) -> list[int]:
        numbers = self.campaign.catalogue.numbers
        return [p for p in positions if ledger.rows[numbers[p]].worker == self.worker]

    def _unclaimed(self, ledger: Ledger) -> list[int]:
        live, dropped = self._live(ledger), self.campaign.catalogue.dropped
        pending = {
            p: row for p, row in self.campaign.rows(ledger).items() if row.state == "pending"
        }
        free = [p for p, row in pending.items() if row.worker not in live and p not in dropped]
        return free[: self._room(ledger)]

    def _live(self, ledger: Ledger) -> set[str]:
        return {w for w in ledger.workers if w == self.worker or is_alive(self.campaign.path, w)}

    def _funds(self, ledger: Ledger) -> float:
        if self.budget is None:
            return np.inf
        prices, max_cost = self.budget
        # Ten costs of 0.1 must fit a budget of 1, however they round.
        return max(max_cost * (1 + 1e-12) - prices.spent(ledger, pending=True), 0)

    def _room(self, ledger: Ledger) -> int | None:
        if self.max_labels is None:
            return None
        live = self._live(ledger)
        spent = sum(len(r.measurements) + (r.worker in live and not r.reason) for r in ledger.rows)
        return max(self.max_labels - spent, 0)
