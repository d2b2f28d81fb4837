"""The learner for g(E Y) = Zβ + Σ r_j(X_j), which includes generalised linear models."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np
from scipy.special import stdtrit

from fdaknn._curves.predictors import Predictors
from fdaknn._models.base.cv_results import serialize_cv_results
from fdaknn._models.base.learner import Estimates, Learner, Leverage, LinearCoefficients
from fdaknn._models.base.sandwich import compute_pooled_factors
from fdaknn._models.base.weight_matrix import WeightMatrix
from fdaknn._models.glm.bases import FittedTerm, SmoothnessTable, select_bases
from fdaknn._models.glm.constants import GLM
from fdaknn._models.glm.design import PenalizedDesign, QueryDesign
from fdaknn._models.glm.families import GlmFamily
from fdaknn._models.glm.fisher_scoring import PenalizedFit
from fdaknn._models.glm.linearization import estimate_linear_terms, linearize_outcomes
from fdaknn._models.glm.outcomes import Outcomes
from fdaknn._models.glm.undersmoothing import undersmooth_terms
from fdaknn._models.kriging.covariances import multiply_batch_invariant
from fdaknn._neighbors.neighbor_index import NeighborIndex, assemble_blocks
from fdaknn._semimetrics.terms import Term
from fdaknn._training.problem import CandidateIndex, Problem
from fdaknn._utils.arrays import AnyArray, FloatArray, IntArray
from fdaknn._utils.formatting import format_items
from fdaknn._utils.parallel import map_parallel
from fdaknn.exceptions import InputError

# The number of queries in one task, which bounds the memory of their design matrix.
_ROWS_PER_BLOCK = 1920


class AdditiveLearner(Learner):
    """A penalised fit of each of `outcomes` on the same `fitted_terms`, at a fixed `smoothness`."""

    # The index of the terms among the problem's candidates, and the error in the folds of `cv`
    # (None under leave-one-out).
    candidate_index: CandidateIndex = ()
    fold_error: float | None = None
    family: GlmFamily
    # If not set, `coefficients` are those of the joint fit, as release 0.2.0 reported them.
    debiases_coefficients = True
    # The function that tunes the same kind of model on another problem.
    fit_model: Callable[[Problem], AdditiveLearner]
    list_bases: Callable[[Term], Sequence[str]]

    def __init__(
        self, outcomes: Outcomes, fitted_terms: Sequence[FittedTerm], smoothness: SmoothnessTable
    ) -> None:
        super().__init__(outcomes.problem, tuple(fitted.term for fitted in fitted_terms))
        self.outcomes = outcomes
        self.fitted_terms = fitted_terms
        self.smoothness = smoothness
        self.fits = self._fit_outcomes()
        self.family = outcomes.by_column[0].family
        self.is_linear = (
            self.family.is_gaussian_identity
            and len(outcomes.by_column) == 1
            and self.problem.offset is None
        )
        low, high = (end - self.problem.response.offset for end in self.family.support)
        self.response_range = low, high

    def _fit_outcomes(self) -> Sequence[PenalizedDesign]:
        """Return a fit for each of `outcomes.columns`."""
        return [
            PenalizedFit(outcome, *select_bases(self.fitted_terms, by_term))
            for outcome, by_term in zip(self.outcomes.by_column, self.smoothness, strict=True)
        ]

    @property
    def _is_selected(self) -> list[bool]:
        """Whether each term keeps only some directions of its curves, chosen by the response."""
        return [
            term.definition.discards_directions and (term.definition.supervised or len(terms) > 1)
            for term, terms in zip(self.metric_spec, self.problem.terms, strict=True)
        ]

    @cached_property
    def references(self) -> list[AdditiveLearner]:
        """The learners with little bias, whose intervals an interval of this learner spans.

        A selected term is replaced by its whole curves, since its own covariance would ignore the
        selection and the directions that it drops. Penalised terms are undersmoothed, once in any
        basis and once preferring the linear one, which finds effects in directions of low variance.
        """
        if any(self._is_selected):
            pairs = zip(self.metric_spec, self._is_selected, strict=True)
            terms = tuple((term.to_l2_term() if selected else term,) for term, selected in pairs)
            return self.fit_model(replace(self.problem, terms=terms)).references
        if not any(basis.is_penalized for basis in self.fits[0].bases):
            return [self]
        has_basis_choice = any(len(self.list_bases(term)) > 1 for term in self.metric_spec)
        sample = self
        if has_basis_choice and len(self.problem) > GLM.additive_tuning_rows:
            sample = self._refit_rows(self.problem.select_subsample(GLM.additive_tuning_rows))
        working_problems = linearize_outcomes(sample.outcomes, sample.held_out)
        tables = (
            tuple(
                tuple(
                    undersmooth_terms(
                        working, sample.fitted_terms, by_term, self.list_bases, is_linear
                    )
                )
                for working, by_term in zip(working_problems, self.smoothness, strict=True)
            )
            for is_linear in [True, False][: 1 + has_basis_choice]
        )
        return [
            type(self)(self.outcomes, self.fitted_terms, table) for table in dict.fromkeys(tables)
        ]

    def map_queries(
        self, predictors: Predictors, callback: Callable[[QueryDesign], FloatArray]
    ) -> FloatArray:
        """Apply `callback` to each block of `predictors`, and concatenate its outputs."""

        def process_block(start: int) -> FloatArray:
            block = predictors.take_predictors(slice(start, start + _ROWS_PER_BLOCK))
            return callback(QueryDesign(self.fitted_terms, block))

        starts = range(0, len(predictors), _ROWS_PER_BLOCK)
        return np.concatenate(list(map_parallel(process_block, starts, "Predicting")))

    def _compute_etas(self, queries: QueryDesign) -> FloatArray:
        """Return the linear predictors `[row, outcome]` of `queries`."""
        return np.column_stack([queries.compute_eta(fit) for fit in self.fits])

    def predict(self, predictors: Predictors) -> Estimates:
        return self.outcomes.compute_estimates(self.map_queries(predictors, self._compute_etas))

    @property
    def test_df(self) -> float:
        """The degrees of freedom of Student's t; infinite for independent classes."""
        problem = self.problem
        if self.outcomes.by_column[0].model_noise_weights is not None:
            return np.inf
        return max(min(len(problem) - self.degrees_of_freedom, problem.n_units - 1), 1)

    def compute_critical_value(self, level: float) -> float:
        """Return the half-width, in standard errors, of a two-sided interval at `level`."""
        return float(stdtrit(self.test_df, (1 + level) / 2))

    def compute_confidence_bounds(
        self, predictors: Predictors, level: float
    ) -> tuple[FloatArray, FloatArray]:
        bounds = [learner._compute_model_bounds(predictors, level) for learner in self.references]
        ends = np.concatenate([*bounds, [self.predict(predictors).values]])
        return ends.min(axis=0), ends.max(axis=0)

    def _compute_model_bounds(
        self, predictors: Predictors, level: float
    ) -> tuple[FloatArray, FloatArray]:
        """Return the bounds on the means that treat the fitted terms as known."""

        def compute_block(queries: QueryDesign) -> FloatArray:
            variances = np.column_stack([queries.compute_eta_variance(fit) for fit in self.fits])
            etas = self._compute_etas(queries)
            return np.hstack([etas, self.compute_critical_value(level) * np.sqrt(variances)])

        etas, half_widths = np.hsplit(self.map_queries(predictors, compute_block), 2)
        return self.outcomes.compute_bounds(etas, half_widths)

    @property
    def intercepts(self) -> FloatArray:
        """Each outcome's mean linear predictor over the training rows, without any offset."""
        means = [np.mean(fit.eta - fit.offset) for fit in self.fits]
        return np.asarray(means + self.outcomes.response_shift[self.outcomes.columns])

    def _refit_rows(self, rows: IntArray) -> AdditiveLearner:
        """Return the model with its terms fitted to `rows` alone, at the same smoothness."""
        outcomes = self.outcomes.take(rows)
        fitted_terms = [
            FittedTerm(outcomes.problem, position, term)
            for position, term in enumerate(self.metric_spec)
        ]
        return type(self)(outcomes, fitted_terms, self.smoothness)

    def _compute_held_out_etas(self) -> FloatArray:
        """Return the linear predictors `[row, outcome]`, each without its row's unit."""
        return np.column_stack([cast(PenalizedFit, fit).held_out_eta for fit in self.fits])

    @cached_property
    def held_out(self) -> Estimates:
        if (fold_count := self.held_out_fold_count) is None:
            return self.outcomes.compute_estimates(self._compute_held_out_etas())

        def predict_fold(split: tuple[IntArray, IntArray]) -> tuple[IntArray, tuple[AnyArray, ...]]:
            train, test = split
            return test, self._refit_rows(train).predict(self.problem.take_predictors(test))[:2]

        blocks = map_parallel(predict_fold, self.problem.build_splits(fold_count), "Folds")
        return Estimates(*assemble_blocks(blocks, len(self.problem)))

    @cached_property
    def _influence(self) -> FloatArray:
        """The matrix that maps the responses to the whitened coefficients."""
        (fit,) = self.fits
        return np.asarray(fit.whitened.T * fit.root_weights)

    def compute_weights(self, predictors: Predictors) -> WeightMatrix:
        if not self.is_linear:
            return super().compute_weights(predictors)
        (fit,) = self.fits
        design_matrix = QueryDesign(self.fitted_terms, predictors).build_matrix(fit)
        whitened = multiply_batch_invariant(design_matrix, fit.whitener)
        return WeightMatrix(((whitened, self._influence),))

    @cached_property
    def neighbor_index(self) -> NeighborIndex:
        if not self.fitted_terms:
            raise InputError("This fit has no distance term, so its rows have no neighbours.")
        by_term = [term.metric.fitted_parameters for term in self.fitted_terms]
        fitted_parameters = {
            f"{position}.{name}": value
            for position, parameters in enumerate(by_term)
            for name, value in parameters.items()
        }
        return self.problem.build_neighbor_index(
            self.metric_spec,
            fitted_parameters=fitted_parameters if len(by_term) > 1 else by_term[0],
        )

    @cached_property
    def fitted(self) -> FloatArray:
        etas = np.column_stack([fit.eta for fit in self.fits])
        return self.outcomes.compute_estimates(etas).values

    @cached_property
    def leverage(self) -> Leverage:
        diagonal = np.mean([fit.leverage for fit in self.fits], axis=0)
        return Leverage(diagonal, *np.full((2, len(diagonal)), np.nan))

    @property
    def _has_biased_predictor(self) -> bool:
        """Whether a term is penalised or selected, and so leaves some effect to linear terms."""
        is_penalized = any(basis.is_penalized for basis in self.fits[0].bases)
        return bool(self.problem.z.size) and (is_penalized or any(self._is_selected))

    @cached_property
    def coefficients(self) -> LinearCoefficients:
        if not (self._has_biased_predictor and self.debiases_coefficients):
            return self.predictor_coefficients
        debiased = estimate_linear_terms(self.outcomes, self.held_out)
        if not any(fit.is_separated for fit in self.fits):
            return debiased
        joint = self.predictor_coefficients
        # A coefficient that separates has no finite estimate but the one that the prior gives.
        prior_precision = self.family.information * GLM.weak_prior_precision
        prior_fractions = joint.standard_errors**2 * prior_precision
        is_separating = prior_fractions > GLM.min_prior_variance_fraction
        return LinearCoefficients(*np.where(is_separating, joint, debiased))

    @cached_property
    def predictor_coefficients(self) -> LinearCoefficients:
        """The coefficients of the linear terms with which this learner predicts."""
        span = slice(1, 1 + self.problem.z.shape[1])
        identity = np.eye(self.problem.z.shape[1])
        estimates = np.column_stack([fit.coefficients[span] for fit in self.fits])
        variances = np.column_stack([fit.compute_variances(identity, span) for fit in self.fits])
        for column, fit in enumerate(self.fits):
            if fit.outcome.model_noise_weights is None:
                influence = fit.whitener[span] @ fit.whitened.T
                factors = compute_pooled_factors(self.problem, influence)
                variances[:, column] += factors * fit.dispersion
        return LinearCoefficients(estimates, np.sqrt(variances))

    @cached_property
    def linear_residuals(self) -> FloatArray:
        fit, z = self.fits[0], self.problem.z
        unpenalized = fit.x[:, fit.is_unpenalized][:, 1 + z.shape[1] :]
        if not (z.size and unpenalized.size):
            return z
        return np.asarray(z - unpenalized @ np.linalg.lstsq(unpenalized, z)[0])

    @property
    def cv_error(self) -> float:
        return super().cv_error if self.fold_error is None else self.fold_error

    def replace_smoother(self, fit_smoother: Callable[[Problem], Learner]) -> Learner:
        if self.problem.z.size or self.problem.offset is not None or not self.fitted_terms:
            raise InputError(
                "The bootstrap resamples a smoother of the curves alone, which would ignore this "
                "model's linear terms and offset. Use predict(interval='confidence')."
            )
        return super().replace_smoother(fit_smoother)

    def serialize_state(self) -> dict[str, object]:
        return {
            "family": "glm",
            "cv_results": serialize_cv_results(self.cv_results),
            "metric_parameters": [term.metric.fitted_parameters for term in self.fitted_terms],
            "candidate_index": self.candidate_index,
            "smoothness": [
                [{"basis": basis, "penalty": penalty} for basis, penalty in by_term]
                for by_term in self.smoothness
            ],
            "fold_error": self.fold_error,
            "debiases_coefficients": self.debiases_coefficients,
        }

    def build_summary_fields(self) -> dict[str, object]:
        fields: dict[str, object] = {"Family": f"{self.family.name}, {self.family.link} link"}
        if self.problem.response.strata is not None:
            fields["Effects"] = f"on the {self.outcomes.describe_odds()}"
        if self.problem.is_frequency_table and self.family.is_binary:
            total = len(self.problem) / self.outcomes.by_column[0].class_dispersion
            fields["Weights"] = f"frequencies of {total:,.0f} observations"
        if (
            not self.family.is_gaussian_identity
            and not self.family.is_binary
            and len(self.fits) == 1
        ):
            fields["Dispersion"] = self.fits[0].dispersion
        return fields

    def build_summary_notes(self) -> list[str]:
        names = self.problem.response.columns[self.outcomes.columns]
        separated = [name for name, fit in zip(names, self.fits, strict=True) if fit.is_separated]
        note = (
            f"The unpenalised terms separate some rows of {format_items(separated)} perfectly, so "
            "the likelihood has no maximum. A weak prior keeps their coefficients finite; it "
            "decides the size of those that separate, and their intervals."
        )
        notes = [note] * bool(separated)
        if self._has_biased_predictor:
            notes.append(
                "The linear terms are estimated apart from the distance terms, whose penalty or "
                "selection would bias them. Predictions use the joint fit; see effects()."
                if self.debiases_coefficients
                else "This stored fit's linear terms are biased by the penalty or selection of its "
                "distance terms, so their tests reject too often. Refit it with update()."
            )
        if self.problem.response.strata is not None and len(self.outcomes.by_column) > 1:
            notes.append(
                "Each class is set against the rest, which loses inner classes and makes intervals "
                "too narrow. update(family='binomial') fits a multinomial model."
            )
        return notes
