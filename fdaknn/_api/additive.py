"""The fitting functions for generalised linear and additive models."""

from fdaknn._api.docstrings import inherit_parameter_docs
from fdaknn._api.fitting import classif_knn
from fdaknn._api.option_types import (
    ClassWeightOption,
    FamilyOption,
    FormulaData,
    GroupsOption,
    LossOption,
    NAActionOption,
    SplitOption,
    WeightsOption,
)
from fdaknn._api.options import check_keywords, fit_from_arguments
from fdaknn._models.glm.spec import ClassifGkamSpec, ClassifGlmSpec, FregreGkamSpec, FregreGlmSpec
from fdaknn._results.additive import AdditiveClassificationFit, AdditiveRegressionFit
from fdaknn._utils.seeds import Seed


@check_keywords()
def fregre_glm(
    formula: str,
    data: FormulaData | None = None,
    *,
    cv: SplitOption = "loo",
    groups: GroupsOption = None,
    weights: WeightsOption = None,
    na_action: NAActionOption = "complete",
    rng: Seed = 0,
    n_jobs: int | None = None,
    family: FamilyOption = "gaussian",
) -> AdditiveRegressionFit:
    """Fit a generalised linear model, in which each distance term enters through its coordinates.

    Parameters
    ----------
    formula : str
        The model, such as `"y ~ pca(x, 3) + age + offset(log(days))"`. A curve variable outside
        any term gets a spline β(t) with a cross-validated penalty. `pca`, `pls`, `index`, `points`
        and `euclid` are not penalised, and other distance terms get a ridge penalty. Linear terms
        may stand alone, as in `"y ~ age + sex"`.
    data : DataFrame or mapping, default=None
        The formula's variables. Curves are FDataGrid columns or, in a mapping, also matrices with
        one curve per row. Rows are matched by position. Names that are not in `data` are looked
        up in the caller's scope.
    cv : "loo", int, splitter or iterable, default="loo"
        The tuning criterion: leave-one-out, a number of folds, a scikit-learn splitter, or
        (train, test) pairs of row positions in `data`.
    groups : str, array-like or False, default=None
        A column name, or one label per row. Rows with equal labels, such as replicates of one
        specimen, are held out together. None detects replicates from the curves and the response;
        False disables that detection.
    weights : str or array-like, default=None
        Case weights: a column name, or one number per row. Rows of weight 0 are excluded. In a
        table of classes, with a row for each class at given predictors, integers are frequencies.
    na_action : {"complete", "omit", "fail"}, default="complete"
        `"complete"` completes curves that have gaps and drops rows with other missing values,
        `"omit"` drops both, and `"fail"` raises InputError for both. The first two warn.
    rng : int, Generator or None, default=0
        The seed of the cross-validation folds.
    n_jobs : int, default=None
        The maximum number of threads; None uses one per core. Results do not depend on it.
    family : str or statsmodels family, default="gaussian"
        The response distribution: `"gaussian"`, `"binomial"`, `"poisson"`, `"gamma"` or
        `"inverse_gaussian"`. The default link is the identity for the first, the logit for the
        second and otherwise the log; name another as in `"gamma(inverse)"`.
        `"negative_binomial"` and `"tweedie"` also take a parameter, as in `"tweedie(log, 1.5)"`.

    Returns
    -------
    AdditiveRegressionFit
        The tuned model. It predicts on the scale of the response.

    See Also
    --------
    classif_glm : Logistic regression on curves.
    fregre_gkam : An additive model with a non-linear effect for each term.

    Examples
    --------
    >>> import fdaknn as fk
    >>> fit = fk.fregre_glm("fat ~ absorp", fk.datasets.load_tecator())
    >>> fit.r2_loo > 0.9
    True
    """
    return AdditiveRegressionFit(*fit_from_arguments(FregreGlmSpec(), locals()))


