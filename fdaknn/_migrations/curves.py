"""Migrations of the classes of curves and columns of formats 1 and 2."""

from skfda import FDataGrid

from fdaknn._curves.curves import Curves
from fdaknn._curves.observations import IrregularObservations
from fdaknn._frames.table import MatrixColumn
from fdaknn._migrations.stand_ins import (
    attach_migration,
    define_dataclass_stand_in,
    define_stand_in,
)
from fdaknn._persistence.records import State
from fdaknn._persistence.skfda_values import get_fdatagrid_arguments


def _migrate_curves(state: State) -> Curves:
    """Return the `Curves` with the attributes `state`. Format 1 has only the first five."""
    return Curves(
        state["values"],
        state["grid"],
        state["grid_label"],
        state["channel_labels"],
        state["ids"],
        reordered=state.get("reordered", False),
        interpolates_new=state.get("format_1", False),
        observations=state.get("visits"),
        unexplained_fraction=state.get("unknown"),
        was_gridded=state.get("gridded", False),
    )


def _migrate_gridded_column(state: State) -> State:
    """Return the format 3 state of a column whose attributes, mostly scikit-fda's, are `state`."""
    curves = object.__new__(FDataGrid)
    vars(curves).update(state)
    return {"curves": get_fdatagrid_arguments(curves), "reordered": state.get("reordered", False)}


def _migrate_irregular_column(state: State) -> State:
    """Return the format 3 state of irregular curves whose attributes are `state`."""
    return {
        "observations": state["visits"],
        "grid_label": state["_argument_names"][0],
        "channel_labels": state["_coordinate_names"],
        "metadata": {
            "dataset_name": state.get("dataset_name"),
            "sample_names": state["_sample_names"],
            "extrapolation": state.get("_extrapolation"),
            "interpolation": state["_interpolation"],
        },
    }


OldCurves = define_stand_in(_migrate_curves)
OldVisits = define_dataclass_stand_in(IrregularObservations, "bounds", "times", "values")
OldMatrix = define_dataclass_stand_in(MatrixColumn, "values", "labels", "format_1")
OldSketchedGrid = attach_migration("GriddedCurves", _migrate_gridded_column, old_attributes=())
OldIrregularCurves = attach_migration("IrregularCurves", _migrate_irregular_column, ["visits"])
