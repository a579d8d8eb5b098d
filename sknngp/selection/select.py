"""Choosing a batch with anything fitted."""

from collections.abc import Callable
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state, check_scalar

from sknngp.data.rows import Rows, count
from sknngp.nn.seeding import full_precision
from sknngp.selection.forecasts import forecast_of
from sknngp.selection.goals.targets import Targets
from sknngp.selection.joint import Joint, StackProcesses
from sknngp.selection.pool import Pool
from sknngp.selection.problem import Problem
from sknngp.selection.rules import (
    LCMD,
    MCDUE,
    MaxVariance,
    Proportional,
    Random,
    Rule,
    VarianceReduction,
)
from sknngp.selection.rules.probing import Probing, probes_of
from sknngp.selection.rules.shortlisted import Shortlisted
from sknngp.selection.rules.vetted import Vetted
from sknngp.selection.strategies import Strategy, as_goal, check_strategy, rule_class
from sknngp.selection.unwrap import ENSEMBLES, Preprocessor, unwrap, without_copies


def select_batch(
    fitted: Any,
    X_pool: Rows,
    batch_size: int,
    strategy: Strategy | None = None,
    anchors: Rows | None = None,
    pending: Rows | None = None,
    random_state: Any = None,
    *,
    cost: Any = None,
    n_steps: int | None = None,
    return_scores: bool = False,
) -> Any:
    """Choose the rows to label next, without training.

    Parameters
    ----------
    fitted : estimator
        An sknngp regressor; scikit-learn's ``GaussianProcessRegressor``, or any model whose
        ``predict`` takes ``return_cov``; any estimator with ``kernel_features``; or a
        scikit-learn regression forest or bagging ensemble. It may sit inside a Pipeline, a
        search, a ``FrozenEstimator`` or a `BatchQuery`; all rows go through the same transformers.
    X_pool : array-like, memory map, or Dask array or DataFrame
        The unlabelled rows, in the form that `fitted` takes.
    batch_size : int
    strategy : str, Goal or Rule class, optional
        "variance_reduction", "max_variance", "mcdue", "proportional", "lcmd" or "random"; or a
        goal, such as `Maximize()`, `Minimize(top=100)` or `Contour(level)`.
        By default that of a `BatchQuery` in `fitted`, or else "variance_reduction".
    anchors : array-like, optional
        The labelled rows; by default the training rows. A forest does not keep those, so
        it needs them here, unless you fit it through a `BatchQuery`.
    pending : array-like, optional
        Rows, not positions, whose labels are on their way. They count as anchors.
    random_state : int or RandomState, optional
    cost : array-like of shape (n_rows,), or callable, optional
        What each row costs to label, or a function that takes some rows of `X_pool` and returns
        theirs. Goals and "variance_reduction" then seek the most gain per unit of cost.
    n_steps : int, optional
        For "max_variance": condition between this many sub-batches, not after each pick.
    return_scores : bool, default=False
        Also return each pick's utility at the time it was picked.

    Returns
    -------
    positions : ndarray of shape (batch_size,)
        Distinct positions in `X_pool`, in pick order. Copies of an anchor or of an earlier
        pick come only when no other row is left, with score 0.
    scores : ndarray of shape (batch_size,)

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from sknngp import NNGPRegressor
    >>> X, y = make_friedman1(1000, random_state=0)
    >>> model = NNGPRegressor(max_steps=50, random_state=0).fit(X[:100], y[:100])
    >>> select_batch(model, X[100:], batch_size=8).shape
    (8,)
    """
    rule = make_rule(fitted, X_pool, strategy, anchors, pending, random_state, n_steps, cost=cost)
    positions, scores = pick(rule, batch_size)
    return (positions, scores) if return_scores else positions


