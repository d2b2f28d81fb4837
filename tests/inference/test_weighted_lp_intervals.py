"""Intervals under `lp` with a weight for each grid point."""

import pandas as pd
import pytest

import fdaknn as fk


@pytest.mark.parametrize("interval", ["prediction", "confidence"])
def test_weight_array_gives_the_intervals_of_the_weight_function(interval):
    meat = fk.datasets.load_tecator()
    weights = meat.absorp.array.grid_points[0] - 840  # noqa: F841  (a formula reads it)
    actual = fk.fregre_knn("fat ~ lp(absorp, w=weights)", meat[:160])
    expected = fk.fregre_knn("fat ~ lp(absorp, w=lambda t: t - 840)", meat[:160])
    pd.testing.assert_frame_equal(
        actual.predict(meat[160:170], interval, rng=0),
        expected.predict(meat[160:170], interval, rng=0),
    )
