"""Tables as instruments export them: each is read, or its error's first suggestion reads it."""

import io
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fdaknn import InputError, read_curves

RNG = np.random.default_rng(5)
WELLS = [f"{row}{column}" for row in "ABC" for column in (1, 2, 3)]
STRAINS = ["wild", "lacZ", "recA", "ompF", "tolC", "acrB", "rpoS", "fliC", "gyrA"]
CYCLES = np.arange(1, 21)
SECONDS = 600 * np.arange(20) + RNG.integers(0, 9, 20).cumsum()
CLOCK = [f"{minutes // 60}:{minutes % 60:02d}:00" for minutes in range(0, 200, 10)]
HOURS = np.arange(20) / 6
TEMPERATURES = RNG.normal(37, 0.1, 20).round(1)
DENSITIES = (
    0.05 + RNG.uniform(0.6, 1.2, (9, 1)) / (1 + np.exp((RNG.uniform(5, 15, (9, 1)) - CYCLES) / 2))
    + RNG.normal(0, 0.003, (9, 20))
).round(3)  # fmt: skip
COUNTS = (4000 * DENSITIES[::-1] - 170).round()
WAVELENGTHS = 400 + 0.5 * np.arange(20)
SPECTRA = RNG.uniform(0.1, 0.9, (3, 20)).round(4)
SPECTRUM = SPECTRA[:1]


def stack_columns(*columns):
    return [list(row) for row in zip(*columns, strict=True)]


def label_rows(names, curves):
    return [[name, *curve] for name, curve in zip(names, curves, strict=True)]


def write_text(rows, sep=","):
    return "".join(sep.join(map(str, row)) + "\n" for row in rows).encode()


def write_workbook(rows):
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()
    for row in rows:
        sheet.append([None if cell == "" else cell for cell in row])
    workbook.save(file := io.BytesIO())
    return file.getvalue()


def read_bytes(content, **options):
    return read_curves(io.BytesIO(content), **options)


def list_suggestions(content, **options):
    """Return the arguments of each suggestion in the error, and the shape that it promises."""
    with pytest.raises(InputError) as error:
        read_bytes(content, **options)
    pattern = r"(?:Pass|; or) (\w+=.*?) for (\d+) curves? of (\d+) points"
    return [
        (options | eval(f"dict({arguments})"), (int(curve_count), int(point_count)))
        for arguments, curve_count, point_count in re.findall(pattern, str(error.value))
    ]


def assert_curves_equal(frame, curves, grid):
    assert_array_equal(frame.x.array.data_matrix[..., 0], curves)
    assert_allclose(frame.x.array.grid_points[0], grid)


POINTS = stack_columns(WAVELENGTHS, *SPECTRUM)
SETTINGS = [["Operator", "lab"], ["Time", "12:30"], ["Scans", 16], ["Lamp", "on"], ["Points", 20]]
SPECTRUM_FILES = {
    "markers": [[">>> Begin <<<"], *POINTS, [">>> End <<<"]],
    "settings and a header": [*SETTINGS, ["Energy", "Counts"], *POINTS],
    "settings without a header": [*SETTINGS, *POINTS],
    "settings on both sides": [*SETTINGS, ["XYDATA"], *POINTS, [], ["## More"], *SETTINGS * 6],
    "one value on each line": [["SPECTRUM"], [1], ["#GR"], ["NM"], [400], [20], ["#DATA"], *POINTS],
    "pairs of numbers in the preamble": [["Range"], [400, 410], ["Slit"], [2.5], ["Data"], *POINTS],
    "commented settings": [["#Acq. time=", 5], ["#Range=", "Visible"], ["#Laser=", 532], *POINTS],
    "a commented header": [["#Wave", "", "#Intensity"], *POINTS],
    "a title and an unknown label": [["jar - RawData"], ["2Theta", "I"], *POINTS],
    "a log after the data": [
        ["jar", "", ""],
        ["Wavelength (nm)", "Abs", ""],
        *([*point, ""] for point in POINTS[::-1]),
        [],
        ["jar"],
        ["Collection Time: 3/4/2024 10:15:02"],
        ["Scan rate", 600, "nm/min", "fast"],
    ],
    "dates in a long preamble": [*[["Saved 2024-03-04 10:15:02 by 7 of 12"]] * 15, *POINTS],
    "a header with more cells": [["Wavelength", "(nm)", "Abs"], *POINTS],
}


