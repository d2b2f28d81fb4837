"""Comparison of models by their test errors on the same splits."""

from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import batched
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fdaknn._api.docstrings import inherit_parameter_docs
from fdaknn._api.fitting import classif_knn, fregre_knn
from fdaknn._api.option_types import (
    ClassWeightOption,
    CovarianceOption,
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
    SplitOption,
    TiesOption,
    WeightsOption,
    WindowOption,
)
from fdaknn._api.options import UNSET, Unset, check_keywords, select_options
from fdaknn._api.scoring import build_error_measure
from fdaknn._fitting.problems import build_design, build_problem, resolve_groups
from fdaknn._fitting.responses import is_label_column
from fdaknn._formula.scope import get_caller_scope
from fdaknn._frames.arrow import convert_to_pandas
from fdaknn._models.base.auc import is_informative
from fdaknn._models.base.learner import Estimates, pool_estimates
from fdaknn._models.base.spec import ModelSpec
from fdaknn._models.neighbors_spec import ClassifKnnSpec, FregreKnnSpec
from fdaknn._persistence.records import Storable
from fdaknn._results.fit import Fit
from fdaknn._results.report import Report
from fdaknn._training.balanced_splits import WeightedSplit, balance_splits
from fdaknn._training.problem import Problem
from fdaknn._training.splits import Split, check_cv, normalize_cv
from fdaknn._utils.arrays import IntArray
from fdaknn._utils.formatting import format_items
from fdaknn._utils.parallel import limit_threads, map_parallel
from fdaknn._utils.seeds import Seed, make_seed
from fdaknn._utils.validation import check_integer
from fdaknn.exceptions import InputError, InputTypeError

type ModelCollection = str | Fit | Iterable[str | Fit] | Mapping[str, str | Fit]

# The default and maximum number of repetitions of the outer folds. Both are heuristics.
_DEFAULT_REPEATS = 3
_MAX_REPEATS = 1000
# The name of the model without predictors in a comparison's tables.
_BASELINE_NAME = "baseline"
# The plot uses a log scale if the errors span more than this factor. A heuristic.
_LOG_SCALE_RATIO = 20


@dataclass(frozen=True, repr=False)
class Comparison(Storable):
    """Test errors of several models on the same splits, as returned by `compare`.

    Attributes
    ----------
    errors : DataFrame
        The test errors, with one row per split, and one column per model and for the `baseline`,
        which uses no predictor.
    error_rates : DataFrame or None
        For classifiers, the misclassification rates, in the same layout as `errors`.
    loss : str
        The name of the error measure.
    test_ratio : float
        The mean ratio of test rows to training rows.
    """

    errors: pd.DataFrame
    error_rates: pd.DataFrame | None
    loss: str
    test_ratio: float

    def _compute_standard_errors(self, split_errors: pd.DataFrame) -> pd.Series:
        """Return the standard error of each column's mean over the splits (rows).

        Splits share training rows, so the variance has Nadeau and Bengio's correction.
        """
        return split_errors.std() * np.sqrt(1 / len(split_errors) + self.test_ratio)

    @property
    def best(self) -> str:
        """The name of the model with the lowest mean error."""
        return str(self.errors.mean().idxmin())

    def differences(self, reference: str | None = None) -> pd.DataFrame:
        """Return each model's mean error minus that of a reference model.

        Parameters
        ----------
        reference : str, default=None
            The name of the reference model; None uses the best.

        Returns
        -------
        DataFrame
            One row per model, with the mean paired `difference` and its `difference_se`.
        """
        if reference is not None and reference not in self.errors:
            raise InputError(
                f"{reference!r} is not one of the models: {format_items(self.errors, 20)}."
            )
        paired_differences = self.errors.sub(self.errors[reference or self.best], axis=0)
        return pd.DataFrame(
            {
                "difference": paired_differences.mean(),
                "difference_se": self._compute_standard_errors(paired_differences),
            }
        )

    @property
    def table(self) -> pd.DataFrame:
        """Each model's mean `error`, its `se` and its `difference` from the best; best first."""
        table = pd.DataFrame(
            {"error": self.errors.mean(), "se": self._compute_standard_errors(self.errors)}
        )
        table = table.join(self.differences())
        if self.error_rates is not None:
            table["error_rate"] = self.error_rates.mean()
        return table.sort_values("error", kind="stable")

    def summary(self) -> Report:
        """Summarise the comparison.

        Returns
        -------
        Report
            The number of splits, the error measure, the best model and `table`.
        """
        facts = {"Splits": len(self.errors), "Error": self.loss, "Best": self.best}
        note = "A difference under two standard errors may well be chance."
        return Report(
            "Comparison, with all tuning redone inside each split",
            facts,
            {"Test errors": self.table},
            [note],
        )

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    def plot(self, ax: Axes | None = None) -> Figure:
        """Draw a box plot of each model's errors over the splits.

        Parameters
        ----------
        ax : Axes, default=None
            The axes to draw on; None creates a figure.

        Returns
        -------
        Figure
            The figure that contains the plot.
        """
        from fdaknn._plotting.drawing import BLUE, RED, escape_label, prepare_axes, set_log_scale

        names = self.table.index[::-1]
        figure, (ax,) = prepare_axes(1, ax, (7.5, 1.3 + 0.45 * len(names)))
        errors = self.errors[names].to_numpy()
        ax.boxplot(
            errors,
            orientation="horizontal",
            widths=0.55,
            boxprops={"color": BLUE},
            medianprops={"color": RED},
        )
        ax.set_yticks(range(1, len(names) + 1), list(map(escape_label, names)))
        if errors.max() > _LOG_SCALE_RATIO * errors.min() > 0:
            set_log_scale(ax, "x", errors.max() / errors.min())
        ax.set_xlabel(f"Test {self.loss}, over {len(errors)} splits")
        return figure


