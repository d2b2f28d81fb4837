"""Tuning by backfitting: each term's smoothness is selected in turn, on partial residuals."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from fdaknn._curves.predictors import Predictors
from fdaknn._models.base.cv_results import CVResults, select_best_results
from fdaknn._models.base.learner import compute_mean_loss
from fdaknn._models.glm.bases import FittedTerm, Smoothness, select_bases
from fdaknn._models.glm.constants import GLM
from fdaknn._models.glm.design import PenalizedDesign, QueryDesign
from fdaknn._models.glm.fisher_scoring import PenalizedFit
from fdaknn._models.glm.outcomes import Outcomes
from fdaknn._models.glm.penalty_path import PENALTIES, PenaltyPath, ReducedFit
from fdaknn._semimetrics.terms import Term
from fdaknn._training.problem import CandidateIndex
from fdaknn._training.splits import Split
from fdaknn._utils.arrays import FloatArray, find_first_minimum
from fdaknn._utils.parallel import map_sequential


class BackfittingFold[F: PenalizedDesign](ABC):
    """The fits on the training rows of `split`, and the test `rows` that score them.

    If `split` is None, all rows are fitted, and are scored by leaving out each unit.
    """

    def __init__(self, outcomes: Outcomes, split: Split | None) -> None:
        self.outcomes = outcomes if split is None else outcomes.take(split[0])
        self.rows = np.arange(len(outcomes.problem)) if split is None else split[1]
        self._test: Predictors | None = split and outcomes.problem.take_predictors(split[1])
        self.fitted_terms: dict[int, FittedTerm] = {}
        self.fits: dict[int, F] = {}
        self.test_design: QueryDesign | None = None

    def fit_terms(self, terms: dict[int, Term]) -> None:
        """Fit `terms`, which are keyed by their positions, in place of the current ones."""
        self.fitted_terms |= {
            position: FittedTerm(self.outcomes.problem, position, terms[position])
            for position in terms
        }
        if self._test is not None:
            self.test_design = QueryDesign(list(self.fitted_terms.values()), self._test)

    @abstractmethod
    def refit_outcome(self, outcome_index: int, smoothness: Sequence[Smoothness]) -> None:
        """Refit one outcome at `smoothness`, starting from its previous fit."""

    @abstractmethod
    def predict_held_out(self, outcome_index: int) -> FloatArray:
        """Return the linear predictors of the test rows for one outcome."""


class _ScoringFold(BackfittingFold[PenalizedFit]):
    """A fold whose outcomes are fitted by Fisher scoring, and have penalty paths."""

    def refit_outcome(self, outcome_index: int, smoothness: Sequence[Smoothness]) -> None:
        initial_eta = self.fits[outcome_index].eta if outcome_index in self.fits else None
        outcome = self.outcomes.by_column[outcome_index]
        bases, penalties = select_bases(list(self.fitted_terms.values()), smoothness)
        self.fits[outcome_index] = PenalizedFit(outcome, bases, penalties, initial_eta)

    def predict_held_out(self, outcome_index: int) -> FloatArray:
        fit = self.fits[outcome_index]
        return self.test_design.compute_eta(fit) if self.test_design else fit.held_out_eta

    def build_penalty_paths(
        self, outcome_index: int, position: int, basis_names: Sequence[str]
    ) -> list[PenaltyPath]:
        """Return one outcome's penalty path for the term at `position` in each of `basis_names`."""
        reduced = ReducedFit(self.fits[outcome_index], position)
        return [
            PenaltyPath(reduced, self.fitted_terms[position].get_basis(name).columns)
            for name in basis_names
        ]

    def predict_along_path(
        self, path: PenaltyPath, outcome_index: int, position: int, basis_name: str
    ) -> FloatArray:
        """Return the linear predictors `[test row, penalty]` along `path`."""
        if (test_design := self.test_design) is None:
            return path.compute_held_out_etas()
        basis = self.fitted_terms[position].get_basis(basis_name)
        columns = test_design.get_columns(basis, position)
        design_matrix = test_design.build_matrix(self.fits[outcome_index])
        return test_design.offset[:, None] + path.predict_etas(design_matrix, columns)


