"""Error messages that name a substitute for each fda.usc function that is not ported."""

import re
from collections.abc import Collection

from fdaknn._rcompat.options import to_snake_case
from fdaknn._utils.formatting import format_suggestion
from fdaknn.exceptions import FdaknnError

# The substitute for a classifier that scikit-learn provides; the field is the estimator's name.
_SKLEARN_ON_SCORES_TEMPLATE = "scikit-learn's {} on the scores usc.fdata2pc(x, ncomp).x"

# Substitutes by regular expression. The first pattern that matches the snake-case name applies.
_SUBSTITUTES = {
    "classif_k?svm": _SKLEARN_ON_SCORES_TEMPLATE.format("SVC"),
    "classif_(rpart|tree)": _SKLEARN_ON_SCORES_TEMPLATE.format("DecisionTreeClassifier"),
    "classif_randomforest": _SKLEARN_ON_SCORES_TEMPLATE.format("RandomForestClassifier"),
    "classif_(nnet|multinom)": _SKLEARN_ON_SCORES_TEMPLATE.format(
        "MLPClassifier or LogisticRegression"
    ),
    "classif_[lq]da": _SKLEARN_ON_SCORES_TEMPLATE.format("discriminant analyses"),
    "classif_naivebayes": _SKLEARN_ON_SCORES_TEMPLATE.format("GaussianNB"),
    "classif_(cv_)?glmnet": _SKLEARN_ON_SCORES_TEMPLATE.format("LogisticRegressionCV"),
    "classif_(gbm|adaboost)": _SKLEARN_ON_SCORES_TEMPLATE.format("GradientBoostingClassifier"),
    "classif_.*": "usc.classif_glm, or fdaknn.classif_knn('y ~ auto(x)', data)",
    "fregre_.*_fr": "fdaknn.fregre_knn, which takes curves as its response",
    "fregre_.*_vs|lmdc_.*": "the term points(x) to select grid points, or fdaknn.compare",
    "fregre_i?gls|gccv_s": "statsmodels' GLS on the scores usc.fdata2pc(x, ncomp).x",
    "fregre_bootstrap": "fdaknn.fregre_glm, whose coefficient function has a band",
    "fregre_.*": "usc.fregre_lm, or fdaknn.fregre_knn('y ~ auto(x)', data)",
    "(m?depth|func_med|func_trim|func_trimvar)_.*": "usc.depth_mode, depth_rp or fdaknn.depth",
    "outliers_.*": "usc.outliers_depth_trim or fdaknn.outliers",
    "f?anova_.*|(feqdistrib|fmean|cov)_test.*": "usc.fanova_onefactor or fdaknn.anova",
    "(flm|dfv|rp_flm)_.*": "fdaknn.anova or usc.dcor_xy",
    "(bc)?dcor_.*": "usc.dcor_xy",
    "(plot|lines|title)_l?fdata": "fdaknn.plot_curves, or the curves' own plot()",
    "(fdata2|create_)pls.*": "usc.fregre_pls, or the term pls(x, q)",
    "create_.*_basis": "usc.create_bspline_basis, create_fourier_basis or create_pc_basis",
    "min_basis": "usc.optim_basis, its present name",
    "min_np": "usc.optim_np, its present name",
    "(semi)?metric_.*": "a function of your own as metric=, or fdaknn.distances",
    "[ai]?ker_.*|s_(nw|knn|llr)|g?cv_s": "its R name as a string, as in ker='AKer.epa'",
    "s_basis": "the field s_opt of usc.optim_basis",
    "fdata_cen": "x - usc.func_mean(x)",
    "int_simpson2?": "the curves' own integrate()",
    "(predict|summary)(_.*)?": "the result's own method, as in result.predict(new)",
    "influence.*": "the fit's augment(), or fdaknn.outliers",
    "cat2meas|tab2meas|pred2meas": "scikit-learn's metrics",
}


class NotPortedError(FdaknnError, AttributeError):
    """`fdaknn.usc` has no attribute with the requested name."""


def build_not_ported_error(name: str, exported_names: Collection[str]) -> NotPortedError:
    """Return the error for the missing attribute `name`, with a substitute or a spelling hint."""
    snake_name, message = to_snake_case(name), f"fdaknn.usc has no {name!r}."
    if snake_name in exported_names:
        return NotPortedError(
            f"{message} Names are in lower snake case here: use usc.{snake_name}."
        )
    substitute = next(
        (text for pattern, text in _SUBSTITUTES.items() if re.fullmatch(pattern, snake_name)), None
    )
    hint = f" Use {substitute}." if substitute else format_suggestion(snake_name, exported_names)
    return NotPortedError(message + hint)
