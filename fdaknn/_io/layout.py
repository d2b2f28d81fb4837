"""Inference of a table's header and of the orientation of its curves.

`sample` holds the table's leading rows as floats, with NaN for other cells. A `bool | None` result
is None where the evidence is ambiguous.
"""

import re

import numpy as np
import pandas as pd

from fdaknn._frames.labels import extract_label_pattern, is_strictly_monotonic, parse_label_grid
from fdaknn._io.cells import LAYOUT_SAMPLE_SIZE, format_cell
from fdaknn._io.frames import is_row_numbering
from fdaknn._io.label_kinds import (
    GRID_LABEL_RE,
    ID_LABEL_RE,
    POSSIBLE_GRID_LABEL_RE,
    TIMESTAMP_RE,
    find_label_runs,
    find_longest_run,
    find_point_labels,
)
from fdaknn._io.suggestions import LayoutError
from fdaknn._io.vectors import (
    EVENLY_SPACED,
    MIN_EVIDENCE_COUNT,
    has_regular_steps,
    has_unit_steps,
    is_grid_vector,
    is_mostly_monotonic,
    is_outlying_vector,
    is_regular_grid,
    precedes_grid,
    score_regularity,
)
from fdaknn._utils.arrays import BoolArray, FloatArray
from fdaknn._utils.formatting import format_items

# Labels that only `to_wide` writes.
_EXPORTED_LABEL_RE = re.compile("^x_|__")

# All thresholds below are heuristics.
# A header grid of this many points outweighs a longer first column that is not a regular grid.
_LONG_GRID_POINTS = 12
# Vectors are smooth below the first roughness, and rough above the second. White noise has 1.
_MAX_SMOOTH_ROUGHNESS = 0.3
_MIN_ROUGH_ROUGHNESS = 0.6


def has_header(
    first_label: str, first_row: FloatArray, is_text: BoolArray, sample: FloatArray
) -> bool:
    """Return True if the first row is a header; raise LayoutError if that is ambiguous.

    `first_label` is its first cell, `first_row` its cells as floats, and `is_text` the mask of its
    non-numeric cells. Only the columns that are numeric in `sample`, the rows below, are used.
    """
    if (
        len(first_row) == 2
        and has_regular_steps(sample[:, 0])
        and precedes_grid(first_row[0], sample[:, 0])
    ):
        return False
    is_numeric_column = np.isfinite(sample).any(axis=0) | (len(sample) == 0)
    has_number = is_numeric_column & ~np.isnan(first_row)
    text_count = (is_text & is_numeric_column).sum()
    vector, others = first_row[has_number], sample[:, has_number]
    is_header = is_grid_vector(vector, others)
    is_outlying = len(vector) > 2 and is_outlying_vector(vector, others)
    has_header_label = (
        not first_label or GRID_LABEL_RE.match(first_label) or ID_LABEL_RE.match(first_label)
    )
    may_be_grid = (
        is_header is not False or is_outlying or score_regularity(np.sort(vector)) == EVENLY_SPACED
    )
    if text_count > len(vector) / 2 or (text_count and score_regularity(vector)):
        return True
    if may_be_grid and (text_count or has_header_label):
        return True
    is_ambiguous = (
        text_count
        or (has_header_label and score_regularity(vector))
        or (is_outlying and len(others) > 2)
    )
    if is_header is None or (is_ambiguous and not is_header):
        raise LayoutError(
            f"The first row, with {format_items(vector.tolist(), 3)}, may be the grid or a curve.",
            {"header": True},
            {"header": False},
        )
    return is_header


def order_columns_grid_first(labels: list[str], sample: FloatArray) -> list[int]:
    """Return the column indices with the likely grid column first, omitting a row-number column."""
    has_row_numbers = any(labels) and not labels[0] and is_row_numbering(sample[:, 0])
    order = list(range(int(has_row_numbers), len(labels)))
    grid_columns = [
        index
        for index in order
        if GRID_LABEL_RE.match(labels[index]) and score_regularity(sample[:, index])
    ][:1]
    if not grid_columns or ID_LABEL_RE.match(labels[0]) or find_point_labels(labels):
        return order
    return grid_columns + [
        index
        for index in order
        if index not in grid_columns and (index or not is_row_numbering(sample[:, 0]))
    ]


