"""Intervals, conditional distributions, tests, novelty and importance for a tuned learner."""
