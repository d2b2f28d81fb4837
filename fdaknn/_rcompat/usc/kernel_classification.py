"""fda.usc's kernel and nearest-neighbour classifiers."""

from collections.abc import Hashable, Mapping
from typing import Literal

from numpy.typing import ArrayLike

from fdaknn._frames.fdatagrid import is_functional
from fdaknn._rcompat.distances import MetricLike
from fdaknn._rcompat.inputs import CurvesLike, extract_curves
from fdaknn._rcompat.options import KernelLike, OptionList, resolve_r_choice
from fdaknn._rcompat.usc.results import (
    KernelClassificationResult,
    build_kernel_classification_result,
)
from fdaknn._rcompat.usc.tuning import (
    NativeOptions,
    build_native_call,
    resolve_kernel_candidates,
    translate_kernel_options,
    tune_kernel_fit,
)

ClassWeightsLike = Literal["equal", "inverse"] | Mapping[Hashable, float]

# R's `weights`, mapped to the native `class_weight`.
_NATIVE_CLASS_WEIGHTS = {"equal": None, "inverse": "balanced"}
# The candidate numbers of neighbours of R's classif.knn.
_DEFAULT_KNN = range(3, 16, 2)


def _translate_classifier_options(
    ker: KernelLike, type_s: str, weights: ClassWeightsLike, par_s: OptionList
) -> tuple[str, NativeOptions]:
    """Return the name and the options of the native classifier that matches R's arguments."""
    function_name, options = translate_kernel_options("classif", ker, type_s, par_s=par_s)
    if function_name == "classif_knn":  # The kNN vote is uniform, regardless of `ker`.
        options = {**options, "kernel": "uniform"}
    argument_label = "weights, if not a mapping from class to weight,"
    class_weight = (
        weights
        if isinstance(weights, Mapping)
        else resolve_r_choice(argument_label, weights, _NATIVE_CLASS_WEIGHTS)
    )
    return function_name, {**options, "loss": "misclassification", "class_weight": class_weight}


def classif_knn(
    group: ArrayLike,
    fdataobj: CurvesLike,
    knn: ArrayLike | None = None,
    metric: MetricLike | None = None,
    weights: ClassWeightsLike = "equal",
    par_s: OptionList = None,
    **kwargs: object,
) -> KernelClassificationResult:
    """Classify curves by the majority vote of their nearest neighbours.

    The first k with the minimum leave-one-out error rate is selected. A tied vote goes to the
    tied class with the nearest curve.

    Parameters
    ----------
    group : array-like of shape (n_curves,)
        The class label of each curve, of any type.
    fdataobj : FDataGrid, DataFrame or array-like of shape (n_curves, n_points)
        The curves. A plain matrix lies on the grid 1, 2, ..., p.
    knn : int or array-like of int, default=None
        The candidate numbers of neighbours. None means 3, 5, ..., 15.
    metric : str, callable or array-like, default=None
        The distance: a metric of `fdaknn.usc` or its R name, the n × n distance matrix, or a
        function of two FDataGrids that returns their distance matrix. None means `"metric.lp"`,
        or the Euclidean `"metric.dist"` for a plain matrix without `**kwargs`.
    weights : {"equal", "inverse"} or mapping, default="equal"
        The weight of each class, in the vote and in the error rate. `"inverse"` gives all
        classes the same total weight; a mapping gives the weight by class label.
    par_s : mapping, default=None
        R's `par.S`. Its entry `w` multiplies the kernel weight of each training curve. Other
        entries have no effect.
    **kwargs
        Arguments of the metric, such as `nderiv`.

    Returns
    -------
    KernelClassificationResult
        The leave-one-out fields `group_est`, `prob_group`, `max_prob` and `prob_classification`;
        the candidates `h`, their error rates `gcv` and the selected `h_opt`; the native `fit`;
        and the methods `predict` and `summary`.

    See Also
    --------
    classif_kernel : A kernel-weighted vote with a fixed bandwidth.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> result = fk.usc.classif_knn(meat.fat > 20, meat.absorp, metric="semimetric.deriv", nderiv=2)
    >>> result.max_prob > 0.95
    True
    """
    function_and_options = _translate_classifier_options("AKer.unif", "S.KNN", weights, par_s)
    if metric is None:
        use_lp_metric = kwargs or is_functional(extract_curves(fdataobj, "fdataobj"))
        metric = "metric.lp" if use_lp_metric else "metric.dist"
    call, adapter = build_native_call(*function_and_options, group, fdataobj, metric, kwargs)
    if knn is None:
        knn = [k for k in _DEFAULT_KNN if k < call.n_rows] or 1
    candidates = resolve_kernel_candidates(call, knn, "knn")
    return build_kernel_classification_result(tune_kernel_fit(call, candidates), adapter)


