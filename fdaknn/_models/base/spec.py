"""The model spec: the options of a fitting function, and how they turn a problem into a learner."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from fdaknn._curves.completion import refit_and_complete
from fdaknn._models.base.learner import Estimates, Learner, pool_estimates
from fdaknn._models.base.search import SMALL_SAMPLE, extend_component_counts
from fdaknn._semimetrics.terms import Term
from fdaknn._training.balanced_splits import WeightedSplit, balance_splits
from fdaknn._training.problem import Problem
from fdaknn._training.responses import CLASS_LOSSES
from fdaknn._training.splits import Split, Splitter, check_cv, normalize_cv
from fdaknn._utils.arrays import IntArray
from fdaknn._utils.formatting import format_suggestion
from fdaknn._utils.parallel import map_parallel
from fdaknn._utils.seeds import Seed, make_seed
from fdaknn._utils.validation import MAX_OPTION_LENGTH, check_choice, ensure_list
from fdaknn.exceptions import InputError, InputTypeError

# The number of semi-metrics from which their minimum error is noticeably optimistic on pure noise.
# A heuristic.
_MIN_METRICS_FOR_NESTED_CV = 5
# The conventional numbers of outer folds: up to `SMALL_SAMPLE` rows, and beyond.
_OUTER_FOLDS, _LARGE_OUTER_FOLDS = 10, 5
# Every spec class, keyed by the name of its fitting function, which is what a pickle stores.
SPEC_CLASSES: dict[str, type[ModelSpec]] = {}


@dataclass(frozen=True, kw_only=True)
class ModelSpec(ABC):
    """The options that every fitting function takes. A subclass adds its own, and implements `fit`.

    The fields are the single declaration of the options: signatures, `update`, the estimators,
    summaries and pickles all read them from here.
    """

    cv: str | int | Splitter = "loo"
    groups: str | bool | Iterable[Hashable] | None = None
    weights: str | Iterable[float] | None = None
    na_action: str = "complete"
    rng: Seed = 0
    n_jobs: int | None = None
    # Not an option: for each variable of curves that the formula names without a term, the term
    # that replaces the default of L2.
    terms: Mapping[str, Term] = field(default_factory=dict, repr=False)

    # The name of the fitting function, and the end of the title of a summary.
    function: ClassVar[str]
    title: ClassVar[str] = "a learner of your own"
    # If not empty, linear terms are rejected, and this completes the error message.
    linear_terms_error: ClassVar[str] = ""
    accepts_offset: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        if "function" in vars(cls):
            SPEC_CLASSES[cls.function] = cls

    def __post_init__(self) -> None:
        """Replace mutable options by copies of built-in types, which the user cannot alter."""
        check_choice("na_action", self.na_action, ("complete", "omit", "fail"))
        for name, value in self.options.items():
            if name == "rng":
                value = make_seed(value)
            elif name == "cv":
                value = normalize_cv(value)
            elif name in ("groups", "weights") or isinstance(value, str | range):
                continue
            elif name == "class_weight" and hasattr(value, "items"):
                value = dict(value.items())
            elif np.iterable(value) and not isinstance(value, Mapping):
                value = [
                    element.item() if isinstance(element, np.generic) else element
                    for element in ensure_list(value, name, MAX_OPTION_LENGTH)
                ]
            object.__setattr__(self, name, value)

    @classmethod
    def get_defaults(cls) -> dict[str, object]:
        """Return the default of each option, by name."""
        return {
            option.name: option.default for option in fields(cls) if option.init and option.repr
        }

    @property
    def options(self) -> dict[str, Any]:
        """The value of each option, by name."""
        return {name: getattr(self, name) for name in self.get_defaults()}

    @property
    def nondefault_options(self) -> list[str]:
        """The names of the options that differ from their defaults, except groups and weights."""
        defaults = self.get_defaults()
        return [
            name
            for name, value in self.options.items()
            if name not in ("groups", "weights") and repr(value) != repr(defaults[name])
        ]

    def replace_options(self, changes: Mapping[str, Any]) -> Self:
        """Return a copy with `changes` applied. Raise InputTypeError for an unknown option."""
        for name in (name for name in changes if name not in self.get_defaults()):
            hint = format_suggestion(name, self.get_defaults())
            raise InputTypeError(f"{self.function} has no option {name!r}.{hint}")
        return replace(self, **changes)

    def check_options(self, problem: Problem) -> None:
        """Raise InputError if an option is invalid for `problem`. Folds are not checked again."""
        if problem.n_units < 2:
            raise InputError("groups must contain at least 2 distinct values; got 1.")
        check_cv(self.cv, problem.n_units, ("loo", "gcv"))

    @abstractmethod
    def fit(self, problem: Problem) -> Learner:
        """Tune the model on `problem`, and return the selected learner."""

    def tune(self, problem: Problem) -> Learner:
        """Return `fit(problem)`, after extending each default range of `q` while that helps."""
        learner = self.fit(problem)
        while (extended := extend_component_counts(problem, learner.cv_results)) is not None:
            problem, learner = extended, self.fit(extended)
        return learner

    def restore_learner(self, problem: Problem, state: Mapping[str, Any]) -> Learner:
        """Rebuild the learner that serialized `state` on `problem`. The default is to refit."""
        return self.fit(problem)

    def requires_nested_cv(self, problem: Problem) -> bool:
        """Return whether only nested cross-validation gives an out-of-sample error on `problem`.

        That is the case if there are many semi-metrics, if a term uses the response and is not
        refitted in each fold, or if `cv` is a splitter, which implies that leave-one-out is biased.
        """
        terms = (term for candidates in problem.terms for term in candidates)
        leaks_response = any(
            term.definition.supervised and not term.is_refitted_per_fold for term in terms
        )
        has_many_metrics = (
            problem.is_automatic
            or math.prod(problem.candidate_counts) >= _MIN_METRICS_FOR_NESTED_CV
        )
        return leaks_response or has_many_metrics or not isinstance(self.cv, str | int)

    def refit(self, problem: Problem, train: IntArray) -> Learner:
        """Repeat all tuning on the rows `train` of `problem`."""
        train_problem, spec = problem.take(train), self
        if train_problem.n_units < 2:
            raise InputError(
                "Tuning inside a split needs at least two training rows, or two groups."
            )
        if not isinstance(self.cv, str | int):
            try:
                train_problem.build_splits(self.cv)
            except InputError:  # Too few rows, groups or folds remain for the splitter.
                spec = replace(self, cv="loo")
        return spec.tune(train_problem)

    def refit_and_predict(self, problem: Problem, train: IntArray, test: IntArray) -> Estimates:
        """Repeat the curve completion and all tuning on the rows `train`, and estimate `test`."""
        inputs = tuple(refit_and_complete(curves, train) for curves in problem.inputs)
        problem = replace(problem, inputs=inputs)
        estimates = self.refit(problem, train).predict(problem.take_predictors(test))
        return estimates._replace(row_indices=test)

    def predict_nested(self, problem: Problem) -> Estimates:
        """Return each row's estimate from a learner that was tuned without that row's fold."""
        is_small = len(problem) <= SMALL_SAMPLE
        return self.predict_outer_folds(problem, _OUTER_FOLDS if is_small else _LARGE_OUTER_FOLDS)

    def predict_outer_folds(self, problem: Problem, fold_count: int) -> Estimates:
        """Return the estimates of nested cross-validation with `fold_count` outer folds."""
        # The seed differs from that of the inner folds, which would otherwise align with these.
        return self.predict_splits(problem, problem.build_splits(fold_count, [problem.seed, 1]))

    def predict_splits(self, problem: Problem, splits: list[Split]) -> Estimates:
        """Return the estimates of the test rows of `splits` in row order, retuning in each.

        For classes, the training sets are first given the same class composition.
        """

        def predict_split(split: WeightedSplit) -> Estimates:
            return self.refit_and_predict(split.reweight_problem(problem), split.train, split.test)

        balanced_splits = balance_splits(problem, splits)
        return pool_estimates(map_parallel(predict_split, balanced_splits, "Nested folds"))


@dataclass(frozen=True, kw_only=True)
class ClassifierSpec(ModelSpec):
    """The options that every classifier adds."""

    loss: str = "brier"
    class_weight: str | Mapping[Hashable, float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("loss", self.loss, CLASS_LOSSES)
