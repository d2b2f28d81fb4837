"""`read_curves` on .xlsx, .xls and .ods workbooks: times, formulas, merged and distant cells."""

import datetime
import io
import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlwt
from numpy.testing import assert_allclose, assert_array_equal
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from fdaknn import InputError, fdata, read_curves, to_wide

VALUES = np.random.default_rng(0).normal(size=(4, 7)).round(3)
HOURS = [0.25, 1, 6, 23.5, 24, 49.5, 1500]
ROWS = [
    ["id", *range(500, 570, 10)],
    *([name, *row] for name, row in zip("pqrs", VALUES.tolist(), strict=True)),
]


def build_workbook(rows=ROWS):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    return workbook


def save_workbook(workbook):
    workbook.save(file := io.BytesIO())
    return io.BytesIO(file.getvalue())


def replace_xml(file, pattern, replacement, member="sheet1.xml"):
    """Return the ZIP `file` with `pattern` replaced in the member whose name ends with `member`."""
    source = zipfile.ZipFile(file)
    with zipfile.ZipFile(result := io.BytesIO(), "w") as archive:
        for name in source.namelist():
            text = source.read(name).decode()
            archive.writestr(
                name, re.sub(pattern, replacement, text) if name.endswith(member) else text
            )
    return io.BytesIO(result.getvalue())


def build_ods(rows, trailing_xml=""):
    """Return an .ods file. A cell that starts with "<" is XML."""

    def format_cell(cell):
        if not isinstance(cell, str):
            return f'<table:table-cell office:value-type="float" office:value="{cell}"/>'
        text = f'<table:table-cell office:value-type="string" office:string-value="{cell}"/>'
        return cell if cell.startswith("<") else text

    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table")
    )
    body = "".join(
        f"<table:table-row>{''.join(map(format_cell, row))}</table:table-row>" for row in rows
    )
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="data">{body}{trailing_xml}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return io.BytesIO(file.getvalue())


def get_values(frame):
    return frame["x"].array.data_matrix[..., 0]


def test_xls_is_read_with_merged_cells():
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("data", cell_overwrite_ok=True)
    for row_index, row in enumerate(ROWS):
        for column_index, cell in enumerate(row):
            sheet.write(row_index + 2, column_index + 1, cell)
    sheet.write_merge(3, 4, 1, 1, "p")
    frame = read_curves(save_workbook(workbook))
    assert frame["id"].tolist() == list("pprs")
    assert_array_equal(get_values(frame), VALUES)


def test_ods_is_read_with_durations_merged_cells_and_repeated_empty_rows():
    time_cell = (
        '<table:table-cell office:value-type="time" office:time-value="PT{:02d}H{:02d}M00S"/>'
    )
    rows = [["id", *(time_cell.format(*divmod(int(60 * hour), 60)) for hour in HOURS)], *ROWS[1:]]
    rows[2] = ["<table:covered-table-cell/>", *rows[2][1:]]
    empty_rows = (
        '<table:table-row table:number-rows-repeated="1048000">'
        '<table:table-cell table:number-columns-repeated="1024"/></table:table-row>'
    )
    file = replace_xml(
        build_ods(rows, empty_rows), '"p"', '"p" table:number-rows-spanned="2"', "content.xml"
    )
    frame = read_curves(file)
    assert frame["id"].tolist() == list("pprs")
    assert_array_equal(frame.x.array.grid_points[0], HOURS)
    assert_array_equal(get_values(frame), VALUES)


@pytest.mark.parametrize("curves_in", ["rows", "columns"])
@pytest.mark.parametrize("number_format", ["h:mm", "[h]:mm", "hh:mm:ss"])
def test_times_beyond_one_day_are_hours(number_format, curves_in):
    rows = [["time", *(hour / 24 for hour in HOURS)], *ROWS[1:]]
    workbook = build_workbook(rows if curves_in == "rows" else zip(*rows, strict=True))
    if number_format == "hh:mm:ss":
        workbook.epoch = CALENDAR_MAC_1904
    for cell in workbook.active[1 if curves_in == "rows" else "A"][1:]:
        cell.number_format = number_format
    frame = read_curves(save_workbook(workbook), curves_in=curves_in)
    assert_allclose(frame.x.array.grid_points[0], HOURS)
    assert_array_equal(get_values(frame), VALUES)


