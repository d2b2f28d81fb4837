"""Construction and differentiation of curves: `fdata`, `ldata` and `fdata_deriv`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from skfda import FDataGrid

from fdaknn._frames import fdatagrid
from fdaknn._frames.arrow import convert_to_pandas
from fdaknn._rcompat.inputs import CurveArgument, CurvesLike, extract_curves, parse_range
from fdaknn._rcompat.usc.bases import (
    DEFAULT_ROUGHNESS_PENALTY,
    compute_default_basis_size,
    fdata2fd,
)
from fdaknn._semimetrics.bases import build_derivative_matrix
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.validation import check_choice, check_integer
from fdaknn.exceptions import InputError

# The keys of the `names` of R's fdata: the title and the two axis labels.
_LABEL_KEYS = ("main", "xlab", "ylab")


def fdata(
    mdata: CurvesLike,
    argvals: ArrayLike | None = None,
    rangeval: ArrayLike | None = None,
    names: Mapping[str, str] | None = None,
) -> FDataGrid:
    """Create curves from a matrix.

    Parameters
    ----------
    mdata : array-like of shape (n_curves, n_points), DataFrame or scikit-fda object
        The values, with a curve in each row. A vector is one curve.
    argvals : array-like of shape (n_points,), default=None
        The grid. None means the grid of a scikit-fda object, or else equally spaced points over
        `rangeval`, or else 1, 2, ..., p. Like R, this ignores column names; `fdaknn.fdata` reads
        them.
    rangeval : pair of float, default=None
        The endpoints of the domain, which must contain the grid.
    names : mapping, default=None
        The title `main`, and the axis labels `xlab` and `ylab`.

    Returns
    -------
    FDataGrid
        The curves.

    Examples
    --------
    >>> from fdaknn import usc
    >>> usc.fdata([[4, 5, 6]]).grid_points[0]
    array([1., 2., 3.])
    """
    curves = fdatagrid.fdata(extract_curves(mdata, "mdata"), argvals)
    if rangeval is not None:
        (lower, upper), grid = parse_range("rangeval", rangeval), curves.grid_points[0]
        if argvals is None and not fdatagrid.is_functional(mdata):
            curves = fdatagrid.fdata(curves, np.linspace(lower, upper, len(grid)))
        elif lower > grid[0] or upper < grid[-1]:
            raise InputError(
                f"rangeval runs from {lower:g} to {upper:g}, and must hold the grid, which runs "
                f"from {grid[0]:g} to {grid[-1]:g}."
            )
        curves = curves.copy(domain_range=(lower, upper))
    if names is None:
        return curves
    if not isinstance(names, Mapping) or set(names) - set(_LABEL_KEYS):
        raise InputError(f"names must be a mapping with keys among {_LABEL_KEYS}; got {names!r}.")
    curves.dataset_name = names.get("main", curves.dataset_name)
    curves.argument_names = (names.get("xlab", curves.argument_names[0]),)
    if "ylab" in names:
        curves.coordinate_names = (names["ylab"],) * curves.dim_codomain
    return curves


def replace_curve_values(curves: CurveArgument, values: FloatArray) -> FDataGrid:
    """Return `values` (n_curves, n_points, n_channels) with the grid and labels of `curves`."""
    if isinstance(curves.curves, FDataGrid) and (np.diff(curves.curves.grid_points[0]) > 0).all():
        return curves.curves.copy(data_matrix=values)
    return fdatagrid.to_fdatagrid(replace(curves.values, values=values))


def fdata_deriv(
    fdataobj: CurvesLike,
    nderiv: int = 1,
    method: Literal["bspline", "fourier", "diff"] = "bspline",
    nbasis: int | None = None,
) -> FDataGrid:
    """Differentiate curves on their grid.

    Parameters
    ----------
    fdataobj : FDataGrid, DataFrame or array-like of shape (n_curves, n_points)
        The curves. A plain matrix lies on the grid 1, 2, ..., p.
    nderiv : int, default=1
        The order of the derivative; at most 3 with `"bspline"`.
    method : {"bspline", "fourier", "diff"}, default="bspline"
        Whether to differentiate a cubic B-spline fit or a Fourier fit, or to use central
        differences.
    nbasis : int, default=None
        The number of basis functions. None means about a third of the number of grid points.

    Returns
    -------
    FDataGrid
        The derivatives, on the grid of `fdataobj`.

    Examples
    --------
    >>> import numpy as np
    >>> from fdaknn import usc
    >>> t = np.linspace(0, 10, 21)
    >>> usc.fdata_deriv(usc.fdata(t**2, t)).data_matrix[0, 1:4, 0].round(4)
    array([1., 2., 3.])
    """
    check_choice("method", method, ("bspline", "fourier", "diff"))
    curves = CurveArgument.from_value(fdataobj, "fdataobj")
    values, grid = curves.values.values, curves.values.grid
    if method == "diff":
        for _ in range(check_integer("nderiv", nderiv, 1, len(grid) - 1)):
            values = np.gradient(values, grid, axis=1)
        return replace_curve_values(curves, values)
    if method == "fourier":
        return replace_curve_values(curves, fdata2fd(curves.curves, method, nbasis, nderiv)(grid))
    nderiv = check_integer("nderiv", nderiv, 0, 3, " with cubic B-splines")
    if len(grid) < 4:
        raise InputError(f"Cubic B-splines need 4 points, not {len(grid)}; use method='diff'.")
    if nbasis is None:
        nbasis = max(compute_default_basis_size(len(grid), nderiv), 4)
    nbasis = check_integer("nbasis", nbasis, 4, len(grid) + 2, " on this grid")
    derivative_matrix = build_derivative_matrix(
        grid, nderiv, nbasis, DEFAULT_ROUGHNESS_PENALTY / np.ptp(grid)
    )
    # Subtracting a constant leaves a derivative unchanged, and avoids cancellation error.
    baseline = values[:, :1] if nderiv else 0.0
    return replace_curve_values(
        curves, np.tensordot(values - baseline, derivative_matrix, (1, 1)).transpose(0, 2, 1)
    )


def ldata(df: pd.DataFrame, **curves: CurvesLike) -> dict[str, object]:
    """Combine a data frame and variables of curves into the `data` of a formula.

    Parameters
    ----------
    df : DataFrame
        The scalar variables.
    **curves : FDataGrid, DataFrame or array-like
        The variables of curves, by name, each with one curve per row of `df`.

    Returns
    -------
    dict
        The frame under the key `"df"`, and a copy of each variable of curves as an FDataGrid.

    Examples
    --------
    >>> import pandas as pd
    >>> from fdaknn import usc
    >>> list(usc.ldata(pd.DataFrame({"y": [1, 2]}), x=[[0, 1, 2], [3, 4, 5]]))
    ['df', 'x']
    """
    frame = pd.DataFrame(convert_to_pandas(df))
    curve_arguments = [CurveArgument.from_value(value, name) for name, value in curves.items()]
    for argument in curve_arguments:
        argument.check_row_count(len(frame), "df")
    copies = {
        argument.name: argument.wrap_values(argument.values.values.copy())
        for argument in curve_arguments
    }
    return {"df": frame, **copies}