@pytest.mark.parametrize("name", SPECTRUM_FILES)
def test_spectrum_is_read_without_preamble_and_footer(name):
    rows = SPECTRUM_FILES[name]
    for content in (write_text(rows), write_text(rows, "\t"), write_workbook(rows)):
        frame = read_bytes(content)
        assert_curves_equal(frame, SPECTRUM, WAVELENGTHS)
        assert list(frame) == ["x"]


WELL_ROWS = label_rows(WELLS, DENSITIES)
WELL_COLUMNS = [["Time", *WELLS], *stack_columns(CLOCK, *DENSITIES)]
READABLE_PLATES = {
    "cycles": ([["Cycle", *WELLS], *stack_columns(CYCLES, *DENSITIES)], CYCLES),
    "cycles and times": (
        [["Cycle Nr.", "Time [s]", *WELLS], *stack_columns(CYCLES, SECONDS, *DENSITIES)],
        SECONDS,
    ),
    "an end marker": ([["##BLOCKS= 1"], *WELL_COLUMNS, [], ["~End"], ["Saved today"]], HOURS),
    "results below the readings": (
        [*WELL_COLUMNS, [], ["Results"], ["", 1, 2, 3], ["A", 0.5, 0.6, 0.4], ["B", 0.2, 0.1, 0.7]],
        HOURS,
    ),
    "settings wider than the header": (
        [["Plate:", "one", 1.3, "Kinetic", *range(8), "Raw"], *WELL_COLUMNS],
        HOURS,
    ),
    "an end time": ([["Well", *SECONDS], *WELL_ROWS, [], [], ["End Time:", "noon"]], SECONDS),
}


@pytest.mark.parametrize("write", [write_text, write_workbook])
@pytest.mark.parametrize("name", READABLE_PLATES)
def test_plate_is_read(name, write):
    rows, grid = READABLE_PLATES[name]
    assert_curves_equal(read_bytes(write(rows)), DENSITIES, grid)


def build_kinetic_block(title, curves):
    conditions = [["Cycle Nr.", *CYCLES], ["Time [s]", *SECONDS], ["Temp. [°C]", *TEMPERATURES]]
    return [[title], *conditions, *label_rows(WELLS, curves), []]


def build_column_block(title, curves):
    header = ["Time", f"T° {title}", *WELLS]
    return [[title], [], header, *stack_columns(CLOCK, TEMPERATURES, *curves), []]


