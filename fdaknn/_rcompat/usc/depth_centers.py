"""fda.usc's depth-based medians and trimmed means."""

from skfda import FDataGrid

from fdaknn._api.docstrings import inherit_parameter_docs
from fdaknn._rcompat.distances import MetricLike
from fdaknn._rcompat.inputs import CurvesLike
from fdaknn._rcompat.options import OptionList
from fdaknn._rcompat.usc.depths import UnivariateDepthName, depth_fm, depth_mode, depth_rp
from fdaknn._utils.seeds import Seed


@inherit_parameter_docs(depth_fm)
def func_med_fm(
    fdataobj: CurvesLike,
    *,
    fdataori: CurvesLike | None = None,
    trim: float = 0.25,
    scale: bool = False,
    dfunc: UnivariateDepthName = "FM1",
    par_dfunc: OptionList = None,
    draw: bool = False,
) -> FDataGrid:
    """Return the deepest curve under Fraiman and Muniz's depth.

    Parameters
    ----------
    fdataobj : FDataGrid, DataFrame or array-like of shape (n_curves, n_points)
        The curves. A plain matrix lies on the grid 1, 2, ..., p.

    Returns
    -------
    FDataGrid
        The functional median: the field `median` of `depth_fm`.

    Examples
    --------
    >>> import fdaknn as fk
    >>> len(fk.usc.func_med_fm(fk.datasets.load_tecator().absorp, trim=0.1))
    1
    """
    result = depth_fm(fdataobj, fdataori, trim, scale, dfunc, par_dfunc, draw)
    return result["median"]


@inherit_parameter_docs(depth_fm)
def func_trim_fm(
    fdataobj: CurvesLike,
    *,
    fdataori: CurvesLike | None = None,
    trim: float = 0.25,
    scale: bool = False,
    dfunc: UnivariateDepthName = "FM1",
    par_dfunc: OptionList = None,
    draw: bool = False,
) -> FDataGrid:
    """Return the mean of the deepest curves under Fraiman and Muniz's depth.

    Parameters
    ----------
    fdataobj : FDataGrid, DataFrame or array-like of shape (n_curves, n_points)
        The curves. A plain matrix lies on the grid 1, 2, ..., p.

    Returns
    -------
    FDataGrid
        The trimmed mean: the field `mtrim` of `depth_fm`.

    Examples
    --------
    >>> import fdaknn as fk
    >>> len(fk.usc.func_trim_fm(fk.datasets.load_tecator().absorp, trim=0.1))
    1
    """
    result = depth_fm(fdataobj, fdataori, trim, scale, dfunc, par_dfunc, draw)
    return result["mtrim"]


def func_med_mode(
    fdataobj: CurvesLike,
    *,
    fdataori: CurvesLike | None = None,
    trim: float = 0.25,
    metric: MetricLike = "metric.lp",
    h: float | None = None,
    scale: bool = False,
    draw: bool = False,
    **kwargs: object,
) -> FDataGrid:
    """Return the deepest curve under the modal depth.

    Parameters
    ----------
    fdataobj : FDataGrid, DataFrame or array-like of shape (n_curves, n_points)
        The curves. A plain matrix lies on the grid 1, 2, ..., p.
    fdataori : FDataGrid, DataFrame or array-like, default=None
        The reference sample. None means `fdataobj`.
    trim : float, default=0.25
        The proportion of least deep curves that the trimmed mean excludes, in [0, 1).
    metric : str, callable or array-like, default="metric.lp"
        The distance: a metric of `fdaknn.usc` or its R name, the n × n distance matrix, or a
        function of two FDataGrids that returns their distance matrix.
    h : float, default=None
        The bandwidth. None means the 15% quantile of the reference sample's distance matrix.
    scale : bool, default=False
        Whether to divide the depths by the maximum depth in the reference sample.
    draw : bool, default=False
        Whether to plot the curves with their median and trimmed mean.
    **kwargs
        Arguments of the metric, such as `nderiv`.

    Returns
    -------
    FDataGrid
        The functional median: the field `median` of `depth_mode`.

    Examples
    --------
    >>> import fdaknn as fk
    >>> len(fk.usc.func_med_mode(fk.datasets.load_tecator().absorp, trim=0.1))
    1
    """
    result = depth_mode(fdataobj, fdataori, trim, metric, h, scale, draw, **kwargs)
    return result["median"]


