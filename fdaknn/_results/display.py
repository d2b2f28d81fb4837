"""Compact display of a DataFrame that has columns of curves."""

import pandas as pd

from fdaknn._frames.arrow import convert_to_pandas
from fdaknn._frames.fdatagrid import from_skfda, is_functional
from fdaknn._frames.gridded import format_sparklines
from fdaknn._frames.irregular import IrregularCurves
from fdaknn.exceptions import InputTypeError


def show(frame: pd.DataFrame | pd.Series) -> pd.DataFrame:
    """Return a copy of a frame for display, with each curve as a sparkline and its range.

    Curves that fdaknn created already print this way. Those created by scikit-fda print all their
    values, which hides the other columns.

    Parameters
    ----------
    frame : DataFrame or Series
        The data to display. It is not modified.

    Returns
    -------
    DataFrame
        The same rows and columns, with each column of curves replaced by text.

    See Also
    --------
    to_wide : The values of the curves as numeric columns, for saving.

    Examples
    --------
    >>> import fdaknn as fk
    >>> fk.show(fk.datasets.load_tecator().head(2))
        fat  water  protein                     absorp
    0  22.5   60.5     16.7  ▁▁▁▂▃▄▇██▆▄▃ 2.62 to 3.39
    1  40.1   46.0     13.5  ...
    """
    if isinstance(frame := convert_to_pandas(frame), pd.Series):
        frame = frame.to_frame()
    if not isinstance(frame, pd.DataFrame):
        raise InputTypeError(f"show takes a DataFrame; got {type(frame).__name__}.")
    columns = [_format_curve_column(column.array, str(name)) for name, column in frame.items()]
    return pd.DataFrame(dict(enumerate(columns)), index=frame.index).set_axis(frame.columns, axis=1)


def _format_curve_column(values: object, name: str) -> object:
    """Return a sparkline for each curve if `values` is functional, or else `values` unchanged."""
    if not is_functional(values):
        return values
    curves = from_skfda(values, name)
    if curves.is_irregular:
        return IrregularCurves.from_sample(curves).format_sparklines()
    return format_sparklines(curves.values)
