"""Checks that every curve and every point of a wide table is one.

Each raises LayoutError with the arguments that may leave out the offending rows or columns.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fdaknn._frames.labels import extract_label_pattern, is_strictly_monotonic
from fdaknn._io import blocks, non_curves
from fdaknn._io.cells import RaggedRow, SkippedIndices, format_cell
from fdaknn._io.frames import is_row_numbering
from fdaknn._io.label_kinds import find_label_runs
from fdaknn._io.suggestions import Arguments, LayoutError
from fdaknn._io.vectors import is_regular_grid
from fdaknn._io.wide_table import WideTable
from fdaknn._utils.arrays import BoolArray
from fdaknn._utils.formatting import format_count, format_items

# Leaving out rows is suggested for at most this fraction of the table, or one row. Heuristic.
_MAX_SKIPPED_FRACTION = 0.25
# Number of distinct words in a suggested `na_values`; bounds the message's length.
_MAX_MARKER_COUNT = 5


def check_row_widths(body: pd.DataFrame) -> None:
    """Raise LayoutError if the `body` of a raw table has a `RaggedRow`."""
    if (cells := body.iloc[:, 0]).dtype != object:
        return
    is_ragged = np.array([isinstance(cell, RaggedRow) for cell in cells], dtype=bool)
    if len(indices := body.index[is_ragged].tolist()) == 0:
        return
    # Ragged rows that end the table are its notes. Many within it are curves of varying length.
    inner_count = np.trim_zeros(~is_ragged, "b").size - (~is_ragged).sum()
    is_exception = inner_count <= max(1, _MAX_SKIPPED_FRACTION * len(body))
    raise LayoutError(
        f"Row {indices[0] + 1} has {format_count(cells[indices[0]].cell_count, 'cell')} where most "
        f"have {body.shape[1]}. If it holds data, write NA in missing cells, or check sep=.",
        *[{"skiprows": indices}] * bool(is_exception),
    )


def check_numeric_cells(table: WideTable, columns: Sequence[int]) -> None:
    """Raise LayoutError if a cell in `columns`, the points of the curves, is not numeric."""
    if not (is_text := table.is_non_numeric[:, columns]).any():
        return
    curve_indices, point_indices = np.nonzero(is_text)
    point_indices = np.array(columns)[point_indices]
    cells = table.body.to_numpy()[curve_indices, point_indices]
    has_number = np.isfinite(table.values[:, columns])
    words = pd.Series(cells).astype(str)
    candidates: list[Arguments] = []
    if words.nunique() <= _MAX_MARKER_COUNT and not words.str.contains(r"\d[.,]\d").any():
        candidates = [{"na_values": sorted(set(words))}]
    # A row or column without a number is not a curve or a point, unless its words are markers.
    for axis, indices in [(1, np.array(columns)), (0, np.arange(len(is_text)))]:
        is_textual = is_text.any(axis=1 - axis) & ~has_number.any(axis=1 - axis)
        is_inside = np.isin(point_indices if axis else curve_indices, indices[is_textual])
        has_markers = words[is_inside].isin(words[~is_inside]).any()
        if len(is_text) > 1 and 0 < is_textual.sum() < len(indices) and not has_markers:
            candidates = [table.locate(axis, indices[is_textual])[1]]
    positions = table.locate(0, curve_indices[:1])[0], table.locate(1, point_indices[:1])[0]
    raise LayoutError(
        f"{', '.join(sorted(positions, reverse=True)).capitalize()} holds {cells[0]!r}, which is "
        "not a number. Unless it is a label or marks a missing value, correct it, or check "
        "decimal= and thousands=.",
        *candidates,
    )


def check_grid_continuity(table: WideTable) -> None:
    """Raise LayoutError if other labels interrupt those of the grid, or separate two grids."""
    runs = find_label_runs(table.labels)
    longest = max(runs, key=len, default=range(0))
    patterns = [extract_label_pattern(table.labels[run[0]]) for run in runs]
    runs = [
        run for run, key in zip(runs, patterns, strict=True) if key == patterns[runs.index(longest)]
    ]
    if len(runs) < 2 or len(longest) < 2:
        return
    points = tuple(index for run in runs for index in run)
    extent = range(points[0], points[-1] + 1)
    grid = table.parse_grid(points)
    is_unique = len({table.labels[index] for index in points}) == len(points)
    if grid and is_unique and is_strictly_monotonic(grid.points):
        separators = sorted(set(extent).difference(points))
        position, skip = table.locate(1, separators)
        raise LayoutError(
            f"The label {table.labels[separators[0]]!r} in {position} interrupts the grid. If it "
            "is a point of the curves, correct it.",
            skip,
        )
    if table.in_columns:
        first = next(run for run in runs if 2 * len(run) > len(longest))
        others = [*range(extent.start, first.start), *range(first.stop, len(table.labels))]
        raise _build_blocks_error(table, 1, others)


def check_grid_order(table: WideTable, columns: range) -> None:
    """Raise LayoutError if the grid in `columns` restarts, or has stray points at its ends."""
    if (grid := table.parse_grid(columns)) is None:
        # Times and numbered labels that restart give no grid, but their first label recurs.
        labels = table.labels[columns.start : columns.stop]
        points = np.asarray(pd.factorize(np.array(labels))[0], dtype=float)
    else:
        points = grid.points
    if point_count := blocks.find_first_sweep(points):
        raise _build_blocks_error(table, 1, list(columns[point_count:]))
    is_empty = np.isnan(table.values[:, columns]).all(axis=0)
    strays = blocks.find_stray_points(points, is_empty) if points.any() else []
    if table.header_row is None:
        strays = strays or blocks.find_preamble_points(points)
    if table.in_columns and strays:
        position, skip = table.locate(1, [columns[index] for index in strays])
        raise LayoutError(
            f"The label {table.labels[columns[strays[0]]]!r} in {position} does not continue "
            "the grid, so it may be a note. If it is a point, give the grid with argvals=.",
            skip,
        )


def check_curves(table: WideTable, runs: Sequence[Sequence[int]], skipped: SkippedIndices) -> None:
    """Raise LayoutError if the table has several blocks of curves, or a row that is not a curve.

    `runs` holds the columns of each variable's points. `skipped` has the rows or columns that the
    user skips, which do not separate blocks.
    """
    if len(table.body) < 2 or not (columns := max(runs, key=len, default=())):
        return
    values = table.values[:, columns]
    curve_columns = {index for run in runs for index in run}
    key_columns = [index for index in range(len(table.labels)) if index not in curve_columns]
    if table.curve_names is not None:
        names = [*map(str, table.curve_names)]
    else:
        names = table.format_column(0) if 0 in key_columns else [""] * len(values)
    grid = table.number_format.parse_vector(table.labels[index] for index in columns)[0]
    is_header = non_curves.detect_repeated_header(grid, values)
    file_indices = table.body.index.to_numpy()
    positions = file_indices - np.searchsorted(sorted(skipped), file_indices)
    follows_gap: BoolArray = np.diff(positions, prepend=positions[0]) > 1
    is_curve = np.isfinite(values).any(axis=1) & ~is_header
    if table.in_columns:
        is_curve &= np.array([not is_regular_grid(row) for row in values])
        follows_gap &= len(set(np.diff(positions))) > 1  # Pairs of columns leave regular gaps.
    if follows_gap.any() or not is_curve.all():
        cells = table.body.iloc[:, key_columns].to_numpy()
        keys = pd.Series(
            [(name, *map(format_cell, row)) for name, row in zip(names, cells, strict=True)]
        )
        if stop := blocks.find_second_block(keys, is_curve, follows_gap):
            raise _build_blocks_error(table, 0, list(range(stop, len(values))))
    is_header |= blocks.detect_notes(values, follows_gap)
    indices = non_curves.find_non_curves(names, values, table.in_columns)
    if not (indices := sorted({*indices, *np.flatnonzero(is_header).tolist()})):
        return
    position, skip = table.locate(0, indices)
    [(skip_name, skip_indices)] = skip.items()
    candidates = [skip]
    # A leading grid, such as the time, is better than labels that only count the points.
    counter = table.grid_column if table.in_columns else table.header_row
    has_other_grid = indices[0] == 0 and is_regular_grid(values[0])
    label_grid = table.parse_grid(columns)
    is_counter = (
        is_row_numbering(label_grid.points) and not label_grid.unit
        if label_grid
        else not table.in_columns
    )
    if counter is not None and is_counter and has_other_grid:
        candidates.insert(0, {skip_name: [counter, *skip_indices[1:]]})
    listed_names = format_items(filter(None, (names[index] for index in indices)))
    raise LayoutError(
        f"{position.capitalize()} looks like a header, a grid, a temperature or a summary, not a "
        f"curve{f' ({listed_names})' if listed_names else ''}. If it is a curve, an empty list as "
        f"{skip_name}= keeps all.",
        *candidates,
    )


def _build_blocks_error(table: WideTable, axis: int, indices: list[int]) -> LayoutError:
    """Return the error for blocks of readings, of which `indices` on `axis` are not the first."""
    position, skip = table.locate(axis, indices)
    [(name, file_indices)] = skip.items()
    # Blank rows are skipped too, which shortens the argument.
    kept = set(table.body.axes[axis]).difference(file_indices)
    extent = [index for index in range(file_indices[0], file_indices[-1] + 1) if index not in kept]
    return LayoutError(
        "The table has several blocks of readings, which repeat the "
        f"{'grid' if axis else 'names'}; another starts at {position}. Read one block at a time, "
        "or stack them and use from_long.",
        {name: extent},
    )
