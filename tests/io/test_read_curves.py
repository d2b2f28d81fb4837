"""`read_curves` on delimited text and Excel workbooks: dialects, encodings and options."""

import gzip
import io
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fdaknn import FdaknnWarning, InputError, read_curves
from fdaknn.datasets import load_tecator

WAVES_PATH = Path(__file__).parent / "data" / "waves.csv"
STANDARD_CSV = (
    "id,fat,850,852,854\nBjörk,22.5,2.61,2.75,2.5\nElm,8.25,2.83,-2.9,3\nOak,5,2.4,2.6,2.1\n"
)
VALUES = [[2.61, 2.75, 2.5], [2.83, -2.9, 3], [2.4, 2.6, 2.1]]
EUROPEAN_CSV = STANDARD_CSV.replace(",", ";").replace(".", ",")
HEADER, BODY = STANDARD_CSV.split("\n", 1)


def read_contents(contents, **options):
    """Call `read_curves` on an in-memory file of `contents`, a string or bytes."""
    data = contents.encode() if isinstance(contents, str) else contents
    return read_curves(io.BytesIO(data), **options)


def get_values(frame, name="x"):
    return frame[name].array.data_matrix[:, :, 0]


def get_grid(frame, name="x"):
    return frame[name].array.grid_points[0]


