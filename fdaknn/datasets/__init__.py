"""Real and simulated data sets for examples and studies. None requires network access."""

from fdaknn.datasets.electricity import simulate_load
from fdaknn.datasets.loaders import load_elnino, load_tecator
from fdaknn.datasets.simulations import (
    simulate_classes,
    simulate_curve_response,
    simulate_regression,
)

__all__ = [
    "load_elnino",
    "load_tecator",
    "simulate_classes",
    "simulate_curve_response",
    "simulate_load",
    "simulate_regression",
]
