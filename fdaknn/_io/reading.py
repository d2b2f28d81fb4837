"""`read_curves`: from a source to the reader of its format."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Literal, cast

import pandas as pd
from numpy.typing import ArrayLike
from skfda import FData

from fdaknn._curves.curves import build_curves
from fdaknn._frames.fdatagrid import from_skfda, to_float_array
from fdaknn._frames.labels import is_strictly_monotonic
from fdaknn._io.cells import DEFAULT_NA_VALUES, NumberFormat, RawTable
from fdaknn._io.delimited_text import read_text_table
from fdaknn._io.excel import read_excel_table
from fdaknn._io.file_listing import FileListing, list_archive_members, list_files
from fdaknn._io.format_detection import FileFormat, detect_file_format
from fdaknn._io.frames import add_curve_columns
from fdaknn._io.instruments import read_instrument_file
from fdaknn._io.limits import FileSource, check_total_size, check_value_count, read_file_bytes
from fdaknn._io.stacking import FileBlock, stack_blocks
from fdaknn._io.two_column_template import TwoColumnTemplate
from fdaknn._io.wide_format import ColumnSelector, TableOptions, build_wide_frame
from fdaknn._utils.progress import track_progress
from fdaknn._utils.validation import check_choice, ensure_list
from fdaknn.exceptions import InputError, deduplicate_warnings, prefix_warnings


def read_curves(
    path: FileSource | Iterable[str | os.PathLike[str]],
    *,
    name: str = "x",
    curves_in: Literal["rows", "columns"] | None = None,
    header: bool | None = None,
    columns: ColumnSelector | Mapping[str, ColumnSelector] | None = None,
    argvals: ArrayLike | Mapping[str, ArrayLike] | None = None,
    sheet: str | int | None = None,
    skiprows: int | Sequence[int] | None = None,
    skipcols: int | Sequence[int] | None = None,
    na_values: str | float | Iterable[str | float] = (),
    sep: str | None = None,
    decimal: Literal[".", ","] | None = None,
    thousands: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read curves and their covariates from tables, workbooks or spectrometers' files.

    Options left at None are inferred from the file. If the file is ambiguous, the error names the
    option that resolves it. The input is limited to 2 GB and 250 million values.

    Parameters
    ----------
    path : str, path-like, file object or list of paths
        A file, a directory, a glob pattern, a list of files or a zip archive. A file is delimited
        text, an .xlsx, .xls or .ods workbook or, with the extra `instruments`, JCAMP-DX, Bruker
        OPUS, Galactic SPC or ASD. It may be compressed with gzip, bzip2, xz or zstd.
    name : str, default="x"
        The name of the column of curves in the result.
    curves_in : {"rows", "columns"} or None, default=None
        Whether each row or each column of the file is a curve.
    header : bool or None, default=None
        Whether the first row holds labels.
    columns : slice, list, dict or None, default=None
        The columns with the curves' points (the rows, for curves in columns), as zero-based
        positions or as labels. A slice of labels includes its end. A dict of these makes a column
        of curves for each key. None selects the labels that differ only in their number (`850`,
        `X850.5`, `850 nm`, `V1`), or every numeric column if there is no header.
    argvals : array-like, dict or None, default=None
        The grid, or a dict with a grid for each column of curves. None uses the numbers, dates or
        times in the labels, or else 1, 2, ..., P. With several files or a spectrometer's file,
        curves that have a grid are interpolated linearly on it, and are NaN beyond their range.
    sheet : str, int or None, default=None
        The name or zero-based position of a workbook's sheet. None selects the first sheet that
        contains a table. For an OPUS file, the key of a block, such as `"sm"`.
    skiprows : int, list of int or None, default=None
        The number of rows above the table, or the zero-based positions of the rows to skip. For
        curves in rows, an empty list keeps those that resemble a summary or another grid.
    skipcols : int, list of int or None, default=None
        The number of columns before the table, or the zero-based positions of the columns to skip.
        For curves in columns, an empty list keeps those that resemble a summary or another grid.
    na_values : str, float or list of these, default=()
        Missing-value markers in addition to an empty cell, NA, N/A, n/a, #N/A, NaN, nan and NULL.
    sep : str or None, default=None
        The delimiter of a text file, as one character; `" "` means any white space.
    decimal : {".", ","} or None, default=None
        The decimal separator.
    thousands : str or None, default=None
        The thousands separator.
    encoding : str or None, default=None
        The encoding of a text file. Required unless it is UTF-8, UTF-16 or Windows-1252.

    Returns
    -------
    DataFrame
        One row per curve: the file's other columns, then the curves as an `FDataGrid`. Row names
        become the index. Several curves or channels written by `to_wide` keep their names.
        With several files, the index is `file`, or (`file`, `curve`) if a file has several curves.

    See Also
    --------
    from_long : Convert a table with one row per measurement.
    read_rdata : Read an R data file.
    to_wide : Convert curves to a table that this function reads back.

    Examples
    --------
    >>> import io
    >>> import fdaknn as fk
    >>> file = io.StringIO("fat;850 nm;852 nm;854 nm\\n22,5;2,61;2,62;2,64\\n8,4;2,83;2,84;2,8")
    >>> meat = fk.read_curves(file)
    >>> meat["fat"].tolist(), meat["x"].array.grid_points[0]
    ([22.5, 8.4], array([850., 852., 854.]))
    """
    options = TableOptions(name, curves_in, header, columns, argvals, skiprows, skipcols)
    check_choice("decimal", decimal, (None, ".", ","))
    number_format = NumberFormat(
        decimal, thousands, DEFAULT_NA_VALUES | set(map(str, ensure_list(na_values)))
    )
    reader = _FileReader(options, number_format, sheet, sep, encoding)
    if (listing := list_files(path)) is None:
        content = read_file_bytes(cast(FileSource, path))
        file_format = detect_file_format(content, encoding)
        if file_format in ("text", "workbook"):
            raw_table = reader.read_raw_table(content, file_format)
            del content
            return _build_frame(raw_table, options)[0]
        if file_format != "archive":
            return stack_blocks(reader.read_blocks(content, file_format, None), argvals)
        listing = list_archive_members(content)
    # Closing erases the progress bar at once if the call is interrupted.
    files = track_progress(reader.iter_files(listing), len(listing.loaders), "Reading files")
    with closing(files), deduplicate_warnings():
        return stack_blocks([block for blocks in files for block in blocks], argvals)


