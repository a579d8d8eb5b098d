"""The prediction methods that all the regressors share."""

from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import torch
from scipy.stats import norm
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted

from sknngp.data.encoder import Encoder
from sknngp.data.rows import Rows, count
from sknngp.models.belief import Moments
from sknngp.models.components import ComponentBelief
from sknngp.models.doubt import Doubt
from sknngp.models.peaks import NarrowPeak
from sknngp.models.quantiles import ErrorDistribution
from sknngp.models.stack import StackBelief
from sknngp.models.unknowns import unknown_variance

MOST_COVARIANCE_ENTRIES = 10**8


class TrainingRows(NamedTuple):
    """All the labelled rows, the user's positions of those with outliers, and what is in doubt."""

    X: np.ndarray
    outliers: np.ndarray
    doubts: list[Doubt]


class Predictor(RegressorMixin, BaseEstimator):
    """scikit-learn's methods and attributes, from an `Encoder` and a `StackBelief`."""

    __metadata_request__predict = {"return_std": True, "return_cov": True}  # noqa: RUF012

    X_train_: np.ndarray
    outliers_: np.ndarray
    encoder_: Encoder
    belief_: StackBelief | ComponentBelief
    doubts_: list[Doubt]

    def predict(self, X: Rows, return_std: bool = False, return_cov: bool = False) -> Any:
        """Predict the mean, and optionally the spread of a new label around it.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
        return_std : bool, default=False
            Also return the standard deviation, noise included.
        return_cov : bool, default=False
            Also return the covariance between rows, with the noise on its diagonal. More
            than 10⁸ entries (10,000 rows of one target) are refused.

        Returns
        -------
        mean : ndarray of shape (n_rows,) or (n_rows, n_targets)
        std : ndarray shaped like `mean`
        cov : ndarray of shape (n_rows, n_rows) or (n_rows, n_rows, n_targets)
        """
        if return_std and return_cov:
            raise ValueError("Ask for at most one of return_std and return_cov.")
        if return_cov:
            return self._mean_and_covariance(X)
        if not return_std:
            return _result(self._mean(self._rows(X)))
        mean, epistemic, aleatoric = self._moments(X)
        return _result(mean), _result(np.sqrt(epistemic + aleatoric))

    def predict_variance(self, X: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Split the variance of `predict` into what labels can remove and what they cannot.

        Returns
        -------
        epistemic, aleatoric : ndarray of shape (n_rows,) or (n_rows, n_targets)
        """
        _, epistemic, aleatoric = self._moments(X)
        return _result(epistemic), _result(aleatoric)

    def predict_interval(
        self,
        X: Rows,
        level: float = 0.9,
        kind: Literal["predictive", "epistemic", "aleatoric"] = "predictive",
        recalibrate: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a central interval.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
        level : float, default=0.9
            The probability that the interval should hold.
        kind : {"predictive", "epistemic", "aleatoric"}, default="predictive"
            The interval for a new label, for the noise-free function, or for the noise alone.
        recalibrate : bool, default=False
            Take the quantiles from the held-out errors rather than from a Gaussian, which
            suits heavy tails and skew. For predictive intervals only.

        Returns
        -------
        lower, upper : ndarray of shape (n_rows,) or (n_rows, n_targets)
        """
        if not (isinstance(level, Real) and 0 < level < 1):
            raise ValueError(f"level must be between 0 and 1, such as 0.9; got {level!r}.")
        parts = {"predictive": (0, 1), "epistemic": (0,), "aleatoric": (1,)}
        if kind not in parts:
            raise ValueError(f"kind must be one of {list(parts)}; got {kind!r}.")
        if recalibrate and kind != "predictive":
            raise ValueError("Only kind='predictive' can be recalibrated.")
        mean, *variances = self._moments(X)
        std = np.sqrt(sum(variances[part] for part in parts[kind]))
        ends = np.array([1 - level, 1 + level]) / 2
        lower, upper = np.array([e.ppf(ends) for e in self._distributions(recalibrate)]).T
        return _result(mean + lower * std), _result(mean + upper * std)

    def predict_cdf(self, X: Rows, y: Any, recalibrate: bool = False) -> np.ndarray:
        """Return the predicted probability of a label below y, for each row.

        `recalibrate` is as in `predict_interval`.
        """
        mean, epistemic, aleatoric = self._moments(X)
        z = (self.encoder_.labels(y, len(mean)) - mean) / np.sqrt(epistemic + aleatoric)
        pairs = zip(self._distributions(recalibrate), z.T, strict=True)
        return _result(np.column_stack([errors.cdf(column) for errors, column in pairs]))

    def sample_y(self, X: Rows, n_samples: int = 1, random_state: Any = 0) -> np.ndarray:
        """Draw labels jointly, with the mean and covariance of `predict`.

        Of more than 2,000 rows, that many are drawn jointly and each of the others given those.

        Returns
        -------
        samples : ndarray of shape (n_rows, n_samples) or (n_rows, n_targets, n_samples)
        """
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        rows, rng = self._rows(X), check_random_state(random_state)
        draws = self.belief_.sample(rows, self._moments(X, doubts=False), n_samples, rng)
        return _result(draws + sum(doubt.sample(rows, n_samples, rng) for doubt in self.doubts_))

    def posterior_variance(self, X: Rows, anchors: Rows | None = None) -> np.ndarray:
        """Return k(x,x) − kᵀ(K + λI)⁻¹k, the variance given labels at the anchors.

        For a stack it is the weighted sum of each member's. `predict_variance` also includes their
        disagreement and, for any model, more variance where a column has no labelled values.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
        anchors : array-like of shape (n_anchors, n_features), optional
            By default the training rows. With no rows the result is the prior variance
            k(x,x), which is MCDUE's.

        Returns
        -------
        variance : ndarray of shape (n_rows,) or (n_rows, n_targets)
        """
        X = self._rows(X)
        if anchors is not None:
            anchors = self._rows(anchors) if count(anchors) else X[:0]
        on_peaks = sum(peak.variance(X) for peak in self._peaks) if anchors is None else 0
        return _result(self.belief_.posterior_variance(X, anchors) + on_peaks)

    def kernel_features(self, X: Rows) -> np.ndarray:
        """Return the network's φ(x), in the target's units: its kernel is k(x, x') = φ(x)·φ(x').

        Returns
        -------
        features : ndarray of shape (n_rows, width) or (n_rows, n_targets, width)
        """
        X = self._rows(X)
        return _result(self.belief_.features(X))

    @property
    def member_weights_(self) -> dict[str, Any]:
        """Each member's weight in the mean, by name: a float, or one value per target."""
        check_is_fitted(self)
        return {name: _per_target(weight) for name, weight in self.belief_.weights.items()}

    @property
    def cv_rmse_(self) -> Any:
        """The RMSE on held-out rows in the target's units, or NaN if none were held out."""
        check_is_fitted(self)
        held, n_targets = self.belief_.held_out, self.encoder_.layout.n_targets
        if held is None:
            return _per_target(np.full(n_targets, np.nan))
        # Held out, a narrow peak would be missed by its whole height.
        missed = sum(peak.stds[0] ** 2 for peak in self._peaks) / len(self.X_train_)
        return _per_target(np.hypot(held.rmse, np.sqrt(missed)))

    @property
    def jitter_(self) -> Any:
        """The network's λ in the target's units squared: a float, or one value per target."""
        check_is_fitted(self)
        return _per_target(self.belief_.jitters)

    @property
    def module_(self) -> torch.nn.Module:
        """The trained network, on the CPU, in eval mode and with its parameters frozen.

        It lacks the scaling of inputs and targets, and the other members of a stack.
        """
        check_is_fitted(self)
        return self.belief_.stack.network.process.network.kernel.module

    @property
    def history_(self) -> list[dict[str, Any]]:
        """skorch's record of each epoch of the final network."""
        check_is_fitted(self)
        return self.belief_.stack.network.history

    @property
    def _peaks(self) -> list[NarrowPeak]:
        return [doubt for doubt in self.doubts_ if isinstance(doubt, NarrowPeak)]

    def _keep(
        self, encoder: Encoder, rows: TrainingRows, belief: StackBelief | ComponentBelief
    ) -> Self:
        """Store the result of a fit. Nothing is stored sooner, so a failed fit changes nothing."""
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(vars(encoder.record))
        self.X_train_, self.outliers_, self.doubts_ = rows
        self.encoder_, self.belief_ = encoder, belief
        return self

    def _rows(self, X: Rows) -> Any:
        check_is_fitted(self)
        return self.encoder_.rows(X)

    def _mean(self, rows: Any) -> np.ndarray:
        return np.asarray(self.belief_.mean(rows) + sum(doubt.mean(rows) for doubt in self.doubts_))

    def _moments(self, X: Rows, doubts: bool = True) -> Moments:
        check_is_fitted(self)
        encoded = self.encoder_.encoded(X)
        mean, epistemic, noise = self.belief_.moments(encoded.rows)
        epistemic += unknown_variance(self._mean, encoded, self.X_train_, self.belief_.spread)
        for doubt in self.doubts_ if doubts else ():
            mean = mean + doubt.mean(encoded.rows)
            epistemic += doubt.variance(encoded.rows)
            noise = noise + doubt.noise(encoded.rows)
        return Moments(mean, epistemic, noise)

    def _mean_and_covariance(self, X: Rows) -> tuple[np.ndarray, np.ndarray]:
        n_rows = (rows := self._rows(X)).shape[0]
        if n_rows**2 * self.encoder_.layout.n_targets > MOST_COVARIANCE_ENTRIES:
            raise ValueError(
                f"return_cov for {n_rows} rows needs more than {MOST_COVARIANCE_ENTRIES:,} "
                "entries. Use return_std, sample_y or kernel_features, or fewer rows."
            )
        mean, epistemic, noise = self._moments(X)
        cov = self.belief_.covariance(rows, rows)
        for doubt in self.doubts_:
            cov += doubt.covariance(rows)
        cov = np.moveaxis(cov, 0, 2)
        cov[np.diag_indices(n_rows)] = epistemic + noise
        return _result(mean), _result(cov, axis=2)

    def _distributions(self, recalibrate: bool) -> list[Any]:
        if not recalibrate:
            return [norm] * self.encoder_.layout.n_targets
        if (held := self.belief_.held_out) is None or not self.belief_.stack.calibrated:
            raise ValueError(
                "recalibrate=True needs held-out errors: fit with calibrate=True, on at least two "
                "distinct rows."
            )
        targets = held.targets(self.belief_.spread)
        return [ErrorDistribution(t.residuals / np.sqrt(t.epistemic + t.noise)) for t in targets]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = True
        return tags


def _per_target(values: np.ndarray) -> Any:
    return float(values[0]) if len(values) == 1 else values.copy()


def _result(values: np.ndarray, axis: int = 1) -> np.ndarray:
    """Drop the axis of targets if there is one target, and let nothing infinite out."""
    if not np.isfinite(values).all():
        raise ValueError("The model overflows on these rows: they lie too far from its data.")
    return values.squeeze(axis) if values.shape[axis] == 1 else values