def is_single_curve(labels: list[str], sample: FloatArray) -> bool:
    """Return True if the table has two columns, of which the first is a grid.

    Under a header, it must have regular steps.
    """
    if len(labels) != 2 or ID_LABEL_RE.match(labels[0]):
        return False
    is_ordered = len(sample) >= MIN_EVIDENCE_COUNT and is_strictly_monotonic(sample[:, 0])
    return has_regular_steps(sample[:, 0]) or (is_ordered and not any(labels))


def has_curves_in_columns(
    labels: list[str], leading_columns: list[list[str]], sample: FloatArray, has_row_numbers: bool
) -> bool:
    """Return True if each curve is a column; raise LayoutError if that is ambiguous.

    `leading_columns` holds the text of the first two columns. `has_row_numbers` is True if a column
    that numbers the rows was removed before them.
    """
    run = find_longest_run(labels)
    point_labels = find_point_labels(labels)
    first_column, second_column = leading_columns
    is_unlabelled = not any(labels) or (0 in run and len(run) > 1)
    if is_single_curve(labels, sample) or (GRID_LABEL_RE.match(labels[0]) and not point_labels):
        return True
    filled_cells = [*filter(None, first_column)]
    is_sparse = 2 < len(filled_cells) <= len(first_column) / 2
    if (
        is_sparse
        and GRID_LABEL_RE.match(labels[0])
        and is_strictly_monotonic(_parse_grid_column(filled_cells))
    ):
        raise LayoutError(
            f"The table has several rows for each value of {labels[0]!r}, as in a map of a plate "
            "for each reading. Export it with a row or a column for each curve."
        )
    if is_unlabelled and not TIMESTAMP_RE.match(first_column[0]):
        in_columns = is_grid_vector(vector := sample[:, 0], sample[:, 1:].T)
        # Rows may also be numbered, or sorted by a response.
        if in_columns and (
            any(labels) or has_unit_steps(vector) or score_regularity(vector) < EVENLY_SPACED
        ):
            in_columns = None
    else:
        in_columns = _is_grid_column(labels[0], first_column, point_labels, has_row_numbers)
    # A data logger may write the time in the second column, after a date or a record number.
    has_time_column = GRID_LABEL_RE.match(labels[1]) or (
        TIMESTAMP_RE.match(second_column[-1]) and ":" in second_column[-1]
    )
    if (
        in_columns is False
        and has_time_column
        and (is_row_numbering(sample[:, 0]) or TIMESTAMP_RE.match(first_column[0]))
        and _is_grid_column(labels[1], second_column, point_labels, False) is not False
    ):
        in_columns = None
    if in_columns is None and len(labels) == 2 and not (is_unlabelled or point_labels):
        return True  # Its rows cannot be curves.
    if in_columns or (in_columns is False and not _may_number_curves(labels, point_labels)):
        return in_columns
    values = sample[:, run] if point_labels else sample[:, 1:]
    row_roughness, column_roughness = _measure_roughness(values)
    description = (
        f"The first column, with {format_items(first_column, 3)}, may be the grid or describe "
        "each row."
    )
    if in_columns is False:
        if not column_roughness < _MAX_SMOOTH_ROUGHNESS < _MIN_ROUGH_ROUGHNESS < row_roughness:
            return False
        description = "The values are smooth down each column and not along each row."
    choices = [{"curves_in": "columns"}, {"curves_in": "rows"}]
    prefers_rows = row_roughness < min(column_roughness, _MIN_ROUGH_ROUGHNESS)
    raise LayoutError(
        f"{description} It is unclear whether each column or each row is a curve (curves_in=).",
        *(choices[::-1] if prefers_rows else choices),
    )


def _may_number_curves(labels: list[str], point_labels: list[str]) -> bool:
    """Return True unless the header shows that the curves are in rows, by its ids or its grid."""
    if not point_labels:
        return True
    grid = parse_label_grid(point_labels)
    return not (
        ID_LABEL_RE.match(labels[0])
        or _EXPORTED_LABEL_RE.search(point_labels[0])
        or (grid and not is_row_numbering(grid.points))
    )


