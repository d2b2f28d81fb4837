"""A parsed table with one curve per row or column, and its conversion to curves and covariates."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from fdaknn._curves.curves import Curves, build_curves
from fdaknn._frames.fdatagrid import to_float_array
from fdaknn._frames.labels import LabelGrid, check_label_order
from fdaknn._io import layout
from fdaknn._io.cells import ID_CODE_RE, LAYOUT_SAMPLE_SIZE, RawTable, SkippedIndices, format_cell
from fdaknn._io.curve_columns import check_end_columns, find_curve_columns
from fdaknn._io.export import unescape_cell
from fdaknn._io.file_labels import parse_file_grid, unify_durations
from fdaknn._io.frames import build_row_index
from fdaknn._io.label_kinds import TIMESTAMP_RE, merge_group_names
from fdaknn._io.suggestions import Arguments, LayoutError
from fdaknn._utils.formatting import format_items, format_suggestion
from fdaknn._utils.validation import check_integer, ensure_list
from fdaknn.exceptions import InputError, emit_warning

# A decimal number with extra leading or trailing characters, as in "[0.5" or "0.5:2".
_MALFORMED_NUMBER_RE = re.compile(r"\W*\d+\.\d+([^\w.].*)?")


class WideTable:
    """A parsed table, from which the curves and the covariates are extracted.

    Attributes
    ----------
    labels : list of str
        The column labels, which are all "" if there is no header.
    body : DataFrame
        The cells below the header, indexed by their row and column positions in the file.
    values : ndarray of shape (n_rows, n_columns)
        The cells as floats, with NaN for missing and non-numeric cells.
    is_non_numeric : ndarray of shape (n_rows, n_columns)
        True for the cells that are neither numeric nor missing.
    header_row : int or None
        The index of the header in the file.
    grid_column : int or None
        The index in the file of the column that `transpose` made the labels.
    grid_header : str or None
        That column's label, which is empty if there is no header.
    curve_names : Index or None
        The curves' labels after `transpose`; None if the file has its curves in rows.
    """

    def __init__(
        self, raw_table: RawTable, header: bool | None, skipped_columns: SkippedIndices
    ) -> None:
        """Drop empty and skipped columns, parse the numbers, and infer `header` if it is None."""
        first_row, body, number_format = raw_table
        empty_columns = [
            index
            for index, cell in first_row.items()
            if not format_cell(cell) and body[index].isna().all()
        ]
        if dropped_columns := [*empty_columns, *filter(first_row.__contains__, skipped_columns)]:
            first_row, body = first_row.drop(dropped_columns), body.drop(columns=dropped_columns)
        if len(first_row) < 2:
            raise InputError("The table has fewer than two columns; check sep= and skiprows=.")
        labels = [unescape_cell(format_cell(cell)) for cell in first_row]
        labels[0] = re.sub(r"^#\s*(?=[^N\s])", "", labels[0])  # numpy.savetxt prefixes "# ".
        first_values, is_text = number_format.parse_vector([labels[0], *first_row.tolist()[1:]])
        values, is_non_numeric = number_format.parse_cells(body)
        has_second_header = header is not False and len(body) > 1 and is_non_numeric[0].all()
        if has_second_header and (
            merged := merge_group_names(labels, [*map(format_cell, body.iloc[0])])
        ):
            header, labels, body = True, merged, body.iloc[1:]
            values, is_non_numeric = values[1:], is_non_numeric[1:]
        if header is None:
            header = layout.has_header(
                labels[0], first_values, is_text, values[:LAYOUT_SAMPLE_SIZE]
            )
        if header and body.empty:
            raise InputError("The file has a header but no rows of data; or pass header=False.")
        if not header:
            labels = [""] * len(labels)
            first_frame = first_row.to_frame().T
            body = pd.concat([first_frame, body]) if len(body) else first_frame
            values = np.vstack([first_values, values])
            is_non_numeric = np.vstack([is_text, is_non_numeric])
        self.labels, self.body = unify_durations(labels), body
        self.values, self.is_non_numeric = values, is_non_numeric
        self.number_format, self.header_row = number_format, first_row.name if header else None
        self.grid_column: int | None = None
        self.grid_header: str | None = None
        self.curve_names: pd.Index | None = None
        self._grids: dict[Sequence[int], LabelGrid | None] = {}

    @property
    def in_columns(self) -> bool:
        """Whether the curves are columns in the file, so that this table is its transpose."""
        return self.curve_names is not None

    def locate(self, axis: int, indices: Any) -> tuple[str, Arguments]:
        """Return the position in the file of the first of `indices`, and the argument to skip all.

        `indices` are curves for `axis` 0, and points for `axis` 1.
        """
        file_indices = self.body.axes[axis][indices].tolist()
        noun, name = ("row", "skiprows") if axis == self.in_columns else ("column", "skipcols")
        return f"{noun} {file_indices[0] + 1}", {name: file_indices}

    def parse_grid(self, indices: Sequence[int]) -> LabelGrid | None:
        """Return the grid in the labels at `indices`, a range or tuple; the result is cached."""
        if indices not in self._grids:
            labels = [self.labels[index] for index in indices]
            self._grids[indices] = parse_file_grid(labels, self.number_format)
        return self._grids[indices]

    def format_column(self, index: int, max_rows: int | None = None) -> list[str]:
        """Return up to `max_rows` cells of the column at `index` as text."""
        cells = self.body.iloc[:max_rows, index]
        if cells.dtype.kind in "fiu" and not cells.hasnans:  # Fast path for a grid.
            return [str(cell).removesuffix(".0") for cell in cells.tolist()]
        return [*map(format_cell, cells.tolist())]

    def transpose(self, order: list[int], argvals: object) -> None:
        """Turn the columns at the indices `order` into rows, in place.

        If the first of them is the grid, it becomes the labels. If that is ambiguous, raise
        LayoutError unless `argvals` is given.
        """
        if len(order) > 2 and TIMESTAMP_RE.match(self.format_column(order[1], 1)[0]):
            order = order[1:]  # A data logger writes the time after a date or a record number.
        labels, values = [self.labels[index] for index in order], self.values[:, order]
        sample = values[:LAYOUT_SAMPLE_SIZE]
        has_grid = (
            self.is_non_numeric[:, order[0]].any()
            or layout.is_single_curve(labels, sample)
            or layout.starts_with_grid(labels, sample)
        )
        if has_grid is None and argvals is None:
            raise LayoutError(
                "The first column may be the grid or a curve. Give the grid a header such as "
                "'t', or pass argvals= if every column is a curve."
            )
        curve_columns, point_labels = order, [""] * len(values)
        if has_grid:
            curve_columns = order[1:]
            point_labels = unify_durations(self.format_column(order[0]))
            self.grid_header = labels[0]
            self.grid_column = int(self.body.columns[order[0]])
        if has_grid and layout.has_grid_per_curve(labels, sample):
            curve_columns = order[1::2]
            if not np.array_equal(values[:, 2::2], values[:, :-2:2], equal_nan=True):
                raise InputError(
                    "Each curve has a column of its own for its grid, and these differ. Stack "
                    "the pairs of columns in one tidy table, and pass that to from_long."
                )
        if self.body.dtypes.iloc[order[0]].kind == "f":  # Then the label 1.125 is a decimal.
            self.number_format = replace(self.number_format, thousands=None)
        names = (
            [self.labels[index] for index in curve_columns]
            if any(labels)
            else range(len(curve_columns))
        )
        self.labels, self.curve_names = point_labels, build_row_index(names)
        cells = self.body.to_numpy()[:, curve_columns].T
        # The explicit dtype prevents inference for each of the new columns, which is slow.
        self.body = pd.DataFrame(
            cells, self.body.columns[curve_columns], self.body.index, cells.dtype
        )
        self.values = self.values[:, curve_columns].T
        self.is_non_numeric = self.is_non_numeric[:, curve_columns].T

    def build_covariates(self, curve_columns: set[int]) -> pd.DataFrame:
        """Return the columns other than `curve_columns`, indexed by the names of the curves."""
        columns = [index for index in range(len(self.labels)) if index not in curve_columns]
        index = self.curve_names
        if index is None and any(self.labels) and not self.labels[0] and 0 in columns:
            index = build_row_index(self._build_covariate(columns.pop(0)))
        covariates: dict[str, Any] = {}
        for column in columns:
            label = name = self.labels[column] or f"V{column + 1}"
            if name in covariates:  # A repeated label gets a suffix, as in pandas.
                name = next(n for i in count(1) if (n := f"{label}.{i}") not in covariates)
            covariates[name] = self._build_covariate(column)
        return pd.DataFrame(
            covariates,
            pd.RangeIndex(len(self.body)) if index is None else index,
            None if covariates else pd.Index([], dtype=str),
        )

    def infer_curve_columns(self) -> list[range]:
        """Return the curves' column ranges, from the labels or else the numeric columns."""
        sample = self.values[:LAYOUT_SAMPLE_SIZE]
        if any(self.labels):
            return find_curve_columns(self.labels, sample, not self.in_columns)
        is_numeric = np.array(
            [bool(_MALFORMED_NUMBER_RE.fullmatch(str(cell))) for cell in self.body.iloc[0]]
        )
        has_text = self.is_non_numeric[:LAYOUT_SAMPLE_SIZE].any(axis=0)
        is_numeric |= np.isfinite(sample).any(axis=0) | ~has_text
        if len(numeric_columns := np.flatnonzero(is_numeric)) < 2:
            raise InputError("No columns of numbers were found; check sep= and decimal=.")
        run = range(numeric_columns[0], numeric_columns[-1] + 1)
        check_end_columns(run, sample)
        return [run]

    def resolve_columns(self, selector: object) -> Sequence[int]:
        """Return the column indices that `selector` denotes. A slice of labels includes its end."""
        all_indices = range(len(self.labels))

        def resolve_column(column: object) -> int:
            if not isinstance(column, str):
                n_columns = len(all_indices)
                position = check_integer("A position in columns", column, -n_columns, n_columns - 1)
                return all_indices[position]
            if column not in index_by_label:
                hint = format_suggestion(column, index_by_label)
                raise InputError(f"The table has no column {column!r}.{hint}")
            return index_by_label[column]

        index_by_label = {label: index for index, label in enumerate(self.labels)}
        if not isinstance(selector, slice):
            return tuple(resolve_column(column) for column in ensure_list(selector))
        start, stop = selector.start, selector.stop
        start = resolve_column(start) if isinstance(start, str) else start
        stop = resolve_column(stop) + 1 if isinstance(stop, str) else stop
        return all_indices[start : stop : selector.step]

    def build_curves(self, indices: Sequence[int], argvals: Any, name: str) -> Curves:
        """Return the columns at `indices` as curves, on `argvals` or else the grid in their labels.

        `name` identifies the curves in error messages.
        """
        if argvals is not None:
            return build_curves(self.values[:, indices], to_float_array(argvals, "argvals"), name)
        grid, unit = self.parse_grid(indices) or (None, None)
        if grid is None:
            check_label_order([self.labels[index] for index in indices], name)
        return build_curves(self.values[:, indices], grid, name, grid_label=unit)

    def _build_covariate(self, index: int) -> pd.api.extensions.ExtensionArray:
        """Return the column at `index` as dates, booleans, numbers or text.

        Identifiers such as "007" remain text. Warn if a mostly numeric column is returned as text.
        """
        cells = self.body.iloc[:, index]
        values = self.values[:, index]
        is_non_numeric = self.is_non_numeric[:, index]
        if cells.dtype.kind == "M" or pd.api.types.infer_dtype(cells) == "boolean":
            return cells.infer_objects().array
        texts = [] if cells.dtype.kind in "fiu" else self.format_column(index)
        if not is_non_numeric.any() and not any(map(ID_CODE_RE.fullmatch, texts)):
            is_integer = ((np.abs(values) < 2**53) & (values == values.round())).all()
            return pd.Series(values.astype(np.int64 if is_integer else float)).array
        if 0 < is_non_numeric.sum() < np.isfinite(values).sum():
            emit_warning(
                f"{self.labels[index] or 'The first column'!r} was read as text, because of "
                f"{format_items(cells[is_non_numeric].unique(), 3)} among its numbers. "
                "If these are missing values, list them in na_values=; or check decimal= and "
                "thousands=."
            )
        is_missing = np.isnan(values) & ~is_non_numeric
        return pd.Series(map(unescape_cell, texts), dtype=str).mask(is_missing).array
