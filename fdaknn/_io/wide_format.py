"""Extraction of curves and covariates from a table that has one curve per row or column."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fdaknn._curves.curves import Curves
from fdaknn._io import layout, table_checks
from fdaknn._io.cells import (
    DEFAULT_NA_VALUES,
    LAYOUT_SAMPLE_SIZE,
    RawTable,
    SkippedIndices,
    count_footer_rows,
    format_cell,
)
from fdaknn._io.export import merge_channels
from fdaknn._io.frames import add_curve_columns
from fdaknn._io.suggestions import Arguments, LayoutError, explain_error
from fdaknn._io.wide_table import WideTable
from fdaknn._utils.formatting import format_count
from fdaknn._utils.validation import check_choice, check_integer, ensure_list
from fdaknn.exceptions import InputError

# A position or label, several of them, or a slice of either.
type ColumnSelector = int | str | slice | Iterable[int | str]

# Numbers of columns for which a table is tested for long format. Heuristic.
_LONG_FORMAT_WIDTHS = range(3, 12)
# Number of leading rows tested for long format, which must include two curves. Heuristic.
_LONG_FORMAT_SAMPLE_SIZE = 10_000


@dataclass(frozen=True)
class TableOptions:
    """The arguments of `read_curves` that describe a table's layout, after validation.

    `skipped_rows` and `skipped_columns` are the indices that `skiprows` and `skipcols` skip.
    """

    name: str
    curves_in: str | None
    header: bool | None
    columns: ColumnSelector | Mapping[str, ColumnSelector] | None
    argvals: ArrayLike | Mapping[str, ArrayLike] | None
    skiprows: int | Sequence[int] | None
    skipcols: int | Sequence[int] | None

    def __post_init__(self) -> None:
        check_choice("curves_in", self.curves_in, (None, "rows", "columns"))
        if self.header is not None and not isinstance(self.header, bool):
            # pandas' header=0 means True.
            raise InputError(
                f"header must be True or False; got {self.header}. skiprows= skips a title."
            )

    @cached_property
    def skipped_rows(self) -> SkippedIndices:
        return _parse_skip_argument("skiprows", self.skiprows)

    @cached_property
    def skipped_columns(self) -> SkippedIndices:
        return _parse_skip_argument("skipcols", self.skipcols)


def _parse_skip_argument(name: str, value: int | Sequence[int] | None) -> SkippedIndices:
    """Return the indices that the argument `name` skips: a range for a count, or else a set."""
    indices = (
        [] if value is None else [check_integer(name, index, 0) for index in ensure_list(value)]
    )
    return range(indices[0]) if indices and not np.iterable(value) else frozenset(indices)


def build_wide_frame(raw_table: RawTable, options: TableOptions) -> tuple[pd.DataFrame, str | None]:
    """Return the covariates and the curves of `raw_table`, with one row for each curve.

    Also return the label of the column that holds the grid, or None if no column does.
    """
    try:
        table, curve_columns, curves = _extract_curves(raw_table, options, options)
    except LayoutError as error:
        arguments = {
            "skiprows": options.skipped_rows,
            "skipcols": options.skipped_columns,
            "na_values": raw_table[2].na_values - DEFAULT_NA_VALUES,
        }
        raise explain_error(error, arguments, partial(_try_arguments, raw_table, options)) from None
    return add_curve_columns(table.build_covariates(curve_columns), curves), table.grid_header


def _remove_footer(raw_table: RawTable) -> RawTable:
    """Return `raw_table` without a footer as wide as the table, which a worksheet has."""
    first_row, body, number_format = raw_table
    if len(body) < 3 or body.iloc[:, 0].dtype.kind != "O":
        return raw_table
    row_indices = range(body.index[-1], body.index[0], -1)

    def format_row(index: int) -> list[str]:
        if index not in body.index:
            return []
        cells = [*map(format_cell, body.loc[index])]
        return cells if any(cells) else ["NA"] * len(cells)  # Blank rows are not in the body.

    count = count_footer_rows(map(format_row, row_indices), format_row(body.index[1]))
    if not 0 < count < len(row_indices):
        return raw_table
    return first_row, body.loc[: row_indices[count]].infer_objects(), number_format


def _try_arguments(raw_table: RawTable, options: TableOptions, arguments: Arguments) -> str:
    """Read `raw_table` with `arguments` in place of `options`, and describe the curves."""
    first_row, body, number_format = raw_table
    changes = dict(arguments)
    na_values = number_format.na_values.union(changes.pop("na_values", ()))
    trial_options = replace(options, **changes)
    body = body[~body.index.isin(trial_options.skipped_rows)].infer_objects()
    if first_row.name in trial_options.skipped_rows and len(body):
        first_row, body = body.iloc[0], body.iloc[1:]
    trial_table = first_row, body, replace(number_format, na_values=na_values)
    curves = _extract_curves(trial_table, trial_options, options)[2].values()
    return " and ".join(
        f"{format_count(len(variable), 'curve')} of {format_count(len(variable.grid), 'point')}"
        for variable in curves
    )


@np.errstate(all="ignore")  # Infinite and missing values fail the tests of layout.
def _extract_curves(
    raw_table: RawTable, options: TableOptions, user_options: TableOptions
) -> tuple[WideTable, set[int], dict[str, Curves]]:
    """Return the table with a curve in each row, the columns of its curves, and those by name.

    `options` differs from `user_options` in a trial of suggested arguments.
    """
    table_checks.check_row_widths(raw_table[1])
    table = WideTable(_remove_footer(raw_table), options.header, options.skipped_columns)
    _orient_table(table, options)
    columns_by_name = _select_columns(table, options)
    skip_argument, skipped = (
        (options.skipcols, user_options.skipped_columns)
        if table.in_columns
        else (options.skiprows, user_options.skipped_rows)
    )
    argvals = options.argvals
    grids = argvals if isinstance(argvals, Mapping) else dict.fromkeys(columns_by_name, argvals)
    for name, columns in columns_by_name.items():
        if grids.get(name) is None and isinstance(columns, range) and options.columns is None:
            table_checks.check_grid_order(table, columns)
    if skip_argument is None or ensure_list(skip_argument):
        table_checks.check_curves(table, [*columns_by_name.values()], skipped)
    curves = {}
    for name, columns in columns_by_name.items():
        table_checks.check_numeric_cells(table, columns)
        curves[name] = table.build_curves(columns, grids.get(name), name)
    if options.columns is None and len(curves) > 1:
        curves = merge_channels(curves)
    return table, set().union(*columns_by_name.values()), curves


def _orient_table(table: WideTable, options: TableOptions) -> None:
    """Transpose `table` if `options`, or else its contents, put a curve in each column."""
    order = layout.order_columns_grid_first(table.labels, table.values[:LAYOUT_SAMPLE_SIZE])
    in_columns = options.curves_in == "columns"
    if len(order) < 2:  # The row numbers are the grid of a single curve.
        order = [0, 1]
    if options.curves_in is None and options.columns is None:
        labels = [table.labels[index] for index in order]
        if len(order) in _LONG_FORMAT_WIDTHS:
            rows = slice(_LONG_FORMAT_SAMPLE_SIZE)
            layout.check_not_long_format(
                labels, table.body.iloc[rows, order], table.values[rows, order]
            )
        sample = table.values[:LAYOUT_SAMPLE_SIZE, order]
        leading_columns = [table.format_column(index, LAYOUT_SAMPLE_SIZE) for index in order[:2]]
        in_columns = layout.has_curves_in_columns(labels, leading_columns, sample, 0 not in order)
    if in_columns:
        table.transpose(order, options.argvals)


def _select_columns(table: WideTable, options: TableOptions) -> dict[str, Sequence[int]]:
    """Return the indices of the columns that hold each variable's points, by its name."""
    if (columns := options.columns) is not None:
        selectors = columns if isinstance(columns, Mapping) else {options.name: columns}
        return {name: table.resolve_columns(selector) for name, selector in selectors.items()}
    table_checks.check_grid_continuity(table)
    try:
        runs = table.infer_curve_columns()
    except LayoutError as error:
        if table.in_columns:  # With columns=, the orientation is not inferred.
            error.candidates = tuple(
                {"curves_in": "columns", **choice} for choice in error.candidates
            )
        raise
    if len(runs) == 1:
        return {options.name: runs[0]}
    return {table.labels[run[0]].rpartition("_")[0]: run for run in runs}  # to_wide's prefixes.
