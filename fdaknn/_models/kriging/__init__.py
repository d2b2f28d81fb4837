"""Kriging (the best linear unbiased predictor), on all training curves or on the nearest."""
