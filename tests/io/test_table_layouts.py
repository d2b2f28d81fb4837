"""Table layouts of instruments and programs: each is parsed, or rejected with a suggested fix."""

import io
import re
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
from numpy.testing import assert_allclose, assert_array_equal

from fdaknn import InputError, read_curves

GRID = 400 + 2.5 * np.arange(24)
POINT_NUMBERS = np.arange(1, 25)
CURVES = np.random.default_rng(1).uniform(1, 3, (7, 24)).round(4)
GROWTH_CURVES = (70 + 3 * CURVES.cumsum(axis=1)).round(1)
AGES = (1 + np.linspace(0, 4, 24) ** 2).round(2)
OVERLAPPING_GRID = np.r_[GRID[:12], GRID[12:] - 4]
SAMPLE_NAMES = [f"jar {letter}" for letter in "abcdefg"]
NUMBERED_NAMES = [f"jar_{number}" for number in range(101, 108)]
DAYS = pd.date_range("2024-03-01", periods=24)
MINUTES = pd.date_range("2024-03-01 08:00", periods=24, freq="min")


def format_rows(*rows, sep=","):
    return "".join(sep.join(map(str, row)) + "\n" for row in rows)


def read_text(contents, **options):
    return read_curves(io.StringIO(contents), **options)


def prepend_columns(*columns, curves=CURVES):
    """Return one row per curve: its cells from `columns`, then its values."""
    return [[*cells, *curve] for *cells, curve in zip(*columns, curves, strict=True)]


def transpose_columns(*columns):
    return list(zip(*columns, strict=True))


def assert_curves_equal(frame, curves=CURVES, grid=GRID):
    """Assert that `frame.x` holds `curves`, with the points sorted by `grid`."""
    order = np.argsort(grid)
    assert_array_equal(frame.x.array.data_matrix[..., 0], curves[:, order])
    assert_allclose(frame.x.array.grid_points[0], grid[order])


LABELED_ROWS = [["id", *GRID], *prepend_columns(SAMPLE_NAMES)]
GRID_VALUE_COLUMNS = [column for curve in CURVES for column in (GRID, curve)]
UNAMBIGUOUS_LAYOUTS = {
    "a map with unlabeled positions": (
        format_rows(
            ["", "", *GRID],
            *prepend_columns([0.5] * 4 + [1.5] * 3, [1, 2, 3, 4, 1, 2, 3]),
            sep="\t",
        ),
    ),
    "a descending grid below settings": (
        "Instrument: FT-2\nScans:\t16\nResolution:\t4\n\n"
        + format_rows(["cm-1", *SAMPLE_NAMES], *transpose_columns(GRID[::-1], *CURVES), sep="\t"),
        CURVES,
        GRID[::-1],
    ),
    "one spectrum below metadata": (
        "TITLE,jar\nNPOINTS,24\nXYDATA\n" + format_rows(*transpose_columns(GRID, CURVES[0])),
        CURVES[:1],
    ),
    "a grid for each curve": (
        format_rows(
            [cell for name in SAMPLE_NAMES for cell in (name, "")], ["Wavelength (nm)", "Abs"] * 7
        )
        + format_rows(*transpose_columns(*GRID_VALUE_COLUMNS)),
    ),
    "unlabeled pairs": (format_rows(*transpose_columns(*GRID_VALUE_COLUMNS), sep=" "),),
    "pixels before the grid": (
        format_rows(
            ["Pixel", "Wavelength", *SAMPLE_NAMES], *transpose_columns(POINT_NUMBERS, GRID, *CURVES)
        ),
    ),
    "overlapping detector ranges in a column": (
        format_rows(["nm", *SAMPLE_NAMES], *transpose_columns(OVERLAPPING_GRID, *CURVES)),
        CURVES,
        OVERLAPPING_GRID,
    ),
    "overlapping detector ranges in a header": (
        format_rows(["id", *OVERLAPPING_GRID], *prepend_columns(SAMPLE_NAMES)),
        CURVES,
        OVERLAPPING_GRID,
    ),
    "sensor times that cross midnight": (
        format_rows(["Time", *(f"Sensor {number}" for number in range(7))])
        + format_rows(
            *transpose_columns([f"{(hour + 12) % 24}:00" for hour in range(24)], *CURVES)
        ),
        CURVES,
        POINT_NUMBERS + 11,
    ),
    "a day in each row": (
        format_rows(
            ["date", *(f"h{number}" for number in POINT_NUMBERS)],
            *prepend_columns([f"2024-01-0{d}" for d in POINT_NUMBERS[:7]]),
        ),
        CURVES,
        POINT_NUMBERS,
    ),
    "growth at uneven ages": (
        format_rows(["id", *AGES], *prepend_columns(SAMPLE_NAMES, curves=GROWTH_CURVES)),
        GROWTH_CURVES,
        AGES,
    ),
    "units below the names": (
        format_rows(
            ["Wavelength", *SAMPLE_NAMES],
            ["nm", *["AU"] * 7],
            *transpose_columns(GRID, *CURVES),
            sep=";",
        ),
    ),
    "a calibration series": (format_rows(["conc", *GRID], *prepend_columns(range(0, 70, 10))),),
    "the grid last": (
        format_rows([*SAMPLE_NAMES, "wavelength"], *transpose_columns(*CURVES, GRID)),
    ),
    "a setting right above the header": (format_rows(["Gain", 3, *[""] * 23], *LABELED_ROWS),),
    "numbered samples in rows": (
        format_rows(["Sample", *GRID], *prepend_columns(range(101, 108))),
    ),
}


