"""Selection as a scikit-learn meta-estimator."""

import copy
import inspect
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin, RegressorMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from sknngp._sklearn import HasMethods, Interval, StrOptions
from sknngp.data.rows import Rows, sliceable, take, target_names
from sknngp.estimators import NNGPRegressor
from sknngp.nn.seeding import full_precision
from sknngp.selection.goals import Goal
from sknngp.selection.rules import RULES
from sknngp.selection.select import make_rule, pick, select_batch
from sknngp.selection.spread import DistanceKernel
from sknngp.selection.strategies import Strategy, check_strategy
from sknngp.selection.unwrap import Query, unwrap


class BatchQuery(Query, MetaEstimatorMixin, RegressorMixin, BaseEstimator):
    """Fit a regressor, and choose the rows to label next.

    It can be tuned, be the last step of a Pipeline, and serve as a modAL query strategy.

    Parameters
    ----------
    estimator : estimator, optional
        Anything that `select_batch` takes; by default an `NNGPRegressor`. `fit` clones it, so
        wrap a trained one in ``FrozenEstimator``.
    batch_size : int, default=10
    strategy : str, Goal or Rule class, default="variance_reduction"
        - "variance_reduction": the row that most lowers the variance over the pool.
        - "max_variance": the largest posterior variance, the paper's NNGP.
        - "mcdue": the largest prior variances.
        - "proportional": a draw with probability proportional to posterior variance.
        - "lcmd": the farthest row of the largest cluster.
        - "random": the baseline.
        - `Maximize()`, `Minimize()`, `Contour(level)` or a goal of your own.
    random_state : int or RandomState, optional
        Seeds the selection, and any ``random_state`` in the estimator that is None.
    n_steps : int, optional
        For "max_variance": condition between this many sub-batches, not after each pick.
        1 is the plain top k.

    Attributes
    ----------
    estimator_ : estimator
        The fitted clone.
    X_labelled_ : array-like
        A copy of the rows given to `fit`.
    target_names_ : list
        The names in y, by which a goal may refer to targets; empty if it had none.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(1000, random_state=0)
    >>> query = BatchQuery(batch_size=5, random_state=0).fit(X[:200], y[:200])
    >>> query.select(X[200:]).shape
    (5,)
    """

    __metadata_request__fit = {"X_val": True, "y_val": True, "groups": True, "y_std": True}  # noqa: RUF012
    __metadata_request__predict = {"return_std": True, "return_cov": True}  # noqa: RUF012

    _parameter_constraints: ClassVar[dict] = {
        "estimator": [HasMethods(["fit"]), None],
        "batch_size": [Interval(Integral, 1, None, closed="left")],
        "strategy": [StrOptions(set(RULES)), Goal, type],
        "random_state": ["random_state"],
        "n_steps": [Interval(Integral, 1, None, closed="left"), None],
    }

    def __init__(
        self,
        estimator: Any = None,
        batch_size: int = 10,
        strategy: Strategy = "variance_reduction",
        random_state: Any = None,
        *,
        n_steps: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.batch_size = batch_size
        self.strategy = strategy
        self.random_state = random_state
        self.n_steps = n_steps

    def fit(
        self,
        X: Rows,
        y: Any,
        sample_weight: Any = None,
        X_val: Rows | None = None,
        y_val: Any = None,
        groups: Any = None,
        y_std: Any = None,
        **fit_params: Any,
    ) -> Self:
        """Fit a clone of the estimator on the labelled rows; the other arguments go to its ``fit``.

        Rows of weight zero do not count as labelled.
        """
        estimator = step = self.make_estimator()
        prefix = ""
        while isinstance(step, Pipeline) and not get_config()["enable_metadata_routing"]:
            step, prefix = step[-1], f"{prefix}{step.steps[-1][0]}__"
        given = {"sample_weight": sample_weight, "groups": groups, "y_std": y_std}
        given = {prefix + name: value for name, value in given.items()}
        given |= {"X_val": X_val, "y_val": y_val}
        fit_params |= {name: value for name, value in given.items() if value is not None}
        return self._fit(estimator, X, y, **fit_params)

    def refit(self, X: Rows, y: Any) -> Self:
        """Fit ``estimator_`` itself again, so that one with ``warm_start`` goes on."""
        check_is_fitted(self)
        return self._fit(self.estimator_, X, y)

    def make_estimator(self) -> Any:
        """Check the parameters, and return the unfitted, seeded clone that `fit` would fit."""
        self._validate_params()
        estimator = NNGPRegressor() if self.estimator is None else clone(self.estimator)
        if self.random_state is not None:
            unset = [
                name
                for name, value in estimator.get_params().items()
                if name.rpartition("__")[2] == "random_state" and value is None
            ]
            if unset:
                estimator.set_params(**dict.fromkeys(unset, copy.deepcopy(self.random_state)))
        return estimator

    def _fit(self, estimator: Any, X: Rows, y: Any, **fit_params: Any) -> Self:
        labelled = copy.deepcopy(X)
        estimator.fit(X, y, **fit_params)
        unwrap(estimator)  # An estimator without a kernel fails now, not after the labelling.
        for name, weight in fit_params.items():
            weighs = name.rpartition("__")[2] == "sample_weight" and weight is not None
            if weighs and not (kept := np.asarray(weight) != 0).all():
                labelled = take(sliceable(labelled), np.flatnonzero(kept))
        self.estimator_, self.X_labelled_ = estimator, sliceable(labelled)
        self.target_names_ = target_names(y)
        return self

    def select(
        self,
        X_pool: Rows,
        pending: Rows | None = None,
        return_scores: bool = False,
        *,
        cost: Any = None,
    ) -> Any:
        """Return the positions of the next batch in `X_pool`, in pick order.

        The arguments and the result are as in `select_batch`.
        """
        return select_batch(
            self, X_pool, self.batch_size, pending=pending, cost=cost, return_scores=return_scores
        )

    @full_precision()
    def score_samples(self, X: Rows, reference: Rows | None = None) -> np.ndarray:
        """Return each row's utility as a first pick, whatever the other rows are.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
        reference : array-like, optional
            For "variance_reduction", the rows whose variance should fall, and for `Contour` or
            ``top`` the rows that count; by default the labelled rows. Pass the pool to get the
            utilities that `select` starts from.
        """
        check_is_fitted(self)
        reference = self.X_labelled_ if reference is None else reference
        seed = 0 if self.random_state is None else None
        rule = make_rule(self, X, random_state=seed, reference=reference)
        rule.problem.always_precise = True
        chunks = unwrap(self).preprocessor.chunks(sliceable(X))
        return np.concatenate(list(map(rule.utility(), chunks))) * rule.unit

    def predict(self, X: Rows, return_std: bool = False, return_cov: bool = False) -> Any:
        """Predict with the fitted estimator."""
        check_is_fitted(self)
        wanted = {"return_std": return_std, "return_cov": return_cov}
        options = {name: True for name, on in wanted.items() if on}
        # Not every wrapper passes these on.
        return unwrap(self).spread(X, **options) if options else self.estimator_.predict(X)

    def __call__(
        self, learner: Any, X_pool: Rows, n_instances: int | None = None, cost: Any = None
    ) -> Any:
        """Act as a modAL query strategy, with the learner's model and not `estimator`.

        Before the learner has labels, the batch is spread over the pool.
        """
        self._validate_params()
        settings = {"random_state": self.random_state}
        try:
            rule = make_rule(
                learner.estimator,
                X_pool,
                self.strategy,
                n_steps=self.n_steps,
                labelled=getattr(learner, "X_training", None),
                cost=cost,
                **settings,
            )
        except NotFittedError:
            rule = make_rule(DistanceKernel(**settings).fit(X_pool), X_pool, cost=cost, **settings)
        positions, scores = pick(rule, self.batch_size if n_instances is None else n_instances)
        # modAL 0.4.2 takes a pair, and would read two bare positions as one; 0.4.1 takes no pair.
        wants_pair = "return_metrics" in inspect.signature(learner.query).parameters
        return (positions, scores) if wants_pair else positions

    @property
    def n_features_in_(self) -> int:
        """The number of columns seen by `fit`."""
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the columns seen by `fit`, if they had names."""
        return self.estimator_.feature_names_in_

    def _validate_params(self) -> None:
        super()._validate_params()
        check_strategy(self.strategy, self.n_steps)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inner = get_tags(NNGPRegressor() if self.estimator is None else self.estimator)
        tags.input_tags.sparse = inner.input_tags.sparse
        tags.input_tags.allow_nan = inner.input_tags.allow_nan
        tags.target_tags.multi_output = inner.target_tags.multi_output
        return tags
