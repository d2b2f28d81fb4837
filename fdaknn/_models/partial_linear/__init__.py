"""Partial linear models Y = Zβ + r(X), by double machine learning or Speckman's estimator."""
