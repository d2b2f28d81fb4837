"""A pandas extension array for irregularly observed curves."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NoReturn, Self

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from numpy.lib.mixins import NDArrayOperatorsMixin
from pandas.api.extensions import ExtensionArray, ExtensionDtype, register_extension_dtype, take
from skfda import FDataGrid
from skfda.representation import FDataIrregular

from fdaknn._curves.curves import Curves, find_channel_indices
from fdaknn._curves.observations import IrregularObservations
from fdaknn._frames.column_mixin import CurveColumnMixin, is_missing_scalar
from fdaknn._frames.dates import compute_origin_shift
from fdaknn._frames.gridded import format_sparklines
from fdaknn._persistence.records import State, Storable
from fdaknn._persistence.skfda_values import get_fdata_metadata
from fdaknn._utils.arrays import AnyArray, BoolArray, FloatArray, IntArray
from fdaknn._utils.formatting import format_count, format_items
from fdaknn._utils.notebook import prevent_double_display
from fdaknn.exceptions import InputError, InputTypeError

# Approximate limit on the number of curves that `plot` draws. A heuristic, for legibility.
_MAX_PLOTTED_CURVES = 300
# Operators defer to these types, which align their labels and then unwrap their arrays.
_PANDAS_CONTAINERS = (pd.Series, pd.DataFrame, pd.Index)


@register_extension_dtype
class IrregularDtype(Storable, ExtensionDtype):  # type: ignore[misc]
    """The dtype of every `IrregularCurves` column, whatever its observation times."""

    name, type, na_value = "irregular curves", FDataIrregular, pd.NA

    @classmethod
    def construct_array_type(cls) -> Any:
        """Return the extension array class of this dtype."""
        return IrregularCurves

    def _get_common_dtype(self, dtypes: list[Any]) -> Any:
        """Return this dtype for any mix of irregular and gridded curves, and otherwise None.

        A few curves may share a grid by chance, and must still concatenate with the others.
        """
        return self if all(dtype.type in (FDataIrregular, FDataGrid) for dtype in dtypes) else None

    def _to_state(self) -> State:
        return {}


class IrregularCurves(Storable, CurveColumnMixin, NDArrayOperatorsMixin, FDataIrregular):  # type: ignore[misc]
    """An FDataIrregular that works as a column of a frame, and prints one line for each curve.

    `curves["name"]` selects a channel. Arithmetic and NumPy's ufuncs act on each measurement.
    """

    dtype, dim_domain = IrregularDtype(), 1
    _extrapolation = _interpolation = dataset_name = None

    def __init__(
        self,
        observations: IrregularObservations,
        grid_label: str | None,
        channel_labels: Sequence[str | None],
    ) -> None:
        self.observations, self.interpolation = observations, None
        self.start_indices, self.points = observations.bounds[:-1], observations.times[:, None]
        self.values, self.sample_names = observations.values, None
        self.argument_names, self.coordinate_names = (grid_label,), tuple(channel_labels)

    def _to_state(self) -> State:
        return {
            "observations": self.observations,
            "grid_label": self.argument_names[0],
            "channel_labels": self.coordinate_names,
            "metadata": get_fdata_metadata(self),
        }

    @classmethod
    def _from_state(cls, state: State) -> Self:
        curves = cls(state["observations"], state["grid_label"], state["channel_labels"])
        for name, value in state["metadata"].items():
            setattr(curves, name, value)
        return curves

    @classmethod
    def from_sample(cls, curves: Any, name: str = "curves") -> Self:
        """Convert a `Curves`, FDataGrid or FDataIrregular; `name` is for error messages."""
        if isinstance(curves, cls):
            return curves
        if isinstance(curves, Curves):
            return cls(curves.measurements, curves.grid_label, curves.channel_labels)
        if isinstance(curves, FDataGrid):
            observations = IrregularObservations.from_grid(
                curves.data_matrix, curves.grid_points[0]
            )
        elif isinstance(curves, FDataIrregular):
            observations = _extract_observations(curves, name)
        else:
            raise InputTypeError(
                "A column of curves takes only curves, or a missing value. To fill other "
                "columns, name them, as in frame.fillna({'age': 0})."
            )
        return cls(observations, curves.argument_names[0], curves.coordinate_names)

    def _replace_observations(self, observations: IrregularObservations) -> Self:
        """Return a column with the same labels that holds `observations`."""
        return type(self)(observations, self.argument_names[0], self.coordinate_names)

    def to_curves(self, grid: FloatArray | None = None) -> Curves:
        """Return irregular `Curves` on `grid`, by default the common grid of the observations."""
        template = Curves(np.empty(0), np.empty(0), self.argument_names[0], self.coordinate_names)
        return template.replace_observations(self.observations, grid)

    @property
    def _domain_range(self) -> tuple[tuple[float, float]]:
        """The range of all observation times, in scikit-fda's format."""
        times = self.observations.times if self.points.size else np.zeros(1)
        return ((float(times.min()), float(times.max())),)

    @property
    def _sample_range(self) -> Any:
        """The range of each curve's observation times, as scikit-fda computes it."""
        return FDataIrregular.copy(self).sample_range

    def copy(self, deep: bool = False, **changes: Any) -> Any:
        """Return a copy with `changes`, the attributes that scikit-fda's methods replace."""
        if changes:
            return self.from_sample(super().copy(**changes))
        return self._replace_observations(self.observations.take(slice(None)))

    def __getitem__(self, key: Any) -> Self:
        names = [key] if isinstance(key, str) else key
        if isinstance(names, list | np.ndarray) and len(names) and isinstance(names[0], str):
            channel_indices = find_channel_indices(names, self.coordinate_names)
            observations = self.observations.take_channels(channel_indices)
            return type(self)(observations, self.argument_names[0], list(names))
        key = self._parse_row_key(key)
        rows = np.array([key]) if pd.api.types.is_integer(key) else key
        return self._replace_observations(self.observations.take(rows))

    def __setitem__(self, key: Any, value: Any) -> None:
        self._check_writable()
        is_single = isinstance(value, FDataIrregular | FDataGrid) or pd.api.types.is_scalar(value)
        combined = self._concat_same_type([self, *([value] if is_single else value)])
        rows, key = np.arange(len(self)), self._parse_row_key(key)
        rows[np.atleast_1d(rows[key])] = np.arange(len(self), len(combined))
        self.__dict__ = combined[rows].__dict__

    def take(
        self, indices: Any, allow_fill: bool = False, fill_value: Any = None, **_: Any
    ) -> Self:
        """Return the curves at `indices`. If `allow_fill`, -1 gives `fill_value`, or else NA."""
        rows = take(np.arange(len(self)), indices, allow_fill=allow_fill, fill_value=len(self))
        return (self._concat_same_type([self, fill_value]) if allow_fill else self)[rows]

    def isna(self) -> BoolArray:
        """Return the mask of the curves that have no observation."""
        return np.asarray(self.observations.counts == 0)

    @classmethod
    def _concat_same_type(cls, to_concat: Sequence[Any]) -> Self:
        """Concatenate samples and missing values, aligned with the first part that has data."""
        no_observations = IrregularObservations(
            np.zeros(2, dtype=int), np.empty(0), np.empty((0, 1))
        )
        missing_curve = cls(no_observations, None, [None])
        parts = [
            missing_curve if is_missing_scalar(part) else cls.from_sample(part)
            for part in to_concat
        ] or [missing_curve[:0]]
        first = next((part for part in parts if part.points.size), parts[0])
        return first._replace_observations(
            IrregularObservations.concatenate([part._align_observations(first) for part in parts])
        )

    def _align_observations(self, other: Self) -> IrregularObservations:
        """Return the observations with the channel order and date origin of `other`."""
        other_names, names = other.coordinate_names, self.coordinate_names
        if not self.points.size:
            return replace(self.observations, values=other.values[:0])
        if len(other_names) != len(names):
            raise InputError(
                f"Curves of {len(other_names)} and of {len(names)} channels cannot be joined."
            )
        matches_by_position = len(names) == 1 or None in names + other_names
        observations = (self if matches_by_position else self[list(other_names)]).observations
        shift = compute_origin_shift(other.argument_names[0], self.argument_names[0])
        return replace(observations, times=observations.times + shift)

    @classmethod
    def _from_sequence(cls, scalars: Any, *, dtype: Any = None, copy: bool = False) -> Self:
        """Build a column from a sample, or from a sequence of curves and missing values."""
        is_sample = isinstance(scalars, FDataIrregular | FDataGrid)
        return cls._concat_same_type([scalars] if is_sample else list(scalars))

    def concatenate(self, *others: Any, as_coordinates: bool = False) -> Self:
        """Return these curves followed by `others`. `as_coordinates=True` is not supported."""
        if as_coordinates:
            raise InputError("To join channels, give from_long a list as value=.")
        return self._concat_same_type([self, *others])

    def _values_for_factorize(self) -> tuple[AnyArray, None]:
        """Return a bytes key for each curve, equal for equal curves, and the missing key None."""
        table = np.column_stack([self.points, self.values]) + 0.0
        table = np.where(np.isnan(table), np.nan, table)
        parts = np.split(table, self.observations.bounds[1:])[:-1]
        return np.array([part.tobytes() or None for part in parts], dtype=object), None

    def _values_for_argsort(self) -> IntArray:
        """Return the rank of each curve in the lexicographic order of its values, then times."""
        values = np.where(np.isnan(self.values), np.inf, self.values)
        keys = [
            (tuple(values[start:stop].ravel()), tuple(self.observations.times[start:stop]))
            for start, stop in pairwise(self.observations.bounds)
        ]
        ranks = {key: rank for rank, key in enumerate(sorted(set(keys)))}
        return np.array([ranks[key] for key in keys], dtype=int)

    def _reduce(self, name: str, skipna: bool = True, **options: Any) -> NoReturn:
        """Raise InputTypeError for the pandas reduction or accumulation `name`."""
        raise InputTypeError(
            f"Cannot perform reduction {name!r} on irregular curves, which share no grid. Leave "
            "their column out, or complete them with fdata(curves, gaps='complete')."
        )

    _accumulate = _reduce
    shift = ExtensionArray.shift

    def __eq__(self, other: object) -> Any:
        if isinstance(other, _PANDAS_CONTAINERS):
            return NotImplemented
        if not isinstance(other, FDataIrregular):
            return np.zeros(len(self), dtype=bool)
        return np.asarray(
            self._values_for_factorize()[0] == self.from_sample(other)._values_for_factorize()[0]
        )

    __ne__, __hash__ = FDataIrregular.__ne__, CurveColumnMixin.__hash__

    def equals(self, other: object) -> bool:
        """Return True if `other` is an FDataIrregular that holds the same curves."""
        return isinstance(other, FDataIrregular) and len(other) == len(self) and all(self == other)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        has_container = any(isinstance(operand, _PANDAS_CONTAINERS) for operand in inputs)
        if method != "__call__" or options or ufunc.nout > 1 or has_container:
            return NotImplemented
        operands = [self._broadcast_operand(operand) for operand in inputs]
        values = np.asarray(ufunc(*operands), dtype=float)
        was_measured = ~np.isnan(
            sum(np.where(np.isnan(operand), np.nan, 0) for operand in operands)
        )
        # A curve with an undefined value, such as the log of a negative number, is missing.
        is_undefined = (np.isnan(values) & was_measured).any(axis=1)
        undefined_curves = self.observations.curve_indices[is_undefined]
        observations = replace(self.observations, values=np.where(was_measured, values, np.nan))
        return self._replace_observations(
            observations.filter_by_mask(~np.isin(observations.curve_indices, undefined_curves))
        )

    def _broadcast_operand(self, value: Any) -> FloatArray:
        """Return `value` as an array that broadcasts against `self.values`.

        It may be a number, a number for each curve, or curves with the same observation times.
        """
        if isinstance(value, FDataIrregular):
            other = self.from_sample(value).observations
            has_same_counts = np.array_equal(other.bounds, self.observations.bounds)
            if has_same_counts and np.array_equal(other.times, self.observations.times):
                return other.values
        elif np.shape(value) in ((), (len(self),)):
            numbers = np.asarray(value, dtype=float)
            return numbers[self.observations.curve_indices, None] if numbers.ndim else numbers
        raise InputError(
            "Irregular curves combine with a number, a number for each curve, or curves with the "
            "same visits. Otherwise complete them first, with fdata(curves, gaps='complete')."
        )

    def format_sparklines(self) -> list[str]:
        """Return, for each curve, a sparkline of its measurements and their count."""
        bounds = self.observations.bounds
        texts = []
        for start, stop in pairwise(bounds):
            values = self.values[start:stop]
            values = values[:, np.argsort(np.isnan(values).all(axis=0), kind="stable")]
            values = np.nan_to_num(values[~np.isnan(values[:, 0])])
            sparkline = f"{format_sparklines(values[None])[0]}, " if len(values) else ""
            texts.append(sparkline + format_count(stop - start, "visit"))
        return texts

    def _formatter(self, boxed: bool = False) -> Callable[[Any], str]:
        """Return the function with which pandas prints one curve."""
        return lambda curve: (
            curve.format_sparklines()[0] if isinstance(curve, type(self)) else str(curve)
        )

    def __repr__(self) -> str:
        return self.format_sparklines()[0] if len(self) == 1 else str(ExtensionArray.__repr__(self))

    __str__ = __repr__

    def plot(self, ax: Axes | Sequence[Axes] | None = None, **style: Any) -> Figure:
        """Plot up to about 300 curves as measurements joined by lines, one panel for each channel.

        Parameters
        ----------
        ax : Axes or sequence of Axes, default=None
            One Axes for each channel. If None, a figure is created.
        **style
            Properties of the `LineCollection`, such as `color`, `alpha` and `linewidth`.

        Returns
        -------
        Figure
            The figure that holds the panels.
        """
        names = self.coordinate_names
        if ax is None:
            figsize = (4.8 * len(names), 3.7)
            _, ax = plt.subplots(1, len(names), figsize=figsize, layout="constrained")
        if len(axes := list(np.ravel(ax))) != len(names):
            raise InputError(f"ax must hold axes for each of the channels {format_items(names)}.")
        step = len(self) // (_MAX_PLOTTED_CURVES + 1) + 1
        observations = self.observations.take(slice(0, None, step))
        style = {"color": "#0072B2", "alpha": 0.8 if len(observations) < 30 else 0.35} | style
        for channel, (panel, name) in enumerate(zip(axes, names, strict=True)):
            lines = [np.column_stack(series) for series in observations.iterate_channel(channel)]
            panel.add_collection(LineCollection(lines, **{"linewidth": 0.7} | style))
            panel.scatter(
                observations.times, observations.values[:, channel], 8, lw=0, color=style["color"]
            )
            panel.set_xlabel(self.argument_names[0], parse_math=False)
            panel.set_ylabel(name, parse_math=False)
        figure: Figure = axes[0].figure.figure
        prevent_double_display(figure)
        return figure

    scatter = plot


def _extract_observations(curves: Any, name: str) -> IrregularObservations:
    """Return the sorted observations of the FDataIrregular `curves`.

    Raise InputError, naming the variable `name`, if a curve has a repeated or non-finite time.
    """
    counts: IntArray = np.diff(curves.start_indices.astype(int), append=len(curves.points))
    curve_indices = np.repeat(np.arange(len(counts)), counts)
    times = curves.points[:, 0].astype(float)
    observations = IrregularObservations.from_unsorted(
        len(counts), curve_indices, times, curves.values.astype(float)
    )
    is_repeat = np.append(
        False, (np.diff(observations.times) == 0) & (np.diff(observations.curve_indices) == 0)
    )
    for index in np.flatnonzero(is_repeat | ~np.isfinite(observations.times))[:1]:
        raise InputError(
            f"The curve at position {observations.curve_indices[index]} of {name!r} "
            f"{'repeats' if is_repeat[index] else 'has'} the point "
            f"{observations.times[index]:g}; average or drop those measurements."
        )
    return observations
