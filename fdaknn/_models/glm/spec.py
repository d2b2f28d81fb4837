"""The specs of generalised linear and additive models: their option checks, tuning and state."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from fdaknn._models.base.cv_results import deserialize_cv_results
from fdaknn._models.base.learner import Learner
from fdaknn._models.base.spec import ClassifierSpec, ModelSpec
from fdaknn._models.glm.bases import FittedTerm, Smoothness, SmoothnessTable, select_linear_basis
from fdaknn._models.glm.constants import GLM
from fdaknn._models.glm.families import ONE_VS_REST, GlmFamily, format_family
from fdaknn._models.glm.learner import AdditiveLearner
from fdaknn._models.glm.multinomial_learner import MultinomialLearner
from fdaknn._models.glm.multinomial_tuning import MultinomialTuner
from fdaknn._models.glm.outcomes import MultinomialOutcomes, Outcomes
from fdaknn._models.glm.tuning import BackfittingTuner
from fdaknn._models.kriging.covariances import VARIOGRAMS
from fdaknn._semimetrics.terms import Term
from fdaknn._training.problem import Problem
from fdaknn._training.splits import SUPERVISED_FOLDS, check_cv
from fdaknn.exceptions import InputError


@dataclass(frozen=True, kw_only=True)
class GeneralizedSpec(ModelSpec):
    """The options of a model in which each distance term adds an effect to a linear predictor."""

    family: object = "gaussian"

    accepts_offset = True
    # Whether smoothness is selected by restricted likelihood where possible, and the maximum
    # number of rows on which it is selected.
    prefers_likelihood: ClassVar[bool] = False
    max_tuning_rows: ClassVar[int] = GLM.linear_tuning_rows

    def __post_init__(self) -> None:
        # The default families skip validation, which would import statsmodels; tests cover them.
        if self.family not in ("gaussian", "binomial"):
            object.__setattr__(self, "family", format_family(self.family))
        super().__post_init__()

    @abstractmethod
    def list_bases(self, term: Term) -> Sequence[str]:
        """Return the names of the bases to try for `term`."""

    def filter_terms(self, terms: tuple[Term, ...]) -> tuple[Term, ...]:
        """Return those of one input's candidate `terms` to try: the unsupervised ones, if any.

        A penalty makes the supervised terms that `auto` lists redundant.
        """
        return tuple(term for term in terms if not term.definition.supervised) or terms

    def _build_outcomes(self, problem: Problem) -> Outcomes:
        """Return the response columns of `problem`, under the family."""
        response = problem.response
        has_several_classes = response.strata is not None and len(np.unique(response.strata)) > 2
        if has_several_classes and not str(self.family).startswith(ONE_VS_REST):
            return MultinomialOutcomes(problem, str(self.family))
        # A response without a name is internal, such as residuals, and is always Gaussian.
        return Outcomes(problem, str(self.family) if response.name else "gaussian")

    def _build_learner(
        self, outcomes: Outcomes, fitted_terms: Sequence[FittedTerm], smoothness: SmoothnessTable
    ) -> AdditiveLearner:
        """Return the fit of `outcomes` at `smoothness`."""
        is_multinomial = isinstance(outcomes, MultinomialOutcomes)
        learner_class = MultinomialLearner if is_multinomial else AdditiveLearner
        learner = learner_class(outcomes, fitted_terms, smoothness)
        learner.fit_model, learner.list_bases = self.fit, self.list_bases
        return learner

    def check_options(self, problem: Problem) -> None:
        check_cv(self.cv, max(problem.n_units, 2), ("loo",))
        super().check_options(problem)
        response = problem.response
        if response.kind == "curve":
            raise InputError(f"{self.function} takes no curve as its response; use fregre_knn.")
        if any(len(term_weights) == 1 for term_weights in problem.term_weights[1:]):
            raise InputError(f"In {self.function} each term has its own effect; leave share= out.")
        for outcome in self._build_outcomes(problem).by_column:
            if outcome.family.name == "multinomial":
                self._check_multinomial(problem)
            elif response.kind == "class" and outcome.family.name != "binomial":
                raise InputError("Classes need family='binomial', as in 'binomial(probit)'.")
            outcome.family.check_response(outcome.y, response.name)

    def _check_multinomial(self, problem: Problem) -> None:
        """Raise InputError if `problem` has an offset, or `family` is not the logistic one."""
        family = GlmFamily(str(self.family), problem.y[:, 0], problem.response.row_weights)
        if (family.name, family.link) != ("binomial", "logit"):
            raise InputError(
                f"More than two classes are fitted by a multinomial logit; got family="
                f"{self.family!r}. Omit family, or model two classes at a time."
            )
        if problem.offset is not None:
            raise InputError(
                "An offset does not say which of more than two classes it applies to. Enter it as "
                "a linear term, or model two classes at a time."
            )

    def fit(self, problem: Problem) -> AdditiveLearner:
        terms_by_input = tuple(map(self.filter_terms, problem.terms))
        problem = replace(
            problem, terms=terms_by_input, term_weights=((1.0,),) * len(terms_by_input)
        )
        outcomes = tuning_outcomes = self._build_outcomes(problem)
        # A penalty is a ratio of noise to effect variance, so one from a subsample suits all rows.
        if len(problem) > self.max_tuning_rows and isinstance(self.cv, str | int):
            tuning_outcomes = outcomes.take(np.sort(problem.select_subsample(self.max_tuning_rows)))
        needs_refit = any(
            term.is_refitted_per_fold for candidates in problem.terms for term in candidates
        )
        groups, splits = tuning_outcomes.problem.groups, None
        has_large_group = (
            groups is not None and np.bincount(groups).max() > GLM.max_closed_form_group_size
        )
        is_multinomial = isinstance(outcomes, MultinomialOutcomes)
        if needs_refit or has_large_group or is_multinomial or not isinstance(self.cv, str):
            fold_count = GLM.multinomial_folds if is_multinomial else SUPERVISED_FOLDS
            cv = fold_count if isinstance(self.cv, str) else self.cv
            splits = tuning_outcomes.problem.build_splits(cv)
        tuner_class = MultinomialTuner if is_multinomial else BackfittingTuner
        tuner = tuner_class(tuning_outcomes, self.list_bases, splits, self.prefers_likelihood)
        cv_results, final = tuner.tune()
        metric_spec = problem.build_metric_spec(final.candidate_index)
        fitted_terms = [
            FittedTerm(problem, position, term) for position, term in enumerate(metric_spec)
        ]
        learner = self._build_learner(outcomes, fitted_terms, tuner.smoothness)
        learner.cv_results, learner.candidate_index = cv_results, final.candidate_index
        learner.fold_error = None if isinstance(self.cv, str) else final.min_error
        return learner

    def restore_learner(self, problem: Problem, state: Mapping[str, Any]) -> Learner:
        if state["family"] != "glm":
            raise InputError(
                f"{self.function} cannot restore a learner of family {state['family']!r}."
            )
        metric_spec = problem.build_metric_spec(state["candidate_index"])
        pairs = zip(metric_spec, state["metric_parameters"], strict=True)
        fitted_terms = [FittedTerm(problem, position, *pair) for position, pair in enumerate(pairs)]
        smoothness = [
            [Smoothness(stored["basis"], stored["penalty"]) for stored in by_term]
            for by_term in state["smoothness"]
        ]
        learner = self._build_learner(self._build_outcomes(problem), fitted_terms, smoothness)
        learner.cv_results = deserialize_cv_results(state["cv_results"])
        learner.candidate_index = state["candidate_index"]
        learner.fold_error = state["fold_error"]
        learner.debiases_coefficients = state["debiases_coefficients"]
        return learner


@dataclass(frozen=True, kw_only=True)
class FregreGlmSpec(GeneralizedSpec):
    """The options of `fregre_glm`."""

    function, title = "fregre_glm", "a generalised linear model"

    def list_bases(self, term: Term) -> Sequence[str]:
        return [select_linear_basis(term)]

    def filter_terms(self, terms: tuple[Term, ...]) -> tuple[Term, ...]:
        # A term with a `scores` argument is made to give its scores, so each gets a coefficient.
        return tuple(
            replace(term, arguments=term.arguments | {"scores": True})
            if "scores" in term.arguments
            else term
            for term in super().filter_terms(terms)
        )


@dataclass(frozen=True, kw_only=True)
class FregreGkamSpec(GeneralizedSpec):
    """The options of `fregre_gkam`."""

    function, title = "fregre_gkam", "a generalised additive model"
    prefers_likelihood, max_tuning_rows = True, GLM.additive_tuning_rows

    def list_bases(self, term: Term) -> Sequence[str]:
        return list(VARIOGRAMS)


@dataclass(frozen=True, kw_only=True)
class ClassifGlmSpec(ClassifierSpec, FregreGlmSpec):
    """The options of `classif_glm`."""

    family: object = "binomial"
    function, title = "classif_glm", FregreGlmSpec.title


@dataclass(frozen=True, kw_only=True)
class ClassifGkamSpec(ClassifierSpec, FregreGkamSpec):
    """The options of `classif_gkam`."""

    family: object = "binomial"
    function, title = "classif_gkam", FregreGkamSpec.title