def _name_models(models: ModelCollection) -> dict[str, str | Fit]:
    """Return `models` by name. Unnamed models are named by formula, numbered if duplicated."""
    if not isinstance(models, Mapping):
        models_by_name: dict[str, str | Fit] = {}
        for model in [models] if isinstance(models, str | Fit) else models:
            name = str(getattr(model, "formula", model))
            if name in models_by_name:
                name = f"{name} ({len(models_by_name) + 1})"
            models_by_name[name] = model
        models = models_by_name
    if not models or _BASELINE_NAME in models:
        raise InputError(
            f"compare needs at least one model, and the name {_BASELINE_NAME!r} is reserved."
        )
    return {str(name): model for name, model in models.items()}


def _get_row_options(fit: Fit) -> dict[str, Any]:
    """Return the `groups` and `weights` of `fit`, as column names or the arrays that it stored."""
    design = fit.design
    return {
        option: design.variables[name] if name == f"({option})" else name
        for option, name in design.row_options.items()
    }


def _build_spec_and_problem(
    model: str | Fit,
    data: object,
    formula_options: dict[str, object],
    row_options: dict[str, object],
) -> tuple[ModelSpec, Problem]:
    """Return the spec of `model` and its problem on `data`.

    `formula_options` apply only if `model` is a formula; `row_options` apply to fits too.
    """
    scope: Mapping[str, object] = get_caller_scope()
    if isinstance(model, Fit):
        scope = ChainMap(model.design.parsed_formula.scope.constants, dict(scope))
        formula = model.design.formula
        spec = model.spec.replace_options(_get_row_options(model) | row_options)
    elif isinstance(model, str):
        responses = build_design(model, data, FregreKnnSpec(), scope, quiet=True).responses
        is_classifier = any(map(is_label_column, responses.values()))
        default_spec = ClassifKnnSpec() if is_classifier else FregreKnnSpec()
        formula, spec = model, default_spec.replace_options(formula_options | row_options)
    else:
        raise InputTypeError(f"Each model must be a formula or a fit; got {type(model).__name__}.")
    return spec, resolve_groups(build_problem(build_design(formula, data, spec, scope), spec), spec)


def restrict_to_common_rows(problems: dict[str, Problem]) -> list[Problem]:
    """Return each of `problems` restricted to the rows that all of them use.

    Raise InputError if fewer than 4 rows remain, or if the responses differ.
    """
    common_rows = reduce(np.intersect1d, (problem.data_indices for problem in problems.values()))
    if len(common_rows) < 4:
        raise InputError(
            f"Comparing needs at least 4 rows that every model can use; "
            f"there are {len(common_rows)}."
        )
    subproblems = [
        problem.take(np.searchsorted(problem.data_indices, common_rows))
        for problem in problems.values()
    ]
    for name, subproblem in zip(problems, subproblems, strict=True):
        if not np.array_equal(subproblem.response.observed, subproblems[0].response.observed):
            raise InputError(
                f"{name!r} has another response than {next(iter(problems))!r}, "
                "so their errors are not comparable."
            )
    return subproblems


