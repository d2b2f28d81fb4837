"""The fitting functions for nearest-neighbour and kernel regression and classification."""

from typing import Literal

from fdaknn._api.docstrings import inherit_parameter_docs
from fdaknn._api.option_types import (
    ClassWeightOption,
    CovarianceOption,
    CVOption,
    DegreeOption,
    FloatCandidates,
    FormulaData,
    GroupsOption,
    IntCandidates,
    KernelOption,
    LinearOption,
    LocalOption,
    LossOption,
    NAActionOption,
    RankWeightsOption,
    TiesOption,
    WeightsOption,
    WindowOption,
)
from fdaknn._api.options import check_keywords, fit_from_arguments
from fdaknn._models.neighbors_spec import ClassifKnnSpec, ClassifNpSpec, FregreKnnSpec, FregreNpSpec
from fdaknn._results.classification import ClassificationFit
from fdaknn._results.regression import RegressionFit
from fdaknn._utils.seeds import Seed


@check_keywords()
def fregre_knn(
    formula: str,
    data: FormulaData | None = None,
    *,
    k: IntCandidates = None,
    kernel: KernelOption = "epanechnikov",
    window: WindowOption = "midpoint",
    rank_weights: RankWeightsOption = None,
    mutual: bool = False,
    ties: TiesOption = "share",
    cv: CVOption = "loo",
    groups: GroupsOption = None,
    weights: WeightsOption = None,
    na_action: NAActionOption = "complete",
    rng: Seed = 0,
    n_jobs: int | None = None,
    local: LocalOption = False,
    degree: DegreeOption = None,
    ridge: FloatCandidates = None,
    covariance: CovarianceOption = None,
    average: bool = True,
    linear: LinearOption = "debiased",
) -> RegressionFit:
    """Regress a scalar, vector or curve response on curves, by nearest neighbours.

    Parameters
    ----------
    formula : str
        The model, such as `"fat ~ deriv(absorp, 2)"`. Distance terms determine the neighbours;
        other terms enter linearly. A list as a term's argument is cross-validated with `k`.
    data : DataFrame or mapping, default=None
        The formula's variables. Curves are FDataGrid columns or, in a mapping, also matrices with
        one curve per row. Rows are matched by position. Names that are not in `data` are looked
        up in the caller's scope.
    k : int or sequence of int, default=None
        The number of neighbours, or candidates to cross-validate. None searches a default grid.
    kernel : str or callable, default="epanechnikov"
        The kernel that converts scaled distances to weights: `"uniform"`, `"triangular"`,
        `"epanechnikov"`, `"quartic"`, `"triweight"`, `"cosine"`, `"gaussian"`, or a function on
        [0, 1].
    window : {"midpoint", "kth"}, default="midpoint"
        The bandwidth: midway between the distances to the k-th neighbour and the next, or the
        distance to the k-th neighbour.
    rank_weights : {"bagged", "samworth"} or sequence of float, default=None
        Weights by neighbour rank, which replace `kernel`. A sequence is used in full, or is
        truncated at each value of `k`.
    mutual : bool, default=False
        Whether to keep only the neighbours that have the query among their own k nearest.
    ties : {"share", "all"}, default="share"
        `"share"` divides the remaining neighbour count equally among the curves that are tied with
        the k-th. `"all"` counts each in full, as R does, and does not truncate the Gaussian kernel
        at the k-th neighbour.
    cv : {"loo", "gcv"}, int, splitter or iterable, default="loo"
        The tuning criterion: leave-one-out, generalised cross-validation, a number of folds, a
        scikit-learn splitter, or (train, test) pairs of row positions in `data`.
    groups : str, array-like or False, default=None
        A column name, or one label per row. Rows with equal labels, such as replicates of one
        specimen, are held out together. None detects replicates from the curves and the response;
        False disables that detection.
    weights : str or array-like, default=None
        Case weights: a column name, or one number per row. They multiply each training curve's
        kernel weight and its loss; `k` still counts curves. Rows of weight 0 are excluded.
    na_action : {"complete", "omit", "fail"}, default="complete"
        `"complete"` completes curves that have gaps and drops rows with other missing values,
        `"omit"` drops both, and `"fail"` raises InputError for both. The first two warn.
    rng : int, Generator or None, default=0
        The seed of the cross-validation folds.
    n_jobs : int, default=None
        The maximum number of threads; None uses one per core. Results do not depend on it.
    local : bool, int or sequence of int, default=False
        Select k for each query from the errors of its m nearest curves. True cross-validates m;
        integers are the candidates for m.
    degree : {0, 1, "cv", "kriging"}, default=None
        The local model: the neighbours' weighted mean (0), a local linear fit (1), whichever of
        those cross-validates better, or the best linear unbiased predictor. None means 0, or with
        an `auto` term `"cv"`, which then includes kriging.
    ridge : float or sequence of float, default=None
        The penalty of the local linear fit, relative to the neighbours' variance; or the kriging
        nugget, relative to the variogram at the median distance. None searches a default grid.
    covariance : str or sequence of str, default=None
        The covariance model for `degree="kriging"`: `"linear"`, `"short matern"`, `"matern"`,
        `"gaussian"` or `"long gaussian"`. None tries all of them.
    average : bool, default=True
        Whether an `auto` term averages its best models, or keeps only the best one.
    linear : {"debiased", "speckman"}, default="debiased"
        The estimator of the coefficients of linear terms. `"debiased"` uses the residuals of the
        best predictors that the curves allow. `"speckman"` uses the residuals of this fit's
        smoother, as fda.usc does, and inherits that smoother's bias.

    Returns
    -------
    RegressionFit
        The tuned model.

    See Also
    --------
    classif_knn : Nearest-neighbour classification.
    fregre_np : Kernel regression with a fixed bandwidth.
    KNNRegressor : The same model as a scikit-learn estimator.

    References
    ----------
    Burba, Ferraty and Vieu (2008): convergence of the kernel kNN estimator for curves.

    Guyader and Ben-Hamou (2021), *Concentration de l'estimateur des plus proches voisins*:
    weighted and mutual neighbours.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> train, test = meat.iloc[:160], meat.iloc[160:]
    >>> book = "fat ~ deriv(absorp, 2, nknot=20, quadrature='gauss6')"
    >>> fit = fk.fregre_knn(book, train, k=range(10, 81, 2))
    >>> fit.k_opt, round(float(((fit.predict(test) - test.fat) ** 2).mean()), 6)
    (10, 1.885016)
    """
    return RegressionFit(*fit_from_arguments(FregreKnnSpec(), locals()))