def classif_np(
    group: ArrayLike,
    fdataobj: CurvesLike,
    h: ArrayLike | None = None,
    ker: KernelLike = "AKer.norm",
    metric: MetricLike = "metric.lp",
    weights: ClassWeightsLike = "equal",
    type_s: Literal["S.NW", "S.KNN"] = "S.NW",
    par_s: OptionList = None,
    **kwargs: object,
) -> KernelClassificationResult:
    """Classify curves by a kernel-weighted vote.

    The first candidate with the minimum leave-one-out error rate is selected.

    Parameters
    ----------
    group : array-like of shape (n_curves,)
        The class label of each curve, of any type.
    fdataobj : FDataGrid, DataFrame or array-like of shape (n_curves, n_points)
        The curves. A plain matrix lies on the grid 1, 2, ..., p.
    h : float or array-like, default=None
        The candidate bandwidths, or with `"S.KNN"` numbers of neighbours. None means 51
        bandwidths between the scaled 2.5% and 25% quantiles of the distances, or up to 51
        numbers of neighbours from 2 to n/4.
    ker : str or callable, default="AKer.norm"
        The kernel: `"AKer.norm"`, `"AKer.epa"`, `"AKer.tri"`, `"AKer.quar"`, `"AKer.cos"`,
        `"AKer.unif"`, the same names with the prefix `Ker.`, or a function on [0, 1].
        With `"S.KNN"` the vote is uniform, regardless of `ker`.
    metric : str, callable or array-like, default="metric.lp"
        The distance: a metric of `fdaknn.usc` or its R name, the n × n distance matrix, or a
        function of two FDataGrids that returns their distance matrix.
    weights : {"equal", "inverse"} or mapping, default="equal"
        The weight of each class, in the vote and in the error rate. `"inverse"` gives all
        classes the same total weight; a mapping gives the weight by class label.
    type_s : {"S.NW", "S.KNN"}, default="S.NW"
        The smoother: one bandwidth for all curves, or for each curve the distance to its
        `h`-th nearest neighbour.
    par_s : mapping, default=None
        R's `par.S`. Its entry `w` multiplies the kernel weight of each training curve. Other
        entries have no effect.
    **kwargs
        Arguments of the metric, such as `nderiv`.

    Returns
    -------
    KernelClassificationResult
        The leave-one-out fields `group_est`, `prob_group`, `max_prob` and `prob_classification`;
        the candidates `h`, their error rates `gcv` and the selected `h_opt`; the native `fit`;
        and the methods `predict` and `summary`.

    See Also
    --------
    h_default : The default bandwidths.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> fk.usc.classif_np(meat.fat > 20, meat.absorp, h=[0.2, 2.0]).h_opt
    0.2
    """
    function_and_options = _translate_classifier_options(ker, type_s, weights, par_s)
    call, adapter = build_native_call(*function_and_options, group, fdataobj, metric, kwargs)
    candidates = resolve_kernel_candidates(call, h, symmetric_kernel="gaussian")
    return build_kernel_classification_result(tune_kernel_fit(call, candidates), adapter)


def classif_kernel(
    group: ArrayLike,
    fdataobj: CurvesLike,
    h: ArrayLike | None = None,
    ker: KernelLike = "AKer.norm",
    metric: MetricLike = "metric.lp",
    weights: ClassWeightsLike = "equal",
    par_s: OptionList = None,
    **kwargs: object,
) -> KernelClassificationResult:
    """Classify curves by a kernel-weighted vote, with one bandwidth for all curves.

    The first bandwidth with the minimum leave-one-out error rate is selected.

    Parameters
    ----------
    group : array-like of shape (n_curves,)
        The class label of each curve, of any type.
    fdataobj : FDataGrid, DataFrame or array-like of shape (n_curves, n_points)
        The curves. A plain matrix lies on the grid 1, 2, ..., p.
    h : float or array-like, default=None
        The candidate bandwidths. None means those of `h_default`.
    ker : str or callable, default="AKer.norm"
        The kernel: `"AKer.norm"`, `"AKer.epa"`, `"AKer.tri"`, `"AKer.quar"`, `"AKer.cos"`,
        `"AKer.unif"`, the same names with the prefix `Ker.`, or a function on [0, 1].
    metric : str, callable or array-like, default="metric.lp"
        The distance: a metric of `fdaknn.usc` or its R name, the n × n distance matrix, or a
        function of two FDataGrids that returns their distance matrix.
    weights : {"equal", "inverse"} or mapping, default="equal"
        The weight of each class, in the vote and in the error rate. `"inverse"` gives all
        classes the same total weight; a mapping gives the weight by class label.
    par_s : mapping, default=None
        R's `par.S`. Its entry `w` multiplies the kernel weight of each training curve. Other
        entries have no effect.
    **kwargs
        Arguments of the metric, such as `nderiv`.

    Returns
    -------
    KernelClassificationResult
        The leave-one-out fields `group_est`, `prob_group`, `max_prob` and `prob_classification`;
        the candidates `h`, their error rates `gcv` and the selected `h_opt`; the native `fit`;
        and the methods `predict` and `summary`.

    See Also
    --------
    classif_np : The same classifier, with a choice of smoother.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> len(fk.usc.classif_kernel(meat.fat > 20, meat.absorp).gcv)
    51
    """
    return classif_np(group, fdataobj, h, ker, metric, weights, "S.NW", par_s, **kwargs)