@inherit_parameter_docs(fregre_glm, classif_knn)
@check_keywords()
def classif_glm(
    formula: str,
    data: FormulaData | None = None,
    *,
    cv: SplitOption = "loo",
    groups: GroupsOption = None,
    weights: WeightsOption = None,
    na_action: NAActionOption = "complete",
    rng: Seed = 0,
    n_jobs: int | None = None,
    family: FamilyOption = "binomial",
    loss: LossOption = "brier",
    class_weight: ClassWeightOption = None,
) -> AdditiveClassificationFit:
    """Fit a logistic regression on curves; a multinomial one if there are more than two classes.

    Parameters
    ----------
    formula : str
        The model, such as `"fat > 20 ~ pca(absorp, 5)"`. The left side gives class labels of any
        type. A curve variable outside any term gets a spline β(t) with a cross-validated penalty.
        `pca`, `pls`, `index`, `points` and `euclid` are not penalised, and other distance terms
        get a ridge penalty.
    family : str or statsmodels family, default="binomial"
        The binomial family. Two classes may have a link other than the logit, as in
        `"binomial(probit)"`.

    Returns
    -------
    AdditiveClassificationFit
        The tuned model.

    See Also
    --------
    fregre_glm : Generalised linear regression on curves.
    classif_gkam : An additive logistic model with a non-linear effect for each term.

    Examples
    --------
    >>> import fdaknn as fk
    >>> fk.classif_glm("fat > 20 ~ pca(absorp, 5)", fk.datasets.load_tecator()).max_prob > 0.95
    True
    """
    return AdditiveClassificationFit(*fit_from_arguments(ClassifGlmSpec(), locals()))


@inherit_parameter_docs(fregre_glm)
@check_keywords()
def fregre_gkam(
    formula: str,
    data: FormulaData | None = None,
    *,
    cv: SplitOption = "loo",
    groups: GroupsOption = None,
    weights: WeightsOption = None,
    na_action: NAActionOption = "complete",
    rng: Seed = 0,
    n_jobs: int | None = None,
    family: FamilyOption = "gaussian",
) -> AdditiveRegressionFit:
    """Fit a generalised additive model, with a kriging smoother for each distance term.

    Parameters
    ----------
    formula : str
        The model, such as `"y ~ a + deriv(b, 1) + euclid(age) + sex"`. Terms other than distance
        terms enter linearly.

    Returns
    -------
    AdditiveRegressionFit
        The tuned model. It predicts on the scale of the response.

    See Also
    --------
    classif_gkam : An additive logistic model.
    fregre_glm : A model with a linear effect for each term.

    Examples
    --------
    >>> import fdaknn as fk
    >>> fit = fk.fregre_gkam("fat ~ deriv(absorp, 2) + euclid(water)", fk.datasets.load_tecator())
    >>> fit.r2_loo > 0.99
    True
    """
    return AdditiveRegressionFit(*fit_from_arguments(FregreGkamSpec(), locals()))


@inherit_parameter_docs(classif_glm)
@check_keywords()
def classif_gkam(
    formula: str,
    data: FormulaData | None = None,
    *,
    cv: SplitOption = "loo",
    groups: GroupsOption = None,
    weights: WeightsOption = None,
    na_action: NAActionOption = "complete",
    rng: Seed = 0,
    n_jobs: int | None = None,
    family: FamilyOption = "binomial",
    loss: LossOption = "brier",
    class_weight: ClassWeightOption = None,
) -> AdditiveClassificationFit:
    """Fit an additive logistic model, with a kriging smoother for each distance term.

    Parameters
    ----------
    formula : str
        The model, such as `"fat > 20 ~ deriv(absorp, 2) + protein"`. The left side gives class
        labels of any type. Terms other than distance terms enter linearly.

    Returns
    -------
    AdditiveClassificationFit
        The tuned model.

    See Also
    --------
    fregre_gkam : A generalised additive regression model.
    classif_glm : A logistic model with a linear effect for each term.

    Examples
    --------
    >>> import fdaknn as fk
    >>> fit = fk.classif_gkam("fat > 20 ~ deriv(absorp, 2) + protein", fk.datasets.load_tecator())
    >>> list(fit.odds_ratios())
    ['odds_ratio', 'lwr', 'upr']
    """
    return AdditiveClassificationFit(*fit_from_arguments(ClassifGkamSpec(), locals()))