@inherit_parameter_docs(fregre_knn)
@check_keywords()
def classif_knn(
    formula: str,
    data: FormulaData | None = None,
    *,
    k: IntCandidates = None,
    kernel: KernelOption = "epanechnikov",
    window: WindowOption = "midpoint",
    rank_weights: RankWeightsOption = None,
    mutual: bool = False,
    ties: TiesOption = "share",
    cv: CVOption = "loo",
    groups: GroupsOption = None,
    weights: WeightsOption = None,
    na_action: NAActionOption = "complete",
    rng: Seed = 0,
    n_jobs: int | None = None,
    local: LocalOption = False,
    degree: DegreeOption = None,
    ridge: FloatCandidates = None,
    covariance: CovarianceOption = None,
    average: bool = True,
    linear: LinearOption = "debiased",
    loss: LossOption = "brier",
    class_weight: ClassWeightOption = None,
) -> ClassificationFit:
    """Classify curves by their nearest neighbours.

    Parameters
    ----------
    formula : str
        The model, such as `"fat > 20 ~ deriv(absorp, 2)"`. The left side gives class labels of any
        type. The right side takes distance terms only.
    linear : {"debiased", "speckman"}, default="debiased"
        Has no effect, because this classifier accepts no linear terms.
    loss : {"brier", "misclassification", "log"}, default="brier"
        The loss that cross-validation minimises.
    class_weight : "balanced" or mapping, default=None
        A weight for each class. It multiplies the class's probability before renormalisation, and
        the loss of its rows.

    Returns
    -------
    ClassificationFit
        The tuned model.

    See Also
    --------
    fregre_knn : Nearest-neighbour regression.
    classif_np : Kernel classification with a fixed bandwidth.
    KNNClassifier : The same model as a scikit-learn estimator.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> fit = fk.classif_knn("fat > 20 ~ deriv(absorp, 2)", meat.iloc[:160])
    >>> fit.predict(meat.iloc[160:163]).tolist()
    [False, False, False]
    """
    return ClassificationFit(*fit_from_arguments(ClassifKnnSpec(), locals()))


