"""The formula functions of fits whose stored constants have the setting `LEGACY_KEY`.

Under it, a vector is read by position on the sorted grid, whatever its index, and one missing
value makes a whole transformed curve missing.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from fdaknn._curves.curves import Curves
from fdaknn._formula import transformations
from fdaknn._formula.coercion import FormulaValue
from fdaknn._formula.functions import StatefulFunction, fit_scale
from fdaknn._frames.fdatagrid import is_labeled_row
from fdaknn._frames.table import convert_to_column

# The key of the setting among a formula's constants. It cannot clash with an identifier.
LEGACY_KEY = "(positional grid vectors)"

type _Function = Callable[..., FormulaValue]


def _mask_incomplete_curves(x: FormulaValue) -> Curves:
    """Return the curves `x`, with every finite value of a curve that has a gap set to NaN."""
    curves = transformations.read_curves_argument(x)
    is_masked = curves.has_gaps[:, None, None] & np.isfinite(curves.values)
    return replace(curves, values=np.where(is_masked, np.nan, curves.values))


def _propagate_gaps(transform: _Function) -> _Function:
    """Return `transform`, changed to give an entirely missing result for a curve with a gap."""
    return lambda x, *args, **kwargs: transform(_mask_incomplete_curves(x), *args, **kwargs)


def _fit_positional_msc(x: FormulaValue, reference: FormulaValue = None) -> _Function:
    """Return `fit_msc`, with the points of a vector and all channels matched by position."""
    curves = replace(_mask_incomplete_curves(x), reordered=False, channel_labels=(None,))
    if is_labeled_row(reference) or (
        isinstance(reference, pd.DataFrame) and reference.shape[1] == 1
    ):
        reference = convert_to_column(reference, "reference")
    return _propagate_gaps(transformations.fit_msc(curves, reference))


def _fit_positional_scale(
    x: FormulaValue, center: FormulaValue = True, scale: FormulaValue = True
) -> FormulaValue:
    """Return `fit_scale`, with `center` and `scale` matched by position."""
    return fit_scale(x, center, scale, aligns=False)


LEGACY_FUNCTIONS = {
    "snv": _propagate_gaps(transformations.snv),
    "detrend": _propagate_gaps(transformations.detrend),
    "savgol": _propagate_gaps(transformations.savgol),
    "msc": StatefulFunction(_fit_positional_msc),
    "scale": StatefulFunction(_fit_positional_scale),
}
