"""scikit-fda's samples of curves as plain values."""

from typing import Any

from skfda import FData, FDataGrid
from skfda.representation.interpolation import SplineInterpolation


def get_fdatagrid_arguments(curves: FDataGrid) -> dict[str, Any]:
    """Return the keywords from which `FDataGrid` rebuilds `curves`."""
    # The constructor refuses a domain that omits grid points, as after `grid_points` is assigned.
    domain_range = tuple(
        (float(min(low, grid[0])), float(max(high, grid[-1])))
        for (low, high), grid in zip(curves.domain_range, curves.grid_points, strict=True)
    )
    return {
        "data_matrix": curves.data_matrix,
        "grid_points": curves.grid_points,
        "domain_range": domain_range,
        "argument_names": curves.argument_names,
        "coordinate_names": curves.coordinate_names,
        **get_fdata_metadata(curves),
    }


def get_fdata_metadata(curves: FData) -> dict[str, Any]:
    """Return the optional attributes of any scikit-fda sample, with None for a default."""
    has_sample_names = curves.sample_names.count(None) < len(curves.sample_names)
    has_default_interpolation = curves.interpolation == SplineInterpolation()
    return {
        "dataset_name": curves.dataset_name,
        "sample_names": curves.sample_names if has_sample_names else None,
        "extrapolation": curves.extrapolation,
        "interpolation": None if has_default_interpolation else curves.interpolation,
    }
