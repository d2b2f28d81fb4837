"""The public functions and estimators that fit, compare and test models, and compute distances."""
