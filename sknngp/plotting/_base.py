"""What the displays share."""

from typing import Any


class Display:
    """After ``plot`` a display has ``ax_``, ``figure_`` and ``lines_``."""

    def _start(self, ax: Any) -> Any:
        if ax is None:
            try:
                from matplotlib import pyplot
            except ImportError as error:
                raise ImportError("Plots need matplotlib: install the 'plot' extra.") from error
            _, ax = pyplot.subplots(layout="constrained")
        self.ax_, self.figure_ = ax, ax.figure
        self.lines_: list[Any] = []
        ax.grid(alpha=0.25)
        return ax
