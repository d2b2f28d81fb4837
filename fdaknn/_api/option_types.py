"""Type aliases for the parameters of the public functions."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal

import pandas as pd
from numpy.typing import ArrayLike

from fdaknn._training.splits import Splitter
from fdaknn._utils.arrays import AnyArray, FloatArray

# These are slow to import. A `type` statement is evaluated lazily, so it can name them.
if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from skfda import FDataGrid
    from statsmodels.genmod import families

# Data
type FormulaData = pd.DataFrame | Mapping[str, object]
type CurvesOrArray = FDataGrid | pd.DataFrame | ArrayLike
type CurvesOrNDArray = FDataGrid | FloatArray
type PanelAxes = Axes | Sequence[Axes] | AnyArray

# Neighbour weights and local fits
type IntCandidates = int | Iterable[int] | None
type FloatCandidates = float | Iterable[float] | None
type KernelName = Literal[
    "uniform", "triangular", "epanechnikov", "quartic", "triweight", "cosine", "gaussian"
]
type KernelOption = KernelName | Callable[[FloatArray], FloatArray]
type WindowOption = Literal["midpoint", "kth"]
type RankWeightsOption = Literal["bagged", "samworth"] | Iterable[float] | None
type TiesOption = Literal["share", "all"]
type LocalOption = bool | int | Iterable[int]
type DegreeOption = Literal[0, 1, "cv", "kriging"] | None
type CovarianceName = Literal["linear", "short matern", "matern", "gaussian", "long gaussian"]
type CovarianceOption = CovarianceName | Iterable[CovarianceName] | None
type LinearOption = Literal["debiased", "speckman"]

# Generalised models. A string may include a link, as in "gamma(log)", so it is not a Literal.
type FamilyOption = str | families.Family | type[families.Family]

# Cross-validation and training rows
type SplitOption = Literal["loo"] | int | Splitter | Iterable[tuple[ArrayLike, ArrayLike]]
type CVOption = Literal["loo", "gcv"] | int | Splitter | Iterable[tuple[ArrayLike, ArrayLike]]
type GroupsOption = str | Iterable[Hashable] | Literal[False] | None
type WeightsOption = str | Iterable[float] | None
type NAActionOption = Literal["complete", "omit", "fail"]

# Classification
type LossOption = Literal["brier", "misclassification", "log"]
type ClassWeightOption = Literal["balanced"] | Mapping[Hashable, float] | None
