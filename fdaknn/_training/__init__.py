"""Training data as arrays: the problem, its response, its splits and its replicates."""
