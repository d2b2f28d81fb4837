"""Conversion of fda.usc's `fdata`, rainbow's `fds` and fda's `fd` to scikit-fda objects.

Each converter of curves takes `components`, the converted elements of the R list, by name.
"""

from typing import Any

import numpy as np
import pandas as pd
from skfda.representation import FDataBasis, basis

from fdaknn._frames.fdatagrid import fdata, to_float_array
from fdaknn.exceptions import InputError


def convert_row_names(row_names: Any) -> pd.Index:
    """Return R's `row_names` as an index: a RangeIndex if they are the default, 1 to n.

    They are compared as text, so identifiers such as "001" are kept.
    """
    index = pd.Index(row_names)
    is_default = all(str(name) == str(number) for number, name in enumerate(index, 1))
    return pd.RangeIndex(len(index)) if is_default else index


def convert_r_fdata(components: dict[str, Any]) -> Any:
    """Return an R `fdata` as an FDataGrid, with its domain range, labels and row names."""
    if isinstance(components["argvals"], list | dict):
        raise InputError("it holds surfaces; only curves of one argument can be used")
    data, labels = components["data"], components.get("names")
    title, x_label, y_label = (
        _extract_scalar_string(labels.get(key)) if isinstance(labels, dict) else None
        for key in ("main", "xlab", "ylab")
    )
    curves = fdata(to_float_array(data, "data"), np.ravel(components["argvals"]))
    curves.argument_names = (curves.argument_names[0] or x_label,)  # Dates already set a unit.
    curves.coordinate_names = (y_label,) * curves.dim_codomain
    # scikit-fda requires the domain range to contain the grid; R does not.
    if components.get("rangeval") is not None:
        range_points = np.append(
            to_float_array(components["rangeval"], "rangeval"), curves.grid_points[0]
        )
        curves = curves.copy(domain_range=(np.nanmin(range_points), np.nanmax(range_points)))
    curves.dataset_name = title
    if isinstance(data, pd.DataFrame) and not isinstance(data.index, pd.RangeIndex):
        curves.sample_names = tuple(map(str, data.index))
    return curves


def convert_r_fds(components: dict[str, Any]) -> Any:
    """Return an R `fds`, `fts` or `sfts`, which stores one curve per column, as an FDataGrid."""
    rows = pd.DataFrame(components["y"]).T
    labels = {"xlab": components.get("xname"), "ylab": components.get("yname")}
    is_labeled = not isinstance(rows.index, pd.RangeIndex)
    data = rows.set_axis(convert_row_names(rows.index)) if is_labeled else rows
    return convert_r_fdata({"data": data, "argvals": components["x"], "names": labels})


def convert_r_fd(components: dict[str, Any]) -> Any:
    """Return an R `fd` as an FDataBasis.

    R's coefficients have shape (n_basis, n_curves, n_channels). Basis functions that `dropind`
    omits from them get zero coefficients.
    """
    scalar_basis = _convert_r_basis(components["basis"])
    stored_coefficients = to_float_array(components["coefs"], "coefs")
    stored_coefficients = stored_coefficients.reshape((*stored_coefficients.shape, 1, 1)[:3])
    dropped_indices = components["basis"].get("dropind")
    is_retained = ~np.isin(
        np.arange(1, scalar_basis.n_basis + 1), [] if dropped_indices is None else dropped_indices
    )
    coefficients = np.zeros((scalar_basis.n_basis, *stored_coefficients.shape[1:]))
    stored_rows = is_retained if len(stored_coefficients) < len(is_retained) else slice(None)
    coefficients[stored_rows] = stored_coefficients
    _, n_curves, n_channels = coefficients.shape
    names = components.get("fdnames") or [None] * 3
    # If an element of fdnames holds a vector, such as the grid, its key ("time") is the label.
    keys = list(names) if isinstance(names, dict) else [None] * 3
    x_label, row_names, y_label = names.values() if isinstance(names, dict) else names
    has_row_names = np.size(row_names) == n_curves > 1 and not isinstance(
        convert_row_names(row_names), pd.RangeIndex
    )
    return FDataBasis(
        scalar_basis if n_channels == 1 else basis.VectorValuedBasis([scalar_basis] * n_channels),
        coefficients.transpose(1, 2, 0).reshape(n_curves, -1),
        argument_names=(_extract_scalar_string(x_label) or keys[0],),
        coordinate_names=(_extract_scalar_string(y_label),) if n_channels == 1 else None,
        sample_names=tuple(map(str, row_names)) if has_row_names else None,
    )


def _convert_r_basis(components: dict[str, Any]) -> Any:
    """Return an R `basisfd` as a scikit-fda basis; raise InputError if there is no equivalent."""
    basis_type = _extract_scalar_string(components["type"])
    n_basis = int(np.ravel(components["nbasis"])[0])
    low, high = to_float_array(components["rangeval"], "rangeval")
    params = to_float_array(
        [] if components.get("params") is None else components["params"], "params"
    )
    if basis_type == "bspline":
        return basis.BSplineBasis(order=n_basis - len(params), knots=[low, *params, high])
    if basis_type == "fourier":
        return basis.FourierBasis((low, high), n_basis=n_basis, period=params[0])
    if basis_type == "const":
        return basis.ConstantBasis((low, high))
    if basis_type == "monom" and np.array_equal(params, np.arange(n_basis)):
        return basis.MonomialBasis(domain_range=(low, high), n_basis=n_basis)
    raise InputError(
        f"its {basis_type} basis has no scikit-fda equivalent; "
        "save its values from eval.fd() instead"
    )


def _extract_scalar_string(value: Any) -> str | None:
    """Return the string in `value` if that is its only element, or else None."""
    elements = np.ravel(np.asarray(value, dtype=object))
    return elements[0] if len(elements) == 1 and isinstance(elements[0], str) else None