@dataclass(frozen=True)
class _FileReader:
    """The validated arguments of `read_curves`, which apply to every file."""

    options: TableOptions
    number_format: NumberFormat
    sheet: str | int | None
    sep: str | None
    encoding: str | None

    def read_raw_table(self, content: bytes, file_format: FileFormat) -> RawTable:
        """Return the raw table in `content`, which is text or a workbook."""
        rows, columns = self.options.skipped_rows, self.options.skipped_columns
        if file_format == "workbook":
            return read_excel_table(content, self.number_format, rows, columns, self.sheet)
        return read_text_table(content, self.number_format, rows, self.sep, self.encoding)

    def read_blocks(
        self, content: bytes, file_format: FileFormat, file: str | None
    ) -> list[FileBlock]:
        """Return the rows in `content`, labelled `file`, on their own grid if they have one."""
        name = self.options.name
        if file_format == "archive":
            raise InputError("It is a zip archive, which must be passed by itself.")
        if file_format != "text" and file_format != "workbook":
            blocks, row_count = [], 0
            for curves in read_instrument_file(content, file_format, name, self.sheet):
                index = pd.RangeIndex(row_count, row_count := row_count + len(curves))
                blocks.append(FileBlock(file, pd.DataFrame(index=index), {name: curves}))
            return blocks
        raw_table = self.read_raw_table(content, file_format)
        try:
            frame, grid_header = _build_frame(raw_table, replace(self.options, argvals=None))
        except InputError as error:
            # The errors that mention argvals are those of a file whose grid is absent or unclear.
            if self.options.argvals is None or "argvals" not in str(error):
                raise
            _, body, number_format = raw_table
            first_column = number_format.parse_cells(body.iloc[:, :1])[0].ravel()
            if body.shape[1] > 1 and len(body) > 2 and is_strictly_monotonic(first_column):
                raise InputError(
                    "The first column is in order, so it may be a grid to interpolate from or a "
                    "curve on argvals. Give the grid a header such as 't'."
                ) from None
            frame, grid_header = _build_frame(raw_table, self.options)
        curves_by_name = {
            label: from_skfda(column.array, label)
            for label, column in frame.items()
            if isinstance(column.array, FData)
        }
        return [
            FileBlock(file, frame.drop(columns=list(curves_by_name)), curves_by_name, grid_header)
        ]

    def iter_files(self, listing: FileListing) -> Iterator[list[FileBlock]]:
        """Yield the rows of each file in `listing`. An error's message names the file."""
        name, template = self.options.name, None
        blocks: list[FileBlock] = []
        total_bytes = value_count = 0
        # A template does not apply `thousands` or `na_values`.
        allows_template = self.number_format == NumberFormat(
            self.number_format.decimal, None, DEFAULT_NA_VALUES
        )
        for file, load_content in listing.loaders.items():
            with _name_file_in_messages(file):
                content = load_content()
                check_total_size(total_bytes := total_bytes + len(content), listing.stored_bytes)
                if template and (parsed := template.parse(content)):
                    (curves, label), covariates = parsed, blocks[0].covariates
                    if label is not None and label != covariates.index[0]:
                        covariates = covariates.set_axis([label])
                    blocks = [FileBlock(file, covariates, {name: curves}, blocks[0].grid_header)]
                else:
                    file_format = detect_file_format(content, self.encoding)
                    blocks, template = self.read_blocks(content, file_format, file), None
                    value_count += sum(
                        curves.values.size for block in blocks for curves in block.curves.values()
                    )
                    check_value_count(value_count, "The files up to this one")
                    if allows_template and file_format == "text" and [*blocks[0].curves] == [name]:
                        block = blocks[0]
                        template = TwoColumnTemplate.build(
                            content, block.curves[name], block.covariates
                        )
            yield blocks


