"""Parsing of column labels into grid points."""

import datetime

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fdaknn import InputError
from fdaknn._frames.labels import parse_curve_grid, parse_label_grid

EXPECTED_GRIDS = {
    "854|850|852": [854, 850, 852],
    "X1050|X950.5|X850": [1050, 950.5, 850],
    "4000 cm-1|3998 cm-1|3990 cm-1": [4000, 3998, 3990],
    "X.1.5|X.1|X0": [-1.5, -1, 0],
    "X.40|X.30|X.10": [-40, -30, -10],
    "X.1|X.2|X.3": [1, 2, 3],
    "absorp.850|absorp.852.5": [850, 852.5],
    "x2_-1e-09|x2_0|x2_2.5e-09": [-1e-9, 0, 2.5e-9],
    "t-6|t-3|t-1": [-6, -3, -1],
    "t-1|t0|t+1": [-1, 0, 1],
    "998|1,000|1,002": [998, 1000, 1002],
    "0,998|1,000|1,002": [0.998, 1, 1.002],
    "Nov|Dec|Jan|March": [11, 12, 13, 15],
    "Sat|Sun|Mon": [6, 7, 8],
    "22:00|23:30|00:00|02:00": [22, 23.5, 24, 26],
    "11:00 AM|12:00 PM|1:30 PM": [11, 12, 13.5],
    "2024-03-02|2024-02-28|2024-02-29": [3, 0, 1],
    "X2024.02.28|X2024.03.01": [0, 2],
    "x_2024-02-28T00:00:00|x_2024-02-28T12:00:00": [0, 0.5],
    "28/02/2024|01/03/2024": [0, 2],
}


@pytest.mark.parametrize("labels", EXPECTED_GRIDS)
def test_labels_parse_to_grid(labels):
    assert_allclose(parse_curve_grid(labels.split("|"), "x").points, EXPECTED_GRIDS[labels])


@pytest.mark.parametrize(
    "labels",
    [
        "low|mid|high",
        "lag3|lag2|lag1",
        "t-1|t-2|t-3",
        "w51|w52|w1|w2",
        "23h|0h|1h",
        "Dec|Nov|Oct",
        "jan30|jan31|feb01|feb02",
        "2023Q3|2023Q4|2024Q1",
        "01/11/2023|01/12/2023|01/01/2024",
    ],
)
def test_labels_without_grid_parse_to_none(labels):
    assert parse_curve_grid(labels.split("|"), "x") is None


def test_datetime_timedelta_and_time_labels_parse_to_grid():
    assert (
        parse_label_grid(pd.to_datetime(["2024-01-03", "2024-01-01"])).unit
        == "days since 2024-01-01"
    )
    assert_allclose(parse_label_grid(pd.to_timedelta(["90min", "1h"])).points, [1.5, 1])
    assert_allclose(parse_label_grid([datetime.time(23), datetime.time(1)]).points, [23, 25])


@pytest.mark.parametrize("points", [[850, 852.5, 855], ["V1", "V2", "V3"], ["Jan", "Feb", "Mar"]])
def test_response_label_among_grid_points_is_rejected(points):
    with pytest.raises(InputError, match="but not 'fat'"):
        parse_curve_grid(["fat", *points], "x")


def test_lexicographically_sorted_labels_are_rejected():
    with pytest.raises(InputError, match="alphabetical"):
        parse_curve_grid(sorted(f"V{index}" for index in range(1, 13)), "x")