def _build_outer_splits(
    problem: Problem, cv: object, repeats: int | None, seed: int
) -> list[Split]:
    """Return the (train, test) splits for `cv`; a number of folds is drawn `repeats` times."""
    scheme = check_cv(normalize_cv(cv), problem.n_units, ("loo",))
    if isinstance(scheme, int):
        requested = _DEFAULT_REPEATS if repeats is None else repeats
        repeat_count = check_integer("repeats", requested, 1, _MAX_REPEATS)
        return [
            split
            for repeat in range(repeat_count)
            for split in problem.build_splits(scheme, [seed, 2, repeat])
        ]
    if repeats is not None:
        raise InputError("repeats applies to a number of folds, not to a splitter or splits.")
    splitting = problem.n_units if isinstance(scheme, str) else scheme
    return problem.build_splits(splitting, [seed, 2, 0])


def predict_baseline(problem: Problem, train: IntArray, test: IntArray) -> Estimates:
    """Predict the `test` rows by the mean response, or class proportions, of the `train` rows."""
    values = np.tile(problem.response.average_rows(problem.y[train], train), (len(test), 1))
    return Estimates(values, problem.response.predict_classes(values), row_indices=test)


def _predict_tests(
    candidates: Sequence[tuple[Callable[[Problem, IntArray, IntArray], Estimates], Problem]],
    splits: list[Split],
) -> list[list[Estimates]]:
    """Return `predict(problem, train, test)` for each of `candidates`, and each of `splits`.

    A classifier that is not clearly informative is fitted again on training sets of equal class
    composition, since it would otherwise score below chance.
    """

    def predict_split(task: tuple[int, int, WeightedSplit]) -> Estimates:
        (predict, problem), split = candidates[task[0]], task[2]
        return predict(split.reweight_problem(problem), split.train, split.test)

    tasks = [
        (index, split_index, WeightedSplit(*split))
        for index in range(len(candidates))
        for split_index, split in enumerate(splits)
    ]
    estimates = list(
        map(
            list, batched(map_parallel(predict_split, tasks, "Comparing"), len(splits), strict=True)
        )
    )
    tasks = [
        (index, split_index, split)
        for index, (_, problem) in enumerate(candidates)
        if problem.response.strata is not None
        and not is_informative(problem, pool_estimates(estimates[index]))
        for split_index, split in enumerate(balance_splits(problem, splits))
        if split.class_factors is not None or len(split.train) < len(splits[split_index][0])
    ]
    refitted = map_parallel(predict_split, tasks, "Comparing")
    for (index, split_index, _), split_estimates in zip(tasks, refitted, strict=True):
        estimates[index][split_index] = split_estimates
    return estimates


