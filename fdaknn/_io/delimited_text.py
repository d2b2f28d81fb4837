"""Parsing of a delimited text file into a raw table."""

import csv
import io
import re
import string
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from statistics import mode

import pandas as pd
from charset_normalizer import from_bytes

from fdaknn._io.cells import (
    ID_CODE_RE,
    LAYOUT_SAMPLE_SIZE,
    NUMERIC_CELL_RE,
    NumberFormat,
    RaggedRow,
    RawTable,
    SkippedIndices,
    count_footer_rows,
    find_table_start,
)
from fdaknn._io.limits import check_value_count
from fdaknn._utils.formatting import format_count
from fdaknn.exceptions import InputError

# (row index in the file, cells).
_Record = tuple[int, list[str]]
# Candidate delimiters, with the score of each numeric cell that they produce. Commas and spaces
# score less because they also occur within cells. Heuristic.
_DELIMITER_WEIGHTS = {"\t": 3, ";": 3, "|": 3, ",": 1, " ": 1}
# The delimiter is inferred from this many lines, each truncated to this many bytes. Heuristics.
_DELIMITER_SAMPLE_LINES = 12
_DELIMITER_SAMPLE_BYTES = 2000
_DIGITS, _LETTERS = string.digits.encode(), string.ascii_letters.encode()
# Layout sampling stops after more than this many rows wider than `LAYOUT_SAMPLE_SIZE`. Heuristic.
_MAX_WIDE_SAMPLE_ROWS = 20


def read_text_table(
    content: bytes,
    number_format: NumberFormat,
    skipped_rows: SkippedIndices,
    sep: str | None,
    encoding: str | None,
) -> RawTable:
    """Return the raw table in the delimited text whose bytes are `content`.

    The delimiter, the table's start and the number format are inferred from the leading rows;
    pandas parses the body. Blank rows and a footer are dropped. A row of the wrong width is
    replaced by a `RaggedRow`.
    """
    content = _transcode_to_utf8(content, encoding)
    sep = " " if sep == r"\s+" else sep or _infer_delimiter(content, skipped_rows)
    if len(sep) != 1:
        raise InputError(f"sep must be one character, or ' ' for any white space; got {sep!r}.")
    if sep != " ":
        check_value_count(content.count(sep.encode()), "The table")
    leading_rows: dict[int, list[str]] = {}
    leading_records = _iter_records(io.BytesIO(content), sep, skipped_rows)
    wide_row_count = 0
    for index, row in islice(leading_records, LAYOUT_SAMPLE_SIZE):
        leading_rows[index] = row
        wide_row_count += len(row) > LAYOUT_SAMPLE_SIZE
        if wide_row_count > _MAX_WIDE_SAMPLE_ROWS:
            break
    start_index = find_table_start(leading_rows, skipped_rows)
    first_row = leading_rows[start_index]
    rows_below = {
        index: row for index, row in leading_rows.items() if index > start_index and any(row)
    }
    if rows_below:
        content = _remove_footer(content, sep, [*rows_below.values()][:2][-1])
    line_count = content.count(b"\n") + 1
    sample_rows = [row for index, row in rows_below.items() if index < line_count] or [first_row]
    width, max_width = mode(map(len, sample_rows)), max(map(len, sample_rows))
    check_value_count(max_width * line_count, "The table")
    number_format = number_format.infer_separators(sample_rows, sep)
    min_width = width if any(any(row[width - 1 :]) for row in sample_rows) else max(width - 1, 1)
    if len(first_row) + 1 == width == min_width:
        first_row = ["", *first_row]  # R's write.table writes no label for the row names.
    valid_widths = range(min_width, width + 1)
    if _is_ragged(first_row, valid_widths):
        raise InputError(
            f"Row {start_index + 1}, which starts the table, has "
            f"{format_count(len(first_row), 'cell')} where most have {width}. Check that sep is "
            f"{sep!r}, and that labels which contain it are quoted. If the file has a title or "
            "several tables, leave out the other rows with skiprows=."
        )
    id_columns = {
        index
        for row in sample_rows
        for index, cell in enumerate(row[:LAYOUT_SAMPLE_SIZE])
        if ID_CODE_RE.fullmatch(cell)
    }

    def parse_body(omitted_rows: SkippedIndices) -> pd.DataFrame:
        body = pd.read_csv(
            io.BytesIO(content),
            sep=r"\s+" if sep == " " else sep,
            decimal=number_format.decimal,
            names=range(max_width),
            index_col=False,
            dtype=dict.fromkeys(id_columns, object) or None,
            skiprows=(lambda index: index <= start_index or index in omitted_rows)
            if omitted_rows
            else start_index + 1,
            skip_blank_lines=False,
            skipinitialspace=True,
            na_values=list(number_format.na_values),
            keep_default_na=False,
            low_memory=False,  # Otherwise a column's inferred dtype could differ by chunk.
        )
        indices = pd.RangeIndex(start_index + 1, start_index + 1 + len(body) + len(omitted_rows))
        body.index = (
            indices.difference(list(omitted_rows))[: len(body)] if omitted_rows else indices
        )
        return body

    body = None
    with suppress(pd.errors.ParserError):  # A row is wider than those sampled, or a quote is open.
        body = parse_body(skipped_rows)
    # pandas fills both blank rows and short rows with NaN, so rescan to distinguish them.
    if (
        body is None
        or body[min_width - 1].hasnans
        or any(body[index].notna().any() for index in range(width, max_width))
    ):
        blank_rows, ragged_rows = [], {}
        for index, row in _iter_records(io.BytesIO(content), sep, skipped_rows):
            if not any(row):
                blank_rows.append(index)
            elif index > start_index and _is_ragged(row, valid_widths):
                ragged_rows[index] = RaggedRow(len(row))
        try:
            if body is None or ragged_rows:
                body = parse_body({*skipped_rows, *blank_rows, *ragged_rows})
        except pd.errors.ParserError as error:
            raise InputError(f"The table cannot be read ({error}). Is a quote left open?") from None
        body = body.drop(blank_rows, errors="ignore")
        if ragged_rows:
            body = pd.concat([body, pd.Series(ragged_rows).to_frame()]).sort_index()
    body = body.iloc[:, :width] if max_width > width else body  # Slow: one block per column.
    return pd.Series([*first_row, ""][:width], name=start_index), body, number_format