REFUSED_TABLES = {
    "a temperature row": ([["s", *SECONDS], ["Temp.", *TEMPERATURES], *WELL_ROWS], SECONDS),
    "a temperature in another language": (
        [["Well", *SECONDS], ["Lämpötila", *TEMPERATURES], *WELL_ROWS],
        SECONDS,
    ),
    "a temperature without names": ([SECONDS, TEMPERATURES, *DENSITIES], SECONDS),
    "times below repeated labels": (
        [["Well", *["OD (600)"] * 20], ["Time", *SECONDS], *WELL_ROWS],
        SECONDS,
    ),
    "a comment after two points": (
        [*POINTS[:2], ["# lamp changed"], *POINTS[2:]],
        WAVELENGTHS,
        SPECTRUM,
    ),
    "a temperature within the curves' range": (
        [["Time", *STRAINS, "Temperature"], *stack_columns(SECONDS, *COUNTS, TEMPERATURES)],
        SECONDS,
        COUNTS,
    ),
    "cycles, times and temperatures in rows": (build_kinetic_block("OD", DENSITIES), SECONDS),
    "a frame counter after the curves": (
        [["Time", *STRAINS, "Bild"], *stack_columns(SECONDS, *COUNTS, CYCLES + 500)],
        SECONDS,
        COUNTS,
    ),
    "a time row after the curves": (
        [["id", *CYCLES], *label_rows(STRAINS, COUNTS), ["Time (s)", *SECONDS]],
        CYCLES,
        COUNTS,
    ),
    "file names": (
        [
            ["Time", *WELLS, "File"],
            *stack_columns(SECONDS, *DENSITIES, [f"{c}.tif" for c in CYCLES]),
        ],
        SECONDS,
    ),
    "two blocks in rows": (
        [*build_kinetic_block("OD", DENSITIES), *build_kinetic_block("GFP", COUNTS)],
        SECONDS,
    ),
    "two blocks in rows without headers": (
        [["Well", *SECONDS], *WELL_ROWS, [], *label_rows(WELLS, COUNTS)],
        SECONDS,
    ),
    "two blocks in columns": (
        [*build_column_block("OD", DENSITIES), *build_column_block("GFP", COUNTS)],
        HOURS,
    ),
    "times that restart": ([*WELL_COLUMNS, *stack_columns(CLOCK, *COUNTS)], HOURS),
    "later times that restart": (
        [
            ["Time", *WELLS],
            *stack_columns(SECONDS, *DENSITIES),
            *stack_columns(SECONDS + 30, *COUNTS),
        ],
        SECONDS,
    ),
    "two blocks side by side": (
        [["Time", *WELLS] * 2, *stack_columns(SECONDS, *DENSITIES, SECONDS + 30, *COUNTS)],
        SECONDS,
    ),
    "two grids in the header": (
        [["Well", *SECONDS, *(SECONDS + 0.1)], *label_rows(WELLS, np.c_[DENSITIES, COUNTS])],
        SECONDS,
    ),
    "an aborted run": ([*WELL_COLUMNS, *[["0:00:00", *[""] * 9]] * 4], HOURS),
    "settings below the curves": (
        [["Well", *SECONDS], *WELL_ROWS, [], ["Gain", 80], ["Flashes", 25]],
        SECONDS,
    ),
    "a second plate": (
        [["Well", *SECONDS], *WELL_ROWS[:6], [], ["Plate two"], ["Well", *SECONDS], *WELL_ROWS[6:]],
        SECONDS,
    ),
    "a repeated page header": ([*WELL_COLUMNS[:9], WELL_COLUMNS[0], *WELL_COLUMNS[9:]], HOURS),
    "numbered columns beside an index": (
        [["", *(f"tube_{n}" for n in range(1, 10))], *stack_columns(CYCLES - 1, *DENSITIES)],
        CYCLES,
    ),
    "a bare matrix in columns": (stack_columns(*DENSITIES), CYCLES),
    "a return sweep": (
        [["nm", "A"], *POINTS, *stack_columns(WAVELENGTHS[::-1] - 0.2, SPECTRA[1])],
        WAVELENGTHS,
        SPECTRUM,
    ),
    "dimensions above a spectrum": ([[2000, 1], *POINTS], WAVELENGTHS, SPECTRUM),
    "peaks below a spectrum": (
        [["nm", "A"], *POINTS, [], ["Peaks"], ["nm", "A"], [402.2, 0.9], [407.7, 0.8]],
        WAVELENGTHS,
        SPECTRUM,
    ),
    "pixels and wavelengths without a header": (
        stack_columns(CYCLES, WAVELENGTHS, *SPECTRUM),
        WAVELENGTHS,
        SPECTRUM,
    ),
}


# A workbook differs from text in its short and blank rows.
@pytest.mark.parametrize(
    ("name", "write"),
    [(name, write_text) for name in REFUSED_TABLES]
    + [
        (name, write_workbook) for name, (rows, *_) in REFUSED_TABLES.items() if 0 in map(len, rows)
    ],
)
def test_first_suggestion_gives_the_right_curves(name, write):
    rows, grid, curves = (*REFUSED_TABLES[name], DENSITIES)[:3]
    suggestions = list_suggestions(content := write(rows))
    frames = [read_bytes(content, **options) for options, _ in suggestions]
    assert_curves_equal(frames[0], curves, grid)
    for frame, (_, shape) in zip(frames, suggestions, strict=True):
        assert frame.x.array.data_matrix.shape[:2] == shape


