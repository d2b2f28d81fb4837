"""Simulated curves with a few noisy observations per subject."""

import numpy as np
import pandas as pd

import fdaknn as fk

DENSE_GRID = np.linspace(0, 1, 41)
NOISE_SD = 0.4


def evaluate_basis(t):
    """Return the two basis functions of the simulated curves at `t`, one per row."""
    return np.array([2 * np.cos(np.pi * t), np.sin(np.pi * t)])


def simulate_long_table(subject_count, seed=0, min_observations=2):
    """Return a long table (id, t, v, y) with `min_observations` to 8 rows per subject."""
    rng = np.random.default_rng(seed)
    scores = rng.standard_normal((subject_count, 2))
    ids = np.repeat(range(subject_count), rng.integers(min_observations, 9, subject_count))
    t = rng.uniform(size=len(ids))
    values = (
        10 + t + (scores[ids] * evaluate_basis(t).T).sum(axis=1) + rng.normal(0, NOISE_SD, len(t))
    )
    y = scores @ [1, 0.5] + rng.normal(0, 0.2, subject_count)
    return pd.DataFrame({"id": ids, "t": t, "v": values, "y": y[ids]})


def group_by_subject(table, value="v", **options):
    """Convert the long `table` to a frame with one row and one curve per subject."""
    return fk.from_long(table, id="id", t="t", value=value, **options)
