"""Out-of-sample errors of a completion, for any pattern of gaps.

The posterior covariance of a `Completion` does not measure its error: its noise variance is a ridge
penalty, and its components omit the detail that derivatives amplify. So the errors are measured, by
masking complete training curves (the donors) where a curve has gaps, and completing them.
"""

from dataclasses import replace

import numpy as np

from fdaknn._curves.completion import (
    Completion,
    compute_principal_components,
    has_enough_complete_curves,
    select_training_subsample,
)
from fdaknn._curves.covariance import build_interpolant
from fdaknn._curves.curves import Curves
from fdaknn._utils.arrays import FloatArray, IntArray

# The number of donors. It estimates a standard deviation to within 15%, and each donor costs one
# more prediction for each incomplete row.
DONOR_COUNT = 24
# The number of folds in which the donors are left out of the components (heuristic).
_FOLD_COUNT = 4


class CompletionErrors:
    """The errors that `completion` makes on donors among the complete `training` curves."""

    def __init__(self, completion: Completion, training: Curves) -> None:
        values = select_training_subsample(training).values
        donor_rows = np.linspace(0, len(values) - 1, DONOR_COUNT).round().astype(int)
        self._donors = values[donor_rows]
        self._folds = np.unique(donor_rows, return_inverse=True)[1] % _FOLD_COUNT
        standardized = (values - completion.center) / completion.scale
        self._fold_completions = []
        for fold in range(self._folds.max() + 1):
            retained = np.delete(standardized, donor_rows[self._folds == fold], axis=0)
            mean, loadings, _ = compute_principal_components(retained)
            self._fold_completions.append(replace(completion, mean=mean, loadings=loadings))

    @classmethod
    def fit(cls, completion: Completion, training: Curves) -> CompletionErrors | None:
        """Return the errors of `completion`, or None if too few `training` curves are complete."""
        is_applicable = has_enough_complete_curves(training) and len(training) >= _FOLD_COUNT
        return cls(completion, training) if is_applicable else None

    def perturb_curves(self, completed: Curves, donor_indices: IntArray) -> Curves:
        """Return each of `completed` plus the error on its donor, observed at the same points.

        The results count as fully observed.
        """
        values = completed.values.copy()
        evaluate_donors = build_interpolant(completed.grid, np.moveaxis(self._donors, 0, -1))
        is_incomplete = np.zeros(len(completed), dtype=bool) | (completed.unexplained_fraction != 0)
        for fold, completion in enumerate(self._fold_completions):
            rows = np.flatnonzero(is_incomplete & (self._folds[donor_indices] == fold))
            observations, donors = completed.measurements.take(rows), donor_indices[rows]
            times, time_indices = np.unique(observations.times, return_inverse=True)
            sampled: FloatArray = evaluate_donors(times)
            sampled = sampled[time_indices, :, donors[observations.curve_indices]]
            masked = replace(
                observations, values=np.where(np.isnan(observations.values), np.nan, sampled)
            )
            values[rows] += self._donors[donors] - completion.predict_curves(masked, True)[0]
        return replace(completed, values=values, unexplained_fraction=np.zeros(len(values)))
