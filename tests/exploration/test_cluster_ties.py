"""Clusters of curves with many tied distances depend on neither the row order nor the units."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fdaknn as fk


def compute_labels(values, method, n_clusters=(2, 3, 5)):
    return fk.cluster("x", {"x": values}, n_clusters, method=method).labels.to_numpy()


@pytest.mark.parametrize("method", ["kmeans", "ward", "average", "complete", "single"])
@pytest.mark.parametrize("point_count", [3, 7])
def test_labels_of_integer_scores_are_invariant(method, point_count):
    rng = np.random.default_rng(point_count)
    scores, order = rng.integers(0, 4, (60, point_count)), rng.permutation(60)
    expected = compute_labels(scores, method)
    assert_array_equal(compute_labels(scores[order], method), expected[order])
    for factor in (7, 1e-12):
        assert_array_equal(compute_labels(factor * scores, method), expected)
    _, first_rows, codes = np.unique(scores, axis=0, return_index=True, return_inverse=True)
    assert_array_equal(expected, expected[first_rows][codes])
