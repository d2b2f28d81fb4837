"""Spellings of grids, headers and JCAMP-DX records in which a plain reading gives wrong numbers."""

import io
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fdaknn import InputError, read_curves

VALUES = np.random.default_rng(0).normal(size=(8, 16)).cumsum(axis=1).round(3)
GRID = np.arange(1100, 1420, 20)


def format_rows(rows, sep=","):
    return "".join(sep.join(map(str, row)) + "\n" for row in rows)


def read_rows(rows, sep=",", **options):
    return read_curves(io.StringIO(format_rows(rows, sep)), **options)


def read_files(tables, **options):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for index, rows in enumerate(tables):
            archive.writestr(f"{index}.csv", format_rows(rows))
    return read_curves(io.BytesIO(file.getvalue()), **options)


def assert_curves(frame, values, grid):
    assert_allclose(frame.x.array.grid_points[0], grid, atol=1e-9)
    assert_allclose(frame.x.array.data_matrix[..., 0], np.atleast_2d(values))


@pytest.mark.parametrize("in_columns", [False, True])
@pytest.mark.parametrize(
    ("labels", "grid"),
    [
        ([f"{point:,}" for point in GRID], GRID),
        ([f"{point:,}".replace(",", " ") for point in GRID], GRID),
        (
            [f"{i // 4} h" + f" {i % 4 * 15} min" * bool(i % 4) for i in range(16)],
            np.arange(16) / 4,
        ),
        (["0 s", "30 s", "5 min", "1 h", "2 h", "1 d"], [0, 1 / 120, 1 / 12, 1, 2, 24]),
        (["0:00", "20:00", "40:00", "1:00:00", "1:20:00", "1:40:00"], np.arange(6) / 3),
        (["0:00", "5:00", "10:00", "15:00", "20:00", "23:59:24"], [0, 5, 10, 15, 20, 23.99]),
        ([0, 30, 100, 130, 200, 230], [0, 30, 100, 130, 200, 230]),
    ],
)
def test_grid_spellings(labels, grid, in_columns):
    values = VALUES[:, : len(labels)]
    rows = [["time" if in_columns else "id", *labels]]
    rows += [[name, *row] for name, row in zip("abcdefgh", values, strict=True)]
    assert_curves(read_rows(zip(*rows, strict=True) if in_columns else rows, "\t"), values, grid)


def test_two_columns_on_an_uneven_grid_are_one_curve():
    ages, heights = (
        [1, 1.25, 1.5, 2, 4, 8, 8.5, 9],
        [75.2, 79.1, 82.5, 88.3, 103.9, 128.4, 131, 134],
    )
    assert_curves(read_rows(zip(ages, heights, strict=True)), heights, ages)


def test_numeric_preamble_is_not_a_point():
    rows = [[16, 1], *zip(GRID, VALUES[0], strict=True)]
    with pytest.raises(InputError, match=r"Pass skiprows=\[0\] for 1 curve of 16 points"):
        read_rows(rows)
    assert_curves(read_rows(rows, skiprows=[0]), VALUES[0], GRID)


def test_group_names_beside_a_grid_label_are_a_header():
    header = ["Time", "WT", "", "", "", "KO", "", "", ""]
    frame = read_rows([header, *np.column_stack([GRID, VALUES.T])])
    assert_curves(frame, VALUES, GRID)
    assert list(frame.index) == header[1:]


@pytest.mark.parametrize("name", ["knee (°)", "temperate"])
def test_name_that_resembles_a_temperature_is_a_curve(name):
    rows = [["time", name, *"abcdefg"], *np.column_stack([GRID, VALUES.T])]
    assert_curves(read_rows(rows), VALUES, GRID)


def test_note_beside_curves_in_columns_is_refused():
    rows = [[point, *row, "", ""] for point, row in zip(GRID, VALUES.T, strict=True)]
    rows[3][-1] = 0.73
    with pytest.raises(InputError, match=r"skipcols=\[10\] for 8 curves"):
        read_rows([["nm", *"abcdefgh", "", ""], *rows])


def test_stated_grid_from_one_is_interpolated():
    points, argvals = np.arange(1, 17), np.linspace(1, 8.5, 16)
    tables = [[["time", "y"], *zip(points, row, strict=True)] for row in VALUES[:2]]
    expected = [np.interp(argvals, points, row) for row in VALUES[:2]]
    assert_curves(read_files(tables, argvals=argvals), expected, argvals)


def test_files_with_different_grid_units_are_refused():
    tables = [[[f"Time ({unit})", "y"], *zip(GRID, VALUES[0], strict=True)] for unit in ("s", "h")]
    with pytest.raises(InputError, match="The units differ"):
        read_files(tables)


def format_jcamp(table, factor_label="YFACTOR", trailer=""):
    return (
        f"##TITLE=a\n##JCAMP-DX=4.24\n##{factor_label}=0.5\n##FIRSTX=1\n##LASTX=14\n##NPOINTS=14\n"
        f"##XYDATA=(X++(Y..Y))\n{table}\n{trailer}##END=\n"
    )


PLAIN_TABLE = "1 12" + " 14" * 12 + " 11"


@pytest.mark.parametrize(
    "text",
    [
        format_jcamp(PLAIN_TABLE, "Y FACTOR"),
        format_jcamp(PLAIN_TABLE, "y_factor"),
        format_jcamp(PLAIN_TABLE.replace(" ", ", ")),
        format_jcamp("1A2A4S2A1"),
        format_jcamp("1A2K%S1l\n14A1"),
        format_jcamp(PLAIN_TABLE, trailer="##NPOINTS=1\n##PEAK TABLE=(XY..XY)\n2,14\n"),
        format_jcamp(PLAIN_TABLE).replace("\n", "\r") + "\x1a",
        format_jcamp(PLAIN_TABLE) * 3,
    ],
)
def test_jcamp_spellings(text):
    expected = [[6, *[7] * 12, 5.5]] * text.count("##TITLE")
    assert_curves(read_curves(io.BytesIO(text.encode())), expected, np.arange(1, 15))


def test_jcamp_repetition_beyond_the_point_count_is_refused():
    with pytest.raises(InputError, match="more values than ##NPOINTS="):
        read_curves(io.BytesIO(format_jcamp("1A2S99999999999").encode()))
