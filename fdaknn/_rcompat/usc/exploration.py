"""fda.usc's outlier detection and k-means, implemented with the native functions."""

from collections.abc import Callable, Sized
from functools import partial

import numpy as np
from skfda import FDataGrid

from fdaknn._exploration.clustering import cluster
from fdaknn._exploration.outliers import outliers
from fdaknn._rcompat.distances import MetricLike, prepare_metric_input
from fdaknn._rcompat.engine import build_term_and_data
from fdaknn._rcompat.fields import Result
from fdaknn._rcompat.inputs import (
    CurveArgument,
    CurvesLike,
    extract_curves,
    mask_incomplete_curves,
    to_positional_array,
)
from fdaknn._rcompat.options import OptionList, to_keyword_arguments
from fdaknn._rcompat.usc.depth_centers import func_trim_fm
from fdaknn._rcompat.usc.depths import depth_mode
from fdaknn._rcompat.usc.metrics import resolve_usc_metric
from fdaknn._rcompat.usc.results import NativeFitResult
from fdaknn._rcompat.usc.statistics import func_mean
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.seeds import Seed
from fdaknn.exceptions import emit_warning

# R's default `par.dfunc` in kmeans.fd: the proportion that a trimmed cluster centre excludes.
_DEFAULT_CENTER_TRIM = 0.05


def outliers_depth_trim(
    fdataobj: CurvesLike,
    nb: int = 200,
    smo: float = 0.05,
    trim: float = 0.01,
    quan: float = 0.5,
    dfunc: Callable[..., Result] | str = depth_mode,
    *,
    metric: MetricLike = "metric.lp",
    **kwargs: object,
) -> Result:
    """Detect outlying curves with `fdaknn.outliers`, which needs no bootstrap.

    Parameters
    ----------
    fdataobj : FDataGrid, DataFrame or array-like of shape (n_curves, n_points)
        The curves. A plain matrix lies on the grid 1, 2, ..., p.
    nb : int, default=200
        Ignored; the number of bootstrap samples in R.
    smo : float, default=0.05
        Ignored; the smoothing of the bootstrap in R.
    trim : float, default=0.01
        Ignored; the proportion of curves trimmed before the bootstrap in R.
    quan : float, default=0.5
        Ignored; the quantile level of the bootstrap cutoff in R.
    dfunc : callable or str, default=depth_mode
        Ignored; any depth other than the default causes a warning.
    metric : str, callable or array-like, default="metric.lp"
        The distance: a metric of `fdaknn.usc` or its R name, the n × n distance matrix, or a
        function of two FDataGrids that returns their distance matrix.
    **kwargs
        Arguments of the metric, such as `nderiv`.

    Returns
    -------
    Result
        The indices `outliers`, **counted from 1**; each curve's depth `Dep`, which is
        1 / (1 + its outlier score); the cutoff `quantile`, which is 0.5; the depths of the
        outliers, `dep_out`; and the native `fit`.

    Examples
    --------
    >>> from fdaknn import usc
    >>> x = [[level, level] for level in range(30)]
    >>> x[6] = [15, -400]
    >>> usc.outliers_depth_trim(x).outliers
    array([7])
    """
    if dfunc not in (depth_mode, "depth.mode"):
        emit_warning(
            "Not used: dfunc. A curve's depth here follows from the distance to its neighbours."
        )
    curves = CurveArgument.from_value(fdataobj, "fdataobj")
    resolved_metric = resolve_usc_metric(metric, curves, kwargs)
    term, source, variable, _ = prepare_metric_input(resolved_metric, curves, None)
    fit = outliers(*build_term_and_data(term, source, variable))
    depths, outlier_indices = 1 / (1 + to_positional_array(fit.score)), np.flatnonzero(fit.outlier)
    fields = {
        "outliers": outlier_indices + 1,
        "dep.out": depths[outlier_indices],
        "quantile": 0.5,
        "Dep": depths,
    }
    return Result("Outliers", fields | {"fit": fit}, {"outliers": "(counted from 1)"})


def outliers_depth_pond(
    fdataobj: CurvesLike,
    nb: int = 200,
    smo: float = 0.05,
    quan: float = 0.5,
    dfunc: Callable[..., Result] | str = depth_mode,
    *,
    metric: MetricLike = "metric.lp",
    **kwargs: object,
) -> Result:
    """Detect outlying curves with `fdaknn.outliers`, which needs no bootstrap.

    The result equals that of `outliers_depth_trim`; in R the two differ only in their bootstrap.

    Parameters
    ----------
    fdataobj : FDataGrid, DataFrame or array-like of shape (n_curves, n_points)
        The curves. A plain matrix lies on the grid 1, 2, ..., p.
    nb : int, default=200
        Ignored; the number of bootstrap samples in R.
    smo : float, default=0.05
        Ignored; the smoothing of the bootstrap in R.
    quan : float, default=0.5
        Ignored; the quantile level of the bootstrap cutoff in R.
    dfunc : callable or str, default=depth_mode
        Ignored; any depth other than the default causes a warning.
    metric : str, callable or array-like, default="metric.lp"
        The distance: a metric of `fdaknn.usc` or its R name, the n × n distance matrix, or a
        function of two FDataGrids that returns their distance matrix.
    **kwargs
        Arguments of the metric, such as `nderiv`.

    Returns
    -------
    Result
        The indices `outliers`, **counted from 1**; each curve's depth `Dep`, which is
        1 / (1 + its outlier score); the cutoff `quantile`, which is 0.5; the depths of the
        outliers, `dep_out`; and the native `fit`.

    Examples
    --------
    >>> from fdaknn import usc
    >>> len(usc.outliers_depth_pond([[level, level] for level in range(30)]).outliers)
    0
    """
    return outliers_depth_trim(fdataobj, nb, smo, 0, quan, dfunc, metric=metric, **kwargs)