@pytest.mark.parametrize("layout", UNAMBIGUOUS_LAYOUTS)
def test_unambiguous_layout_is_parsed(layout):
    contents, *expected = UNAMBIGUOUS_LAYOUTS[layout]
    assert_curves_equal(read_text(contents), *expected)


AMBIGUOUS_LAYOUTS = {
    "two headers": (
        format_rows(["nm", *GRID], ["1/cm", *(1e7 / GRID).round(1)], *LABELED_ROWS[1:]),
    ),
    "channels above wavelengths": (
        format_rows(["", *(f"c{number}" for number in POINT_NUMBERS)], *LABELED_ROWS),
        CURVES,
        POINT_NUMBERS,
    ),
    "numbered samples in columns": (
        format_rows(["Raman shift", *range(11, 18)], *transpose_columns(GRID, *CURVES)),
    ),
    "doses in columns": (
        format_rows(["Länge", *range(0, 70, 10)], *transpose_columns(GRID, *CURVES)),
    ),
    "a corner that names the header": (
        format_rows(["Sample", *range(1, 8)], *transpose_columns(GRID, *CURVES)),
    ),
    "default labels in columns": (
        format_rows([f"V{number}" for number in range(1, 9)], *transpose_columns(GRID, *CURVES)),
    ),
    "times in columns": (
        format_rows(
            ["Energy", *(f"{10 * number} min" for number in range(7))],
            *transpose_columns(GRID, *CURVES),
        ),
    ),
    "years in columns": (
        format_rows(["day", *range(2001, 2008)], *transpose_columns(POINT_NUMBERS, *CURVES)),
        CURVES,
        POINT_NUMBERS,
    ),
    "mean and SD rows": (
        format_rows(*LABELED_ROWS, ["Mean", *CURVES.mean(0)], ["SD", *CURVES.std(0)]),
    ),
    "sorted ages": (
        format_rows(
            ["age", *(f"V{number}" for number in POINT_NUMBERS)],
            *prepend_columns([20, 25, 31, 40, 47, 50, 58]),
        ),
        CURVES,
        POINT_NUMBERS,
    ),
    "concatenated files": (format_rows(*LABELED_ROWS[:4], LABELED_ROWS[0], *LABELED_ROWS[4:]),),
    "concatenated files of numbers": (format_rows(GRID, *CURVES[:5], GRID, *CURVES[5:]),),
    "concatenated files under a title": (
        "Run 1\n" + format_rows(*LABELED_ROWS[:4], LABELED_ROWS[0], *LABELED_ROWS[4:]),
    ),
    "a total": (format_rows(*LABELED_ROWS, ["Total", *CURVES.sum(axis=0)]),),
    "a footer": (format_rows(*LABELED_ROWS, [], ["Scans", 16], ["End of file"]),),
    "a class before the numbers": (
        format_rows(*prepend_columns([1, 2, 1, 1, 2, 2, 1]), sep="\t"),
        CURVES,
        POINT_NUMBERS,
    ),
    "a zero in the corner": (
        format_rows([0, *GRID], *prepend_columns([30, 10, 20, 80, 70, 60, 90])),
    ),
    "growth without names": (format_rows(AGES, *GROWTH_CURVES), GROWTH_CURVES, AGES),
    "dates in the first column": (
        format_rows(*transpose_columns(DAYS.date, *CURVES)),
        CURVES,
        POINT_NUMBERS - 1,
    ),
    "a logger's times": (
        format_rows(*transpose_columns(MINUTES.strftime("%d.%m.%y %H:%M"), *CURVES), sep=";"),
        CURVES,
        POINT_NUMBERS - 1,
    ),
    "a logger's records": (
        format_rows(["timestamp", "Record", *(f"ch{number}" for number in range(7))])
        + format_rows(*transpose_columns(DAYS, POINT_NUMBERS + 500, *CURVES)),
        CURVES,
        POINT_NUMBERS - 1,
    ),
    "a logger's numbered times": (
        format_rows(["No.", "Zeit", *(f"T{number}" for number in range(7))])
        + format_rows(*transpose_columns(POINT_NUMBERS, MINUTES.time, *CURVES)),
        CURVES,
        8 + (POINT_NUMBERS - 1) / 60,
    ),
    "numbered sample names with an uneven grid": (
        format_rows(["Energie", *NUMBERED_NAMES], *transpose_columns(AGES, *CURVES)),
        CURVES,
        AGES,
    ),
    "regions frame by frame": (
        format_rows(
            ["Frame", *(f"ROI{number}" for number in range(7))],
            *transpose_columns(POINT_NUMBERS, *CURVES),
        ),
        CURVES,
        POINT_NUMBERS,
    ),
    "a mean among columns": (
        format_rows(
            ["nm", "Mean", *SAMPLE_NAMES], *transpose_columns(GRID, CURVES.mean(0), *CURVES)
        ),
    ),
    "a mean in another language": (
        format_rows(
            ["nm", *SAMPLE_NAMES, "Moyenne"],
            *transpose_columns(GRID, *CURVES, CURVES.mean(0).round(3)),
        ),
    ),
    "a total with no name": (format_rows(*LABELED_ROWS, ["", *CURVES.sum(axis=0)]),),
    "the grid in two units": (
        format_rows(["nm", "eV", *SAMPLE_NAMES], *transpose_columns(GRID, 1239.8 / GRID, *CURVES)),
    ),
    "periods as thousands separators": (
        format_rows(["id", *GRID.astype(int)], sep=";")
        + format_rows(*prepend_columns(SAMPLE_NAMES, curves=np.char.mod("%.3f", CURVES)), sep=";"),
        np.char.replace(np.char.mod("%.3f", CURVES), ".", "").astype(float),
        GRID.astype(int),
    ),
    "a short first curve": (
        format_rows(["a", 1.5, *[""] * 23], *LABELED_ROWS[1:]),
        np.r_[[[1.5, *[np.nan] * 23]], CURVES],
        POINT_NUMBERS,
    ),
}
SUGGESTION_PATTERN = re.compile(r"\b(\w+)=(\[.*?\](?=[,. ])|slice\(.*?\)|'[\w.,]+'|True|False|\d+)")


