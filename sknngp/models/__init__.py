"""Members, which fit data, and the beliefs that they return. They know no estimator."""
