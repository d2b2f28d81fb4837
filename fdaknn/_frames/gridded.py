"""A pandas extension array for curves on a grid, and the sparklines that it prints."""

import math
import sys
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from skfda import FDataGrid
from skfda.representation.grid import FDataGridDType

from fdaknn._curves.curves import find_channel_indices
from fdaknn._frames.column_mixin import CurveColumnMixin, is_missing_scalar
from fdaknn._frames.dates import compute_origin_shift
from fdaknn._persistence.records import State, Storable
from fdaknn._persistence.skfda_values import get_fdatagrid_arguments
from fdaknn._utils.arrays import FloatArray, IntArray
from fdaknn._utils.notebook import prevent_double_display
from fdaknn.exceptions import InputTypeError

# Sparkline symbols from lowest to highest, for Unicode streams and for others.
_UNICODE_BARS, _ASCII_BARS = "▁▂▃▄▅▆▇█", "_.-=*^"
# Largest width of a sparkline in characters. A heuristic.
_BARS_PER_CURVE = 12


def format_sparklines(values: FloatArray) -> list[str]:
    """Return a sparkline and the range of channel 0 for each of `values[curve, point, channel]`."""
    # Printing a frame must not fail on a stream that cannot encode the bars.
    supports_unicode = (getattr(sys.stdout, "encoding", None) or "utf").lower().startswith("utf")
    symbols = np.array(list(_UNICODE_BARS if supports_unicode else _ASCII_BARS))
    first_channel = values[:, :, 0]
    _, point_count, channel_count = values.shape
    lows, highs = first_channel.min(axis=1), first_channel.max(axis=1)
    indices = np.linspace(0, point_count - 1, min(_BARS_PER_CURVE, point_count)).astype(int)
    with np.errstate(all="ignore"):
        heights = np.nan_to_num(
            (first_channel[:, indices] - lows[:, None]) / (highs - lows)[:, None]
        )
    bars = symbols[np.clip(heights * len(symbols), 0, len(symbols) - 1).astype(int)]
    has_gaps = np.asarray(np.isnan(values).any(axis=(1, 2)))
    suffix = f", 1 of {channel_count} channels" * (channel_count > 1)
    return [
        "has missing values" if has_gap else f"{''.join(row)} {low:.3g} to {high:.3g}{suffix}"
        for row, low, high, has_gap in zip(bars, lows, highs, has_gaps, strict=True)
    ]


class _GriddedDtype(FDataGridDType):  # type: ignore[misc]
    """scikit-fda's dtype, from which pandas builds an `FDataGridColumn`. The two compare equal."""

    @classmethod
    def construct_array_type(cls) -> Any:
        """Return the extension array class of this dtype."""
        return FDataGridColumn

    def __reduce__(self) -> tuple[Any, ...]:
        return FDataGridDType, (self.grid_points, self.dim_codomain, self.domain_range)


