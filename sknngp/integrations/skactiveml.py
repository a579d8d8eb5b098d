"""Our selection rules as a scikit-activeml pool strategy."""

from typing import Any

import numpy as np
from skactiveml.base import SingleAnnotatorPoolQueryStrategy
from skactiveml.regressor import SklearnRegressor
from skactiveml.utils import MISSING_LABEL, is_labeled
from sklearn.utils import check_scalar

from sknngp.nn.seeding import full_precision
from sknngp.selection import BatchQuery
from sknngp.selection.rules import Rule
from sknngp.selection.select import make_rule, pick
from sknngp.selection.spread import DistanceKernel
from sknngp.selection.strategies import Strategy, check_strategy


class NNGPStrategy(SingleAnnotatorPoolQueryStrategy):
    """Select by a model's kernel, under scikit-activeml's ``query`` contract.

    Parameters
    ----------
    strategy : str, Goal or Rule class, default="variance_reduction"
        As in `sknngp.BatchQuery`. Variance is reduced over all of ``X``, so a candidate's
        first utility does not depend on the other candidates.
    n_steps : int, optional
        As in `sknngp.BatchQuery`.
    missing_label : scalar, default=np.nan
        The value that marks an unlabelled row in ``y``.
    random_state : int or RandomState, optional
    """

    def __init__(
        self,
        strategy: Strategy = "variance_reduction",
        n_steps: int | None = None,
        missing_label: Any = MISSING_LABEL,
        random_state: Any = None,
    ) -> None:
        super().__init__(missing_label=missing_label, random_state=random_state)
        self.strategy = strategy
        self.n_steps = n_steps

    def query(
        self,
        X: Any,
        y: Any,
        reg: Any,
        fit_reg: bool = True,
        sample_weight: Any = None,
        candidates: Any = None,
        batch_size: int = 1,
        return_utilities: bool = False,
    ) -> Any:
        """Return the indices to label next.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Labelled and unlabelled rows.
        y : array-like of shape (n_samples,)
            Labels, or `missing_label`. Until two differ, the batch is spread over X.
        reg : estimator
            Anything that `sknngp.select_batch` takes, bare or in scikit-activeml's wrappers.
        fit_reg : bool, default=True
            Fit a clone of `reg` on the labelled rows; otherwise it must be fitted.
        sample_weight : array-like of shape (n_samples,), optional
        candidates : None, array of indices into X, or array of rows
            None means the unlabelled rows of X.
        batch_size : int, default=1
        return_utilities : bool, default=False

        Returns
        -------
        indices : ndarray of shape (batch_size,)
            Into X, or into `candidates` if those are rows.
        utilities : ndarray of shape (batch_size, n_samples) or (batch_size, n_candidates)
            The utilities before each pick, with NaN for what could not be picked. Rows that
            the rule passed over, such as copies, are capped just below the pick.
        """
        X, y, candidates, batch_size, return_utilities = self._validate_data(
            X, y, candidates, batch_size, return_utilities, reset=True
        )
        check_scalar(fit_reg, "fit_reg", bool)
        check_strategy(self.strategy, self.n_steps)
        rows, mapping = self._transform_candidates(candidates, X, y)
        known = is_labeled(y, self.missing_label_)
        seed = (
            self.random_state_.randint(2**31 - 1)
            if self.random_state is None
            else self.random_state
        )
        if len(np.unique(y[known])) < 2:
            model, strategy, n_steps = DistanceKernel(seed).fit(X), None, None
        else:
            model = self._fitted(reg, fit_reg, X, y, known, sample_weight, seed)
            strategy, n_steps = self.strategy, self.n_steps
        rule = make_rule(model, rows, strategy, X[known], None, seed, n_steps, reference=X)
        positions = pick(rule, batch_size)[0]
        indices = positions if mapping is None else mapping[positions]
        if not return_utilities:
            return indices
        utilities = np.full((batch_size, len(rows if mapping is None else X)), np.nan)
        utilities[:, slice(None) if mapping is None else mapping] = _utilities(rule, positions)
        return indices, utilities

    @staticmethod
    def _fitted(
        reg: Any, fit: bool, X: Any, y: Any, known: np.ndarray, weight: Any, seed: Any
    ) -> Any:
        if not fit:
            return reg.estimator_ if isinstance(reg, SklearnRegressor) else reg
        # The wrappers would turn a failed fit into a warning.
        bare = reg.estimator if isinstance(reg, SklearnRegressor) else reg
        model = BatchQuery(bare, random_state=seed).make_estimator()
        params = {} if weight is None else {"sample_weight": np.asarray(weight)[known]}
        return model.fit(X[known], y[known].astype(float), **params)


@full_precision()
def _utilities(rule: Rule, positions: np.ndarray) -> np.ndarray:
    """Return every candidate's utility before each pick; the pick has the largest."""
    inputs = rule.pool.inputs(np.arange(len(rule.pool)))
    utilities = np.empty((len(positions), len(inputs)))
    for step, position in enumerate(positions):
        scores = rule.utility(inputs[positions[:step]] if step else None)(inputs) * rule.unit
        utilities[step] = np.minimum(scores, np.nextafter(scores[position], -np.inf))
        utilities[step, position], utilities[step, positions[:step]] = scores[position], np.nan
    return utilities
