"""Parsing of a sheet of an .xlsx, .xls or .ods workbook into a raw table."""

import datetime
import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice
from typing import Any
from zipfile import ZipFile

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fdaknn._io.cells import (
    LAYOUT_SAMPLE_SIZE,
    NUMERIC_CELL_RE,
    NumberFormat,
    RawTable,
    SkippedIndices,
    find_table_start,
    format_cell,
)
from fdaknn._io.limits import check_archive_size, check_value_count, exceeds_sparsity_limit
from fdaknn._io.sheet_structure import (
    CellPosition,
    SheetStructure,
    format_address,
    scan_ods_sheets,
    scan_xlsx_sheets,
)
from fdaknn._utils.formatting import format_items
from fdaknn.exceptions import FdaknnError, InputError, emit_warning

# Maps the index of each non-empty row to its cells, with "" for empty ones.
type _Rows = dict[int, list[Any]]
type _CellRanges = list[tuple[CellPosition, CellPosition]]

# A duration of 24 hours or more in an .ods file, which python-calamine returns as text.
_ISO_DURATION_RE = re.compile(r"PT(\d+)H(\d+)M([\d.]+)S")
# Excel stores 24:00 as day 1, which python-calamine returns as a date in the first year of the
# workbook's date system. Maps that year to day 0.
_EPOCHS = {1900: datetime.datetime(1899, 12, 31), 1904: datetime.datetime(1904, 1, 1)}
# Excel counts 29 February 1900, which did not exist.
_FIRST_DATE_AFTER_LEAP_DAY = datetime.datetime(1900, 3, 1)


def read_excel_table(
    content: bytes,
    number_format: NumberFormat,
    skipped_rows: SkippedIndices,
    skipped_columns: SkippedIndices,
    sheet: str | int | None,
) -> RawTable:
    """Return the raw table on `sheet` of the workbook whose bytes are `content`.

    If `sheet` is None, use the first sheet that contains a table, and warn if there are others.
    Raise InputError if a formula outside `skipped_rows` and `skipped_columns` has no result.
    """
    try:
        all_rows, structure, candidate_sheets = _read_sheet(content, sheet)
    except FdaknnError, KeyboardInterrupt, SystemExit:
        raise
    except BaseException as error:  # A panic in python-calamine's Rust code is no Exception.
        raise InputError(
            f"The binary file cannot be read as a workbook ({error}). Save it as .xlsx or CSV, "
            "without a password."
        ) from None
    for row_index, column_index in structure.uncalculated_cells:
        if row_index not in skipped_rows and column_index not in skipped_columns:
            raise InputError(
                f"The formula in {format_address(row_index, column_index)} was never calculated, "
                "so it has no value. Open the workbook in a spreadsheet program and save it again."
            )
    if len(candidate_sheets) > 1:
        emit_warning(
            f"Sheets {format_items(candidate_sheets)} hold tables, and the first was read. "
            "Choose with sheet=."
        )
    row_indices = (i for i in range(max(all_rows, default=-1) + 1) if i not in skipped_rows)
    leading_rows = {
        index: [
            *map(format_cell, all_rows.get(index, [])[:LAYOUT_SAMPLE_SIZE]),
            *[""] * LAYOUT_SAMPLE_SIZE,
        ]
        for index in islice(row_indices, LAYOUT_SAMPLE_SIZE)
    }
    start = find_table_start(leading_rows, skipped_rows)
    table_indices = [index for index in all_rows if index >= start and index not in skipped_rows]
    cells = np.full((len(table_indices), max(len(all_rows[i]) for i in table_indices)), "", object)
    for row, index in zip(cells, table_indices, strict=True):
        row[: len(all_rows[index])] = all_rows[index]
    _fill_merged_cells(cells, table_indices, all_rows, structure.merged_ranges)
    for vector in (cells[0], *cells[1:].T):
        _format_durations(vector)
    frame = pd.DataFrame(cells, table_indices, dtype=np.dtype(object))
    body = frame.iloc[1:]
    # Numbers pasted into a sheet may be stored as text.
    text_cells = [
        [cell for cell in row if isinstance(cell, str)] for row in cells[1:][:LAYOUT_SAMPLE_SIZE]
    ]
    typed_body = body.mask(body.isin([*number_format.na_values, ""]), np.nan).infer_objects()
    return frame.iloc[0], typed_body, number_format.infer_separators(text_cells, None)


def _read_sheet(content: bytes, sheet: object) -> tuple[_Rows, SheetStructure, list[str]]:
    """Return the selected sheet's rows and structure, and the names of the candidate sheets.

    The selected sheet is the first candidate. Raise InputError if `sheet` does not exist.
    """
    from python_calamine import CalamineWorkbook, SheetTypeEnum

    structures = defaultdict[str, SheetStructure](SheetStructure)
    is_ods = False
    if content.startswith(b"PK"):
        archive = ZipFile(io.BytesIO(content))
        check_archive_size(archive.infolist(), len(content))
        is_ods = "content.xml" in archive.namelist()
        structures |= scan_ods_sheets(archive) if is_ods else scan_xlsx_sheets(archive)
    if is_ods:  # All of its sheets are allocated when it is opened.
        _check_extents(structures)
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    names = [item.name for item in workbook.sheets_metadata if item.typ == SheetTypeEnum.WorkSheet]

    @lru_cache(1)
    def load_sheet(name: str) -> Any:
        _check_extents({name: structures[name]})
        return workbook.get_sheet_by_name(name, load_merged_cells=not is_ods)

    if sheet is None:
        candidates = (
            [
                name
                for name in names
                if _is_too_sparse(
                    [structures[name]]
                )  # It cannot be loaded, and may contain a table.
                or _contains_table(load_sheet(name), structures[name])
            ]
            or names[:1]
        )
    else:
        candidates = [name for index, name in enumerate(names) if sheet in (index, name)]
        if not candidates:
            raise InputError(
                f"The workbook has no sheet {sheet!r}; it has {format_items(names, 20)}."
            )
    worksheet, structure = load_sheet(candidates[0]), structures[candidates[0]]
    if not is_ods:
        structure.merged_ranges = worksheet.merged_cell_ranges
    return _read_rows(worksheet), structure, candidates


