"""Local means and local linear fits on the nearest curves, tuned by cross-validation."""
