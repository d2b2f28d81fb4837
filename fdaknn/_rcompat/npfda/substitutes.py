"""npfda's clustering and selection of design points, served by the native methods."""

import numpy as np
from numpy.typing import ArrayLike

from fdaknn._exploration.clustering import cluster
from fdaknn._rcompat.distances import prepare_metric_input
from fdaknn._rcompat.engine import NativeCall, build_term_and_data
from fdaknn._rcompat.fields import Result
from fdaknn._rcompat.inputs import CurveArgument, CurvesLike, parse_new_curves, to_positional_array
from fdaknn._rcompat.npfda import results
from fdaknn._rcompat.npfda.semimetrics import NpfdaSemimetric, resolve_npfda_semimetric
from fdaknn._rcompat.terms import MetricTerm
from fdaknn._utils.validation import check_integer

# Parameters of the search for splits in R's `classif.npfda`, which are accepted and ignored.
_IGNORED_SEARCH_PARAMETERS = ("kind_of_kernel", "threshold", "nb_bw", "nss", "mspg", "centrality")


def classif_npfda(
    data: CurvesLike,
    *args: object,
    semimetric: NpfdaSemimetric = "deriv",
    n_clusters: int | None = None,
    **kwargs: object,
) -> Result:
    """Cluster curves with `fdaknn.cluster`, under the interface of R's `classif.npfda`.

    The clusters are not those of R's search for splits.

    Parameters
    ----------
    data : array-like, DataFrame or FDataGrid
        The n curves, one in each row.
    *args
        The semi-metric's arguments after its curves, such as `q`, `nknot` and `range_grid`.
    semimetric : str, callable or array-like, default="deriv"
        One of "deriv", "pca", "fourier" and "hshift"; a function of two matrices of curves that
        returns their distances; or the n × n distance matrix.
    n_clusters : int, default=None
        The number of clusters. None selects it, from 2 to 10, by mean silhouette width.
    **kwargs
        The semi-metric's arguments, by name. The parameters of R's search (`kind_of_kernel`,
        `threshold`, `nb_bw`, `nss`, `mspg` and `centrality`) are accepted and have no effect.

    Returns
    -------
    Result
        Each curve's `cluster` and, as `partition`, the positions of each cluster's curves (both
        counted from 1); the clusters' `means` and `medians` (medoids) in rows; their `size`; and
        the native `fit`.

    See Also
    --------
    fdaknn.cluster : The formula interface.

    Examples
    --------
    >>> import fdaknn as fk
    >>> fk.npfda.classif_npfda(fk.datasets.load_tecator().absorp, 2, 20).means.shape
    (2, 100)
    """
    curves = CurveArgument.from_value(data, "data")
    metric_kwargs = {
        name: value for name, value in kwargs.items() if name not in _IGNORED_SEARCH_PARAMETERS
    }
    metric = resolve_npfda_semimetric(semimetric, curves, args, metric_kwargs)
    term, source, variable, _ = prepare_metric_input(metric, curves, None)
    fit = cluster(*build_term_and_data(term, source, variable), n_clusters)
    labels, values = to_positional_array(fit.labels) + 1, curves.matrix
    members = [np.flatnonzero(labels == index + 1) for index in range(fit.n_clusters)]
    fields = {
        "cluster": labels,
        "Partition": [rows + 1 for rows in members],
        "MEANS": np.array([values[rows].mean(axis=0) for rows in members]),
        "MEDIANS": values[to_positional_array(fit.medoids)],
        "size": np.array([*map(len, members)]),
        "fit": fit,
    }
    return Result("Classes of curves", fields, ["size"])


def mpdp(
    response: ArrayLike, curves: CurvesLike, pred: CurvesLike | None = None, most: int = 5
) -> Result:
    """Select the most predictive design points, and fit a local linear regression on them.

    This is `fdaknn.fregre_knn` with the term `points(x)` and `degree=1`. The numbers differ from
    those of R's `mpdp`.

    Parameters
    ----------
    response : array-like of shape (n,)
        The numeric response of each training curve.
    curves : array-like, DataFrame or FDataGrid
        The n training curves, one in each row.
    pred : array-like, DataFrame, FDataGrid or None, default=None
        The curves to predict at. A vector is one curve; None means the training curves.
    most : int, default=5
        The maximum number of grid points to select.

    Returns
    -------
    Result
        The selected `points` and their `positions` on the grid, counted from 1; the leave-one-out
        `estimated_values` and their `mse`; `predicted_values` at `pred`; `honest_mse`, for which
        the points are selected again in each fold; and the native `fit`.

    Examples
    --------
    >>> import fdaknn as fk
    >>> x = fk.usc.rproc2fdata(100, range(20), sigma="brownian", rng=0)
    >>> fk.npfda.mpdp(x.data_matrix[:, 7, 0] ** 2, x, most=1).points
    array([7.])
    """
    training_curves = CurveArgument.from_value(curves, "curves")
    data = {"y": training_curves.parse_response(response, "response"), "x": training_curves.curves}
    term = MetricTerm("points", {"most": check_integer("most", most, 1)})
    fit = NativeCall("fregre_knn", term, "x", data, {"degree": 1}).fit(None)
    newdata = (
        None if pred is None else {"x": parse_new_curves(pred, "pred", training_curves.n_points)}
    )
    return results.build_design_points_result(
        fit, to_positional_array(fit.predict(newdata)), training_curves.grid
    )