@contextmanager
def _name_file_in_messages(file: str) -> Iterator[None]:
    """Start each warning and InputError in the block with the label `file`."""
    try:
        with prefix_warnings(f"In {file!r}: "):
            yield
    except InputError as error:
        raise InputError(
            f"In {file!r}: {error} Arguments apply to every file, so if this one differs from the "
            "others, correct it, or select the others with a glob pattern or a list."
        ) from None


def _build_frame(raw_table: RawTable, options: TableOptions) -> tuple[pd.DataFrame, str | None]:
    """Return the result of `build_wide_frame`. One column of numbers is a curve on `argvals`."""
    first_row, body, number_format = raw_table
    if len(first_row) == 1 and body.shape[1] == 1:
        values, is_text = number_format.parse_cells(pd.concat([first_row.to_frame().T, body]))
        start = int(is_text[0, 0] if options.header is None else options.header)
        if len(values) > start + 1 and not is_text[start:].any():
            if options.argvals is None:
                raise InputError(
                    "The table has fewer than two columns. If it is one curve, pass its grid as "
                    "argvals=; otherwise check sep= and skiprows=."
                )
            grid = to_float_array(options.argvals, "argvals")
            curves = build_curves(values[start:].T, grid, options.name)
            return add_curve_columns(pd.DataFrame(index=range(1)), {options.name: curves}), None
    return build_wide_frame(raw_table, options)