def func_trim_mode(
    fdataobj: CurvesLike,
    *,
    fdataori: CurvesLike | None = None,
    trim: float = 0.25,
    metric: MetricLike = "metric.lp",
    h: float | None = None,
    scale: bool = False,
    draw: bool = False,
    **kwargs: object,
) -> FDataGrid:
    """Return the mean of the deepest curves under the modal depth.

    Parameters
    ----------
    fdataobj : FDataGrid, DataFrame or array-like of shape (n_curves, n_points)
        The curves. A plain matrix lies on the grid 1, 2, ..., p.
    fdataori : FDataGrid, DataFrame or array-like, default=None
        The reference sample. None means `fdataobj`.
    trim : float, default=0.25
        The proportion of least deep curves that the trimmed mean excludes, in [0, 1).
    metric : str, callable or array-like, default="metric.lp"
        The distance: a metric of `fdaknn.usc` or its R name, the n × n distance matrix, or a
        function of two FDataGrids that returns their distance matrix.
    h : float, default=None
        The bandwidth. None means the 15% quantile of the reference sample's distance matrix.
    scale : bool, default=False
        Whether to divide the depths by the maximum depth in the reference sample.
    draw : bool, default=False
        Whether to plot the curves with their median and trimmed mean.
    **kwargs
        Arguments of the metric, such as `nderiv`.

    Returns
    -------
    FDataGrid
        The trimmed mean: the field `mtrim` of `depth_mode`.

    Examples
    --------
    >>> import fdaknn as fk
    >>> len(fk.usc.func_trim_mode(fk.datasets.load_tecator().absorp, trim=0.1))
    1
    """
    result = depth_mode(fdataobj, fdataori, trim, metric, h, scale, draw, **kwargs)
    return result["mtrim"]


@inherit_parameter_docs(depth_rp)
def func_med_rp(
    fdataobj: CurvesLike,
    *,
    fdataori: CurvesLike | None = None,
    trim: float = 0.25,
    nproj: int = 50,
    proj: str | CurvesLike = "vexponential",
    dfunc: UnivariateDepthName = "TD1",
    par_dfunc: OptionList = None,
    scale: bool = False,
    draw: bool = False,
    rng: Seed = 0,
) -> FDataGrid:
    """Return the deepest curve under the random projection depth.

    Parameters
    ----------
    fdataobj : FDataGrid, DataFrame or array-like of shape (n_curves, n_points)
        The curves. A plain matrix lies on the grid 1, 2, ..., p.

    Returns
    -------
    FDataGrid
        The functional median: the field `median` of `depth_rp`.

    Examples
    --------
    >>> import fdaknn as fk
    >>> len(fk.usc.func_med_rp(fk.datasets.load_tecator().absorp, trim=0.1))
    1
    """
    result = depth_rp(fdataobj, fdataori, trim, nproj, proj, dfunc, par_dfunc, scale, draw, rng)
    return result["median"]


@inherit_parameter_docs(depth_rp)
def func_trim_rp(
    fdataobj: CurvesLike,
    *,
    fdataori: CurvesLike | None = None,
    trim: float = 0.25,
    nproj: int = 50,
    proj: str | CurvesLike = "vexponential",
    dfunc: UnivariateDepthName = "TD1",
    par_dfunc: OptionList = None,
    scale: bool = False,
    draw: bool = False,
    rng: Seed = 0,
) -> FDataGrid:
    """Return the mean of the deepest curves under the random projection depth.

    Parameters
    ----------
    fdataobj : FDataGrid, DataFrame or array-like of shape (n_curves, n_points)
        The curves. A plain matrix lies on the grid 1, 2, ..., p.

    Returns
    -------
    FDataGrid
        The trimmed mean: the field `mtrim` of `depth_rp`.

    Examples
    --------
    >>> import fdaknn as fk
    >>> len(fk.usc.func_trim_rp(fk.datasets.load_tecator().absorp, trim=0.1))
    1
    """
    result = depth_rp(fdataobj, fdataori, trim, nproj, proj, dfunc, par_dfunc, scale, draw, rng)
    return result["mtrim"]
