"""Any rule, after a look beside each outlier and on each narrow peak."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy.spatial.distance import cdist

from sknngp.data.objects import summaries
from sknngp.models.bridges import Bridge
from sknngp.models.peaks import NarrowPeak
from sknngp.models.ridges import Ridges
from sknngp.models.suspects import Suspects
from sknngp.selection.blocks import Scored, Scorer
from sknngp.selection.problem import Problem
from sknngp.selection.rules.base import Rule, joined
from sknngp.selection.sources import NetworkSource
from sknngp.selection.unwrap import Unwrapped

# Each probe takes a pass over the pool.
_MOST_PROBES = 4
# A peak needs a label where its std is above this share of its height.
_PEAK_DOUBT = 0.3


class Probe(Protocol):
    """A place that needs one more label."""

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """Return a score for each row, which is higher the better it serves."""

    def least(self, known: np.ndarray) -> float:
        """Return the score to beat, given those of the labelled and pending rows."""


@dataclass(frozen=True)
class _BesideSuspect:
    """The nearest row tells a mistake from a first hit, unless a known one is as near."""

    suspect: np.ndarray

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        suspect = summaries(np.asarray(self.suspect)[None])
        return -cdist(suspect.reshape(1, -1), summaries(inputs).reshape(-1, suspect.size))[0]

    def least(self, known: np.ndarray) -> float:
        return float(known[known < 0].max(initial=-np.inf))


@dataclass(frozen=True)
class _OnPeak:
    """The row at which a peak or its ridges are least known, unless a pending one lies there."""

    peak: NarrowPeak | Ridges | Bridge
    source: NetworkSource

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        shares = np.square(self.peak.stds).sum(axis=1) / max(
            self.peak.heights @ self.peak.heights, 1e-300
        )
        return np.asarray(np.sqrt(self.peak.shapes(self.source.decode(inputs)) ** 2 @ shares))

    def least(self, known: np.ndarray) -> float:
        return np.inf if (known > _PEAK_DOUBT).any() else _PEAK_DOUBT


def probes_of(inside: Unwrapped, for_goal: bool) -> list[Probe]:
    """Return the places that a model's features know nothing of. A goal sees the peaks itself."""
    source, probes = inside.preprocessor.source, list[Probe]()
    if isinstance(source, NetworkSource):
        for doubt in inside.model.doubts_:
            if isinstance(doubt, Suspects) and doubt.lone.any():
                probes += map(_BesideSuspect, source.encode_checked(doubt.lone_rows))
            elif isinstance(doubt, NarrowPeak | Ridges | Bridge) and not for_goal:
                probes.append(_OnPeak(doubt, source))
    return probes


class Probing(Rule):
    """Begins with the best row for each probe that needs one.

    `build` makes the rule that chooses the rest, which is at least half of a batch of two or more.
    """

    def __init__(
        self, problem: Problem, build: Callable[[Problem], Rule], probes: list[Probe]
    ) -> None:
        super().__init__(problem)
        self.build, self.rule, self.probes = build, build(problem), probes
        self.needs_variance = self.rule.needs_variance

    @property
    def unit(self) -> float:
        return self.rule.unit

    def utility(self, picked: np.ndarray | None = None) -> Scorer:
        return self.rule.utility(picked)

    def select(self, size: int) -> Scored:
        probes, most = list[Scored](), max(size // 2, 1)
        rng = np.random.default_rng(self.problem.seed)
        for number in rng.permutation(len(self.probes))[:_MOST_PROBES]:
            self.pool.score(probe := self.probes[number])
            known = np.concatenate([np.empty(0), *map(probe, filter(len, self.problem.anchors))])
            if ((best := self.candidates(1, probes)).scores > probe.least(known)).any():
                probes.append(best)
            if len(probes) == most:
                break
        if not probes:
            return self.rule.select(size)
        inputs = self.pool.inputs((found := joined(probes)).positions)
        picks = [found._replace(scores=self.utility()(inputs))]
        if size > len(probes):
            rest = self.build(replace(self.problem, pending=(*self.problem.pending, inputs)))
            picks.append(rest.select(size - len(probes)))
        return joined(picks)
