"""Conversion between pandas or scikit-fda objects and the arrays of the other layers."""
