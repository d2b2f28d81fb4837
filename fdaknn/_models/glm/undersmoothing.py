"""The smoothness at which the intervals of a linear or additive model are computed.

A tuned penalty is too large for that: it removes an effect that is weak, or that a linear term
mimics, and the interval then has no width. So each term gets the least smoothing that the data do
not reject, by restricted likelihood, and curves get a minimum of degrees of freedom.
"""

from collections.abc import Callable, Sequence

import numpy as np

from fdaknn._models.glm.bases import FittedTerm, Smoothness, select_bases
from fdaknn._models.glm.constants import GLM
from fdaknn._models.glm.fisher_scoring import PenalizedFit
from fdaknn._models.glm.linearization import WorkingProblem
from fdaknn._models.glm.outcomes import Outcomes
from fdaknn._models.glm.penalty_path import PENALTIES, PenaltyPath, ReducedFit
from fdaknn._semimetrics.terms import Term


def undersmooth_terms(
    working: WorkingProblem,
    fitted_terms: Sequence[FittedTerm],
    smoothness: Sequence[Smoothness],
    list_bases: Callable[[Term], Sequence[str]],
    prefers_linear: bool,
) -> list[Smoothness]:
    """Return the least smoothing of each of `fitted_terms` that `working` supports.

    Its columns share the result. The other terms are held at their tuned `smoothness`. If
    `prefers_linear`, curves take the first of `list_bases`, which is linear, unless the data
    clearly reject it.
    """
    working_problem, penalty_scale, dispersion = working
    bases, penalties = select_bases(fitted_terms, smoothness)
    fits = [
        PenalizedFit(outcome, bases, [penalty * penalty_scale for penalty in penalties])
        for outcome in Outcomes(working_problem, "gaussian").by_column
    ]
    # Rows whose class is nearly certain carry little information, and count for less.
    affordable_df = (
        working_problem.n_units / max(penalty_scale, 1) / GLM.units_per_undersmoothing_df
    )
    undersmoothed = list(smoothness)
    for position, term in enumerate(fitted_terms):
        if not bases[position].is_penalized:
            continue
        names = list_bases(term.term)
        deviances, degrees = np.zeros((2, len(names), len(PENALTIES)))
        for fit in fits:
            reduced = ReducedFit(fit, position)
            for row, name in enumerate(names):
                path = PenaltyPath(reduced, term.get_basis(name).columns)
                deviances[row, 1:][path.is_interpolating[1:]] = np.inf
                deviances[row] += path.compute_reml_deviances(dispersion)
                degrees[row] += path.degrees_of_freedom / len(fits)
        if dispersion is not None:
            # More would separate the classes, and leave every probability undetermined.
            max_df = max(affordable_df, fits[0].compute_degrees_of_freedom(fits[0].spans[position]))
            deviances[:, 1:][degrees[:, 1:] > max_df] = np.inf
        is_supported = deviances <= deviances.min() + GLM.undersmoothing_deviance
        if term.term.definition.data != "columns":
            # Curves can have an effect that is too weak to detect in directions of low variance.
            min_df = min(
                GLM.undersmoothing_df,
                affordable_df,
                degrees[0].max() - 1,
            )
            is_supported[0] |= (degrees[0] <= min_df) & np.isfinite(deviances[0])
            if prefers_linear and deviances[0].min() <= deviances.min() + GLM.linear_deviance:
                is_supported[1:] = False
        row, index = divmod(int(np.argmax(degrees * is_supported)), len(PENALTIES))
        undersmoothed[position] = Smoothness(names[row], PENALTIES[index] / penalty_scale)
    return undersmoothed