def test_dates_of_1900_remain_dates():
    dates = [datetime.datetime(1900, 1, day) for day in (9, 2, 30, 4)]
    rows = [[cell, *row] for cell, row in zip(["start", *dates], ROWS, strict=True)]
    assert read_curves(save_workbook(build_workbook(rows)))["start"].tolist() == dates


def test_multiindex_round_trip_fills_merged_cells():
    index = pd.MultiIndex.from_product([["oak", "elm"], ["u", "v"]], names=["tree", "leaf"])
    frame = pd.DataFrame(index=index)
    frame["x"] = fdata(VALUES, ROWS[0][1:])
    to_wide(frame).to_excel(file := io.BytesIO())
    result = read_curves(io.BytesIO(file.getvalue()))
    assert result["tree"].tolist() == ["oak", "oak", "elm", "elm"]


def test_merged_titles_are_skipped_and_merged_label_is_kept():
    workbook = build_workbook([["Leaves"], ["id", "Wavelength"], [None, *ROWS[0][1:]], *ROWS[1:]])
    for cell_range in ("A1:H1", "B2:H2", "A2:A3"):
        workbook.active.merge_cells(cell_range)
    frame = read_curves(save_workbook(workbook))
    assert list(frame) == ["id", "x"]
    assert_array_equal(get_values(frame), VALUES)


def replace_cell(xml, workbook=None):
    return replace_xml(save_workbook(workbook or build_workbook()), '<c r="C3".*?</c>', xml)


@pytest.mark.parametrize(
    "xml",
    [
        '<c r="C3"><f>B3</f></c>',
        '<c t="str" r="C3"><f>B3</f></c>',
        '<c><f t="shared" si="0"/><v/></c>',
        '<c r="C3"><f>B3</f><v>0</v></c>',
    ],
)
def test_formula_without_result_is_rejected_unless_skipped(xml):
    with pytest.raises(InputError, match="C3 was never calculated"):
        read_curves(replace_cell(xml))
    assert_array_equal(get_values(read_curves(replace_cell(xml), skiprows=[2])), VALUES[[0, 2, 3]])


def test_ods_formula_without_result_is_rejected():
    rows = [*ROWS[:-1], [*ROWS[-1][:-1], '<table:table-cell table:formula="of:=1"/>']]
    with pytest.raises(InputError, match="H5 was never calculated"):
        read_curves(build_ods(rows))


@pytest.mark.parametrize(
    ("xml", "expected"),
    [('<c r="C3"><f>B3</f><v>2.5</v></c>', 2.5), ('<c r="C3" t="str"><f>""</f><v/></c>', np.nan)],
)
def test_calculated_formula_is_read_despite_another_sheet(xml, expected):
    workbook = build_workbook()
    workbook.create_sheet("notes")["C3"] = "=1+1"
    assert_array_equal(get_values(read_curves(replace_cell(xml, workbook)))[1, 1], expected)


def test_error_value_is_not_a_missing_value():
    with pytest.raises(InputError, match="#DIV/0!"):
        read_curves(replace_cell('<c r="C3" t="e"><v>#DIV/0!</v></c>'))


def test_distant_formatted_cell_is_ignored_and_distant_value_is_rejected():
    workbook = build_workbook()
    workbook.active["XFD1048576"].number_format = "0.0"
    assert_array_equal(get_values(read_curves(save_workbook(workbook))), VALUES)
    workbook.active["CA1000000"] = 1
    with pytest.raises(InputError, match="extends to CA1000000, with values in only 41 of"):
        read_curves(save_workbook(workbook))
    workbook.create_sheet("clean").append(ROWS[1])
    assert len(read_curves(save_workbook(workbook), sheet="clean", header=False)) == 1


def test_ods_with_oversized_repeats_is_rejected():
    repeated_rows = (
        '<table:table-row table:number-rows-repeated="1000000"><table:table-cell '
        'table:number-columns-repeated="90" office:value-type="float" office:value="1"/>'
        "</table:table-row>"
    )
    with pytest.raises(InputError, match="extends to CL1000005"):
        read_curves(build_ods(ROWS, repeated_rows))
