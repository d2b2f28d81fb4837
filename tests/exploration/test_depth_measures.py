"""The depth measures, compared with brute-force implementations of their definitions."""

from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import norm

from fdaknn._exploration import depth_measures

RNG = np.random.default_rng(0)
# Rounded, so that many values tie.
REFERENCE, NEW = RNG.normal(size=(15, 6)).round(1), RNG.normal(size=(4, 6)).round(1)
ALL_CURVES = np.vstack([REFERENCE, NEW])


@pytest.mark.parametrize("ties", [1.0, 0.5])
def test_fraiman_muniz_depth_matches_definition(ties):
    cdf_values = (
        (ALL_CURVES[:, None] > REFERENCE) + ties * (ALL_CURVES[:, None] == REFERENCE)
    ).mean(axis=1)
    expected = (1 - np.abs(1 - 2 * cdf_values)).mean(axis=1)
    assert depth_measures.compute_fraiman_muniz_depth(
        ALL_CURVES, REFERENCE, ties=ties
    ) == pytest.approx(expected)


def test_modified_band_depth_matches_definition():
    weights = np.arange(1.0, 7)
    bands = [(np.minimum(a, b), np.maximum(a, b)) for a, b in combinations(REFERENCE, 2)]
    coverage = np.mean(
        [(lower <= ALL_CURVES) & (upper >= ALL_CURVES) for lower, upper in bands], axis=0
    )
    expected = np.average(coverage, axis=1, weights=weights)
    assert depth_measures.compute_modified_band_depth(
        ALL_CURVES, REFERENCE, weights
    ) == pytest.approx(expected)


def test_projection_depth_matches_definition():
    directions = np.random.default_rng(1).normal(size=(5, 6))
    projected_differences = (ALL_CURVES[:, None] - REFERENCE) @ directions.T
    expected = np.minimum(
        (projected_differences >= 0).mean(axis=1), (projected_differences <= 0).mean(axis=1)
    ).mean(axis=1)
    assert depth_measures.compute_projection_depth(
        ALL_CURVES, REFERENCE, directions
    ) == pytest.approx(expected)


def test_modal_depth_matches_definition():
    distances = cdist(ALL_CURVES, REFERENCE)
    assert depth_measures.compute_modal_depth(distances, 2.0) == pytest.approx(
        norm.pdf(distances / 2).sum(axis=1)
    )


def test_modal_bandwidth_is_positive_with_duplicates():
    points = np.repeat([[0.0], [3.0]], 5, axis=0)
    assert depth_measures.compute_modal_bandwidth(cdist(points, points)) == 3
