"""The prediction methods that all the regressors share."""

from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
import torch
from scipy.stats import norm
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted

from sknngp.data.checks import check_rows, check_targets
from sknngp.data.folds import Seen
from sknngp.data.rows import Rows, check_order, count
from sknngp.data.scaling import Scaling
from sknngp.gp import Posterior
from sknngp.models.calibration import Calibration
from sknngp.models.process import Process
from sknngp.models.quantiles import ErrorDistribution

MOST_COVARIANCE_ENTRIES = 10**8


class Predictor(RegressorMixin, BaseEstimator):
    """Predictions in the target's units, from a `Process` and its `Calibration`."""

    __metadata_request__predict = {"return_std": True, "return_cov": True}  # noqa: RUF012

    X_train_: np.ndarray
    history_: list[dict[str, Any]]
    _process: Process
    _calibration: Calibration
    _errors: list[ErrorDistribution] | None
    _columns: list[Any]
    _targets: list[Any]
    _seen: Seen
    _x_scaling: Scaling
    _y_scaling: Scaling
    _y_spread: np.ndarray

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
        X = self._check_rows(X)
        if return_cov:
            cov = self._covariance(X)
            return self._mean(X), _result(cov, axis=2)
        if not return_std:
            return self._mean(X)
        mean, epistemic, aleatoric = self._moments(X)
        return _result(mean), _result(np.sqrt(epistemic + aleatoric))

    def predict_variance(self, X: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Split the variance of `predict` into what labels can remove and what they cannot.

        Returns
        -------
        epistemic, aleatoric : ndarray of shape (n_rows,) or (n_rows, n_targets)
        """
        _, epistemic, aleatoric = self._moments(self._check_rows(X))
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
        mean, *variances = self._moments(self._check_rows(X))
        std = np.sqrt(sum(variances[part] for part in parts[kind]))
        ends = np.array([1 - level, 1 + level]) / 2
        lower, upper = np.array([e.ppf(ends) for e in self._distributions(recalibrate)]).T
        return _result(mean + lower * std), _result(mean + upper * std)

    def predict_cdf(self, X: Rows, y: Any, recalibrate: bool = False) -> np.ndarray:
        """Return the predicted probability of a label below y, for each row.

        `recalibrate` is as in `predict_interval`.
        """
        mean, epistemic, aleatoric = self._moments(self._check_rows(X))
        z = (self._check_targets(y, len(mean)) - mean) / np.sqrt(epistemic + aleatoric)
        pairs = zip(self._distributions(recalibrate), z.T, strict=True)
        return _result(np.column_stack([errors.cdf(column) for errors, column in pairs]))

    def sample_y(self, X: Rows, n_samples: int = 1, random_state: Any = 0) -> np.ndarray:
        """Draw labels jointly, with the mean and covariance of `predict`.

        Returns
        -------
        samples : ndarray of shape (n_rows, n_samples) or (n_rows, n_targets, n_samples)
        """
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        X, process, rng = self._check_rows(X), self._process, check_random_state(random_state)
        weights = rng.standard_normal((process.kernel.n_targets, process.kernel.width, n_samples))
        samples = np.empty((X.shape[0], process.kernel.n_targets, n_samples))
        for chunk in process.chunks(X):
            scale, noise = self._variances(np.ones(1), process.chunk_noise(chunk))
            factor = process.chunk_factor(chunk) * np.sqrt(scale)[:, None]
            draws = (factor.swapaxes(0, 1) @ weights).swapaxes(0, 1)
            draws += np.sqrt(noise)[:, :, None] * rng.standard_normal(draws.shape)
            samples[chunk.rows] = self._y_scaling.undo(process.chunk_mean(chunk))[..., None] + draws
        return _result(samples)

    def posterior_variance(self, X: Rows, anchors: Rows | None = None) -> np.ndarray:
        """Return k(x,x) − kᵀ(K + λI)⁻¹k, the variance given labels at the anchors.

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
        X, process = self._check_rows(X), self._process
        posteriors = process.posteriors
        if anchors is not None:
            grams = process.grams(self._check_rows(anchors) if count(anchors) else X[:0])
            posteriors = [Posterior(g, p.jitter) for g, p in zip(grams, posteriors, strict=True)]
        variance = np.empty((X.shape[0], len(posteriors)))
        for chunk in process.chunks(X):
            each = [p.variance(chunk.features[:, t]) for t, p in enumerate(posteriors)]
            variance[chunk.rows] = torch.stack(each, dim=1).cpu().numpy()
        return _result(variance * self._kernel_scale)

    def kernel_features(self, X: Rows) -> np.ndarray:
        """Return φ(x), in the target's units: the kernel is k(x, x') = φ(x)·φ(x').

        Returns
        -------
        features : ndarray of shape (n_rows, width) or (n_rows, n_targets, width)
        """
        X, kernel = self._check_rows(X), self._process.kernel
        features = np.empty((X.shape[0], kernel.n_targets, kernel.width))
        for chunk in self._process.chunks(X):
            features[chunk.rows] = chunk.features.cpu().numpy()
        features *= np.sqrt(self._kernel_scale)[:, None]
        return _result(features)

    @property
    def jitter_(self) -> Any:
        """λ in the target's units squared: a float, or one value per target."""
        check_is_fitted(self)
        return _result((self._process.jitters * self._kernel_scale)[None])[0]

    @property
    def module_(self) -> torch.nn.Module:
        """The trained network, on the CPU, in eval mode and with its parameters frozen.

        It lacks the scaling of inputs and targets, and any correction of the mean.
        """
        check_is_fitted(self)
        return self._process.kernel.module

    def _mean(self, X: Any) -> np.ndarray:
        return _result(self._y_scaling.undo(self._process.mean(X)))

    @property
    def _kernel_scale(self) -> np.ndarray:
        """The factor from the raw kernel to the calibrated one in the target's units."""
        return self._calibration.epistemic_scale * self._y_scaling.scale**2 / self._process.jitters

    def _variances(self, epistemic: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        epistemic, noise = self._calibration.variances(epistemic, noise)
        return epistemic * self._y_scaling.scale**2, noise * self._y_scaling.scale**2

    def _moments(self, X: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        mean, *raw = self._process.moments(X)
        return self._y_scaling.undo(mean), *self._variances(*raw)

    def _covariance(self, X: Any) -> np.ndarray:
        process, n_rows = self._process, X.shape[0]
        if n_rows**2 * process.kernel.n_targets > MOST_COVARIANCE_ENTRIES:
            raise ValueError(
                f"return_cov for {n_rows} rows needs more than {MOST_COVARIANCE_ENTRIES:,} "
                "entries. Use return_std, sample_y or kernel_features, or fewer rows."
            )
        parts = [(process.chunk_factor(c), process.chunk_noise(c)) for c in process.chunks(X)]
        factor, raw_noise = (np.concatenate(part) for part in zip(*parts, strict=True))
        scale, noise = self._variances(np.ones(1), raw_noise)
        factor = (factor * np.sqrt(scale)[:, None]).swapaxes(0, 1)
        cov = np.moveaxis(factor @ factor.swapaxes(1, 2), 0, 2)
        cov[np.diag_indices(n_rows)] += noise
        return cov

    def _distributions(self, recalibrate: bool) -> list[Any]:
        if not recalibrate:
            return [norm] * self._process.kernel.n_targets
        if self._errors is None:
            raise ValueError("recalibrate=True needs held-out errors: fit with calibrate=True.")
        return self._errors

    def _check_rows(self, X: Rows) -> Any:
        check_is_fitted(self)
        # scikit-learn checks names only if they are strings.
        if not hasattr(self, "feature_names_in_"):
            check_order(X, self._columns, "X")
        X = check_rows(self, X)
        if X.shape[1:] != self.X_train_.shape[1:]:
            raise ValueError(
                f"A row of X has shape {X.shape[1:]}, but the model was fitted on rows of shape "
                f"{self.X_train_.shape[1:]}."
            )
        return X

    def _check_targets(self, y: Any, n_rows: int, name: str = "y") -> np.ndarray:
        check_order(y, self._targets, name)
        y = check_targets(y, n_rows, name)
        if y.shape[1] != len(self._y_spread):
            raise ValueError(f"{name} has {y.shape[1]} targets, not {len(self._y_spread)}.")
        return y

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = True
        return tags


def _result(values: np.ndarray, axis: int = 1) -> np.ndarray:
    """Drop the axis of targets if there is one target, and let nothing infinite out."""
    if not np.isfinite(values).all():
        raise ValueError("The network overflows on these rows: they lie too far from its data.")
    return values.squeeze(axis) if values.shape[axis] == 1 else values