def _measure_roughness(values: FloatArray) -> tuple[float, float]:
    """Return 1 minus the lag-1 autocorrelation of `values` along the rows and down the columns.

    Row and column means are removed first. Both results are NaN if there are too few values.
    """
    values = values[:, np.isfinite(values).any(axis=0)]
    values = values[np.isfinite(values).all(axis=1)]
    if len(values) < MIN_EVIDENCE_COUNT or values.shape[1] < 4:
        return np.nan, np.nan
    residuals = values - values.mean(axis=0)
    residuals -= residuals.mean(axis=1, keepdims=True)
    along_rows, down_columns = (np.mean(np.diff(residuals, axis=axis) ** 2) for axis in (1, 0))
    return along_rows / (2 * residuals.var()), down_columns / (2 * residuals.var())


def _parse_grid_column(cells: list[str]) -> FloatArray:
    """Return the grid points that a column's `cells` denote, or two NaNs if they are names."""
    point_cells = [cells[index] for index in find_longest_run(cells)]
    if 2 * len(point_cells) > len(cells) and re.match(
        "x?#", extract_label_pattern(point_cells[0]) or ""
    ):
        if grid := parse_label_grid(point_cells):
            return grid.points
        if TIMESTAMP_RE.match(point_cells[0]):
            return np.asarray(pd.factorize(np.array(point_cells))[0], dtype=float)
    return np.full(2, np.nan)


def check_not_long_format(labels: list[str], cells: pd.DataFrame, values: FloatArray) -> None:
    """Raise LayoutError if a column holds the ids of curves, and another one their grids.

    `values` holds `cells` as floats. A grid is monotonic within each curve. So may be a measured
    value, so the grid must be in one of the leading columns, or the curves must share its points,
    or the ids must repeat in a cycle, as a logger's channels do.
    """
    has_points = find_point_labels(labels) and 0 not in find_longest_run(labels)
    if has_points and not any(map(GRID_LABEL_RE.match, labels[:2])):
        return
    for id_index, (_, id_cells) in enumerate(cells.items()):
        is_numeric = np.isfinite(values[:, id_index]).all()
        ids = pd.factorize(values[:, id_index] if is_numeric else id_cells, use_na_sentinel=False)[
            0
        ]
        id_count = ids.max() + 1
        step_count = len(ids) - id_count
        if id_count < 2 or step_count < max(MIN_EVIDENCE_COUNT, id_count):
            continue
        order = np.argsort(ids, kind="stable")
        is_cyclic = (ids[id_count:] == ids[:-id_count]).all()
        is_repeated_grid = is_cyclic and is_regular_grid(values[:id_count, id_index])
        for index, points in enumerate(values.T):
            if index != id_index and np.isnan(points[0]):  # Dates or times.
                codes, texts = pd.factorize(cells.iloc[:, index], use_na_sentinel=False)
                grid = _parse_grid_column([*map(format_cell, texts)])
                points = grid[codes] if len(grid) == len(texts) else points
            signs = np.sign(np.diff(points[order]))[np.diff(ids[order]) == 0]
            is_leading = max(index, id_index) < 2 and not is_strictly_monotonic(points)
            is_grid = abs(signs.mean()) == 1 and not GRID_LABEL_RE.match(labels[id_index])
            # In a map, the grid repeats, and a position changes only where it restarts.
            changes = np.flatnonzero(np.diff(points)) + 1
            is_position = is_repeated_grid and len(changes) and not (changes % id_count).any()
            if is_position or (
                is_grid and (is_leading or is_cyclic or len(set(points)) <= step_count)
            ):
                raise LayoutError(
                    "The table seems to have a row for each measurement. Read it with pandas and "
                    "pass it to from_long; or, if each row or column is a curve, set curves_in=."
                )