def make_workbook(**sheets):
    """Return the bytes of an .xlsx file with one sheet of rows per keyword argument."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


ROWS = [["id", "fat", 850, 852, 854], *pd.read_csv(io.StringIO(STANDARD_CSV)).to_numpy().tolist()]
FILE_VARIANTS = {
    "clean": STANDARD_CSV,
    "semicolons": EUROPEAN_CSV,
    "tabs": STANDARD_CSV.replace(",", "\t"),
    "tabs and decimal commas": EUROPEAN_CSV.replace(";", "\t"),
    "spaces and decimal commas": EUROPEAN_CSV.replace(";", " "),
    "aligned": "  " + STANDARD_CSV.replace(",", "   ").replace("\n", " \n "),
    "padded": STANDARD_CSV.replace(",", " , "),
    "quoted decimal commas": "\n".join(f'"{r}"' for r in EUROPEAN_CSV.replace(";", '","').split()),
    "byte-order mark": STANDARD_CSV.encode("utf-8-sig"),
    "utf-16": STANDARD_CSV.encode("utf-16"),
    "windows": EUROPEAN_CSV.replace("\n", "\r\n").encode("cp1252"),
    "old mac": STANDARD_CSV.replace("\n", "\r"),
    "gzip": gzip.compress(STANDARD_CSV.encode(), mtime=0),
    "title": "Meat, 2024\n\n" + STANDARD_CSV,
    "padded title": "Meat;;;;\nGain;3;;;\n;;;;\n" + EUROPEAN_CSV,
    "multi-word title": "Spectra of some meat\n\n" + STANDARD_CSV.replace(",", " "),
    "comments": "# Exported on 2024-01-31 12:00\n# by, the, lab\n" + STANDARD_CSV,
    "settings": "".join(f"setting {n}: on\n" for n in range(2)) + STANDARD_CSV,
    "sep line": "sep=;\n" + EUROPEAN_CSV,
    "empty rows": STANDARD_CSV.replace("Elm", "\n,,,,\n  \nElm") + ",,,,\n\n",
    "trailing separators": STANDARD_CSV.replace("\n", ",\n"),
    "trailing separators below": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "minus sign": STANDARD_CSV.replace("-", "\N{MINUS SIGN}"),
    "units": "id,fat,850 nm,852 nm,854 nm\n" + BODY,
    "write.csv": '"","id","fat","X850","X852","X854"\n'
    + "".join(f'"{n}",{row}\n' for n, row in enumerate(BODY.split(), 1)),
    "write.table": '"id" "fat" "X850" "X852" "X854"\n'
    + "".join(f'"{n}" {row}\n' for n, row in enumerate(BODY.split(), 1)).replace(",", " "),
    "excel": make_workbook(data=ROWS),
    "excel with notes": make_workbook(
        notes=[["Hi"]], data=[["Meat"], [], *([None, *r] for r in ROWS)]
    ),
    "excel text": make_workbook(data=[row.split(";") for row in EUROPEAN_CSV.split()]),
}


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_file_variants_give_same_frame(variant):
    frame = read_contents(FILE_VARIANTS[variant])
    expected = pd.DataFrame({"id": ["Björk", "Elm", "Oak"], "fat": [22.5, 8.25, 5]})
    pd.testing.assert_frame_equal(frame.drop(columns="x"), expected)
    assert_allclose(get_values(frame), VALUES)
    assert_array_equal(get_grid(frame), [850, 852, 854])


def test_read_curves_accepts_path_and_column_name():
    frame, table = read_curves(WAVES_PATH, name="wave"), pd.read_csv(WAVES_PATH)
    pd.testing.assert_frame_equal(frame.drop(columns="wave"), table.iloc[:, :4])
    assert_array_equal(get_values(frame, "wave"), table.iloc[:, 4:])
    assert_allclose(get_grid(frame, "wave"), np.linspace(0, 1, 41))


@pytest.mark.parametrize("header", [True, False])
def test_curves_in_columns_are_detected(header):
    wide = pd.read_csv(WAVES_PATH).iloc[:, 4:]
    frame = read_contents(wide.T.add_prefix("s").rename_axis("t").to_csv(header=header))
    assert_array_equal(get_values(frame), wide)
    assert_allclose(get_grid(frame), np.linspace(0, 1, 41))
    assert frame.index[1] == ("s1" if header else 1)


def test_response_rows_above_column_curves_are_read():
    frame = read_contents("nm,a,b\nfat,22.5,8\n850,1,2\n852,3,5\n854,2,1\n")
    assert frame["fat"].to_dict() == {"a": 22.5, "b": 8}
    assert_array_equal(get_values(frame), [[1, 3, 2], [2, 5, 1]])


def test_column_curves_without_grid_are_read():
    frame = read_contents("a,b\n1,2\n3,5\n2,1\n", curves_in="columns")
    assert_array_equal(get_values(frame), [[1, 3, 2], [2, 5, 1]])


def test_headerless_file_keeps_first_curve():
    increasing_curves = np.cumsum(np.random.default_rng(0).uniform(size=(5, 9)), axis=1)
    frame = read_contents(pd.DataFrame(increasing_curves).to_csv(header=False, index=False))
    assert_allclose(get_values(frame), increasing_curves)
    assert_array_equal(get_grid(frame), np.arange(1, 10))


def test_utf8_is_not_detected_as_code_page():
    frame = read_contents(WAVES_PATH.read_text().replace("-", "\N{MINUS SIGN}"))
    assert_allclose(get_values(frame), pd.read_csv(WAVES_PATH).iloc[:, 4:])


def test_preamble_longer_than_table_is_skipped():
    frame = read_contents("".join(f"setting {n},on\n" for n in range(60)) + WAVES_PATH.read_text())
    assert_allclose(get_values(frame), pd.read_csv(WAVES_PATH).iloc[:, 4:])


def test_numpy_comment_header_sets_grid():
    np.savetxt(file := io.BytesIO(), VALUES, header="850 852 854")
    frame = read_contents(file.getvalue())
    assert_allclose(get_values(frame), VALUES)
    assert_array_equal(get_grid(frame), [850, 852, 854])


@pytest.mark.parametrize(
    ("labels", "points"),
    [
        ("V1;V2;V3", [1, 2, 3]),
        ("X850.5;X851;X851.5", [850.5, 851, 851.5]),
        ("0,125;1,125;2", [0.125, 1.125, 2]),
        ("X.1.5;X.1;X0", [-1.5, -1, 0]),
        ("X1e.04;X0.5;X1", [1e-4, 0.5, 1]),
        ("998;1.000;1.002", [998, 1000, 1002]),
        ("998;1 000;1 002", [998, 1000, 1002]),
        ("Jan;Feb;March", [1, 2, 3]),
        ("00:00;00:30;13:00", [0, 0.5, 13]),
        ("2024-02-28;2024-02-29;2024-03-02", [0, 1, 3]),
    ],
)
def test_grid_is_parsed_from_labels_before_response_column(labels, points):
    frame = read_contents(f"{labels};y\n5;3;4;7\n1;6;2;9\n", header=True)
    assert_allclose(get_grid(frame), points)
    assert_array_equal(get_values(frame), [[5, 3, 4], [1, 6, 2]])
    assert frame["y"].tolist() == [7, 9]


def test_rows_with_missing_values_are_preserved():
    frame = read_contents("y,V1,V2,V3\n1,2,,4\nNA,NA,NA,NA\n\n3,-999,5,NA\n", na_values=-999)
    assert_array_equal(get_values(frame), [[2, np.nan, 4], [np.nan] * 3, [np.nan, 5, np.nan]])


def test_identifiers_are_preserved_as_text():
    frame = read_contents(",code,dose,V1,V2,V3\na,007,None,1,3,2\nb,010,Low,4,6,5\n")
    assert frame["code"].to_dict() == {"a": "007", "b": "010"}
    assert frame["dose"].tolist() == ["None", "Low"]


def test_columns_option_selects_curves():
    text = "y,a1,a2,a3,b1,b2,b3\n9,1,3,2,4,6,5\n"
    frame = read_contents(
        text, columns={"a": slice("a1", "a3"), "b": [4, 5, -1]}, argvals={"b": [3, 2, 1]}
    )
    assert_array_equal(get_values(frame, "a"), [[1, 3, 2]])
    assert_array_equal(get_values(frame, "b"), [[5, 6, 4]])


AMBIGUOUS_FILES = [
    ("V1\tV2\n1,234\t5,678\n4,321\t2,100\n", "thousands=','", {"thousands": ","}, [1234, 5678]),
    ("y,low,high\n1,5,3\n0,4,6\n", "columns=", {"columns": ["low", "high"]}, [5, 3]),
    ("a1,a2,a3,b1,b2,b3\n1,3,2,4,6,5\n", r"slice\(0, 3\)", {"columns": slice(0, 3)}, [1, 3, 2]),
    ("dose,V1,V2\n1,5,3\n2.5,4,6\n7,1,2\n", "curves_in=", {"curves_in": "rows"}, [5, 3]),
    ("dose,a,b\n10,5,3\n20,4,6\n30,1,2\n", "curves_in=", {"curves_in": "columns"}, [5, 4, 1]),
    ("1,2,3\n5,3,4\n1,6,2\n", "header=True", {"header": True}, [5, 3, 4]),
    ("V1,V2\n5,3\n?,2\n", r"Row 3, column 1 holds '\?'", {"na_values": "?"}, [5, 3]),
    ("V1,V2,V3\nm,m,m\n5,3,4\n1,6,2\n", r"skiprows=\[1\]", {"skiprows": [1]}, [5, 3, 4]),
    ("V1 V2 V3\n5 3 4\n1 6\n2 1 3\n", "Row 3 has 2 cells", {"skiprows": [2]}, [5, 3, 4]),
    ("V1,V2\n5,3\n1,6,7\n2,1\n", "Row 3 has 3 cells", {"skiprows": [2]}, [5, 3]),
]


@pytest.mark.parametrize(("text", "message", "options", "first_curve"), AMBIGUOUS_FILES)
def test_ambiguous_file_error_names_resolving_argument(text, message, options, first_curve):
    with pytest.raises(InputError, match=message):
        read_contents(text)
    assert_array_equal(get_values(read_contents(text, **options))[0], first_curve)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("", "empty"),
        (HEADER, "no rows of data"),
        ("x,V1,V2,V3\na,1,3,2\n", "name="),
        (STANDARD_CSV.replace("Elm", '"Elm'), "Row 3|cannot be read"),
        (gzip.compress(STANDARD_CSV.encode(), mtime=0)[:-12], "corrupt or truncated"),
        (b"\xd0\xcf\x11\xe0 and so on", "Save it as .xlsx"),
    ],
)
def test_invalid_file_is_rejected(contents, message):
    with pytest.raises(InputError, match=message):
        read_contents(contents)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (STANDARD_CSV.replace("8.25", "<9"), "'fat' was read as text, because of '<9'"),
        (make_workbook(a=ROWS, b=ROWS), "sheet="),
    ],
)
def test_suspicious_contents_warn(contents, message):
    with pytest.warns(FdaknnWarning, match=message):
        read_contents(contents)


def test_unlabeled_response_is_rejected():
    table = pd.read_csv(WAVES_PATH).iloc[:, 4:].assign(y=np.linspace(20, 50, 30))
    text = table.to_csv(header=False, index=False)
    with pytest.raises(InputError, match=r"columns=slice\(0, 41\)"):
        read_contents(text)
    assert_allclose(read_contents(text, columns=slice(0, -1))["V42"], table["y"])


def test_encoding_and_sheet_options_are_applied():
    cyrillic = STANDARD_CSV.replace("Björk", "Берёза").encode("cp1251")
    assert read_contents(cyrillic, encoding="cp1251")["id"][0] == "Берёза"
    assert len(read_contents(make_workbook(a=ROWS, b=ROWS[:3]), sheet="b")) == 2


@pytest.mark.parametrize(("label", "typo"), [("850", "85O"), ("1050", "1050 nm"), ("1050", "")])
def test_mistyped_label_at_grid_boundary_is_rejected(label, typo):
    tecator = load_tecator()
    labels = [f"{point:g}" for point in tecator.absorp.array.grid_points[0]]
    wide = pd.DataFrame(tecator.absorp.array.data_matrix[..., 0], columns=labels).assign(
        fat=tecator.fat
    )
    with pytest.raises(InputError, match=f"{typo}' may be a point of the curves"):
        read_contents(wide.rename(columns={label: typo}).to_csv(index=False))


def test_trailing_empty_workbook_cells_are_missing_values():
    rows = [["id", 1, 2, 3, 4, 5], ["a", 1, 3, 2, 5, 4], ["b", 2, 4, 3], ["c", 5, 1, 2, 4, 3]]
    curves = read_curves(io.BytesIO(make_workbook(data=rows))).x.array
    np.testing.assert_array_equal(curves.data_matrix[1, :, 0], [2, 4, 3, np.nan, np.nan])
