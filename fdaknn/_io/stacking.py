"""Stacking of the curves and covariates of several files into one frame, on one grid."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fdaknn._curves.curves import Curves, build_curves
from fdaknn._frames.fdatagrid import to_float_array
from fdaknn._io.cells import format_cell
from fdaknn._io.frames import add_curve_columns
from fdaknn._io.limits import check_value_count
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.formatting import format_count, format_items
from fdaknn.exceptions import InputError, emit_warning

# Grid points that differ by at most this fraction of the smallest step are equal, as when files
# were exported with different numbers of digits. Heuristic; documented in docs/sources.md.
_ROUNDING_TOLERANCE = 0.01


@dataclass(frozen=True)
class FileBlock:
    """The rows of a file that share their grids.

    `file` is the file's label, or None if it is read alone. `covariates` has the rows' labels as
    its index, and `curves` maps each column of curves to its values. `grid_header` is the label of
    the column that holds the grid, or None if no column does.
    """

    file: str | None
    covariates: pd.DataFrame
    curves: dict[str, Curves]
    grid_header: str | None = None

    def lacks_grid(self, name: str) -> bool:
        """Return True if the grid of the curves `name` is 1, 2, ..., P, and no column states it."""
        return self.grid_header is None and _is_default_grid(self.curves[name].grid)

    @property
    def description(self) -> str:
        """The file's name for a message."""
        return "a spectrum" if self.file is None else repr(self.file)


def stack_blocks(blocks: list[FileBlock], argvals: Any) -> pd.DataFrame:
    """Return the rows of all `blocks`, labelled by their files, with the curves on `argvals`.

    Raise InputError if their columns or units differ, or if their grids do and `argvals` is None.
    """
    first = blocks[0]
    columns = [*first.covariates, *first.curves]
    for block in blocks:
        if block.covariates is not first.covariates or block.curves.keys() != first.curves.keys():
            _check_columns([*block.covariates, *block.curves], columns, block, first)
    grids = argvals if isinstance(argvals, Mapping) else dict.fromkeys(first.curves, argvals)
    curves = {name: _stack_curves(blocks, name, grids.get(name)) for name in first.curves}
    return add_curve_columns(_stack_covariates(blocks), curves)


def _check_columns(
    columns: list[str], expected: list[str], block: FileBlock, first: FileBlock
) -> None:
    """Raise InputError unless the `columns` of `block` match those `expected` from `first`."""
    is_permutation = sorted(columns) == sorted(set(expected))
    if (columns != expected and not is_permutation) or block.curves.keys() != first.curves.keys():
        raise InputError(
            f"{block.description} has the columns {format_items(columns, 20)}, but "
            f"{first.description} has {format_items(expected, 20)}. Read them separately."
        )


def _stack_covariates(blocks: list[FileBlock]) -> pd.DataFrame:
    """Return the covariates of `blocks`, indexed by file, and by curve if a file has several."""
    files = [block.file for block in blocks for _ in range(len(block.covariates))]
    frame = pd.DataFrame(index=range(len(files)))
    if len(blocks[0].covariates.columns):
        frame = pd.concat([block.covariates for block in blocks], ignore_index=True)
        for index in np.flatnonzero(frame.dtypes == np.dtype(object)):
            column = frame.iloc[:, index]
            if pd.api.types.infer_dtype(column) != "boolean":  # It is text in only some files.
                frame.isetitem(index, column.map(format_cell, na_action="ignore").astype(str))
    if files[0] is None:
        return frame
    labels = [label for block in blocks for label in block.covariates.index.tolist()]
    if len(set(files)) < len(files) or ("curve" in frame and len(set(labels)) > 1):
        return frame.set_axis(pd.MultiIndex.from_arrays([files, labels], names=["file", "curve"]))
    if len(set(labels)) > 1:
        frame.insert(0, "curve", list(map(str, labels)))
    return frame.set_axis(pd.Index(files, name="file"))


def _stack_curves(blocks: list[FileBlock], name: str, argvals: Any) -> Curves:
    """Return the curves `name` of all `blocks`, on `argvals` or else on their common grid."""
    parts = [block.curves[name] for block in blocks]
    grid_label, channel_labels = _find_common_labels(blocks, name)
    grid = parts[0].grid if argvals is None else to_float_array(argvals, "argvals")
    if grid.ndim != 1:
        raise InputError(f"argvals must be a vector; its shape is {grid.shape}.")
    check_value_count(sum(map(len, parts)) * len(grid) * len(channel_labels), "The curves")
    if argvals is None:
        _check_equal_grids(blocks, name)
        stacked = replace(parts[0], values=np.concatenate([part.values for part in parts]))
    else:
        stacked = build_curves(np.concatenate(_interpolate_blocks(blocks, name, grid)), grid, name)
    return replace(stacked, grid_label=grid_label, channel_labels=channel_labels)