def test_sorted_rows_of_smooth_curves_are_suggested_as_rows():
    rows = [["dose", *(f"V{n}" for n in CYCLES)], *label_rows(np.arange(9) ** 2 / 2, DENSITIES)]
    assert list_suggestions(write_text(rows))[0] == ({"curves_in": "rows"}, (9, 20))


def test_overflow_marker_is_suggested_as_missing_value():
    rows = [row.copy() for row in WELL_COLUMNS]
    rows[-2][2], rows[-1][1:] = "OVRFLW", ["OVRFLW"] * 9
    assert list_suggestions(write_text(rows)) == [({"na_values": ["OVRFLW"]}, (9, 20))]


@pytest.mark.parametrize(
    "rows",
    [
        [["id", *CYCLES], *(row[: 8 + index] for index, row in enumerate(WELL_ROWS))],
        [["Time", *WELLS], *stack_columns(np.repeat(SECONDS[:10], 2), *DENSITIES)],
        [["Time", *"123"]]
        + [[CLOCK[i // 3] if i % 3 == 0 else "", *DENSITIES[:3, i]] for i in range(18)],
        [["id", "X5", "X1e.05", "X7"], *label_rows("abc", SPECTRA[:, :3])],
    ],
    ids=["curves of varying length", "duplicate times", "a plate for each time", "unknown sign"],
)
def test_nothing_is_suggested_if_no_argument_reads_the_table(rows):
    assert list_suggestions(write_text(rows)) == []


@pytest.mark.parametrize("last_row", [["C4", 0.5], ["C4", *["n.d."] * 20]])
def test_damaged_last_curve_is_not_dropped_as_footer(last_row):
    with pytest.raises(InputError, match="Row 12"):
        read_bytes(write_text([["Well", *SECONDS], *WELL_ROWS, [], last_row]))


@pytest.mark.parametrize(
    "rows",
    [
        [["Well", "Dye", "Step", "Cycle", "Signal"]]
        + [[well, "FAM", 2, cycle, cycle % 7 / 8] for well in "AB" for cycle in range(230)],
        [["Time", "Probe", "Value"]]
        + [[3 * index, 1 + index % 3, index % 7 / 8] for index in range(30)],
        [[x, y, *point] for x in (0, 5) for y in (0, 5) for point in POINTS],
    ],
    ids=["curves longer than the sample", "interleaved sensors", "a map"],
)
def test_long_table_refers_to_from_long(rows):
    with pytest.raises(InputError, match="row for each measurement.*from_long") as error:
        read_bytes(write_text(rows))
    assert "skip" not in str(error.value)


@pytest.mark.parametrize("names", [WELLS, STRAINS])
def test_curve_near_the_mean_is_not_a_summary(names):
    plateaus = np.array([0.3, 0.9, 0.5, 1.1, 0.4, 0.8, 1.0, 0.6, 0.7])  # The last is the mean.
    curves = (plateaus[:, None] * (1 - np.exp(-np.linspace(0.6, 1, 9)[:, None] * CYCLES))).round(3)
    frame = read_bytes(write_text([["id", *SECONDS], *label_rows(names, curves)]))
    assert_curves_equal(frame, curves, SECONDS)


@pytest.mark.parametrize("name", ["Blank", "25 °C", "Template", "t"])
def test_flat_control_is_a_curve(name):
    curves = np.r_[DENSITIES, RNG.normal(0.04, 0.002, (1, 20)).round(3)]
    frame = read_bytes(write_text([["Time", *WELLS, name], *stack_columns(SECONDS, *curves)]))
    assert_curves_equal(frame, curves, SECONDS)


def test_groups_that_a_covariate_distinguishes_are_one_table():
    groups = [[[name, group, *curve] for name, *curve in WELL_ROWS] for group in ("low", "high")]
    assert len(read_bytes(write_text([["id", "dose", *SECONDS], *groups[0], [], *groups[1]]))) == 18


@pytest.mark.parametrize("write", [write_text, write_workbook])
def test_names_above_repeated_labels_name_the_curves(write):
    columns = [column for spectrum in SPECTRA for column in (WAVELENGTHS, spectrum)]
    rows = [["oak", "", "elm", "", "ash", ""], ["nm", "Abs"] * 3, *stack_columns(*columns)]
    frame = read_bytes(write(rows))
    assert_curves_equal(frame, SPECTRA, WAVELENGTHS)
    assert (list(frame.index), list(frame)) == (["oak", "elm", "ash"], ["x"])
    rows = [["", "wild", "", "", "lacZ", "", ""], ["Time", *"abcabc"]]
    frame = read_bytes(write(rows + stack_columns(SECONDS, *DENSITIES[:6])))
    assert list(frame.index[2:4]) == ["wild c", "lacZ a"]


def test_covariates_get_unique_names():
    rows = [["nm", *"abc"], ["", 10, 10, 20], ["", 70, 50, 60], ["lot", *"pqr"], ["lot", *"stu"]]
    frame = read_bytes(write_text(rows + stack_columns(WAVELENGTHS, *SPECTRA)))
    assert list(frame) == ["V1", "V2", "lot", "lot.1", "x"]


def test_word_in_first_point_is_not_a_header():
    content = write_text([[WAVELENGTHS[0], "OVER"], *POINTS[1:]])
    assert list_suggestions(content) == [({"na_values": ["OVER"]}, (1, 20))]


def test_empty_point_far_from_the_grid_is_rejected():
    assert list_suggestions(write_workbook([[20], *POINTS])) == [({"skiprows": [0]}, (1, 20))]


def test_suggested_columns_keep_the_inferred_orientation():
    rows = [["nm", "A"], ["", SPECTRUM.min()], *stack_columns(WAVELENGTHS, np.sort(SPECTRUM[0]))]
    assert [shape for _, shape in list_suggestions(write_text(rows))] == [(1, 21), (1, 20)]


def test_names_that_start_with_a_hash_are_not_a_footer():
    rows = [["id", 850, 852, 854], ["a", 1, 3, 2], ["b", 2, 1, 3], ["#3", 4, "", 5]]
    assert len(read_bytes(write_text(rows))) == 3


def test_nul_padding_is_ignored():
    content = write_text([["Serial 12\0\0\0\0"], *POINTS], ";")
    assert_curves_equal(read_bytes(content), SPECTRUM, WAVELENGTHS)
    with pytest.raises(InputError):
        read_bytes(write_text(POINTS).decode().encode("utf-16-le"))


@pytest.mark.parametrize(
    ("labels", "grid"),
    [
        ("0000 0030 0100 0130 0200", [0, 0.5, 1, 1.5, 2]),
        ("0 130 300 430 600 730 900 1030 1200", np.arange(9) * 1.5),
        ("X22.30 X23.00 X23.30 X00.00 X00.30", [22.5, 23, 23.5, 24, 24.5]),
        ("2000 2100 2200 2300 0000", [20, 21, 22, 23, 24]),
        ("0400 0500 0600 0700 0800", [400, 500, 600, 700, 800]),
        ("0 15 30 45 100 200", [0, 15, 30, 45, 100, 200]),
        ("20240130 20240131 20240201", [0, 1, 2]),
        ("X50000 X1e.05 X150000 X2e.05", [5e4, 1e5, 1.5e5, 2e5]),
        ("X1e.04 X1 X1e.05", [1e-4, 1, 1e5]),
        ("X1e.05 X1e.06 X1e.07", [1e5, 1e6, 1e7]),
        ("X1.5e.05 X2.5e.05 X0.001", [1.5e-5, 2.5e-5, 1e-3]),
    ],
)
def test_labels_with_two_readings_keep_their_order(labels, grid):
    curves = SPECTRA[:, : len(grid)]
    frame = read_bytes(write_text([["id", *labels.split()], *label_rows("abc", curves)]))
    assert_curves_equal(frame, curves, grid)


def test_numbered_columns_of_smooth_rows_are_points():
    table = pd.DataFrame(np.tile(DENSITIES[:, 5:13], (4, 1))).add_prefix("load_")
    assert len(read_bytes(table.to_csv().encode())) == 36
