"""What a campaign's rows cost, and what it has spent."""

from typing import Any

import numpy as np

from sknngp.data.rows import Rows, count
from sknngp.loop.campaign import Campaign
from sknngp.loop.ledger import Ledger
from sknngp.selection.costs import all_costs, check_cost, costs_at


class Prices:
    """The user's `cost`. A function of a pool's rows gets them with any column of ids."""

    def __init__(self, cost: Any, campaign: Campaign, pool: Rows) -> None:
        self.campaign, self.cost = campaign, check_cost(cost, pool)
        self._known = np.empty(0)
        self.of_pool()

    @property
    def is_function(self) -> bool:
        """Whether rows that come later have a cost too."""
        return callable(self.cost)

    def of_pool(self) -> np.ndarray:
        """Return the cost of each row of the campaign's pool."""
        pool, known = self.campaign.catalogue.X, self._known
        if not self.is_function and count(pool) > count(self.cost):
            raise ValueError(
                f"cost has {count(self.cost)} values, but with the store's other rows the pool has "
                f"{count(pool)}. Pass cost as a function of the rows."
            )
        if len(known) < count(pool):
            more = costs_at(self.cost, pool, np.arange(len(known), count(pool)))
            self._known = known = np.r_[known, more]
        return known

    def of_new(self, rows: Rows) -> np.ndarray:
        """Return the costs of rows that are not in the pool."""
        if not self.is_function:
            raise ValueError("New rows would have no cost. Pass cost as a function of the rows.")
        return all_costs(self.cost, rows)

    def spent(self, ledger: Ledger, pending: bool) -> float:
        """Return the cost of each label, withdrawn ones too, and of each failure.

        Initial rows cost nothing.
        """
        unlabelled = ("failed", "pending") if pending else ("failed",)
        tries = {
            position: len(row.measurements)
            + len(row.withdrawn)
            + row.n_retries
            + (row.state in unlabelled)
            for position, row in self.campaign.rows(ledger).items()
        }
        return float(self.of_pool()[list(tries)] @ list(tries.values()))
