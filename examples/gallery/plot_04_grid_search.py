"""
Tune a Pipeline for its error bars
==================================

The search scores the mean and the std together, and then selects from raw rows.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import make_friedman1
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from sknngp import NNGPRegressor, select_batch
from sknngp.metrics import neg_nll_scorer
from sknngp.plotting import CalibrationDisplay

X, y = make_friedman1(3000, noise=1, random_state=0)
X[::17, 4] = float("nan")

pipeline = make_pipeline(SimpleImputer(), NNGPRegressor(random_state=0))
grid = {"nngpregressor__dropout": [0.0, 0.3]}
search = GridSearchCV(pipeline, grid, scoring=neg_nll_scorer, cv=2).fit(X[:600], y[:600])
print(search.best_params_)
print("Label next:", select_batch(search, X[600:], batch_size=5))

CalibrationDisplay.from_estimator(search, X[600:], y[600:], name="Tuned pipeline")
plt.show()