def _is_grid_column(
    label: str, cells: list[str], point_labels: list[str], has_row_numbers: bool
) -> bool | None:
    """Return whether a column is the grid, rather than the header's `point_labels`, or None.

    `label` and `cells` are the column's header and text. Any mostly monotonic column is a
    candidate. `has_row_numbers` is True if a column that numbers the rows was removed before it.
    """
    if not is_mostly_monotonic(column_points := _parse_grid_column(cells)):
        return False
    has_timestamps = TIMESTAMP_RE.match(cells[-1])
    is_even = score_regularity(column_points) == EVENLY_SPACED
    has_grid_label = GRID_LABEL_RE.match(label) and not has_timestamps
    is_even_grid = (
        is_even and len(column_points) >= MIN_EVIDENCE_COUNT and not has_unit_steps(column_points)
    )
    if ID_LABEL_RE.match(label):  # "Sample" may also label a header that holds the curves' names.
        return None if is_even_grid and label.lower() == "sample" else False
    may_have_grid_label = GRID_LABEL_RE.match(label) or POSSIBLE_GRID_LABEL_RE.match(label)
    if not point_labels:
        return True if may_have_grid_label or (is_even_grid and not label) else None
    header_points = (parse_label_grid(point_labels) or [np.zeros(2)])[0]
    has_numeric_labels = bool(re.match(r"X?[-+.]?\d", point_labels[0]))
    # The header is a grid if its labels do more than number or name the columns.
    header_is_grid = (
        point_labels[0].isalpha()
        or bool(TIMESTAMP_RE.search(point_labels[0]))
        or len(point_labels) >= LAYOUT_SAMPLE_SIZE
    )
    if score_regularity(header_points) and not has_unit_steps(header_points):
        header_is_grid |= (
            has_numeric_labels
            or score_regularity(header_points) == EVENLY_SPACED
            or any(header_points % 1)
        )
    # to_wide writes an index of dates or integers, and labels such as x_1; jar_101 is a name.
    is_index = (
        not label
        or has_row_numbers
        or (is_row_numbering(column_points) and not may_have_grid_label)
    )
    is_integer_index = not (any(column_points % 1) or is_even_grid)
    has_serial_labels = (
        has_unit_steps(header_points)
        and not is_row_numbering(header_points)
        and len(point_labels) < len(column_points)
    )
    matches_to_wide = (
        is_index
        and (has_timestamps or is_integer_index or (label and is_row_numbering(header_points)))
        and not has_serial_labels
    )
    if _EXPORTED_LABEL_RE.search(point_labels[0]) or (
        "_" in point_labels[0] and (header_is_grid or (matches_to_wide and not has_grid_label))
    ):
        return False
    if has_grid_label:
        header_numbers_curves = (
            is_row_numbering(header_points)
            and not is_row_numbering(column_points)
            and "_" not in point_labels[0]
        )
        return True if header_numbers_curves else None
    has_long_header = header_is_grid and len(point_labels) >= (
        len(column_points) if is_even_grid else min(len(column_points), _LONG_GRID_POINTS)
    )
    has_daily_rows = has_timestamps and ":" not in cells[-1] and len(point_labels) % 24 == 0
    has_numbered_rows = (
        has_numeric_labels
        and is_row_numbering(column_points)
        and not (may_have_grid_label or has_timestamps)
    )
    is_ordered_by_chance = len(column_points) < min(MIN_EVIDENCE_COUNT, len(point_labels))
    if has_long_header or has_daily_rows or has_numbered_rows or is_ordered_by_chance:
        return False
    return None


def starts_with_grid(labels: list[str], sample: FloatArray) -> bool | None:
    """For curves in columns, return whether the first is the grid, or None if ambiguous."""
    if (
        GRID_LABEL_RE.match(labels[0])
        or POSSIBLE_GRID_LABEL_RE.match(labels[0])
        or (any(labels) and not labels[0])
        or (len(sample) >= MIN_EVIDENCE_COUNT and is_row_numbering(sample[:, 0]))
    ):
        return True
    is_first_grid, runs = is_grid_vector(sample[:, 0], sample[:, 1:].T), find_label_runs(labels)
    if any(labels) and 0 not in find_longest_run(labels) and is_mostly_monotonic(sample[:, 0]):
        return True if runs == [range(1, len(labels))] or is_first_grid is not False else None
    return is_first_grid


def has_grid_per_curve(labels: list[str], sample: FloatArray) -> bool:
    """Return True if the columns are (grid, curve) pairs, as many instruments write them."""
    regularity = np.array([score_regularity(column[np.isfinite(column)]) for column in sample.T])
    if len(labels) < 4 or len(labels) % 2 or not regularity[::2].all():
        return False
    has_repeated_label = any(labels) and len(set(labels[::2])) == 1
    return has_repeated_label or bool((regularity[::2] > regularity[1::2]).all())
