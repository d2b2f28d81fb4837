"""The transformations of curves that formulas call, most of which are also public functions."""

from collections.abc import Callable
from dataclasses import replace

from skfda import FDataGrid

from fdaknn._curves import transforms
from fdaknn._curves.curves import Curves
from fdaknn._frames.arrow import convert_to_pandas
from fdaknn._frames.fdatagrid import CurveData, to_extension_array, to_fdatagrid
from fdaknn._frames.grid_vectors import align_grid_vector, check_point_order
from fdaknn._frames.table import Column, MatrixColumn, convert_to_column, to_curves
from fdaknn._utils.arrays import FloatArray
from fdaknn.exceptions import InputError


def read_curves_argument(x: CurveData) -> Curves:
    """Return `x` as `Curves`, or raise InputError if it has only one value in each row."""
    column = convert_to_column(x, "x")
    if not isinstance(column, Curves | MatrixColumn):
        raise InputError(
            "A transformation takes a curve in each row, not one value. For a single curve, "
            "write fdata(values, argvals)."
        )
    return to_curves(column, "x")


def between(x: CurveData, low: float, high: float) -> FDataGrid:
    """Return the part of the curves `x` in [`low`, `high`]. Irregular curves stay irregular."""
    return to_extension_array(read_curves_argument(x).restrict_range(low, high))


def deriv(x: CurveData, order: int = 1, nknot: int | None = None) -> FDataGrid:
    """Return the derivatives of `x`, from the same splines that the distance term `deriv` fits."""
    return to_fdatagrid(transforms.compute_derivative(read_curves_argument(x), order, nknot))


def snv(x: CurveData) -> FDataGrid:
    """Standardise each curve by its own mean and standard deviation (standard normal variates).

    Parameters
    ----------
    x : FData, Series of curves, DataFrame or array-like
        The curves. A matrix or a wide frame has one curve in each row. Each channel is
        transformed separately.

    Returns
    -------
    FDataGrid
        The standardised curves. Missing points stay missing, and a constant curve is all missing.

    See Also
    --------
    msc : Correct offset and scale against a reference curve.
    detrend : Remove a polynomial baseline.

    Examples
    --------
    >>> import fdaknn as fk
    >>> fk.snv([[10, 20, 30]]).data_matrix[0, :, 0]
    array([-1.,  0.,  1.])
    """
    return to_fdatagrid(transforms.snv(read_curves_argument(x)))


def msc(x: CurveData, reference: CurveData | None = None) -> FDataGrid:
    """Apply multiplicative scatter correction to each curve.

    A curve x becomes (x - a) / b, where a + b * `reference` is the least-squares fit to x.

    Parameters
    ----------
    x : FData, Series of curves, DataFrame or array-like
        The curves. A matrix or a wide frame has one curve in each row. Each channel is
        transformed separately.
    reference : FData, Series of curves, DataFrame or array-like, default=None
        Curves whose mean is the reference, or a vector of its values. A Series is matched to the
        grid by its index. Values without a grid are refused if the grid of `x` had to be sorted.
        If None, the mean of `x` is used, so pass the training curves when correcting new ones. A
        formula does that automatically.

    Returns
    -------
    FDataGrid
        The corrected curves. Missing points stay missing, and a constant curve is all missing.

    See Also
    --------
    snv : Correct offset and scale without a reference.

    Examples
    --------
    >>> import fdaknn as fk
    >>> fk.msc([[12, 14, 18]], reference=[1, 2, 4]).data_matrix[0, :, 0]
    array([1., 2., 4.])
    """
    x = convert_to_pandas(x)
    return fit_msc(x, reference)(x)


def fit_msc(x: CurveData, reference: CurveData | None = None) -> Callable[[CurveData], FDataGrid]:
    """Return `msc` with its reference fixed to the mean of `reference`, or else of `x`."""
    curves = read_curves_argument(x)
    mean = (
        transforms.compute_mean_curve(curves)
        if reference is None
        else _compute_msc_reference(convert_to_pandas(reference), curves, convert_to_column(x, "x"))
    )
    return lambda new: to_fdatagrid(transforms.msc(read_curves_argument(new), mean))