def make_rule(
    fitted: Any,
    X_pool: Rows,
    strategy: Strategy | None = None,
    anchors: Rows | None = None,
    pending: Rows | None = None,
    random_state: Any = None,
    n_steps: int | None = None,
    labelled: Rows | None = None,
    reference: Rows | None = None,
    used: np.ndarray | None = None,
    cost: Any = None,
) -> Rule:
    """Set up a rule, with the arguments of `select_batch` and three more.

    `labelled` rows join the default anchors, `reference` rows replace the pool as the place
    where variance should fall, and the `used` positions are not picked.
    """
    inside = unwrap(fitted)
    if inside.queries:
        query = inside.queries[0][0]
        random_state = query.random_state if random_state is None else random_state
        if strategy is None:
            strategy, n_steps = query.strategy, query.n_steps if n_steps is None else n_steps
    strategy = "variance_reduction" if strategy is None else strategy
    check_strategy(strategy, n_steps, priced=cost is not None)
    if (goal := as_goal(strategy)) is not None:
        inside = unwrap(fitted, for_goal=True)
    preprocessor = inside.preprocessor
    known = (
        inside.labelled(labelled) if anchors is None else _encode(preprocessor, anchors, "anchors")
    )
    if anchors is None and not known and isinstance(inside.model, ENSEMBLES):
        raise ValueError(
            f"{type(inside.model).__name__} does not keep its training rows, and would pick them "
            "again. Pass them as anchors, or fit it through a BatchQuery."
        )
    problem = Problem(
        source=preprocessor.source,
        pool=_pool(X_pool, preprocessor, used, cost),
        labelled=known,
        pending=() if pending is None else tuple(_encode(preprocessor, pending, "pending")),
        seed=int(check_random_state(random_state).randint(2**31 - 1)),
        n_steps=n_steps,
        reference=None if reference is None else _pool(reference, preprocessor),
        more_keys=(inside.rounded_keys(),) if anchors is None else (),
    )
    build: Callable[[Problem], Rule]
    if goal is not None:
        forecast = forecast_of(inside)
        targets = Targets(forecast.moments(problem.pool.first).mean.shape[1], inside.target_names)
        goal.check(targets)
        build = partial(goal.rule, forecast=forecast, targets=targets)
    else:
        build = kind = rule_class(strategy)
        if not kind.needs_variance:
            return kind(problem)
        if (joint := inside.joint) is not None:
            build = partial(_on_shortlist, kind, joint, inside.trained or known)
    probes = probes_of(inside, for_goal=goal is not None)
    return Probing(problem, build, probes) if probes else build(problem)


def _on_shortlist(
    kind: type[Rule], joint: Joint, known: list[np.ndarray], problem: Problem
) -> Rule:
    """Return the rule for a model whose features do not tell the whole covariance.

    `known` are the inputs of the rows that `joint` takes account of by itself.
    """
    anchors = np.concatenate([problem.pool.first[:0], *without_copies(problem.anchors, known)])
    if isinstance(joint, StackProcesses):
        rule = kind(problem)
        if kind not in (VarianceReduction, MaxVariance):
            return rule
        exact = Shortlisted(rule, kind, joint, anchors, fallback=rule)
        return exact if joint.outweigh_network else Vetted(exact)
    # These two weigh rows by how many like them there are, which only a random shortlist keeps.
    nominator = Random if kind in (LCMD, Proportional) else MCDUE
    return Shortlisted(nominator(problem), kind, joint, anchors)


@full_precision()
def pick(rule: Rule, batch_size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rule's batch and its scores."""
    check_scalar(batch_size, "batch_size", Integral, min_val=1)
    if batch_size > len(rule.pool):
        raise ValueError(
            f"batch_size={batch_size} is larger than the pool of {len(rule.pool)} rows."
        )
    if rule.needs_variance and not rule.problem.has_variance():
        raise ValueError(
            "The model gives the pool no variance at all, so it cannot rank the rows. Fit it on "
            "labels that differ, or use strategy='random'."
        )
    picks = rule.select(int(batch_size))
    taken = np.concatenate([picks.positions, rule.pool.used])
    copies = np.empty(0, np.intp)
    if n_copies := batch_size - len(picks.keys):
        n_rows, rng = len(rule.pool), np.random.default_rng(rule.problem.seed)
        drawn = rng.choice(n_rows, min(n_copies + len(taken), n_rows), replace=False)
        copies = drawn[~np.isin(drawn, taken)][:n_copies]
    scores = np.concatenate([picks.scores * rule.unit, np.zeros(len(copies))])
    return np.concatenate([picks.positions, copies]), scores


def _encode(preprocessor: Preprocessor, rows: Rows, name: str) -> list[np.ndarray]:
    if isinstance(rows, list | tuple | np.ndarray) and isinstance(next(iter(rows), None), Real):
        raise ValueError(f"{name} takes rows, such as X_pool[positions]; got plain numbers.")
    return preprocessor(rows) if count(rows) else []


def _pool(
    rows: Rows, preprocessor: Preprocessor, used: np.ndarray | None = None, cost: Any = None
) -> Pool:
    if hasattr(rows, "to_delayed"):
        from sknngp.selection.dask_pool import DaskPool

        pool: Pool = DaskPool(rows, preprocessor, used, cost)
    else:
        pool = Pool(rows, preprocessor, used, cost)
    if not len(pool):
        raise ValueError("The pool is empty: there are no rows to select from.")
    return pool
