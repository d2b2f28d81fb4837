# The one list of exports. Editors and type checkers read it, and so does __init__.py.

from . import datasets as datasets, npfda as npfda, usc as usc
from ._api.additive import (
    classif_gkam as classif_gkam,
    classif_glm as classif_glm,
    fregre_gkam as fregre_gkam,
    fregre_glm as fregre_glm,
)
from ._api.anova import anova as anova
from ._api.comparison import Comparison as Comparison, compare as compare
from ._api.distance_matrix import distances as distances
from ._api.estimators import KNNClassifier as KNNClassifier, KNNRegressor as KNNRegressor
from ._api.fitting import (
    classif_knn as classif_knn,
    classif_np as classif_np,
    fregre_knn as fregre_knn,
    fregre_np as fregre_np,
)
from ._api.small_ball import SmallBall as SmallBall, small_ball as small_ball
from ._exploration.clustering import Clusters as Clusters, cluster as cluster
from ._exploration.curve_plots import plot_curves as plot_curves
from ._exploration.depth import (
    depth as depth,
    median_curve as median_curve,
    trimmed_mean as trimmed_mean,
)
from ._exploration.outliers import Outliers as Outliers, outliers as outliers
from ._forecasting.backtest import Backtest as Backtest
from ._forecasting.forecaster import Forecaster as Forecaster, forecast_knn as forecast_knn
from ._formula.transformations import detrend as detrend, msc as msc, savgol as savgol, snv as snv
from ._frames.fdatagrid import fdata as fdata
from ._io.export import to_wide as to_wide
from ._io.long_format import from_long as from_long
from ._io.r_files import read_rdata as read_rdata
from ._io.reading import read_curves as read_curves
from ._results.additive import (
    AdditiveClassificationFit as AdditiveClassificationFit,
    AdditiveRegressionFit as AdditiveRegressionFit,
)
from ._results.classification import ClassificationFit as ClassificationFit
from ._results.display import show as show
from ._results.regression import RegressionFit as RegressionFit
from .exceptions import (
    FdaknnError as FdaknnError,
    FdaknnWarning as FdaknnWarning,
    FormulaError as FormulaError,
    InputError as InputError,
    InputTypeError as InputTypeError,
)

__version__: str