class FDataGridColumn(CurveColumnMixin, FDataGrid, Storable):  # type: ignore[misc]
    """An FDataGrid that works as a column of a frame, and prints one line for each curve.

    `curves["left"]` selects a channel. `reordered` is True if the input had its grid points in
    another order.
    """

    data_matrix: FloatArray
    argument_names: tuple[str | None, ...]
    reordered = False

    @property
    def dtype(self) -> Any:
        """The dtype, which holds the grid and the number of channels."""
        return _GriddedDtype(self.grid_points, self.dim_codomain, self.domain_range)

    @classmethod
    def _from_sequence(cls, scalars: Any, *, dtype: Any = None, copy: bool = False) -> Any:
        """Build a column from a sample, or from a sequence of curves and missing values."""
        parts = [scalars] if isinstance(scalars, FDataGrid) else list(scalars)
        template = next((part for part in parts if isinstance(part, FDataGrid)), None)
        if template is None or dtype not in (None, template.dtype):
            if not isinstance(dtype, FDataGridDType):
                raise InputTypeError("A column of curves needs a curve, or a dtype with its grid.")
            template = dtype._na_repr()
        empty = FDataGridColumn.copy(template[:0], sample_names=())
        names = [name for part in parts for name in getattr(part, "sample_names", [None])]
        return empty.copy(data_matrix=empty._to_data_matrix(parts), sample_names=names)

    def format_sparklines(self) -> list[str]:
        """Return a sparkline and the range of each curve."""
        return format_sparklines(self.data_matrix)

    def plot(self, *args: Any, **options: Any) -> Figure:
        """Plot the curves as `FDataGrid.plot` does, and return the figure."""
        figure: Figure = super().plot(*args, **options)
        prevent_double_display(figure)
        return figure

    def scatter(self, *args: Any, **options: Any) -> Figure:
        """Plot the points as `FDataGrid.scatter` does, and return the figure."""
        figure: Figure = super().scatter(*args, **options)
        prevent_double_display(figure)
        return figure

    def _formatter(self, boxed: bool = False) -> Callable[[Any], str]:
        """Return the function with which pandas prints one curve."""

        def format_curve(curve: Any) -> str:
            is_curve = isinstance(curve, FDataGrid) and curve.dim_domain == 1
            return format_sparklines(curve.data_matrix)[0] if is_curve else str(curve)

        return format_curve

    def copy(self, **changes: Any) -> Any:
        """Return a copy of this class with `changes`. Row selection and arithmetic both use it.

        Without `changes`, as when pandas calls it, the copy owns its values.
        """
        if changes.keys() <= {"deep"}:
            changes = {"data_matrix": self.data_matrix.copy()}
        copied: Any = object.__new__(FDataGridColumn)
        copied.__dict__ = vars(FDataGrid.copy(self, **changes))
        copied.reordered = getattr(self, "reordered", False)
        return copied

    def _to_state(self) -> State:
        return {"curves": get_fdatagrid_arguments(self), "reordered": self.reordered}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        curves = cls(**state["curves"])
        curves.reordered = state["reordered"]
        return curves

    def __getitem__(self, key: Any) -> Any:
        names = [key] if isinstance(key, str) else key
        if not (isinstance(names, list | np.ndarray) and len(names) and isinstance(names[0], str)):
            return FDataGrid.__getitem__(self, self._parse_row_key(key))
        indices = find_channel_indices(names, self.coordinate_names)
        return self.copy(data_matrix=self.data_matrix[..., indices], coordinate_names=list(names))

    def __setitem__(self, key: Any, value: Any) -> None:
        self._check_writable()
        values = self.data_matrix.copy()  # Selections share the matrix.
        values[self._parse_row_key(key)] = self._to_data_matrix(value)
        self.data_matrix = values
        self._drop_unshared_origin([value])

    def _drop_unshared_origin(self, samples: Iterable[object]) -> None:
        """Remove the date from the grid's label if one of `samples` starts on another date."""
        labels = {sample.argument_names[0] for sample in samples if isinstance(sample, FDataGrid)}
        if any(compute_origin_shift(self.argument_names[0], label) for label in labels):
            self.argument_names = ("days",)

    def _to_data_matrix(self, value: Any) -> FloatArray:
        """Return `value` as `[curve, point, channel]`, with the channels in the order of `self`.

        It may be curves on the same grid, a missing value, or a sequence of these.
        """
        if isinstance(value, FDataGrid) and value.dtype == self.dtype:
            names, other_names = self.coordinate_names, value.coordinate_names
            if names == other_names or len(names) == 1 or None in names + other_names:
                return np.asarray(value.data_matrix)
            return np.asarray(FDataGridColumn.__getitem__(value, list(names)).data_matrix)
        if is_missing_scalar(value):
            return np.full((1, *self.data_matrix.shape[1:]), np.nan)
        if pd.api.types.is_list_like(value) and not isinstance(value, FDataGrid):
            return np.concatenate([self.data_matrix[:0], *map(self._to_data_matrix, value)])
        raise InputTypeError(
            "A column of curves takes only curves on the same grid, or a missing value. To fill "
            "other columns, name them, as in frame.fillna({'age': 0}); to fill gaps within "
            "curves, use fdata(curves, gaps='interpolate')."
        )

    def concatenate(self, *others: Any, as_coordinates: bool = False) -> Any:
        """Return these curves followed by `others`, whose channels are matched by name."""
        joined = super().concatenate(*others, as_coordinates=as_coordinates)
        if not as_coordinates:
            joined.data_matrix = self._to_data_matrix([self, *others])
            joined._drop_unshared_origin(others)
        joined.reordered = any(getattr(sample, "reordered", False) for sample in (self, *others))
        return joined

    def shift(self, shifts: Any = None, *, periods: int | None = None, **options: Any) -> Any:
        """Shift curves along the grid by `shifts` (scikit-fda), or rows by `periods` (pandas).

        Both libraries name this method and pass an integer by position, so only the caller shows
        which is meant.
        """
        if periods is None and sys._getframe(1).f_globals["__name__"].startswith("pandas."):
            periods = shifts
        if periods is None:
            return super().shift(shifts, **options)
        rows = np.arange(len(self)) - periods
        rows[(rows < 0) | (rows >= len(self))] = -1
        return self.take(rows, allow_fill=True, fill_value=options.get("fill_value"))

    def take(
        self, indices: Any, allow_fill: bool = False, fill_value: Any = None, axis: int = 0
    ) -> Any:
        """Return the curves at `indices`. If `allow_fill`, -1 gives `fill_value`, or else NA."""
        taken = super().take(indices, allow_fill, None, axis)
        if allow_fill and fill_value is not None and (is_fill := np.asarray(indices) < 0).any():
            taken[is_fill] = fill_value
        return taken

    def _values_for_factorize(self) -> tuple[FloatArray, None]:
        """Return a bytes key for each curve, and the missing key None."""
        # Equal curves must have equal bytes, whatever the signs of their zeros and NaNs.
        values = np.where(np.isnan(self.data_matrix), np.nan, self.data_matrix + 0.0)
        keys = np.array([curve.tobytes() for curve in values], dtype=object)
        keys[self.isna()] = None
        return keys, None

    def _values_for_argsort(self) -> IntArray:
        """Return the rank of each curve in the lexicographic order of its values."""
        return np.unique(self._to_wide_frame().to_numpy(), axis=0, return_inverse=True)[1].ravel()

    def mean(self, *, skipna: bool = False, **options: Any) -> Any:
        """Return the mean curve, ignoring NaN if `skipna`, where scikit-fda counts NaN as 0."""
        biased_mean = super().mean(skipna=skipna, **options)
        observed_fraction = (~np.isnan(self.data_matrix)).mean(axis=0)
        divisor = np.where(observed_fraction > 0, observed_fraction, np.nan)
        return biased_mean.copy(data_matrix=biased_mean.data_matrix / divisor)

    def _reduce(self, name: str, skipna: bool = True, **options: Any) -> Any:
        """Return the pandas reduction `name` at each grid point, as a sample of one curve."""
        if name not in ("mean", "sum", "median", "min", "max", "std", "var", "sem"):
            raise InputTypeError(f"Cannot perform reduction {name!r} on curves; drop their column.")
        options.pop("keepdims", None)  # The result always keeps its curve axis.
        shape = self.data_matrix.shape[1:]
        summary = getattr(self._to_wide_frame(), name)(skipna=skipna, **options).to_numpy(copy=True)
        return self.copy(data_matrix=summary.reshape(1, *shape), sample_names=(None,))

    def _accumulate(self, name: str, *, skipna: bool = True, **options: Any) -> Any:
        """Return the pandas accumulation `name`, such as `cumsum`, at each grid point."""
        totals = getattr(self._to_wide_frame(), name)(skipna=skipna, **options).to_numpy(copy=True)
        return self.copy(data_matrix=totals.reshape(self.data_matrix.shape))

    def _to_wide_frame(self) -> pd.DataFrame:
        """Return a frame with a column for each point of each channel."""
        width = math.prod(self.data_matrix.shape[1:])
        return pd.DataFrame(self.data_matrix.reshape(len(self), width))

    def _groupby_op(self, *, how: str, ngroups: int, ids: IntArray, **options: Any) -> Any:
        """Return the operation `how` on each group; `ids` holds the group of each curve."""
        if how in ("cumsum", "cumprod", "cummin", "cummax"):
            groups = self._to_wide_frame().groupby(np.where(ids < 0, np.nan, ids))
            totals = getattr(groups, how)(skipna=options.get("skipna", True)).to_numpy(copy=True)
            return self.copy(data_matrix=totals.reshape(self.data_matrix.shape))
        if how not in ("std", "sem", "sum"):  # For the others, pandas falls back on `_reduce`.
            return super()._groupby_op(how=how, ngroups=ngroups, ids=ids, **options)
        keys = ("min_count" if how == "sum" else "ddof", "skipna")
        reduce_options = {key: options[key] for key in keys if key in options}
        return self[:0].concatenate(
            *(self[ids == group]._reduce(how, **reduce_options) for group in range(ngroups))
        )

    # scikit-fda compares only with instances of the left side's class.
    def equals(self, other: object) -> Any:
        """Return True if `other` is an FDataGrid that holds the same curves."""
        if not isinstance(other, FDataGrid):
            return False
        # As elsewhere in pandas, missing values at the same positions are equal.
        empty_other = FDataGrid.copy(other, data_matrix=self.data_matrix[:0], sample_names=())
        return empty_other.equals(FDataGrid.copy(self[:0])) and np.array_equal(
            self.data_matrix, other.data_matrix, equal_nan=True
        )

    def _get_op_matrix(self, other: Any) -> Any:
        """Return the operand `other` for arithmetic. It may also be an object array of curves."""
        is_object_array = isinstance(other, np.ndarray) and other.dtype == object
        has_same_grid = isinstance(other, FDataGrid) and other.dtype == self.dtype
        if has_same_grid and set(other.coordinate_names) == set(self.coordinate_names):
            return self._to_data_matrix(other)
        if is_object_array and all(isinstance(element, FDataGrid) for element in other.flat):
            return self._to_data_matrix(other)
        return super()._get_op_matrix(other)

    def __pos__(self) -> Any:
        return self.copy()

    def __abs__(self) -> Any:
        return np.abs(self)

    __hash__ = CurveColumnMixin.__hash__

    def __eq__(self, other: object) -> Any:
        if pd.api.types.is_scalar(other) and other is not pd.NA:  # Needed by frame.replace.
            return np.zeros(len(self), dtype=bool)
        return FDataGrid.__eq__(FDataGrid.copy(self), other)