@inherit_parameter_docs(fregre_knn)
@check_keywords()
def fregre_np(
    formula: str,
    data: FormulaData | None = None,
    *,
    kernel: KernelOption = "epanechnikov",
    cv: CVOption = "loo",
    groups: GroupsOption = None,
    weights: WeightsOption = None,
    na_action: NAActionOption = "complete",
    rng: Seed = 0,
    n_jobs: int | None = None,
    local: LocalOption = False,
    degree: Literal[0, 1, "cv"] | None = None,
    ridge: FloatCandidates = None,
    covariance: None = None,
    average: bool = True,
    linear: LinearOption = "debiased",
    h: FloatCandidates = None,
) -> RegressionFit:
    """Regress a response on curves, by kernel smoothing with one bandwidth for all curves.

    A query with no training curve within the bandwidth uses its nearest one, with a warning.

    Parameters
    ----------
    formula : str
        The model, such as `"fat ~ deriv(absorp, 2)"`. Distance terms determine the weights; other
        terms enter linearly. A list as a term's argument is cross-validated with `h`.
    kernel : str or callable, default="epanechnikov"
        The kernel that converts scaled distances to weights: `"uniform"`, `"triangular"`,
        `"epanechnikov"`, `"quartic"`, `"triweight"`, `"cosine"`, `"gaussian"`, or a function on
        [0, 1]. The Gaussian kernel is not truncated, so it weights every pair of curves.
    weights : str or array-like, default=None
        Case weights: a column name, or one number per row. They multiply each training curve's
        kernel weight and its loss. Rows of weight 0 are excluded.
    local : bool, int or sequence of int, default=False
        Select h for each query from the errors of its m nearest curves. True cross-validates m;
        integers are the candidates for m.
    degree : {0, 1, "cv"}, default=None
        The local model: a weighted mean (0), a local linear fit (1), or whichever of those
        cross-validates better. None means 0, or `"cv"` with an `auto` term.
    ridge : float or sequence of float, default=None
        The penalty of the local linear fit, relative to the neighbours' variance. None searches a
        default grid.
    covariance : None, default=None
        Must be None: it applies to kriging, which takes no bandwidth.
    h : float or sequence of float, default=None
        The bandwidth in the semi-metric's units, or candidates to cross-validate. None searches a
        default grid.

    Returns
    -------
    RegressionFit
        The tuned model.

    See Also
    --------
    fregre_knn : Regression with a bandwidth that adapts to each query.
    classif_np : Kernel classification with a fixed bandwidth.

    Examples
    --------
    >>> import fdaknn as fk
    >>> fit = fk.fregre_np("fat ~ deriv(absorp, 2)", fk.datasets.load_tecator())
    >>> fit.r2 > 0.95
    True
    """
    return RegressionFit(*fit_from_arguments(FregreNpSpec(), locals()))


@inherit_parameter_docs(fregre_np, classif_knn)
@check_keywords()
def classif_np(
    formula: str,
    data: FormulaData | None = None,
    *,
    kernel: KernelOption = "epanechnikov",
    cv: CVOption = "loo",
    groups: GroupsOption = None,
    weights: WeightsOption = None,
    na_action: NAActionOption = "complete",
    rng: Seed = 0,
    n_jobs: int | None = None,
    local: LocalOption = False,
    degree: Literal[0, 1, "cv"] | None = None,
    ridge: FloatCandidates = None,
    covariance: None = None,
    average: bool = True,
    linear: LinearOption = "debiased",
    h: FloatCandidates = None,
    loss: LossOption = "brier",
    class_weight: ClassWeightOption = None,
) -> ClassificationFit:
    """Classify curves by kernel smoothing with one bandwidth for all curves.

    Parameters
    ----------
    formula : str
        The model, such as `"fat > 20 ~ deriv(absorp, 2)"`. The left side gives class labels of any
        type. The right side takes distance terms only.
    linear : {"debiased", "speckman"}, default="debiased"
        Has no effect, because this classifier accepts no linear terms.

    Returns
    -------
    ClassificationFit
        The tuned model.

    See Also
    --------
    classif_knn : Classification with a bandwidth that adapts to each query.
    fregre_np : Kernel regression with a fixed bandwidth.

    Examples
    --------
    >>> import fdaknn as fk
    >>> fit = fk.classif_np("fat > 20 ~ deriv(absorp, 2)", fk.datasets.load_tecator())
    >>> fit.max_prob > 0.9
    True
    """
    return ClassificationFit(*fit_from_arguments(ClassifNpSpec(), locals()))