def read_with_suggestions(contents, options):
    """Yield the frames obtained by recursively applying each option that an error suggests."""
    try:
        yield read_text(contents, **options)
    except InputError as error:
        for argument, value in SUGGESTION_PATTERN.findall(str(error)):
            if argument not in options:
                yield from read_with_suggestions(contents, options | {argument: eval(value)})


@pytest.mark.parametrize("layout", AMBIGUOUS_LAYOUTS)
def test_ambiguous_layout_is_rejected_with_working_suggestion(layout):
    contents, curves, grid = (*AMBIGUOUS_LAYOUTS[layout], CURVES, GRID)[:3]
    with pytest.raises(InputError):
        read_text(contents)
    results = [frame.x.array for frame in read_with_suggestions(contents, {})]
    assert any(
        np.array_equal(result.data_matrix[..., 0], curves, equal_nan=True)
        and np.allclose(result.grid_points[0], grid)
        for result in results
    )


@pytest.mark.parametrize("header", ["", "V1,V2,V3\n"])
@pytest.mark.parametrize("by_time", [False, True])
@pytest.mark.parametrize("names", [SAMPLE_NAMES, range(7)])
def test_long_format_table_is_not_read_as_short_curves(header, by_time, names):
    rows = [
        (name, *point)
        for name, y in zip(names, CURVES, strict=True)
        for point in transpose_columns(AGES, y)
    ]
    with pytest.raises(InputError, match="from_long"):
        read_text(
            header + format_rows(*(sorted(rows, key=lambda row: row[1]) if by_time else rows))
        )


