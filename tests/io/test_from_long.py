"""`from_long`: conversion of long-format tables to frames of curves."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fdaknn import FdaknnWarning, InputError, from_long


@pytest.fixture
def long_table():
    return pd.DataFrame({"id": list("bbbaaa"), "t": [4, 1, 2] * 2, "v": [8.0, 2, 3, 7, 1, 5]})


def convert_to_curves(table, **options):
    """Return the curves that `from_long` builds from the columns `id`, `t` and `v`."""
    return from_long(table, id="id", t="t", value="v", **options)["x"].array


def test_from_long_keeps_columns_constant_within_id(long_table):
    long_table["y"] = [np.nan, 9, np.nan, 3, 3, 3]
    long_table["site"] = pd.Categorical(list("nnnsss"), ["s", "n"])
    long_table["noise"] = range(6)
    with pytest.warns(FdaknnWarning, match="left out: 'noise'"):
        frame = from_long(long_table.set_index(["id", "t"]), "id", "t", "v", name="c")
    assert frame.drop(columns="c").to_numpy().tolist() == [["b", 9, "n"], ["a", 3, "s"]]
    assert list(frame["site"].cat.categories) == ["s", "n"]
    assert_array_equal(frame["c"].array.data_matrix[..., 0], [[2, 3, 8], [1, 5, 7]])
    assert_array_equal(frame["c"].array.grid_points[0], [1, 2, 4])


def test_from_long_supports_multiple_identifiers_and_channels(long_table):
    table = pd.concat([long_table.assign(run=1), long_table.assign(run=2)]).assign(
        w=lambda d: -d.v * d.run
    )
    frame = from_long(table, ["id", "run"], "t", ["v", "w"])
    assert frame["run"].tolist() == [1, 1, 2, 2]
    assert_array_equal(frame["x"].array.data_matrix[3].T, [[1, 5, 7], [-2, -10, -14]])


DATES = ["2024-03-02", "2024-02-28", "2024-02-29"]


@pytest.mark.parametrize(
    "times",
    [
        DATES,
        pd.to_datetime(DATES),
        pd.to_datetime(DATES).date,
        pd.to_datetime(DATES).tz_localize("Europe/Paris"),
        pd.PeriodIndex(DATES, freq="D"),
        pd.Categorical(DATES),
        pd.to_timedelta([3, 0, 1], unit="h"),
        ["3:00", "0:00", "1:00"],
        ["3", "0", "1"],
    ],
)
def test_time_types_convert_to_grid(long_table, times):
    actual = convert_to_curves(long_table.assign(t=pd.Series(times).iloc[[0, 1, 2] * 2].array))
    assert_array_equal(actual.grid_points[0], [0, 1, 3])
    assert_array_equal(actual.data_matrix[0, :, 0], [2, 3, 8])


def test_argvals_accepts_dates(long_table):
    actual = convert_to_curves(
        long_table.assign(t=pd.to_datetime(DATES * 2)), argvals=["2024-02-29", "2024-03-01"]
    )
    assert actual.argument_names == ("t (days since 2024-02-28)",)
    assert_array_equal(actual.data_matrix[..., 0], [[3, 5.5], [5, 6]])


def test_times_equal_up_to_rounding_share_grid_point(long_table):
    assert (
        len(convert_to_curves(long_table.assign(t=[0.3, 0, 0.1, 0.1 * 3, 0, 0.1])).grid_points[0])
        == 3
    )


@pytest.mark.parametrize(
    ("aggregation", "expected"), [("mean", 4), ("median", 2), ("first", 2), ("last", 9)]
)
def test_repeated_measurements_require_aggregation(long_table, aggregation, expected):
    table = pd.concat([long_table, pd.DataFrame({"id": "b", "t": 1, "v": [1, 9]})])
    with pytest.raises(InputError, match="'b' is measured more than once at t = 1"):
        convert_to_curves(table)
    assert convert_to_curves(table, repeats=aggregation).data_matrix[0, 0, 0] == expected


def test_gaps_option_warns_fails_or_interpolates(long_table):
    table = long_table.drop(2)
    with pytest.warns(FdaknnWarning, match=r"1 curve \('b'\)"):
        assert_array_equal(convert_to_curves(table).data_matrix[0, :, 0], [2, np.nan, 8])
    with pytest.raises(InputError, match="Leave gaps='fail' out"):
        convert_to_curves(table, gaps="fail")
    assert_array_equal(convert_to_curves(table, gaps="interpolate").data_matrix[0, :, 0], [2, 4, 8])


def test_interpolation_does_not_extrapolate(long_table):
    with pytest.warns(FdaknnWarning, match="They hold NaN there"):
        actual = convert_to_curves(long_table.drop(0), gaps="interpolate")
    assert_array_equal(actual.data_matrix[0, :, 0], [2, 3, np.nan])


def test_irregular_times_are_preserved_or_interpolated():
    t = np.add.outer([0, 0.1, 0.2], [0, 1, 2, 3]).ravel()
    table = pd.DataFrame({"id": np.repeat([1, 2, 3], 4), "t": t, "v": 2 * t})
    irregular = convert_to_curves(table[::-1])[::-1]
    assert_array_equal(np.column_stack([irregular.points, irregular.values]), table[["t", "v"]])
    with pytest.raises(InputError, match="irregular times, 12 in all"):
        convert_to_curves(table, gaps="fail")
    with pytest.raises(InputError, match="No range of times is covered"):
        convert_to_curves(table.assign(t=range(12)), gaps="interpolate")
    interpolated = convert_to_curves(table, gaps="interpolate")
    assert_allclose(interpolated.grid_points[0], np.linspace(0.2, 3, 4))
    assert_allclose(interpolated.data_matrix[..., 0], [np.linspace(0.4, 6, 4)] * 3)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"t": ["01/02/2024", "02/02/2024", "03/02/2024"] * 2}, "pd.to_datetime"),
        ({"t": ["01.02.2024", "02.02.2024", "03.02.2024"] * 2}, "pd.to_datetime"),
        ({"t": [1, 2, np.inf] * 2}, "finite"),
        ({"id": ["a", None] * 3}, "'id' is missing in rows 1, 3, 5"),
        ({"x": 1}, "name="),
    ],
)
def test_invalid_table_is_rejected(long_table, overrides, message):
    with pytest.raises(InputError, match=message):
        convert_to_curves(long_table.assign(**overrides))


@pytest.mark.parametrize(
    ("levels", "grid"),
    [(["Nov", "Dec", "Jan"], [11, 12, 13]), (["before", "during", "after"], [1, 2, 3])],
)
def test_ordered_factor_times_follow_level_order(levels, grid):
    times = pd.Categorical(levels[::-1], levels, ordered=True)
    curve = convert_to_curves(pd.DataFrame({"id": 1, "t": times, "v": [9, 5, 7]}))
    assert_array_equal(curve.data_matrix[0, :, 0], [7, 5, 9])
    assert_array_equal(curve.grid_points[0], grid)


def test_times_of_day_continue_past_midnight():
    overnight_table = pd.DataFrame(
        {"id": list("aaabbb"), "t": ["23:00", "00:00", "01:30"] * 2, "v": 1}
    )
    assert_array_equal(convert_to_curves(overnight_table).grid_points[0], [23, 24, 25.5])
    with pytest.raises(InputError, match="argvals as numbers"):
        convert_to_curves(overnight_table, argvals=["23:30", "00:30"])
    assert_array_equal(
        convert_to_curves(overnight_table, argvals=[23.5, 24.5]).data_matrix, np.ones((2, 2, 1))
    )
