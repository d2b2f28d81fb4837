"""The `points` term: selection of the few grid points that best predict the response."""

import numpy as np

from fdaknn._semimetrics.fitted_metric import FittedParameters
from fdaknn._semimetrics.supervised_data import prepare_supervised_data
from fdaknn._semimetrics.training_sample import TrainingSample
from fdaknn._utils.arrays import FloatArray, find_first_minimum
from fdaknn._utils.validation import check_integer

# The values of these constants are heuristics.
# Upper limit on the term's argument `most`.
_MAX_POINTS = 20
# Maximum number of rows on which points are selected.
_MAX_ROWS = 1500
# Minimum relative reduction of the error for a point to be added. More is required if chance alone
# could give this reduction among so many candidates.
_MIN_IMPROVEMENT = 0.05
# Centres and width of the Gaussian radial basis functions (RBFs), in standard deviations.
_RBF_CENTERS = np.array([-1.8, -0.9, 0.0, 0.9, 1.8])
_RBF_WIDTH = 0.9
# Ridge penalty on the RBF and interaction columns.
_NONLINEAR_PENALTY = 0.02
# Ridge penalty on the linear column.
_LINEAR_PENALTY = 1e-9
# Floor on 1 - leverage, without which one outlying value would dominate the leave-one-out error.
_MIN_LEVERAGE_COMPLEMENT = 0.3
# Maximum number of swaps after adding a point, per previously selected point.
_MAX_SWAPS_PER_POINT = 3
# A longer grid is searched at up to this many points first, and then around the best of them.
_COARSE_GRID_SIZE = 64


class _PointSelector:
    """Scores sets of variables by the leave-one-out error of a ridge regression on them.

    A variable is one channel at one grid point, and `values` is `[variable, row]`. The model has a
    smooth function of each variable and a product for each pair. Unlike a nearest-neighbour mean,
    it distinguishes adjacent grid points, and one projection scores all candidates.
    """

    def __init__(self, values: FloatArray, y: FloatArray, channel_count: int) -> None:
        self._values, self._y, self._channel_count = values, y, channel_count

    def _build_columns(self, candidates: list[int], selected: list[int]) -> FloatArray:
        """Return the design columns `[candidate, row, column]` that each candidate would add.

        They are its linear term, its RBFs, and its products with the `selected` variables.
        """
        linear = self._values[candidates][:, :, None]
        rbf_values = np.exp(-0.5 * ((linear - _RBF_CENTERS) / _RBF_WIDTH) ** 2)
        return np.concatenate([linear, rbf_values, linear * self._values[selected].T], axis=2)

    def _compute_loo_errors(
        self, candidates: list[int], basis: FloatArray, selected: list[int]
    ) -> FloatArray:
        """Return the leave-one-out error after adding each of `candidates` to `selected`.

        `basis` is the whitened design of the `selected` variables.
        """
        added_basis = _whiten_columns(self._build_columns(candidates, selected), basis)
        base_residuals = self._y - basis @ (basis.T @ self._y)
        errors = []
        # The linear column is also scored alone, so that a linear effect is not penalised for the
        # variance of the other columns.
        for columns in (added_basis[:, :, :1], added_basis):
            residuals = base_residuals - columns @ (columns.mT @ self._y)
            leverage_complement = (
                1 - np.sum(basis**2, axis=1) - np.einsum("prc,prc->pr", columns, columns)
            )
            leverage_complement = np.maximum(leverage_complement, _MIN_LEVERAGE_COMPLEMENT)
            errors.append(np.mean(np.sum(residuals**2, axis=2) / leverage_complement**2, 1))
        return np.asarray(np.min(errors, axis=0))

    def find_best_variable(self, selected: list[int], incumbent: list[int]) -> tuple[int, float]:
        """Return the variable that most improves on `selected`, and the error with it.

        `incumbent` holds at most one variable, which wins ties. Return (-1, inf) if no candidate
        remains.
        """
        variable_count, n = self._values.shape
        basis = np.full((n, 1), n**-0.5)
        for position, variable in enumerate(selected):
            columns = self._build_columns([variable], selected[:position])
            basis = np.hstack([basis, _whiten_columns(columns, basis)[0]])
        point_indices = np.arange(variable_count) // self._channel_count
        step = -(-variable_count // self._channel_count // _COARSE_GRID_SIZE)
        candidates = incumbent
        is_searched = point_indices % step == step // 2
        for _ in range(1 + (step > 1)):
            searched = np.flatnonzero(is_searched).tolist()
            candidates = candidates + [index for index in searched if index not in selected]
            if not candidates:
                return -1, np.inf
            errors = self._compute_loo_errors(candidates, basis, selected)
            best_variable = candidates[int(find_first_minimum(errors))]
            candidates = [best_variable]
            is_searched = np.abs(point_indices - point_indices[best_variable]) <= step
        return best_variable, float(errors.min())


def _whiten_columns(columns: FloatArray, basis: FloatArray) -> FloatArray:
    """Return, for each candidate, the columns that extend `basis` by its design `columns`.

    `columns` and the result are `[candidate, row, column]`. The hat matrix of the ridge regression
    is `basis @ basis.T`, before and after the extension.
    """
    residuals = columns - basis @ (basis.T @ columns)
    penalties = np.diag([_LINEAR_PENALTY, *[_NONLINEAR_PENALTY] * (columns.shape[2] - 1)])
    return np.asarray(
        residuals @ np.linalg.inv(np.linalg.cholesky(columns.mT @ residuals + penalties)).mT
    )


def fit_points_parameters(sample: TrainingSample, most: int) -> FittedParameters:
    """Select up to `most` grid points by forward selection with swaps.

    Return the `points`, and the `axes` that extract and standardise the values there.
    """
    most = check_integer("most", most, 1, _MAX_POINTS)
    values, y = prepare_supervised_data(sample, "points", _MAX_ROWS)
    n, variable_count = values.shape
    channel_count = sample.curves.values.shape[2]
    scales = 1 / np.where(values.any(axis=0), values.std(axis=0), np.inf)
    selector = _PointSelector(np.ascontiguousarray((values * scales).T), y, channel_count)
    selected, error = list[int](), np.inf
    while len(selected) < min(most, variable_count):
        variable, trial_error = selector.find_best_variable(selected, [])
        trial, stable_count = [*selected, variable], 1
        for _ in range(_MAX_SWAPS_PER_POINT * len(selected) if variable >= 0 else 0):
            variable, trial_error = selector.find_best_variable(trial[1:], trial[:1])
            stable_count = stable_count + 1 if variable == trial[0] else 1
            trial = [*trial[1:], variable]
            if stable_count == len(trial):
                break
        if trial_error >= error * min(1 - _MIN_IMPROVEMENT, variable_count ** (-3 / n)):
            break
        selected, error = sorted(trial), trial_error
    axes = (np.arange(variable_count) == np.array(selected)[:, None]) * scales
    return {"axes": axes, "points": sample.curves.grid[np.array(selected) // channel_count]}