def test_skiprows_suggestion_includes_already_skipped_rows():
    contents = "Run 1\n" + format_rows(*LABELED_ROWS, ["Total", *CURVES.sum(axis=0)])
    with pytest.raises(InputError, match=r"skiprows=\[0, 9\]"):
        read_text(contents, skiprows=1)


@pytest.mark.parametrize(
    "labels",
    [
        ["Oct", "Nov", "Dec", "Jan", "Feb"],
        ["22:00", "23:00", "00:00", "01:00"],
        ["t-4", "t-3", "t-2", "t-1"],
        ["lag3", "lag2", "lag1"],
        ["wk51", "wk52", "wk1", "wk2"],
        ["jan30", "jan31", "feb01", "feb02", "feb03", "feb04"],
        ["Nov-23", "Dec-23", "Jan-24"],
        ["2023Q3", "2023Q4", "2024Q1"],
        ["X.30", "X.20", "X.10"],
    ],
)
def test_column_order_is_preserved(labels):
    curves = CURVES[:, : len(labels)]
    frame = read_text(format_rows(["id", *labels], *prepend_columns(SAMPLE_NAMES, curves=curves)))
    assert_array_equal(frame.x.array.data_matrix[..., 0], curves)


def test_mismatched_grids_are_rejected():
    with pytest.raises(InputError, match="from_long"):
        read_text(
            format_rows(
                ["nm", "a", "nm", "b"], *transpose_columns(GRID, CURVES[0], GRID + 1, CURVES[1])
            )
        )


def test_class_suffix_on_last_value_is_rejected():
    with pytest.raises(InputError, match="not a number"):
        read_text(format_rows(*([*curve[:-1], f"{curve[-1]}:1"] for curve in CURVES)))


def test_na_values_match_in_file_number_format():
    frame = read_text("id;1;2;3\na;-999,0;2,5;3\nb;1.234,5;2;4\n", header=True, na_values=-999)
    assert_array_equal(frame.x.array.data_matrix[..., 0], [[np.nan, 2.5, 3], [1234.5, 2, 4]])


def test_full_precision_decimals_are_parsed_exactly():
    curves = np.random.default_rng(0).normal(size=(7, 24))
    assert_curves_equal(
        read_text(format_rows(LABELED_ROWS[0], *prepend_columns(SAMPLE_NAMES, curves=curves))),
        curves,
    )


@pytest.mark.parametrize("word", ["\N{MINUS SIGN}", "€", "δ13C", "Å"])
def test_sparse_utf8_is_not_detected_as_code_page(word):
    assert read_text(f"id,850,852\n{word},1,2\nb,4,3\n")["id"][0] == word


@pytest.mark.parametrize(
    ("save", "name"),
    [
        (lambda file: scipy.io.savemat(file, {"x": CURVES}), "MATLAB"),
        (lambda file: np.save(file, CURVES), "NumPy"),
        (lambda file: np.savez(file, x=CURVES), "NumPy"),
        (lambda file: file.write(b"% Jars\n@RELATION jars\n@data\n1,2,3\n"), "ARFF"),
        (lambda file: file.write(b"# Jars\n@problemName jars\n@data\n1,2,3:a\n"), r"\.ts"),
        (lambda file: file.write(b"##TITLE=jar\n##JCAMP-DX=4.24\n400 1 2\n403 4 2\n"), "JCAMP"),
        (lambda file: pd.DataFrame(CURVES).to_json(file), "JSON"),
    ],
)
def test_unsupported_format_error_names_format(save, name):
    save(file := io.BytesIO())
    with pytest.raises(InputError, match=name):
        read_curves(io.BytesIO(file.getvalue()))


def test_uncalculated_excel_formula_is_rejected():
    book = openpyxl.Workbook()
    for row in [["y", *GRID], *prepend_columns([1, 5, "=B4*2", 3, 2, 8, 1])]:
        book.active.append(row)
    book.create_sheet("notes")["A2"] = "=1+1"
    book.save(file := io.BytesIO())
    with pytest.raises(InputError, match="A4 was never calculated"):
        read_curves(io.BytesIO(file.getvalue()))


def test_concurrent_reads_preserve_warning_filters():
    initial_filters = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        observed_filters = pool.map(
            lambda _: (read_text(format_rows(*LABELED_ROWS)), list(warnings.filters))[1], range(16)
        )
        assert all(filters == initial_filters for filters in observed_filters)