def _compute_msc_reference(reference: CurveData, curves: Curves, source: Column) -> FloatArray:
    """Return the mean `[point, channel]` of `reference` on the grid of `curves`.

    `source` is the column that `curves` was made from.
    """
    column = convert_to_column(reference, "reference")
    if isinstance(column, Curves | MatrixColumn):
        if isinstance(column, MatrixColumn) and isinstance(source, MatrixColumn):
            column = column.select_labels(source.labels) or column
        sample = to_curves(column, "reference").select_channels(curves.channel_labels, "reference")
        sample = replace(sample, values=transforms.compute_mean_curve(sample)[None])
        if isinstance(column, Curves) or column.grid is not None:
            sample = sample.resample_keeping_gaps(curves.grid, "reference")
        else:
            check_point_order(sample.values, curves, "reference")
    else:
        values = align_grid_vector(reference, curves, "reference", source, interpolates=True)
        sample = to_curves(MatrixColumn(values[None]), "reference")
    if (shape := sample.values.shape[1:]) != curves.values.shape[1:]:
        raise InputError(
            f"reference has {shape[0]} points in {shape[1]} channels, but the curves have "
            f"{len(curves.grid)} in {curves.values.shape[2]}. Give it as the curves are given."
        )
    return transforms.compute_mean_curve(sample)


def detrend(x: CurveData, order: int = 2) -> FDataGrid:
    """Remove a baseline, by subtracting from each curve its least-squares polynomial in the grid.

    Parameters
    ----------
    x : FData, Series of curves, DataFrame or array-like
        The curves. A matrix or a wide frame has one curve in each row. Each channel is
        transformed separately.
    order : int, default=2
        The degree of the polynomial: 1 for a straight line, and 2 as is usual for spectra. It
        runs from 0 to 10, and must be at least 2 less than the number of grid points.

    Returns
    -------
    FDataGrid
        The residual curves. Missing points stay missing, and a curve with fewer than `order` + 2
        other points is all missing.

    See Also
    --------
    snv : Standardise each curve.
    savgol : Smooth or differentiate curves.

    Examples
    --------
    >>> import fdaknn as fk
    >>> fk.detrend([[10, 23, 30]], order=1).data_matrix[0, :, 0]
    array([-1.,  2., -1.])
    """
    return to_fdatagrid(transforms.detrend(read_curves_argument(x), order))


def savgol(x: CurveData, window: int, order: int = 2, deriv: int = 0) -> FDataGrid:
    """Smooth or differentiate curves with the Savitzky-Golay filter of moving polynomials.

    Parameters
    ----------
    x : FData, Series of curves, DataFrame or array-like
        The curves, whose grid may be uneven. A matrix or a wide frame has one curve in each row.
        Each channel is transformed separately.
    window : int
        The odd number of points to which each polynomial is fitted, from 3 to the size of the
        grid. The points near an end share the outermost window.
    order : int, default=2
        The degree of the polynomials: at most 10, and less than `window`.
    deriv : int, default=0
        The order of the derivative, from 0 to `order`. It is in the units of the grid.

    Returns
    -------
    FDataGrid
        The filtered curves. Missing points stay missing. A window ends at a gap, unless that would
        leave it fewer than `window` points. A curve with fewer in total is all missing.

    See Also
    --------
    detrend : Remove a polynomial baseline.

    Examples
    --------
    >>> import fdaknn as fk
    >>> fk.savgol([[1, 4, 9, 16, 25]], 3, deriv=1).data_matrix[0, :, 0]
    array([ 2.,  4.,  6.,  8., 10.])
    """
    return to_fdatagrid(transforms.savgol(read_curves_argument(x), window, order, deriv))
