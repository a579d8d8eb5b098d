"""
How Gaussian is dropout?
========================

Outputs at two points under 1,000 dropout masks, against the Gaussian with the same covariance.
Compare Figure 2 of Tsymbalov et al. (2019).
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats
from sklearn.datasets import make_friedman1

from sknngp import NNGPRegressor

X, y = make_friedman1(300, noise=0.5, random_state=0)
model = NNGPRegressor(
    members="network", covariance="sampled", n_passes=1000, calibrate=False, random_state=0
)
# The sampled kernel's features are the centred outputs of the passes, over √(T − 1).
outputs = model.fit(X, y).kernel_features(X[:2]) * np.sqrt(model.n_passes - 1)

_, (joint, *margins) = plt.subplots(1, 3, figsize=(10, 3.5), layout="constrained")
joint.scatter(*outputs, s=5, alpha=0.4)
angles = np.linspace(0, 2 * np.pi, 200)
circle = np.linalg.cholesky(np.cov(outputs)) @ [np.cos(angles), np.sin(angles)]
for mass in (0.5, 0.9, 0.99):
    joint.plot(*circle * np.sqrt(stats.chi2.ppf(mass, 2)), "k", linewidth=1)
joint.set(xlabel="Centred output at point 1", ylabel="Centred output at point 2")
joint.set_title("Gaussian 50, 90 and 99% contours")
for number, (ax, output) in enumerate(zip(margins, outputs, strict=True), 1):
    _, edges, _ = ax.hist(output, bins=35, density=True, alpha=0.6)
    ax.plot(edges, stats.norm.pdf(edges, scale=output.std()), "k")
    ax.set(xlabel=f"Centred output at point {number}", ylabel="Density")
    ax.set_title(f"Skewness {stats.skew(output):.2f}")
plt.show()