def _is_too_sparse(structures: Iterable[SheetStructure]) -> bool:
    """Return True if the sheets with these `structures` together exceed the sparsity limit."""
    sizes = [(item.row_count * item.column_count, item.stored_cell_count) for item in structures]
    return exceeds_sparsity_limit(sum(size for size, _ in sizes), sum(count for _, count in sizes))


def _check_extents(structures: dict[str, SheetStructure]) -> None:
    """Raise InputError if the named sheets together are too sparse or too large to allocate."""
    sizes = {name: item.row_count * item.column_count for name, item in structures.items()}
    if _is_too_sparse(structures.values()):
        largest = structures[name := max(sizes, key=sizes.__getitem__)]
        raise InputError(
            f"Sheet {name!r} extends to "
            f"{format_address(largest.row_count - 1, largest.column_count - 1)}, with values in "
            f"only {largest.stored_cell_count:,} of its {sizes[name]:,} cells, which is beyond the "
            "limit. Delete the cells that are far from the table."
        )
    check_value_count(sum(sizes.values()), "The sheet")


def _contains_table(worksheet: Any, structure: SheetStructure) -> bool:
    """Return True if at least two leading rows have at least two numbers or formulas each."""
    counts = Counter(row_index for row_index, _ in structure.uncalculated_cells)
    for index, row in _read_rows(worksheet, LAYOUT_SAMPLE_SIZE).items():
        counts[index] += sum(bool(NUMERIC_CELL_RE.fullmatch(str(cell))) for cell in row)
    return sum(count > 1 for count in counts.values()) > 1


def _read_rows(worksheet: Any, max_rows: int | None = None) -> _Rows:
    """Return the non-empty rows among the first `max_rows`, without trailing empty cells."""
    rows = {}
    all_values = worksheet.to_python(skip_empty_area=False, nrows=max_rows, preserve_errors=True)
    for index, values in enumerate(all_values):
        if values.count("") < len(values):
            row = [cell if type(cell) is float else _convert_cell(cell) for cell in values]
            while row and row[-1] == "":
                row.pop()
            if row:
                rows[index] = row
    return rows


def _convert_cell(cell: Any) -> Any:
    """Return `cell` with text stripped, a date as a datetime, and a time as a timedelta."""
    match cell:
        case str() if duration := _ISO_DURATION_RE.fullmatch(cell):
            hours, minutes, seconds = map(float, duration.groups())
            return datetime.timedelta(hours=hours, minutes=minutes, seconds=seconds)
        case str():
            return cell.strip()
        case int() | datetime.datetime() | datetime.timedelta():
            return cell
        case datetime.date():
            return datetime.datetime.combine(cell, datetime.time())
        case datetime.time():
            return datetime.datetime.combine(datetime.date.min, cell) - datetime.datetime.min
    return cell.value  # An error, such as "#DIV/0!".


def _fill_merged_cells(
    cells: NDArray[np.object_], row_indices: list[int], all_rows: _Rows, ranges: _CellRanges
) -> None:
    """Copy the value of each merged range to its empty `cells`, in place.

    `row_indices` has the sheet's index of each row of `cells`. A range that starts in the table's
    first column is filled only downwards, since one that spans columns is a title or a note.
    """
    first_table_column = (cells != "").any(axis=0).argmax() if ranges else 0
    sorted_indices = np.array(row_indices)
    for (first_row, first_column), (last_row, last_column) in ranges:
        start, stop = sorted_indices.searchsorted([first_row, last_row + 1])
        last_column = last_column if first_column > first_table_column else first_column
        block = cells[start:stop, first_column : last_column + 1]
        if first_column < len(row := all_rows.get(first_row, [])):
            block[block == ""] = row[first_column]


def _format_durations(vector: NDArray[np.object_]) -> None:
    """Replace the times and durations in a header or column by text such as "36:30:00", in place.

    If it has any, its dates in the first year of Excel's calendar are times of 24 hours and more.
    """
    if not any(issubclass(cell_type, datetime.timedelta) for cell_type in set(map(type, vector))):
        return
    for index, cell in enumerate(vector):
        if isinstance(cell, datetime.datetime) and cell.year in _EPOCHS:
            leap_days = int(cell.year == 1900 and cell >= _FIRST_DATE_AFTER_LEAP_DAY)
            cell = cell - _EPOCHS[cell.year] + datetime.timedelta(leap_days)
        if isinstance(cell, datetime.timedelta):
            hours, remainder = divmod(abs(cell), datetime.timedelta(hours=1))
            sign = "-" if cell.days < 0 else ""
            vector[index] = f"{sign}{hours:02d}:{str(remainder).partition(':')[2]}"
