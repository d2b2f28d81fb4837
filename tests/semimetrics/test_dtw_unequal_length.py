"""Dynamic time warping between series of unequal length."""

import numpy as np
import pandas as pd
import pytest
from longitudinal_data import group_by_subject
from numpy.testing import assert_allclose

import fdaknn as fk


def compute_dtw_distance(a, b, window):
    """Return the DTW distance, with the band `window` widened by the difference in length."""
    costs = np.full((len(a) + 1, len(b) + 1), np.inf)
    costs[0, 0], length_difference = 0, len(b) - len(a)
    for i, j in np.ndindex(len(a), len(b)):
        if min(length_difference, 0) - window <= j - i <= max(length_difference, 0) + window:
            costs[i + 1, j + 1] = (a[i] - b[j]) ** 2 + min(
                costs[i, j], costs[i + 1, j], costs[i, j + 1]
            )
    return np.sqrt(costs[-1, -1])


@pytest.mark.filterwarnings("ignore:.*far from all training curves")
@pytest.mark.filterwarnings("ignore:.*missing")
@pytest.mark.parametrize("window", [1, 50])
def test_dtw_of_unequal_lengths_matches_brute_force(window):
    rng = np.random.default_rng(0)
    series = [rng.normal(size=size) for size in (5, 12, 9, 3, 12, 7, 1, 20)]
    expected = np.array([[compute_dtw_distance(a, b, window) for b in series] for a in series])
    table = pd.concat(
        pd.DataFrame({"id": index, "t": range(len(values)), "v": values})
        for index, values in enumerate(series)
    )
    containers = [
        group_by_subject(table).x,
        [fk.fdata(values) for values in series],
        table.pivot(index="id", columns="t", values="v").to_numpy(),
    ]
    term = f"dtw(x, window={window})"
    for x in containers:
        assert_allclose(fk.distances(term, {"x": x}), expected)
    longest_distances = fk.distances(
        term, group_by_subject(table[table.id < 7]), group_by_subject(table[table.id == 7])
    )
    assert_allclose(np.ravel(longest_distances), expected[7, :7])
