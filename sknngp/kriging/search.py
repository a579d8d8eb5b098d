"""Choosing a kernel, the noise and the target's warp by the marginal likelihood."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

from sknngp.data.labelled import Labelled
from sknngp.kriging.covariance import Covariance, Kernel, Parameters, Prior, powers
from sknngp.kriging.warps import PowerFamily, Warp

# The least noise, as a share of the mean prior variance. Float64 can factorise no less, and any
# more would limit the accuracy on a deterministic simulator.
NUGGET = 1e-13
# Each start gets this share of the evaluations, and the best goes on.
_TRIAL_SHARE = 0.15
_FAILED = 1e10


@dataclass(frozen=True)
class Hyperparameters:
    """The warped target is a process with this kernel, plus noise of variance `total_noise`."""

    kernel: Kernel
    noise: float
    warp: Warp
    nugget: float = 0.0

    @property
    def total_noise(self) -> float:
        """The noise of the labels, and the nugget that keeps K invertible."""
        return self.noise + self.nugget


class Likelihood:
    """The posterior of the hyperparameters, given one target's labels.

    A label's noise is a learned variance over its weight, plus any that is known.

    `family` must cover the range of the labels. With `warped` False its power stays 1.
    """

    def __init__(
        self, covariance: Covariance, family: PowerFamily, warped: bool, data: Labelled
    ) -> None:
        self.covariance, self.family = covariance.on(data.X), family
        self.y, self.weight = data.y, data.weights
        self.plain = None if warped else family.standardised(self.y, np.ones(1))
        known = np.zeros_like(data.y) if data.known_noise is None else data.known_noise
        self.known = (known / family.unit.scale**2)[:, 0]
        self.priors = covariance.priors | {
            "log_noise": Prior(np.array([-4.0]), std=8.0, limit=30.0),
            "target_power": powers(1) if warped else powers(1)._replace(limit=0.0),
        }

    def maximise(self, n_evaluations: int, start: Parameters | None = None) -> Parameters:
        """Return the best parameters found, from `start` or else from the covariance's starts."""
        if start is None:
            starts = [
                {name: prior.centre + change.get(name, 0) for name, prior in self.priors.items()}
                for change in self.covariance.starts()
            ]
            trials = [self._descend(each, round(_TRIAL_SHARE * n_evaluations)) for each in starts]
            start = min(trials, key=lambda trial: trial[0])[1]
        return self._descend(start, n_evaluations)[1]

    def hyperparameters(self, parameters: Parameters) -> Hyperparameters:
        """Return the model that these parameters describe."""
        power = parameters["target_power"]
        warp = Warp(self.family, power, self.family.standardised(self.y, power).scaling)
        noise = float(np.exp(parameters["log_noise"][0]))
        return Hyperparameters(self.covariance.kernel(parameters), noise, warp)

    def cost(self, parameters: Parameters) -> tuple[float, Parameters]:
        """Return ½ tᵀK⁻¹t + ½ log det K − log Jacobian − log prior, and its gradient.

        t is the warped target. The gradient with respect to K is W = ½ (K⁻¹ − ααᵀ), α = K⁻¹t.
        """
        matrix, pullback = self.covariance.matrix(parameters)
        target = self.plain or self.family.standardised(self.y, parameters["target_power"])
        t, noise = target.values[:, 0], np.exp(parameters["log_noise"]) / self.weight
        known = self.known * np.exp(2 * target.log_jacobian[:, 0])
        diagonal = np.diag_indices(len(t))
        matrix[diagonal] += noise + known + NUGGET * matrix.trace() / len(t)
        factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        if failed:
            return _FAILED, {name: np.zeros_like(value) for name, value in parameters.items()}
        alpha = lapack.dpotrs(factor, t, lower=True)[0]
        cost = t @ alpha / 2 + np.log(factor.diagonal()).sum() - target.log_jacobian.sum()

        lower = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
        W = lower + lower.T
        W[diagonal] /= 2
        W -= np.outer(alpha, alpha)
        W /= 2
        gradient = {
            "log_noise": np.array([W.diagonal() @ noise]),
            "target_power": alpha @ target.slopes
            + (2 * W.diagonal() * known - 1) @ target.jacobian_slope,
        }
        W[diagonal] += NUGGET * W.trace() / len(t)
        gradient |= pullback(W)
        for name, prior in self.priors.items():
            penalty, slope = prior.penalty(parameters[name])
            cost, gradient[name] = cost + penalty, gradient[name] + slope
        return cost, gradient

    def _descend(self, start: Parameters, n_evaluations: int) -> tuple[float, Parameters]:
        priors = self.priors
        ends = np.cumsum([0, *(len(prior.centre) for prior in priors.values())])

        def named(vector: np.ndarray) -> Parameters:
            return {name: vector[a:b] for name, a, b in zip(priors, ends, ends[1:], strict=False)}

        def flat(parameters: Parameters) -> np.ndarray:
            return np.concatenate([parameters[name] for name in priors])

        def cost(vector: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = self.cost(named(vector))
            return value, flat(gradient)

        bounds = [(c - p.limit, c + p.limit) for p in priors.values() for c in p.centre]
        options = {"maxfun": n_evaluations, "maxcor": 30, "ftol": 1e-6}
        found = minimize(
            cost, flat(start), jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
        return found.fun, named(found.x)
