"""Cell-level parsing for text files and workbooks: number formats and the table's extent."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from statistics import mode

import numpy as np
import pandas as pd

from fdaknn._frames.labels import is_strictly_monotonic, parse_label_grid
from fdaknn._io.label_kinds import GRID_LABEL_RE, TIMESTAMP_RE, merge_group_names
from fdaknn._io.vectors import precedes_grid
from fdaknn._utils.arrays import BoolArray, FloatArray
from fdaknn._utils.formatting import format_label
from fdaknn.exceptions import InputError

# Number of leading rows, and of cells per row, sampled to infer a table's layout. Heuristic.
LAYOUT_SAMPLE_SIZE = 200
# Default missing-value markers. Fewer than in pandas, since "None" often names a treatment.
DEFAULT_NA_VALUES = frozenset({"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL"})
# Identifiers that conversion to float would corrupt: leading zeros, or 16 or more digits.
ID_CODE_RE = re.compile(r"0\d+|\d{16,}")
# A number with any decimal and thousands separators, for use before those are known.
NUMERIC_CELL_RE = re.compile(r"[-+\N{MINUS SIGN}]?[.,]?\d([\d.,]|\s\d{3}\b)*([eE][-+]?\d+)?")
# A number with a decimal point and no thousands separator, or an infinity.
_FLOAT_RE = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|inf(inity)?)", re.IGNORECASE)
# A table with fewer columns than this is narrow: the lines of a preamble may look like its rows.
_MIN_WIDE_COLUMNS = 4
# A narrow table starts with the first series of this many consecutive rows of numbers. Heuristic.
_MIN_SERIES_ROWS = 4


@dataclass(frozen=True)
class NumberFormat:
    """A file's decimal and thousands separators and its missing-value markers.

    A separator is None if it is absent or has not been inferred yet.
    """

    decimal: str | None
    thousands: str | None
    na_values: frozenset[str]

    def infer_separators(self, rows: list[list[str]], sep: str | None) -> NumberFormat:
        """Return a copy whose unspecified separators are inferred from the cells in `rows`.

        `sep` is the field delimiter, or None for a workbook. Raise InputError if a mark could be
        either the decimal or the thousands separator.
        """
        sample = "\n".join(cell for row in rows for cell in row[:LAYOUT_SAMPLE_SIZE])

        def find_numbers(pattern: str) -> list[str]:
            return re.findall(rf"^[-+]?{pattern}(?:[eE][-+]?\d+)?$", sample, re.MULTILINE)

        matches_by_mark = {
            mark: find_numbers(rf"\d*[{mark}]\d+") if mark in sample else [] for mark in ".,"
        }
        decimal, thousands = self.decimal, self.thousands
        for mark, decimal_mark in (",.", ".,"):
            if (
                not thousands
                and decimal != mark
                and find_numbers(rf"\d+(?:[{mark}]\d{{3}})+[{decimal_mark}]\d+")
            ):
                thousands = mark
        if not (decimal := decimal or {",": ".", ".": ","}.get(thousands or "")):
            decimal = max(matches_by_mark, key=lambda mark: len(matches_by_mark[mark]))
            is_conventional = (decimal == ",") == (sep == ";")  # Decimal commas go with semicolons.
            decimal_count = len(matches_by_mark[decimal])
            grouped_pattern = rf"[1-9]\d?\d?[{decimal}]\d{{3}}"
            if not is_conventional and 0 < decimal_count == len(find_numbers(grouped_pattern)):
                raise InputError(
                    f"The separator in {matches_by_mark[decimal][0]!r} may be for decimals or "
                    f"thousands. Pass decimal={decimal!r} or thousands={decimal!r}."
                )
        return NumberFormat(decimal, thousands, self.na_values)

    def parse_cell(self, cell: object) -> float | None:
        """Return the number in `cell`, NaN if it is missing, or None if it is not numeric."""
        if not isinstance(cell, str):
            return float(cell) if isinstance(cell, int | float | np.number) else None
        if cell[:1] not in "Ii" and cell[0].isalpha():  # Fast path for text other than "inf".
            return np.nan if cell.strip() in self.na_values else None
        text = unicodedata.normalize("NFKC", cell).strip().replace("\N{MINUS SIGN}", "-")
        if text in self.na_values:
            return np.nan
        thousands = self.thousands or " "
        if thousands in text and re.match(
            rf"[-+]?[1-9]\d?\d?({re.escape(thousands)}\d{{3}})+(?!\d)", text
        ):
            text = text.replace(thousands, "")
        if self.decimal == "," and re.fullmatch(r"[-+]?[1-9]\d?\d?\.\d{3}", text):
            return None  # The point may be a thousands separator.
        text = text.replace(self.decimal or ".", ".")
        return float(text) if _FLOAT_RE.fullmatch(text) else None

    def parse_vector(self, cells: Iterable[object]) -> tuple[FloatArray, BoolArray]:
        """Return (float values, mask of cells neither numeric nor missing) for a row or column."""
        numbers = [*map(self.parse_cell, cells)]
        is_non_numeric = np.array([number is None for number in numbers], dtype=bool)
        return self._mask_missing(np.array(numbers, dtype=float)), is_non_numeric

    def parse_cells(self, cells: pd.DataFrame) -> tuple[FloatArray, BoolArray]:
        """Return (float values, mask of cells neither numeric nor missing), shaped like `cells`."""
        values = np.empty(cells.shape, order="F")
        is_non_numeric = np.zeros(cells.shape, bool, order="F")
        for index, (_, column) in enumerate(cells.items()):
            if column.dtype.kind not in "fiu":
                column, is_non_numeric[:, index] = self.parse_vector(
                    column.to_numpy(object, na_value=np.nan)
                )
            values[:, index] = column
        return self._mask_missing(values), is_non_numeric

    def _mask_missing(self, values: FloatArray) -> FloatArray:
        """Replace the numeric missing-value markers in `values` with NaN, in place."""
        # A numeric marker is compared by value, so "-999" also matches "-999,0".
        for na_value in filter(_FLOAT_RE.fullmatch, self.na_values):
            values[values == float(na_value)] = np.nan
        return values


@dataclass(frozen=True)
class RaggedRow:
    """The first cell of a row of a raw table that replaces a line with the wrong `cell_count`."""

    cell_count: int


# (first row, which may be a header; remaining rows; number format), indexed by file position.
RawTable = tuple[pd.Series, pd.DataFrame, NumberFormat]
# Zero-based indices of skipped rows or columns. A `range` of rows ends where the table starts.
SkippedIndices = Collection[int]


def format_cell(cell: object) -> str:
    """Return `cell` as a spreadsheet displays it: stripped, without ".0", and "" if missing."""
    if isinstance(cell, str):
        return cell.strip()
    return "" if pd.isna(cell) else format_label(cell).removesuffix(".0")


def find_table_start(leading_rows: dict[int, list[str]], skipped_rows: SkippedIndices) -> int:
    """Return the file index of the table's first row, after any title, comments and blank rows.

    `leading_rows` maps the file indices of the first rows to their cells. Raise InputError if they
    contain no numbers, or if the start is ambiguous.
    """
    rows = [row[:LAYOUT_SAMPLE_SIZE] for row in leading_rows.values()]
    row_indices = list(leading_rows)
    filled_counts = [sum(map(bool, row)) for row in rows]
    numeric_counts = [sum(map(bool, map(NUMERIC_CELL_RE.fullmatch, row))) for row in rows]
    if not any(numeric_counts):
        raise InputError(
            f"The first {LAYOUT_SAMPLE_SIZE} rows contain no numbers. Check sep= and skiprows=."
        )
    if isinstance(skipped_rows, range):
        return next(i for i, count in zip(row_indices, filled_counts, strict=True) if count)
    # A typical data row has the count of numeric cells that accounts for most of the numbers.
    frequencies = Counter(
        count for count in numeric_counts if count > 1 or max(numeric_counts) == 1
    )
    typical_count = max(frequencies, key=lambda count: count * frequencies[count])
    typical_rows = [i for i, count in enumerate(numeric_counts) if count == typical_count]
    width = mode(filled_counts[i] for i in typical_rows)
    non_missing_counts = [sum(cell not in DEFAULT_NA_VALUES for cell in row) for row in rows]
    text_counts = np.array(non_missing_counts) - numeric_counts
    # A row of settings may be directly above a header of words, and then extends beyond it.
    is_title = [
        filled_counts[below] == width
        and not numeric_counts[below]
        and any(row[max(j for j, cell in enumerate(rows[below]) if cell) + 1 :])
        for row, below in zip(rows, [*range(1, len(rows)), -1], strict=True)
    ]
    data_rows = [
        i for i, count in enumerate(numeric_counts) if 2 * count > typical_count and not is_title[i]
    ] or typical_rows
    is_narrow = width < _MIN_WIDE_COLUMNS
    start = first_numeric = _find_series_start(rows, data_rows) if is_narrow else data_rows[0]
    for i in reversed(range(start)):
        is_header = text_counts[start] > text_counts[typical_rows[-1]]
        if rows[i] and rows[i][0].startswith("#"):
            # numpy.savetxt writes the header as a comment directly above the data.
            if filled_counts[i] == width and i + 1 == start and not is_header:
                start = i
            if is_narrow and (is_header or filled_counts[i] == 1):
                break
        elif (
            width < 2 * filled_counts[i] + (rows[i][:1] == [""])
            or (0 < numeric_counts[i] == filled_counts[i] and (len(rows[i]) > 1 or not is_narrow))
            or (i + 1 == start and merge_group_names(rows[i], rows[start][:width]))
            or (i + 1 == first_numeric and not is_header and _is_group_header(rows[i]))
        ):
            if (
                is_title[i]
                or (is_header and i + 1 < start)
                or filled_counts[i] > 2 * len(rows[first_numeric])
            ):
                break  # A row separated from the header below it, or much wider, is a title.
            start = i
        elif filled_counts[i] and is_narrow:
            break
    if width == typical_count == 2 and len(typical_rows) >= _MIN_SERIES_ROWS:
        start += _count_settings(rows[start:first_numeric])
    # A mostly empty row may be a curve, unless the row below it is a grid.
    if (
        start == first_numeric > 0
        and numeric_counts[start - 1]
        and len(rows[start - 1]) >= width >= _MIN_WIDE_COLUMNS
    ):
        grid = parse_label_grid(cell for cell in rows[start] if NUMERIC_CELL_RE.fullmatch(cell))
        if rows[start - 1][0][:1] != "#" and not (grid and is_strictly_monotonic(grid.points)):
            raise InputError(
                f"Row {row_indices[start]} may end a title or be a curve with few values. "
                f"Specify where the table starts: skiprows={row_indices[start]} or "
                f"skiprows={row_indices[start] - 1}."
            )
    return row_indices[start]


def _is_group_header(row: list[str]) -> bool:
    """Return True if `row` labels a grid, and then groups of columns, as merged cells do."""
    names = [cell for cell in row[1:] if cell]
    return (
        len(names) > 1
        and bool(GRID_LABEL_RE.match(row[0]))
        and not any(NUMERIC_CELL_RE.fullmatch(name) or TIMESTAMP_RE.match(name) for name in names)
    )


def _find_series_start(rows: list[list[str]], data_rows: list[int]) -> int:
    """Return the first of `data_rows`, indices of `rows`, that is not a line of a preamble.

    Such lines are few, and neither consecutive with the later rows nor on their grid.
    """
    for count, start in enumerate(data_rows[:_MIN_SERIES_ROWS]):
        if data_rows[count : count + _MIN_SERIES_ROWS] == [*range(start, start + _MIN_SERIES_ROWS)]:
            cells = [rows[i][0].replace(",", ".") for i in data_rows[count - 1 : count + 2]]
            points = NumberFormat(".", None, DEFAULT_NA_VALUES).parse_vector(cells)[0]
            return data_rows[0] if count and precedes_grid(points[0], points[1:]) else start
    return data_rows[0]


def _count_settings(rows: list[list[str]]) -> int:
    """Return how many of the `rows` directly above a two-column table are a preamble of settings.

    The table starts at a header with a grid label, or else at a row of two words or of data.
    """
    start = len(rows)
    while start and (not any(rows[start - 1]) or _is_point_row(rows[start - 1], 2)):
        start -= 1
    headers = [
        index
        for index, row in enumerate(rows[:start])
        if len(row) > 1 and not any(row[2:]) and not NUMERIC_CELL_RE.match(row[1])
    ]
    if start - 1 in headers:  # Names may be above units.
        has_names = start - 2 in headers and GRID_LABEL_RE.match(rows[start - 2][0])
        return start - 2 if has_names else start - 1
    if start == 1 and not any(rows[0][2:]):  # The curve's name may be a number.
        return 0
    first_filled = next((index for index in range(start, len(rows)) if any(rows[index])), len(rows))
    return max(
        (index for index in headers if GRID_LABEL_RE.match(rows[index][0])), default=first_filled
    )


def _is_point_row(row: list[str], width: int) -> bool:
    """Return True if `row` starts with a number or a timestamp, and has `width` cells or fewer."""
    return (
        len(row) > 1
        and not any(row[width:])
        and bool(NUMERIC_CELL_RE.fullmatch(row[0]) or TIMESTAMP_RE.match(row[0]))
    )


def count_footer_rows(reversed_rows: Iterable[list[str]], data_row: list[str]) -> int:
    """Return the number of rows in the footer, given the table's rows from the last to the first.

    A footer has no row like `data_row`. It starts with a blank row or a single cell of text.
    """
    has_grid = _is_point_row(data_row, len(data_row))
    width = sum(map(bool, data_row))
    footer_count = 0
    for count, row in enumerate(reversed_rows, 1):
        cells = [cell for cell in row if cell]
        value_count = sum(
            cell in DEFAULT_NA_VALUES or bool(NUMERIC_CELL_RE.fullmatch(cell)) for cell in cells
        )
        if has_grid:
            is_data = _is_point_row(row, len(data_row)) or 2 * value_count > width
        else:
            is_data = value_count > 0 or len(cells) >= max(width, _MIN_WIDE_COLUMNS)
        if is_data:
            break
        # A single word in a full row may name a curve that has no values.
        is_marker = len(cells) == 1 and not value_count and (has_grid or len(row) == 1)
        if not cells or is_marker:
            footer_count = count
    return footer_count
