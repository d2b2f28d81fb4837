"""The types of the arguments that several methods of a fit share."""

from collections.abc import Mapping
from typing import Literal

import pandas as pd
from numpy.typing import ArrayLike
from skfda.representation import FData

# New rows: named variables, one row of a frame, or the values of a formula's only variable.
type NewData = pd.DataFrame | Mapping[str, object] | pd.Series | FData | ArrayLike
type IntervalKind = Literal["confidence", "prediction"]
type IntervalMethod = Literal["bootstrap", "normal", "pilot", "concentration", "conformal"]
type SimultaneousScope = bool | Literal["curve", "rows", "all"]
type PlotName = Literal[
    "cv", "curves", "observed", "residuals", "confusion", "probabilities", "roc", "calibration",
    "directions", "points",
]  # fmt: skip