class KMeansResult(NativeFitResult):
    """The result of `kmeans_fd`, with clusters numbered from 1."""

    def predict(self, new_fdataobj: CurvesLike) -> FloatArray:
        """Assign new curves to the clusters.

        Parameters
        ----------
        new_fdataobj : FDataGrid, DataFrame or array-like
            The new curves.

        Returns
        -------
        ndarray of shape (n_new,)
            The cluster of each curve, counted from 1.
        """
        curves = mask_incomplete_curves(extract_curves(new_fdataobj, "new_fdataobj"))
        return to_positional_array(self.fit.predict(self._convert_newdata(curves))) + 1


def kmeans_fd(
    fdataobj: CurvesLike,
    ncl: int | Sized = 2,
    metric: MetricLike = "metric.lp",
    dfunc: Callable[..., FDataGrid] = func_trim_fm,
    max_iter: int = 100,
    par_metric: OptionList = None,
    par_dfunc: OptionList = None,
    method: str = "sample",
    cluster_size: int = 5,
    draw: bool = True,
    rng: Seed = 0,
) -> KMeansResult:
    """Cluster curves with `fdaknn.cluster`: the best of several k-means runs to convergence.

    Parameters
    ----------
    fdataobj : FDataGrid, DataFrame or array-like of shape (n_curves, n_points)
        The curves. A plain matrix lies on the grid 1, 2, ..., p.
    ncl : int or sized, default=2
        The number of clusters. Of R's initial curves, or their indices, only the count is used.
    metric : str, callable or array-like, default="metric.lp"
        The distance: a metric of `fdaknn.usc` or its R name, the n × n distance matrix, or a
        function of two FDataGrids that returns their distance matrix.
    dfunc : callable, default=func_trim_fm
        The function that computes the centre of each final cluster. Clusters of one or two
        curves use the mean.
    max_iter : int, default=100
        Ignored; accepted for compatibility with R.
    par_metric : mapping, default=None
        Arguments of the metric, such as `{"nderiv": 2}`.
    par_dfunc : mapping, default=None
        Keyword arguments of `dfunc`. None means `trim=0.05` for the `func_trim_*` functions.
    method : str, default="sample"
        Ignored; accepted for compatibility with R.
    cluster_size : int, default=5
        Ignored; accepted for compatibility with R.
    draw : bool, default=True
        Whether to plot the clusters.
    rng : int, Generator or None, default=0
        The seed of the k-means initialisations.

    Returns
    -------
    KMeansResult
        Each curve's `cluster` (counted from 1), the `centers`, each cluster's `size`, the native
        `fit`, and the methods `predict` and `summary`.

    Examples
    --------
    >>> from fdaknn import usc
    >>> usc.kmeans_fd([[0, 1], [9, 9], [1, 0], [8, 9], [1, 1]], draw=False).cluster
    array([1, 2, 1, 2, 1])
    """
    curves = CurveArgument.from_value(fdataobj, "fdataobj")
    resolved_metric = resolve_usc_metric(metric, curves, to_keyword_arguments(par_metric))
    term, source, variable, adapter = prepare_metric_input(resolved_metric, curves, None)
    cluster_count = len(ncl) if isinstance(ncl, Sized) else ncl
    fit = cluster(*build_term_and_data(term, source, variable), cluster_count, rng=rng)
    labels, center_kwargs = to_positional_array(fit.labels) + 1, to_keyword_arguments(par_dfunc)
    if par_dfunc is None and getattr(dfunc, "__name__", "").startswith("func_trim"):
        center_kwargs = {"trim": _DEFAULT_CENTER_TRIM}
    cluster_samples = [
        curves.curves[labels == cluster_index + 1] for cluster_index in range(fit.n_clusters)
    ]
    # Depth cannot rank a sample of one or two curves.
    center_curves = [
        dfunc(sample, **center_kwargs) if len(sample) > 2 else func_mean(sample)
        for sample in cluster_samples
    ]
    centers = curves.wrap_values(np.array([*map(to_positional_array, center_curves)]))
    if draw:
        fit.plot()
    fields = {"cluster": labels, "centers": centers, "size": np.array([*map(len, cluster_samples)])}
    convert_newdata = partial(adapter.build_newdata, name="new_fdataobj")
    return KMeansResult("k-means", fields | {"fit": fit}, ["size"], convert_newdata)
