"""The goal of the smallest value."""

from sknngp.selection.goals.optimum import Optimum


class Minimize(Optimum):
    """Choose labels to find the row, or the rows, where a target is smallest.

    The parameters are those of `Maximize`.

    Examples
    --------
    >>> Minimize(top=100)
    Minimize(top=100)
    """

    sign = -1
