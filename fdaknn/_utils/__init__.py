"""Utilities for all layers: array types, validation, compilation, threads and memory limits."""