class BackfittingTuner:
    """A search over the problem's candidate terms, their bases from `list_bases`, and penalties.

    Penalties and bases are scored by the deviance in `splits`. Without splits, they are scored by
    leaving out each unit, or by restricted likelihood if `prefers_likelihood` and there are no
    groups. `smoothness` holds the current selection.
    """

    fold_class: type[BackfittingFold[Any]] = _ScoringFold

    def __init__(
        self,
        outcomes: Outcomes,
        list_bases: Callable[[Term], Sequence[str]],
        splits: list[Split] | None,
        prefers_likelihood: bool,
    ) -> None:
        self._outcomes = outcomes
        self._problem = outcomes.problem
        self._list_bases = list_bases
        self._uses_likelihood = (
            prefers_likelihood and splits is None and self._problem.groups is None
        )
        folds = [self.fold_class(outcomes, split) for split in splits or ()]
        self._folds: list[Any] = folds or [self.fold_class(outcomes, None)]
        self._rows = np.concatenate([fold.rows for fold in self._folds])
        self._candidate_index = [0] * len(self._problem.candidate_counts)
        self.smoothness = [
            [Smoothness("", 0.0)] * len(self._problem.terms) for _ in outcomes.by_column
        ]

    def _set_terms(self, term_indices: dict[int, int]) -> None:
        """Select the terms `term_indices`, keyed by position, and tune their smoothness."""
        terms = {position: self._problem.terms[position][i] for position, i in term_indices.items()}
        list(map_sequential(lambda fold: fold.fit_terms(terms), self._folds, "Fitting terms"))
        for position, term in terms.items():
            self._candidate_index[position] = term_indices[position]
            for by_term in self.smoothness:
                by_term[position] = Smoothness(self._list_bases(term)[0], float(PENALTIES[0]))
        for outcome_index in range(len(self.smoothness)):
            self._refit_outcome(outcome_index)
        self._backfit(list(terms))

    def _refit_outcome(self, outcome_index: int) -> None:
        """Refit one outcome in every fold, at its current smoothness."""
        for fold in self._folds:
            fold.refit_outcome(outcome_index, self.smoothness[outcome_index])

    def _compute_criteria(
        self, outcome_index: int, position: int, basis_names: Sequence[str]
    ) -> FloatArray:
        """Return the criterion `[basis, penalty]` of a term and outcome; NaN if interpolating."""
        outcome = self._outcomes.by_column[outcome_index]
        criteria = np.zeros((len(basis_names), len(PENALTIES)))
        for fold in self._folds:
            y, weights = outcome.y[fold.rows, None], outcome.weights[fold.rows]
            paths = fold.build_penalty_paths(outcome_index, position, basis_names)
            for row, path in enumerate(paths):
                criteria[row, 1:][path.is_interpolating[1:]] = np.nan
                if self._uses_likelihood:
                    criteria[row] += path.compute_reml_deviances(outcome.known_dispersion)
                else:
                    etas = fold.predict_along_path(path, outcome_index, position, basis_names[row])
                    criteria[row] += weights @ outcome.family.compute_deviances(y, etas)
        return criteria

    def _update_smoothness(self, outcome_index: int, position: int) -> bool:
        """Select the smoothness of one term for one outcome, and return whether it changed."""
        fitted_term = self._folds[0].fitted_terms[position]
        current = self.smoothness[outcome_index][position]
        if not fitted_term.get_basis(current.basis).is_penalized:
            return False
        basis_names = self._list_bases(fitted_term.term)
        criteria = self._compute_criteria(outcome_index, position, basis_names)
        is_exact = self._outcomes.by_column[outcome_index].family.is_gaussian_identity
        if not is_exact:
            criteria[:, min(current.penalty, 1.0) / GLM.max_penalty_reduction > PENALTIES] = np.nan
        best_index = int(find_first_minimum(criteria.ravel()))
        basis_index, penalty_index = divmod(best_index, len(PENALTIES))
        selected = Smoothness(basis_names[basis_index], float(PENALTIES[penalty_index]))
        if not is_exact and not self._uses_likelihood:
            selected = self._refine_by_full_fits(outcome_index, position, current, selected)
        self._set_smoothness(outcome_index, position, selected)
        return selected != current

    def _set_smoothness(self, outcome_index: int, position: int, smoothness: Smoothness) -> None:
        """Set the `smoothness` of one term for one outcome, and refit if it changed."""
        if smoothness != self.smoothness[outcome_index][position]:
            self.smoothness[outcome_index][position] = smoothness
            self._refit_outcome(outcome_index)

    def _compute_deviance(self, outcome_index: int, position: int, smoothness: Smoothness) -> float:
        """Refit one outcome with one term at `smoothness`, and return its held-out deviance."""
        outcome, rows = self._outcomes.by_column[outcome_index], self._rows
        self._set_smoothness(outcome_index, position, smoothness)
        etas = np.concatenate([fold.predict_held_out(outcome_index) for fold in self._folds])
        deviances = outcome.family.compute_deviances(outcome.y[rows], etas)
        return float(outcome.weights[rows] @ deviances)

    def _refine_by_full_fits(
        self, outcome_index: int, position: int, current: Smoothness, proposed: Smoothness
    ) -> Smoothness:
        """Return the best smoothness near `current` or `proposed`, by the deviance of full fits.

        For classes, the one-step approximation favours ever wider margins.
        """
        compute_deviance = cache(partial(self._compute_deviance, outcome_index, position))
        min_ratio = 1 - GLM.min_deviance_gain
        keeps_current = compute_deviance(current) * min_ratio <= compute_deviance(proposed)
        best = current if keeps_current else proposed
        penalties = PENALTIES.tolist()
        for stride in GLM.penalty_strides:
            while 0 <= (penalty_index := penalties.index(best.penalty) + stride) < len(penalties):
                trial = best._replace(penalty=float(PENALTIES[penalty_index]))
                if compute_deviance(trial) >= compute_deviance(best) * min_ratio:
                    break
                best = trial
        return best

    def _backfit(self, positions: Sequence[int]) -> None:
        """Update the terms at `positions` cyclically for each outcome, until none changes."""
        for outcome_index, outcome in enumerate(self._outcomes.by_column):
            converged_count = 0
            for position in list(positions) * GLM.max_backfitting_passes:
                if self._update_smoothness(outcome_index, position):
                    # An updated Gaussian term stays optimal until another term changes.
                    converged_count = int(outcome.family.is_gaussian_identity)
                else:
                    converged_count += 1
                if converged_count == len(positions):
                    break

    def _collect_held_out_etas(self) -> FloatArray:
        """Return the linear predictors `[scored row, modelled column]` of the current selection."""
        return np.hstack([[*map(fold.predict_held_out, fold.fits)] for fold in self._folds]).T

    def _score_current(self) -> CVResults:
        """Return the held-out error and the mean degrees of freedom of the current selection."""
        etas = self._collect_held_out_etas()
        estimates = self._outcomes.compute_estimates(etas)._replace(row_indices=self._rows)
        error = compute_mean_loss(self._problem.response, estimates)
        df = np.mean([fit.leverage.sum() for fold in self._folds for fit in fold.fits.values()])
        return CVResults(tuple(self._candidate_index), {"df": np.array([df])}, np.array([error]))

    def tune(self) -> tuple[list[CVResults], CVResults]:
        """Run the search. Return the results of all candidates, and of the final selection."""
        terms_by_input = self._problem.terms
        self._set_terms(dict.fromkeys(range(len(terms_by_input)), 0))
        results_by_index: dict[CandidateIndex, CVResults] = {}
        searched_positions = [
            position for position, terms in enumerate(terms_by_input) if len(terms) > 1
        ]

        def score_candidate(candidate: dict[int, int]) -> CVResults:
            self._set_terms(candidate)
            return self._score_current()

        # A second pass lets the earlier terms adapt to the selection of the later ones.
        for position in searched_positions + searched_positions[:-1]:
            candidates = [{position: i} for i in range(len(terms_by_input[position]))]
            line = list(map_sequential(score_candidate, candidates, "Trying terms"))
            results_by_index |= {results.candidate_index: results for results in line}
            self._set_terms({position: select_best_results(line).candidate_index[position]})
        if searched_positions:
            self._backfit(range(len(terms_by_input)))
        final = self._score_current()
        return list((results_by_index | {final.candidate_index: final}).values()), final
