"""Selection of the columns that hold the points of curves, in a table with a curve in each row.

`sample` holds the table's leading rows as floats, with NaN for other cells.
"""

import re

import numpy as np

from fdaknn._frames.labels import extract_label_pattern
from fdaknn._io.label_kinds import find_label_runs
from fdaknn._io.suggestions import LayoutError
from fdaknn._io.vectors import is_sole_integer_vector
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.formatting import format_items

# Labels that may be a mistyped or missing label of a grid point.
_CORRUPT_LABEL_RE = re.compile(r"(?i)\d\d|^#|^(n/?a|nan|null|inf)?$")

# All thresholds below are heuristics.
# Shorter runs, such as dose_1 and dose_2, are covariates if there is a longer run.
_MIN_CURVE_RUN_LENGTH = 4
# Number of rows and of columns required to test an unlabelled end column.
_MIN_END_TEST_SIZE = 5
# An end column is anomalous if its mean jump exceeds this multiple of this quantile of the others.
_MAX_JUMP_RATIO = 5
_JUMP_QUANTILE = 0.9


def find_curve_columns(labels: list[str], sample: FloatArray, has_row_names: bool) -> list[range]:
    """Return the column ranges that hold curves; raise LayoutError if the labels are ambiguous.

    The result is the longest run, or several runs if they are named as `to_wide` names them.
    `has_row_names` is True if leading columns without a label may be row names.
    """
    longest = max(runs := find_label_runs(labels), key=len, default=range(0))
    named_runs = [run for run in runs if re.search(r"._[-\d]", labels[run[0]])]
    if len(longest) < 2 or (len(longest) == 2 and len(labels) > 4 and longest not in named_runs):
        raise LayoutError(
            f"The labels {format_items(labels)} show no grid, so it is unclear which hold the "
            "curves. Name those with columns=, or check header=, curves_in=, sep= and skiprows=. "
            "For a row for each measurement, use from_long."
        )
    longest_pattern = extract_label_pattern(labels[longest[0]])
    for run in runs:
        has_same_pattern = extract_label_pattern(labels[run[0]]) == longest_pattern
        is_competing = len(run) > max(2, len(longest) / 2) and not (
            run in named_runs and longest in named_runs
        )
        if run != longest and (has_same_pattern or is_competing):
            longest_slice, other_slice = (slice(r.start, r.stop) for r in (longest, run))
            raise LayoutError(
                f"Curves may start at {labels[longest[0]]!r} or at {labels[run[0]]!r}.",
                {"columns": longest_slice},
                {"columns": {"a": longest_slice, "b": other_slice}},
            )
    if longest in named_runs:  # Short runs, such as dose_1 and dose_2, are covariates.
        return [run for run in named_runs if len(run) >= min(_MIN_CURVE_RUN_LENGTH, len(longest))]
    # Default labels (V1, X0), and a 0 in the corner of a matrix, do not identify a column.
    has_no_other_labels = not any(labels[: longest.start] + labels[longest.stop :])
    if has_no_other_labels and re.fullmatch("[VX][01]|0", labels[longest[0]]):
        check_end_columns(longest, sample)
    # A mistyped or missing label next to the run would truncate every curve.
    for end, adjacent in ((0, longest.start - 1), (-1, longest.stop)):
        if adjacent in range(len(labels)) and (any(labels[: adjacent + 1]) or not has_row_names):
            extended_run = range(min(adjacent, longest.start), max(adjacent + 1, longest.stop))
            if (
                _CORRUPT_LABEL_RE.search(labels[adjacent])
                and _is_anomalous_end(sample[:, extended_run], end) is False
            ):
                raise _build_end_column_error(
                    f"labelled {labels[adjacent]!r}", extended_run, longest
                )
    return [longest]


def check_end_columns(run: range, sample: FloatArray) -> None:
    """Raise LayoutError if the first or last column of `run` is anomalous.

    Use it where the labels do not show whether those columns belong to the curves.
    """
    if min(len(sample), len(run)) < _MIN_END_TEST_SIZE:
        return
    for end_name, end_index, remaining_run in (("first", 0, run[1:]), ("last", -1, run[:-1])):
        if _is_anomalous_end(sample[:, run], end_index):
            raise _build_end_column_error(
                f"in the {end_name} column of numbers", remaining_run, run
            )


def _is_anomalous_end(values: FloatArray, end_index: int) -> bool | None:
    """Return whether column `end_index` (0 or -1) is discontinuous, or is the only integer column.

    The result is None if `values` has no complete row or fewer than four columns.
    """
    if not len(values := values[np.isfinite(values).all(axis=1)]) or values.shape[1] < 4:
        return None
    jumps = np.abs(np.diff(values, axis=1)).mean(axis=0)
    end_values = values[:, end_index]
    is_class_label = np.ptp(end_values) > 0 and is_sole_integer_vector(end_values, values.T[1:-1])
    return bool(
        is_class_label
        or jumps[end_index] > _MAX_JUMP_RATIO * np.quantile(jumps[1:-1], _JUMP_QUANTILE) > 0
    )


def _build_end_column_error(description: str, *choices: range) -> LayoutError:
    """Return the error for an ambiguous end column, given the column ranges, likeliest first."""
    return LayoutError(
        f"The values {description} may be a point of the curves, or something else such as a "
        "response.",
        *({"columns": slice(run.start, run.stop)} for run in choices),
    )
