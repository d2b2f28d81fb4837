"""Exploratory analysis of curves: depth, outlier detection, clustering and plots."""
