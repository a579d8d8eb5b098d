"""One progress bar for a whole fit, shared out among its parts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from tqdm.auto import tqdm


@dataclass(frozen=True)
class Progress:
    """The stretch of a bar from `start` to `stop`. The whole bar runs from 0 to 1."""

    bar: tqdm | None = None
    start: float = 0.0
    stop: float = 1.0

    def reach(self, done: float) -> None:
        """Say that this fraction of the stretch is done."""
        if self.bar is not None:
            position = self.start + min(done, 1.0) * (self.stop - self.start)
            self.bar.update(max(min(position, 1 - 1e-9) - self.bar.n, 0.0))

    def split(self, costs: Sequence[float]) -> list["Progress"]:
        """Return one stretch for each part of the work, in proportion to its cost."""
        ends = np.interp(np.cumsum([0, *costs]), [0, sum(costs)], [self.start, self.stop]).tolist()
        return [Progress(self.bar, *ends[part : part + 2]) for part in range(len(costs))]


@contextmanager
def progress_bar(shown: bool) -> Iterator[Progress]:
    """Open a bar, and fill it if the block ends well."""
    if not shown:
        yield Progress()
        return
    with tqdm(total=1.0, desc="Fitting", bar_format="{l_bar}{bar}| {elapsed}<{remaining}") as bar:
        yield (whole := Progress(bar))
        whole.reach(1.0)