@inherit_parameter_docs(fregre_knn, classif_knn)
@check_keywords()
def compare(
    models: ModelCollection,
    data: FormulaData | None,
    cv: SplitOption = 5,
    *,
    repeats: int | None = None,
    groups: GroupsOption = None,
    rng: Seed = 0,
    scoring: str | None = None,
    n_jobs: int | None = None,
    k: IntCandidates = None,
    kernel: KernelOption = "epanechnikov",
    window: WindowOption = "midpoint",
    rank_weights: RankWeightsOption = None,
    mutual: bool = False,
    ties: TiesOption = "share",
    weights: WeightsOption = None,
    na_action: NAActionOption = "complete",
    local: LocalOption = False,
    degree: DegreeOption = None,
    ridge: FloatCandidates = None,
    covariance: CovarianceOption = None,
    average: bool = True,
    linear: LinearOption = "debiased",
    loss: LossOption | Unset = UNSET,
    class_weight: ClassWeightOption | Unset = UNSET,
) -> Comparison:
    """Compare models on the same splits, with all tuning repeated inside each split.

    The parameters from `k` onwards are options of `fregre_knn` and `classif_knn`. They apply only
    to the models that are given as formulas; `loss` and `class_weight` require classifiers.

    Parameters
    ----------
    models : str, fit, or sequence or mapping of these
        Formulas or fits with the same response; a mapping gives them names. For a fit, its formula
        and options are reused, but not its data or tuning. A formula whose response holds labels
        or booleans is a classifier.
    data : DataFrame or mapping
        The models' variables. Only the rows that every model can use are kept.
    cv : int, "loo", splitter or iterable, default=5
        The outer splits: a number of folds, leave-one-out, a scikit-learn splitter, or
        (train, test) pairs of row positions in `data`.
    repeats : int, default=None
        How many times the folds are drawn, at most 1,000; None means 3. It requires an integer
        `cv`.
    groups : str, array-like or False, default=None
        A column name, or one label per row. Rows with equal labels stay on one side of every
        split. None uses the groups of the first fit in `models` that has any, and otherwise
        detects replicates; False disables that detection.
    rng : int, Generator or None, default=0
        The seed of the outer folds.
    scoring : str, default=None
        A scikit-learn scorer name, such as `"roc_auc"` or `"neg_mean_absolute_error"`, to replace
        the squared error. The tables hold errors, so a score becomes 1 - score and a `neg_` score
        is negated. Each model is still tuned by its own loss. Balanced accuracy and recall weight
        each row as in the pooled test sets. Other scores that depend on the classes' shares
        require every class in every test set.

    Returns
    -------
    Comparison
        The test error of each model on each split.

    See Also
    --------
    anova : Significance tests between nested models.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> fk.compare(["fat ~ absorp", "fat ~ deriv(absorp, 2)"], meat).best
    'fat ~ deriv(absorp, 2)'
    """
    # The excluded parameters control the outer splits, and not the tuning inside them.
    options = select_options(
        locals(), ClassifKnnSpec.get_defaults(), exclude=("cv", "groups", "rng", "n_jobs")
    )
    with limit_threads(n_jobs):
        models_by_name = _name_models(models)
        # The outer splits keep a fit's groups intact, so every model is tuned with those groups.
        if groups is None:
            fit_groups = (
                _get_row_options(model).get("groups")
                for model in models_by_name.values()
                if isinstance(model, Fit)
            )
            groups = next((labels for labels in fit_groups if labels is not None), None)
        row_options: dict[str, object] = {} if groups is None else {"groups": groups}
        data = convert_to_pandas(data)
        specs_and_problems = {
            name: _build_spec_and_problem(model, data, options, row_options)
            for name, model in models_by_name.items()
        }
        problems = restrict_to_common_rows(
            {name: problem for name, (_, problem) in specs_and_problems.items()}
        )
        predictors = [spec.refit_and_predict for spec, _ in specs_and_problems.values()]
        candidates = [*zip(predictors, problems, strict=True), (predict_baseline, problems[0])]
        splits = _build_outer_splits(problems[0], cv, repeats, make_seed(rng))
        # Every model is scored with the case weights of the first.
        response = problems[0].response.with_default_loss()
        loss_name, compute_error = build_error_measure(
            scoring, response, [test for _, test in splits]
        )

        def score_split(problem: Problem, estimates: Estimates) -> tuple[float, float]:
            """Return the test error and misclassification rate of one split's `estimates`."""
            test = estimates.scored_rows
            values = estimates.values + (problem.response.offset - response.offset)
            observed_classes = 0 if response.strata is None else response.strata[test]
            is_misclassified = estimates.predicted_classes != observed_classes
            error = compute_error(estimates._replace(values=values))
            return error, float(response.average_rows(is_misclassified, test))

        by_candidate = zip(candidates, _predict_tests(candidates, splits), strict=True)
        scores = np.array(
            [
                [score_split(problem, estimates) for estimates in by_split]
                for (_, problem), by_split in by_candidate
            ]
        )
    model_names = [*specs_and_problems, _BASELINE_NAME]
    errors, error_rates = (
        pd.DataFrame(scores[..., index].T, columns=model_names).rename_axis("split")
        for index in (0, 1)
    )
    test_ratio = float(np.mean([len(test) / len(train) for train, test in splits]))
    error_rates = None if response.strata is None else error_rates
    return Comparison(errors, error_rates, loss_name, test_ratio)
