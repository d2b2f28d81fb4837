"""fda.usc's summary statistics, bootstrap and hypothesis tests for samples of curves."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.spatial.distance import cdist
from skfda import FDataGrid

from fdaknn._curves.curves import Curves, compute_trapezoid_weights
from fdaknn._frames.grid_vectors import align_grid_vector
from fdaknn._frames.table import convert_to_column, to_float_matrix
from fdaknn._rcompat.distances import MetricLike, iterate_distance_blocks
from fdaknn._rcompat.fields import Result
from fdaknn._rcompat.inputs import (
    CurveArgument,
    CurvesLike,
    parse_labeled_curves,
    to_positional_array,
)
from fdaknn._rcompat.options import OptionList, to_keyword_arguments
from fdaknn._rcompat.usc.depths import plot_center_curves
from fdaknn._rcompat.usc.metrics import resolve_usc_metric
from fdaknn._results.interval_options import check_level
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.memory import check_memory
from fdaknn._utils.seeds import Seed, make_generator
from fdaknn._utils.validation import check_integer, check_positive
from fdaknn.exceptions import InputError

# The memory estimate of `dcor_xy` per pair of rows: five n × n float64 arrays.
_DCOR_BYTES_PER_PAIR = 40


def func_mean(x: CurvesLike) -> FDataGrid:
    """Compute the pointwise mean of curves.

    Parameters
    ----------
    x : FDataGrid, DataFrame or array-like of shape (n_curves, n_points)
        The curves. Those with missing values are dropped, with a warning.

    Returns
    -------
    FDataGrid
        The mean curve.

    Examples
    --------
    >>> from fdaknn import usc
    >>> usc.func_mean([[0, 2], [2, 6]]).data_matrix.ravel()
    array([1., 4.])
    """
    curves = CurveArgument.from_value(x, "x").drop_incomplete()
    return curves.wrap_values(curves.values.values.mean(axis=0))


def func_var(fdataobj: CurvesLike) -> FDataGrid:
    """Compute the pointwise variance of curves, with the divisor n.

    Parameters
    ----------
    fdataobj : FDataGrid, DataFrame or array-like of shape (n_curves, n_points)
        The curves. Those with missing values are dropped, with a warning.

    Returns
    -------
    FDataGrid
        The variance curve.

    Examples
    --------
    >>> from fdaknn import usc
    >>> usc.func_var([[0, 2], [2, 6]]).data_matrix.ravel()
    array([1., 4.])
    """
    curves = CurveArgument.from_value(fdataobj, "fdataobj").drop_incomplete()
    return curves.wrap_values(curves.values.values.var(axis=0))


def norm_fdata(
    fdataobj: CurvesLike, metric: MetricLike = "metric.lp", **kwargs: object
) -> FloatArray:
    """Compute the norm of each curve: its distance to the zero function.

    Parameters
    ----------
    fdataobj : FDataGrid, DataFrame or array-like of shape (n_curves, n_points)
        The curves. A plain matrix lies on the grid 1, 2, ..., p.
    metric : str or callable, default="metric.lp"
        The distance: a metric of `fdaknn.usc` or its R name, or a function of two FDataGrids that
        returns their distance matrix.
    **kwargs
        Arguments of the metric, such as `lp`.

    Returns
    -------
    ndarray of shape (n_curves,)
        The norms.

    Examples
    --------
    >>> from fdaknn import usc
    >>> usc.norm_fdata([[3, 3], [0, 2]], lp=1)
    array([3., 1.])
    """
    curves = CurveArgument.from_value(fdataobj, "fdataobj")
    zero_curve = curves.parse_on_same_grid(
        curves.wrap_values(np.zeros_like(curves.values.values[0])), "zero"
    )
    resolved_metric = resolve_usc_metric(metric, curves, kwargs)
    return next(iterate_distance_blocks(resolved_metric, curves, zero_curve)).ravel()


def inprod_fdata(
    fdata1: CurvesLike, fdata2: CurvesLike | None = None, w: ArrayLike = 1
) -> FloatArray:
    """Compute inner products between curves, by the trapezoid rule.

    Parameters
    ----------
    fdata1 : FDataGrid, DataFrame or array-like of shape (n_curves1, n_points)
        The first set of curves. A vector is one curve.
    fdata2 : FDataGrid, DataFrame or array-like of shape (n_curves2, n_points), default=None
        The second set of curves. None means `fdata1`.
    w : float or array-like of shape (n_points,), default=1
        The weight of each grid point.

    Returns
    -------
    ndarray of shape (n_curves1, n_curves2)
        The weighted integral of the product of each curve of `fdata1` with each of `fdata2`.

    Examples
    --------
    >>> from fdaknn import usc
    >>> usc.inprod_fdata([1, 1, 1], [[1, 1, 1], [0, 5, 0]])
    array([[2., 5.]])
    """
    first = CurveArgument.from_value(fdata1, "fdata1")
    weights = align_grid_vector(w, first.values, "w")
    if weights.shape not in ((), first.grid.shape):
        raise InputError(f"w must be one weight, or one for each of {first.n_points} grid points.")
    second = first.parse_on_same_grid(fdata2, "fdata2")
    check_memory(8 * len(first) * len(second), "These products", "Ask for fewer curves at once.")
    return np.asarray(
        first.matrix * weights * compute_trapezoid_weights(first.grid) @ second.matrix.T
    )


def fdata_bootstrap(
    fdataobj: CurvesLike,
    statistic: Callable[..., FDataGrid] = func_mean,
    alpha: float = 0.05,
    nb: int = 200,
    smo: float = 0,
    draw: bool = False,
    draw_control: OptionList = None,
    rng: Seed = 0,
    **kwargs: object,
) -> Result:
    """Bootstrap a statistic that summarises a sample of curves as one curve.

    Parameters
    ----------
    fdataobj : FDataGrid, DataFrame or array-like of shape (n_curves, n_points)
        The curves. A plain matrix lies on the grid 1, 2, ..., p.
    statistic : callable, default=func_mean
        A function from curves to one curve, such as `func_mean` or `func_trim_fm`.
    alpha : float, default=0.05
        The proportion of replicates that lie outside the radius `dband`.
    nb : int, default=200
        The number of bootstrap replicates.
    smo : float, default=0
        Each resample gets Gaussian noise with `smo` times the covariance of the curves.
    draw : bool, default=False
        Whether to plot the statistic and the replicates within `dband` of it.
    draw_control : mapping, default=None
        Ignored; accepted for compatibility with R.
    rng : int, Generator or None, default=0
        The seed of the resampling.
    **kwargs
        Keyword arguments of `statistic`.

    Returns
    -------
    Result
        The `statistic` of the sample, its replicates `resample`, their L2 distances to it
        `rep_dist`, and the 1 - `alpha` quantile of those distances, `dband`.

    Examples
    --------
    >>> import fdaknn as fk
    >>> len(fk.usc.fdata_bootstrap(fk.datasets.load_tecator().absorp, nb=20).resample)
    20
    """
    curves = CurveArgument.from_value(fdataobj, "fdataobj").drop_incomplete()
    generator = make_generator(rng)
    values, n, level = curves.matrix, len(curves), 1 - check_level(alpha, "alpha")
    # Gaussian combinations of these rows have smo times the curves' covariance.
    covariance_factor = np.linalg.qr(values - values.mean(axis=0), mode="r")
    covariance_factor *= np.sqrt(check_positive("smo", smo, allow_zero=True) / max(n - 1, 1))

    def evaluate_statistic(sample: FloatArray) -> FloatArray:
        curve = (
            to_positional_array(statistic(curves.wrap_values(sample), **kwargs))
            if callable(statistic)
            else None
        )
        if curve is None or curve.size != curves.n_points:
            raise InputError("statistic must be a function from curves to one curve, as func_mean.")
        return curve.ravel()

    def draw_resample() -> FloatArray:
        rows = values[generator.integers(n, size=n)]
        if smo:
            rows = rows + generator.standard_normal((n, len(covariance_factor))) @ covariance_factor
        return np.asarray(rows)

    estimate = evaluate_statistic(values)
    replicates = np.array(
        [evaluate_statistic(draw_resample()) for _ in range(check_integer("nb", nb, 2))]
    )
    distances = np.sqrt((replicates - estimate) ** 2 @ compute_trapezoid_weights(curves.grid))
    fields = {"statistic": curves.wrap_values(estimate), "resample": curves.wrap_values(replicates)}
    if draw:
        central_replicates = curves.parse_on_same_grid(
            replicates[distances <= np.quantile(distances, level)], "resample"
        )
        plot_center_curves(central_replicates, {"statistic": fields["statistic"]})
    fields |= {"dband": float(np.quantile(distances, level)), "rep.dist": distances}
    return Result("Bootstrap", fields, ["dband"])


def _compute_sample_distances(
    variable: CurvesLike, name: str, metric: MetricLike | None, metric_parameters: OptionList
) -> FloatArray:
    """Return the n × n distances between the rows of `variable`, the argument called `name`.

    The default metric is L2 for curves, and Euclidean for other variables.
    """
    column = convert_to_column(variable, name)
    check_memory(
        _DCOR_BYTES_PER_PAIR * len(column) ** 2, "Distance correlation", "Use a sample of the rows."
    )
    if metric is None and not metric_parameters and not isinstance(column, Curves):
        return np.asarray(cdist(*[to_float_matrix(column, name)] * 2))
    curves = CurveArgument.from_value(variable, name)
    metric_kwargs = to_keyword_arguments(metric_parameters)
    resolved_metric = resolve_usc_metric(
        "metric.lp" if metric is None else metric, curves, metric_kwargs
    )
    return np.vstack(list(iterate_distance_blocks(resolved_metric, curves, curves)))


def _center_distances(distances: FloatArray, unbiased: bool) -> FloatArray:
    """Return `distances` U-centred if `unbiased`, else double-centred, with unit Frobenius norm."""
    n, row_sums = len(distances), distances.sum(axis=1)
    row_divisor, total_divisor = (n - 2, (n - 1) * (n - 2)) if unbiased else (n, n * n)
    centered = (
        distances - (row_sums[:, None] + row_sums) / row_divisor + row_sums.sum() / total_divisor
    )
    if unbiased:
        np.fill_diagonal(centered, 0)
    return np.asarray(centered / np.linalg.norm(centered))


def dcor_xy(
    x: CurvesLike,
    y: CurvesLike,
    test: bool = True,
    metric_x: MetricLike | None = None,
    metric_y: MetricLike | None = None,
    par_metric_x: OptionList = None,
    par_metric_y: OptionList = None,
    n: int | None = None,
) -> Result | float:
    """Compute the distance correlation between two variables, and its t test of independence.

    Parameters
    ----------
    x : FDataGrid, DataFrame or array-like
        The first variable: curves or numbers, with at least 4 rows and no missing values.
    y : FDataGrid, DataFrame or array-like
        The second variable, with the same number of rows.
    test : bool, default=True
        Whether to test the bias-corrected correlation, or return the ordinary one.
    metric_x : str, callable or array-like, default=None
        The distance for `x`: a metric of `fdaknn.usc` or its R name, the n × n distance matrix,
        or a function of two FDataGrids. None means L2 for curves, and Euclidean for numbers.
    metric_y : str, callable or array-like, default=None
        The distance for `y`, with the same choices and default.
    par_metric_x : mapping, default=None
        Arguments of `metric_x`.
    par_metric_y : mapping, default=None
        Arguments of `metric_y`.
    n : int, default=None
        The number of rows. If given, it is only checked.

    Returns
    -------
    Result or float
        The bias-corrected `estimate`, the t `statistic`, its degrees of freedom `parameter`, and
        `p_value`; without `test`, the ordinary distance correlation.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> fk.usc.dcor_xy(meat.absorp, meat.fat).p_value < 0.001
    True
    """
    x_distances = _compute_sample_distances(x, "x", metric_x, par_metric_x)
    y_distances = _compute_sample_distances(y, "y", metric_y, par_metric_y)
    if len(x_distances) != len(y_distances) or n not in (None, len(x_distances)):
        raise InputError(
            f"x has {len(x_distances)} rows and y {len(y_distances)}; n must be that of both."
        )
    if len(x_distances) < 4 or not np.isfinite(x_distances + y_distances).all():
        raise InputError(
            "x and y need at least 4 rows, all finite; drop those with missing values."
        )
    if not (x_distances.any() and y_distances.any()):
        raise InputError("x or y is constant, so the correlation is not defined.")
    x_centered = _center_distances(x_distances, unbiased=test)
    y_centered = _center_distances(y_distances, unbiased=test)
    r = float(np.clip(np.vdot(x_centered, y_centered), -1, 1))
    if not test:
        return float(np.sqrt(max(r, 0)))
    df = len(x_distances) * (len(x_distances) - 3) / 2 - 1
    t = r * np.sqrt(df / (1 - r**2)) if abs(r) < 1 else r * np.inf
    fields = {"estimate": r, "statistic": t, "parameter": df, "p.value": float(stats.t.sf(t, df))}
    return Result("t test of distance correlation", fields, list(fields))


def fanova_onefactor(
    object: CurvesLike,
    group: ArrayLike,
    nboot: int = 100,
    plot: bool = False,
    verbose: bool = False,
    rng: Seed = 0,
) -> Result:
    """Test whether groups have the same mean curve, by scikit-fda's one-way analysis of variance.

    The statistic sums, over pairs of groups, the squared distance between their means times the
    size of the first group. The groups may have unequal covariances.

    Parameters
    ----------
    object : FDataGrid, DataFrame or array-like of shape (n_curves, n_points)
        The curves.
    group : array-like of shape (n_curves,)
        The group of each curve. Each group needs at least 3 curves.
    nboot : int, default=100
        The number of Gaussian simulations under the null hypothesis.
    plot : bool, default=False
        Whether to plot the curves with the mean of each group.
    verbose : bool, default=False
        Ignored; accepted for compatibility with R.
    rng : int, Generator or None, default=0
        The seed of the simulations.

    Returns
    -------
    Result
        The statistic `stat`, the simulated statistics `wm`, and `pvalue`, which counts the
        observed statistic among them.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> fk.usc.fanova_onefactor(meat.absorp, meat.fat > 20, 50).pvalue < 0.05
    True
    """
    from skfda.inference.anova import oneway_anova  # Slow to import.

    curves, levels, codes = parse_labeled_curves(group, CurveArgument.from_value(object, "object"))
    groups = [curves.wrap_values(curves.matrix[codes == code]) for code in range(len(levels))]
    seed, nboot = int(make_generator(rng).integers(2**32)), check_integer("nboot", nboot, 1)
    statistic, _, null_statistics = oneway_anova(
        *groups, n_reps=nboot, return_dist=True, random_state=seed, equal_var=False
    )
    if plot:
        means = {
            str(label): func_mean(sample) for label, sample in zip(levels, groups, strict=True)
        }
        plot_center_curves(curves, means)
    fields = {
        "pvalue": float((1 + np.sum(null_statistics >= statistic)) / (1 + nboot)),
        "stat": float(statistic),
    }
    return Result("One-way analysis of variance", fields | {"wm": null_statistics}, list(fields))