def _transcode_to_utf8(content: bytes, encoding: str | None) -> bytes:
    """Return `content` as UTF-8 with LF line endings, which pandas and `csv` split identically."""
    encodings = [encoding.removesuffix("-sig")] if encoding else ["utf_8", "utf_16", "cp1252"]
    # A table has too few letters to detect the encoding by language, so sampling is minimal.
    best_match = from_bytes(
        content, 1, 1, threshold=float("inf"), cp_isolation=encodings, preemptive_behaviour=False
    ).best()
    utf8 = str(best_match).removeprefix("\ufeff").encode()
    utf8 = utf8.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in utf8 else utf8
    if b"\0" in utf8:  # Instruments pad fields of fixed length with NUL bytes.
        utf8 = re.sub(rb"(?<!\0)\0++(?=\n|\Z)", b"", utf8)
    if best_match is None or b"\0" in utf8:
        raise InputError(
            f"The file is not text in {' or '.join(encodings)}, or it contains NUL bytes. Name its "
            "encoding with encoding=, or save it again as CSV."
        )
    return utf8


def _remove_footer(content: bytes, sep: str, data_row: list[str]) -> bytes:
    """Return `content` without the footer that follows the last row like `data_row`."""
    line_ends = [len(content)]

    def iter_reversed_rows() -> Iterator[list[str]]:
        while (end := line_ends[-1]) > 0:
            line_ends.append(content.rfind(b"\n", 0, end))
            yield next(_iter_records([content[line_ends[-1] + 1 : end]], sep))[1]

    end = line_ends[count_footer_rows(iter_reversed_rows(), data_row)]
    # An odd number of quotes before the footer would make it a part of a cell with line breaks.
    is_footer = 0 < end < len(content) - 1 and content.count(b'"', 0, end) % 2 == 0
    return content[:end] if is_footer else content


def _infer_delimiter(content: bytes, skipped_rows: SkippedIndices) -> str:
    """Return the delimiter with the highest weighted count of numeric cells.

    Only the leading lines with the most digits in excess of letters are scored.
    Ties go to the fewest cells.
    """
    truncated_lines = (
        line[:_DELIMITER_SAMPLE_BYTES]
        for index, line in enumerate(io.BytesIO(content))
        if index not in skipped_rows
    )
    lines = sorted(
        islice(truncated_lines, LAYOUT_SAMPLE_SIZE),
        key=lambda line: len(line.translate(None, _LETTERS)) - len(line.translate(None, _DIGITS)),
    )
    lines = lines[-_DELIMITER_SAMPLE_LINES:]

    def score_delimiter(sep: str) -> tuple[int, int]:
        rows = [row for line in lines for _, row in _iter_records([line], sep) if len(row) > 1]
        cells = [cell for row in rows for cell in row]
        numeric_count = sum(map(bool, map(NUMERIC_CELL_RE.fullmatch, cells)))
        return _DELIMITER_WEIGHTS[sep] * numeric_count, -len(cells)

    return max(_DELIMITER_WEIGHTS, key=score_delimiter)


def _iter_records(
    lines: Iterable[bytes], sep: str, skipped_rows: SkippedIndices = ()
) -> Iterator[_Record]:
    """Yield (row index, stripped cells) for each row that is not in `skipped_rows`."""
    decoded_lines = (line.decode(errors="ignore") for line in lines)
    if sep == " ":
        decoded_lines = (
            re.sub(r"^#\s+", "#", text.replace("\t", " ").strip()) for text in decoded_lines
        )
    try:
        rows = enumerate(csv.reader(decoded_lines, delimiter=sep, skipinitialspace=True))
        yield from (
            (index, list(map(str.strip, row))) for index, row in rows if index not in skipped_rows
        )
    except csv.Error as error:
        raise InputError(f"The table cannot be read ({error}). Is a quote left open?") from None


def _is_ragged(row: list[str], valid_widths: range) -> bool:
    """Return True if `row` is shorter than `valid_widths`, or has a filled cell beyond them."""
    return len(row) < valid_widths[0] or any(row[valid_widths[-1] :])