def _find_common_labels(
    blocks: list[FileBlock], name: str
) -> tuple[str | None, tuple[str | None, ...]]:
    """Return the grid's label and the channels' labels; raise InputError if stated ones differ."""
    units: dict[str | None, FileBlock] = {}
    channels: dict[tuple[str | None, ...], FileBlock] = {}
    header_units: dict[tuple[str | None, ...], FileBlock] = {}
    for block in blocks:
        curves = block.curves[name]
        if curves.grid_label is not None:
            units.setdefault(curves.grid_label, block)
        channels.setdefault(curves.channel_labels, block)
        if unit := re.search(r"[(\[](.+)[)\]]", block.grid_header or ""):
            header_units.setdefault((unit[1].strip().lower(),), block)
    if len(channels) > 1 and max(map(len, channels)) == 1:
        channels.pop((None,), None)
    for stated in ({(unit,): block for unit, block in units.items()}, header_units, channels):
        if len(stated) > 1:
            (labels, block), (other_labels, other), *_ = stated.items()
            raise InputError(
                f"The units differ: {block.description} has {format_items(labels)}, and "
                f"{other.description} has {format_items(other_labels)}. Read them separately."
            )
    return next(iter(units), None), next(iter(channels))


def _compute_tolerance(grid: FloatArray) -> float:
    """Return the distance within which a point is a rounded point of the increasing `grid`."""
    return _ROUNDING_TOLERANCE * float(np.diff(grid).min()) if len(grid) > 1 else 0.0


def _is_default_grid(grid: FloatArray) -> bool:
    """Return True if `grid` is 1, 2, ..., P, which a file without a grid is given."""
    return bool(len(grid) and grid[0] == 1 and np.array_equal(grid, np.arange(1, len(grid) + 1)))


def _describe_grid(block: FileBlock, name: str) -> str:
    """Return the length and range of the grid of the curves `name` in `block`, for a message."""
    grid = block.curves[name].grid
    return (
        f"{block.description} has {format_count(len(grid), 'point')} from {grid[0]:.8g} to "
        f"{grid[-1]:.8g}"
    )


def _check_equal_grids(blocks: list[FileBlock], name: str) -> None:
    """Raise InputError if the curves `name` have different grids in `blocks`."""
    grids = [block.curves[name].grid for block in blocks]
    reference, tolerance = grids[0], _compute_tolerance(grids[0])
    for block, grid in zip(blocks, grids, strict=True):
        if grid is reference or (
            len(grid) == len(reference) and np.abs(grid - reference).max() <= tolerance
        ):
            continue
        low, high = max(points[0] for points in grids), min(points[-1] for points in grids)
        if any(other.lacks_grid(name) for other in blocks):
            remedy = "A file without a grid has the points 1, 2, ..., unless argvals= gives them."
        elif low >= high:
            remedy = "No range is common to all of them."
        else:
            point_count = max(2, np.count_nonzero((reference >= low) & (reference <= high)))
            remedy = (
                "To interpolate all on the range that they share, pass "
                f"argvals=numpy.linspace({low}, {high}, {point_count})."
            )
        raise InputError(
            f"The grids of {name!r} differ: {_describe_grid(blocks[0], name)}, and "
            f"{_describe_grid(block, name)}. {remedy}"
        )


def _interpolate_blocks(blocks: list[FileBlock], name: str, grid: FloatArray) -> list[FloatArray]:
    """Return the values of the curves `name` in each of `blocks` at the points `grid`.

    `grid` replaces the default grid of files that have none. Points outside a file's range are
    NaN, with a warning. Raise InputError if a file has no values on `grid`.
    """
    parts = [block.curves[name] for block in blocks]
    default_lengths = {len(block.curves[name].grid) for block in blocks if block.lacks_grid(name)}
    # A grid 1, 2, ..., P may also be the file's own, such as a count of cycles.
    replaces_default = not _is_default_grid(grid) and (
        len(grid) in default_lengths
        or bool(((grid < 1) | (grid > max(default_lengths, default=0))).any())
    )
    all_values, incomplete_files = [], {}
    for block, part in zip(blocks, parts, strict=True):
        if replaces_default and block.lacks_grid(name):
            if len(part.grid) != len(grid):
                raise InputError(
                    f"{block.description} has {format_count(len(part.grid), 'point')} and no grid "
                    f"to interpolate from, but argvals has {len(grid):,}."
                )
            all_values.append(part.values)
            continue
        tolerance = _compute_tolerance(part.grid)
        is_outside = (grid < part.grid[0] - tolerance) | (grid > part.grid[-1] + tolerance)
        if is_outside.all():
            raise InputError(
                f"argvals has no point in the range of the curves: {_describe_grid(block, name)}."
            )
        values = np.empty((len(part), len(grid), part.values.shape[2]))
        for row, channel in np.ndindex(len(part), values.shape[2]):
            values[row, :, channel] = np.interp(grid, part.grid, part.values[row, :, channel])
        if is_outside.any():
            values[:, is_outside] = np.nan
            incomplete_files[block.file] = block
        all_values.append(values)
    if incomplete_files:
        emit_warning(
            f"argvals extends beyond the grid in {format_count(len(incomplete_files), 'file')}, "
            f"whose curves are NaN there: "
            f"{_describe_grid(next(iter(incomplete_files.values())), name)}."
        )
    return all_values
