"""A test of whether added variables predict the response beyond those of a reduced model.

The response and the added variables are both residualised on the reduced model's variables, and
the covariance of the residuals is tested. So that model's lack of fit is not taken for an effect.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import chdtrc

from fdaknn._models.partial_linear.residuals import CurveResiduals, compute_curve_residuals
from fdaknn._semimetrics.metric_spec import fit_score_map
from fdaknn._semimetrics.training_sample import compute_mean_row, compute_principal_axes
from fdaknn._training.problem import Problem
from fdaknn._utils.arrays import FloatArray

# These constants are heuristics.
# Numbers of leading principal scores of a curve, and of Gaussian kernel components (which detect
# nonlinear effects), that are tested. Each count gives a separate test.
_LINEAR_FEATURE_COUNTS, _KERNEL_FEATURE_COUNTS = (1, 2, 4, 8, 14), (4, 10)
# Maximum number of principal scores that represent a response with several columns.
_MAX_RESPONSE_COMPONENTS = 8
# Maximum number of landmark curves at which the Gaussian kernel is evaluated.
_MAX_LANDMARKS = 300
# Minimum number of rows or groups for each tested feature of a curve.
_UNITS_PER_FEATURE = 5


def _standardize_features(columns: FloatArray) -> FloatArray:
    """Return `columns` with mean 0 and variance 1, without those that are numerically constant."""
    centered = columns - columns.mean(axis=0)
    sds = centered.std(axis=0)
    is_varying = sds > 1e-7 * sds.max(initial=0.0)
    return np.asarray(centered[:, is_varying] / sds[is_varying])


def _build_test_features(
    full_problem: Problem, input_index: int
) -> list[tuple[FloatArray, Sequence[int]]]:
    """Return linear and kernel features of input `input_index`, built without the response.

    Each item is `(features[row, feature], numbers of leading features to test)`. The list is empty
    if all curves coincide.
    """
    term = full_problem.build_metric_spec()[input_index]
    if term.definition.supervised or term.definition.discards_directions:
        term = term.to_l2_term()
    metric = term.fit(full_problem.samples[input_index])
    coords = metric.embed_curves(full_problem.inputs[input_index]).coords
    scores = fit_score_map(metric, coords)(coords)
    landmarks = scores[full_problem.select_subsample(_MAX_LANDMARKS)]
    squared_distances = cdist(scores, landmarks, "sqeuclidean")
    if not squared_distances.any():
        return []
    kernel_matrix = np.exp(-squared_distances / np.median(squared_distances[squared_distances > 0]))
    center = compute_mean_row(kernel_matrix)
    axes = compute_principal_axes(
        kernel_matrix, center, np.ones(len(center)), _KERNEL_FEATURE_COUNTS[-1]
    )
    kernel_scores = (kernel_matrix - center) @ axes.T
    return [
        (_standardize_features(scores[:, : _LINEAR_FEATURE_COUNTS[-1]]), _LINEAR_FEATURE_COUNTS),
        (_standardize_features(kernel_scores), _KERNEL_FEATURE_COUNTS),
    ]


def _compute_null_residuals(problem: Problem, columns: FloatArray) -> CurveResiduals:
    """Return the residuals as `compute_curve_residuals` does, for a problem without curves."""
    response, columns = problem.response, np.hstack([problem.z, columns])
    residuals = columns - response.average_rows(columns)
    weighted = residuals * response.row_weights[:, None]
    y_residuals = problem.y - response.average_rows(problem.y)
    z_residuals = residuals[:, : problem.z.shape[1]]
    return CurveResiduals(weighted, weighted, z_residuals, y_residuals, weighted)


def _compute_contrast_p_value(
    problem: Problem, contrasts: FloatArray, noise: FloatArray, counts: FloatArray
) -> float:
    """Return the p-value of the squared norm of the response's projection on `contrasts`.

    `contrasts` has shape `[row, contrast]`. The null distribution is that of random sign flips of
    `noise[row, column]`, by row or group. Each row stands for `counts` equal observations.
    """
    basis, singular_values, _ = np.linalg.svd(contrasts, full_matrices=False)
    basis = basis[:, singular_values > 1e-7 * max(singular_values[0], np.sqrt(len(basis)) * 1e-2)]
    noise = noise / np.sqrt(counts)[:, None]
    unit_scores = problem.sum_by_unit((basis[:, :, None] * noise[:, None]).reshape(len(basis), -1))
    squared_norms = np.sum(unit_scores**2, axis=1)
    # Match the null mean and variance by a scaled chi-square (Satterthwaite's approximation).
    mean = squared_norms.sum()
    diagonal_sum = np.sum(squared_norms**2 / (counts if problem.groups is None else 1))
    variance = 2 * (np.sum((unit_scores.T @ unit_scores) ** 2) - diagonal_sum)
    if not variance > 1e-20 * mean**2:
        return 1.0
    statistic = np.sum((basis.T @ problem.y) ** 2)
    return float(chdtrc(2 * mean**2 / variance, 2 * mean * statistic / variance))


def compute_added_variable_p_value(
    reduced_problem: Problem,
    full_problem: Problem,
    input_indices: list[int],
    linear_indices: list[int],
) -> float:
    """Return the p-value for the variables that `full_problem` adds to `reduced_problem`.

    `input_indices` and `linear_indices` identify them in `full_problem`. Both problems have the
    same rows.
    """
    feature_sets = [
        feature_set
        for input_index in input_indices
        for feature_set in _build_test_features(full_problem, input_index)
    ]
    if linear_indices:
        feature_sets.append((full_problem.z[:, linear_indices], [len(linear_indices)]))
    response = reduced_problem.response
    y = reduced_problem.y - response.average_rows(reduced_problem.y)
    y = y * np.sqrt(response.column_weights)
    width = y.shape[1]
    y = y @ compute_principal_axes(y, np.zeros(width), np.ones(width), _MAX_RESPONSE_COMPONENTS).T
    if not feature_sets or not y.any():
        return 1.0
    score_response = replace(response.with_numeric_values(y), column_weights=np.ones(y.shape[1]))
    reduced_problem = replace(reduced_problem, response=score_response)
    linear_count = reduced_problem.z.shape[1]
    features = np.hstack([values for values, _ in feature_sets])
    residualized = (
        compute_curve_residuals(reduced_problem, features)
        if reduced_problem.inputs
        else _compute_null_residuals(reduced_problem, features)
    )
    # Make the contrasts orthogonal to the reduced model's linear terms, which eliminates their β.
    linear_contrasts = residualized.contrasts[:, :linear_count]
    contrasts = residualized.contrasts[:, linear_count:]
    pseudoinverse = np.linalg.pinv(linear_contrasts.T @ reduced_problem.z)
    contrasts = contrasts - linear_contrasts @ pseudoinverse.T @ (reduced_problem.z.T @ contrasts)
    noise = residualized.y - residualized.z @ pseudoinverse @ (linear_contrasts.T @ y)
    p_values, start, row_counts = [], 0, full_problem.row_counts
    for values, counts in feature_sets:
        max_count = (
            min(values.shape[1], max(reduced_problem.n_units // _UNITS_PER_FEATURE, 1))
            if len(counts) > 1
            else counts[0]
        )
        for count in np.unique(np.minimum(counts, max_count)) if max_count else ():
            tested_contrasts = contrasts[:, start : start + count]
            p_values.append(
                _compute_contrast_p_value(reduced_problem, tested_contrasts, noise, row_counts)
            )
        start += values.shape[1]
    # Simes' rule, which is valid for positively dependent tests, such as nested ones.
    adjusted_p_values = np.sort(p_values) * len(p_values) / np.arange(1, len(p_values) + 1)
    return float(min(np.min(adjusted_p_values), 1))
