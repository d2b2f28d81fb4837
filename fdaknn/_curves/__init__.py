"""Curves as NumPy arrays: containers, transformations and completion. No pandas or scikit-fda."""
