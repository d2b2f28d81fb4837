"""The scale of the noise as a function of the mean, for learners that assume a family."""

import numpy as np

from fdaknn._models.base.learner import Learner
from fdaknn._utils.arrays import FloatArray

# The powers of the mean that may be added to the family's variance function: constant noise,
# Poisson noise, and multiplicative noise such as that of overdispersed counts.
_POWERS = (0, 1, 2)
# Candidate ratios of the added term's mean to the mean of the family's variance function.
_RATIOS = np.geomspace(1e-3, 1e3, 13)
# The quasi-likelihood ratio statistic above which a term is added. It is about the 1% point for the
# best of three terms.
_MIN_STATISTIC = 7.0


class VarianceFunction:
    """The family's variance function, plus a power of the mean if the residuals call for one.

    `residuals[row, column]` are out of sample, about `estimates`. The added term corrects for
    overdispersion or a wrong family. The function is constant without a family, and for a Gaussian
    with the identity link, whose intervals must follow a shift of the response.
    """

    def __init__(self, learner: Learner, estimates: FloatArray, residuals: FloatArray) -> None:
        family = learner.family
        response = learner.problem.response
        is_constant = family is None or family.is_gaussian_identity or not response.has_dispersion
        self._family, self._offset = None if is_constant else family, response.offset
        if self._family is None:
            return
        terms = self._compute_terms(estimates)
        # One row of coefficients for each candidate, of which the first is the family alone.
        added = np.kron(np.eye(len(_POWERS)), _RATIOS[:, None])
        candidates = np.insert(np.insert(added, 0, 0, axis=0), 0, 1, axis=1)
        self._coefficients = np.empty(terms.shape[1:])
        for column, squares in enumerate((residuals**2).T):
            coefficients = candidates / terms[:, column].mean(axis=0)
            best_index = _select_variances(coefficients @ terms[:, column].T, squares)
            self._coefficients[column] = coefficients[best_index] / candidates[best_index].sum()

    def _compute_terms(self, estimates: FloatArray) -> FloatArray:
        """Return the variance function and the powers at `estimates`, as `[row, column, term]`."""
        assert self._family is not None
        means = estimates + self._offset
        variances = self._family.compute_variances(means)
        return np.stack([variances, *(np.abs(means) ** power for power in _POWERS)], axis=-1)

    def compute_scales(self, estimates: FloatArray) -> FloatArray:
        """Return the relative standard deviations at `estimates`, with a mean square near 1."""
        if self._family is None:
            return np.ones_like(estimates)
        return np.sqrt(np.sum(self._compute_terms(estimates) * self._coefficients, axis=-1))


def _select_variances(variances: FloatArray, squares: FloatArray) -> int:
    """Return the index of the row of `variances[candidate, row]` that best explains `squares`.

    It is 0 unless another has a significantly higher Gaussian profile likelihood.
    """
    if not squares.any():
        return 0
    dispersions = np.mean(squares / variances, axis=1)
    deviances = len(squares) * np.log(dispersions / dispersions[0])
    deviances += np.log(variances / variances[0]).sum(axis=1)
    best_index = int(np.argmin(deviances))
    # Heavy tails inflate the statistic by half the variance of the standardised squares.
    inflation = np.var(squares / variances[best_index] / dispersions[best_index]) / 2
    return best_index if -deviances[best_index] > _MIN_STATISTIC * inflation else 0
