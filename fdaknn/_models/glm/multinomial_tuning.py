"""Tuning of a multinomial model, by the deviance of full fits in folds."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from fdaknn._models.glm.bases import Smoothness, select_bases
from fdaknn._models.glm.constants import GLM
from fdaknn._models.glm.design import QueryDesign
from fdaknn._models.glm.multinomial import MultinomialFit
from fdaknn._models.glm.penalty_path import PENALTIES
from fdaknn._models.glm.tuning import BackfittingFold, BackfittingTuner
from fdaknn._utils.arrays import FloatArray


class _MultinomialFold(BackfittingFold[MultinomialFit]):
    """A fold with one multinomial outcome, whose linear predictors are `[row, class]`."""

    def refit_outcome(self, outcome_index: int, smoothness: Sequence[Smoothness]) -> None:
        bases, penalties = select_bases(list(self.fitted_terms.values()), smoothness)
        previous = self.fits.get(0)
        initial = previous.coefficients if previous and previous.bases == bases else None
        (outcome,) = self.outcomes.by_column
        self.fits[0] = MultinomialFit(outcome, bases, penalties, initial, is_for_tuning=True)

    def predict_held_out(self, outcome_index: int) -> FloatArray:
        fit = self.fits[0]
        return np.asarray(cast(QueryDesign, self.test_design).build_matrix(fit) @ fit.coefficients)


class MultinomialTuner(BackfittingTuner):
    """A tuner in which all classes share each term's basis and penalty. It needs splits."""

    fold_class = _MultinomialFold

    def _list_penalties(self, position: int, basis_name: str) -> list[float]:
        """Return decreasing penalties that each admit about twice as many columns as the last.

        They are at least a decade apart. After the last column, they continue by decades.
        """
        columns = self._folds[0].fitted_terms[position].get_basis(basis_name).columns
        sums_of_squares = np.sort(np.sum(columns**2, axis=0))[::-1]
        thresholds = sums_of_squares[2 ** np.arange(len(sums_of_squares).bit_length()) - 1]
        penalties = [float(PENALTIES[0])]
        for threshold in [*thresholds, *np.outer(thresholds[-1:], 0.1 ** np.arange(1, 8)).ravel()]:
            candidates = PENALTIES[min(threshold, 0.11 * penalties[-1]) >= PENALTIES]
            penalties += candidates[:1].tolist()
        return penalties

    def _update_smoothness(self, outcome_index: int, position: int) -> bool:
        """Descend the penalties of each basis, and refine the best. A term is tuned once."""
        fitted_term, current = self._folds[0].fitted_terms[position], self.smoothness[0][position]
        if current.penalty < PENALTIES[0] or not fitted_term.get_basis(current.basis).is_penalized:
            return False
        basis_names = self._list_bases(fitted_term.term)
        deviances: dict[Smoothness, float] = {}
        states = {}

        def score_candidate(smoothness: Smoothness) -> float:
            deviances[smoothness] = self._compute_deviance(0, position, smoothness)
            states[smoothness] = [fold.fits[0] for fold in self._folds]
            return deviances[smoothness]

        def restore_best() -> Smoothness:
            """Select the first candidate whose deviance is about the minimum, with its fits."""
            threshold = (1 + GLM.min_deviance_gain) * min(deviances.values())
            best = next(candidate for candidate in deviances if deviances[candidate] <= threshold)
            self.smoothness[0][position] = best
            for fold, fit in zip(self._folds, states[best], strict=True):
                fold.fits[0] = fit
            return best

        names = [name for name in basis_names if name in GLM.multinomial_covariances]
        for name in names or basis_names:
            min_deviance = np.inf
            for penalty in self._list_penalties(position, name):
                deviance = score_candidate(Smoothness(name, penalty))
                min_deviance = min(min_deviance, deviance)
                if deviance > GLM.max_descent_ratio * min_deviance:
                    break
        best = restore_best()
        for factor in GLM.refinement_factors if best.penalty < PENALTIES[0] else ():
            score_candidate(best._replace(penalty=best.penalty * factor))
            restore_best()
        return False

    def _collect_held_out_etas(self) -> FloatArray:
        etas = np.vstack([fold.predict_held_out(0) for fold in self._folds])
        return np.asarray(etas[:, 1:] - etas[:, :1])
