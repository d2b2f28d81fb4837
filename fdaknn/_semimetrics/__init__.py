"""Semi-metrics between curves.

Most are Euclidean distances after a map that is fitted on the training curves.
"""
