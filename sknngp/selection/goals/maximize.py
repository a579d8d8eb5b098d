"""The goal of the largest value."""

from sknngp.selection.goals.optimum import Optimum


class Maximize(Optimum):
    """Choose labels to find the row, or the rows, where a target is largest.

    Parameters
    ----------
    target : int or str, default=0
        The target's position, or its name if the labels have names.
    constraints : dict, optional
        For other targets, by position or name, a pair ``(low, high)`` that they must keep within.
        None leaves that side open.
    top : int, default=1
        With 1, a batch is chosen by its expected improvement on the best row so far, allowing for
        noise and pending rows. With more, the picks are the rows most likely to be among so many
        best of the pool, as in virtual screening.

    Examples
    --------
    >>> Maximize("yield", constraints={"stress": (None, 250)})
    Maximize(constraints={'stress': (None, 250)}, target='yield')
    """

    sign = 1
