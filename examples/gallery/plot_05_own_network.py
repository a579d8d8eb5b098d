"""
Your own pretrained network
===========================

Any trained torch module with a dropout layer gains error bars and batch selection. It is not
changed. Give it rows that it has not trained on, to calibrate with.
"""

import matplotlib.pyplot as plt
import torch
from torch import nn

from sknngp import NNGPRegressor, select_batch

torch.manual_seed(0)
X = torch.rand(300, 1) * 5 - 2.5
y = torch.sin(2 * X) + 0.1 * torch.randn_like(X)

network = nn.Sequential(
    *(nn.Linear(1, 64), nn.SiLU(), nn.Dropout(0.0)),
    *(nn.Linear(64, 64), nn.SiLU(), nn.Dropout(0.0), nn.Linear(64, 1)),
)
optimiser = torch.optim.Adam(network.parameters(), 0.01)
for _ in range(400):
    optimiser.zero_grad()
    nn.functional.mse_loss(network(X[:200]), y[:200]).backward()
    optimiser.step()

model = NNGPRegressor(network, prefit=True, inference_dropout=0.1)
model.fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:])

pool = torch.linspace(-3, 3, 300)[:, None].numpy()
picks = pool[select_batch(model, pool, 4)]
plt.fill_between(pool[:, 0], *model.predict_interval(pool), alpha=0.25, label="90% interval")
plt.plot(pool, model.predict(pool), label="The network")
plt.plot(X, y, "k.", markersize=3, label="Labels")
plt.plot(picks, model.predict(picks), "C3v", label="Label next")
plt.gca().set(xlabel="x", ylabel="y")
plt.legend()
plt.show()
