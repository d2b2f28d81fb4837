"""Importance of grid intervals and whole variables: the rise in held-out error without them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fdaknn._curves.curves import Curves, build_curves
from fdaknn._curves.predictors import Predictors
from fdaknn._models.base.learner import Estimates
from fdaknn._models.base.spec import ModelSpec
from fdaknn._semimetrics.terms import build_euclid_term
from fdaknn._semimetrics.training_sample import compute_mean_row, compute_principal_axes
from fdaknn._training.problem import Problem
from fdaknn._training.splits import Split
from fdaknn._utils.arrays import BoolArray, FloatArray, IntArray
from fdaknn._utils.parallel import map_parallel

# Number of folds, unless the model's `cv` gives a number or a splitter (heuristic).
_DEFAULT_FOLD_COUNT = 5
# Maximum number of principal axes along which an imputation is limited (heuristic). Linear fits of
# spectra use a few dozen.
_MAX_AXIS_COUNT = 100


class IntervalImputer:
    """Replaces a grid interval of curves by its regression on a few points outside the interval.

    A fit with slopes amplifies directions in which the training curves hardly vary, and the kinks
    of an imputed interval lie in those directions. So along each principal axis, the change is
    shrunk to at most the standard deviation of the `training` curves. The residual of an exact
    conditional expectation is within that limit already.
    """

    def __init__(self, training: Curves) -> None:
        self._center = compute_mean_row(training.flat).reshape(training.values.shape[1:])
        # The centred training values `[channel, curve, point]`.
        self._channels = np.ascontiguousarray(np.moveaxis(training.values - self._center, 2, 0))
        origin = np.zeros(len(training.grid))
        self._axes = [
            compute_principal_axes(values, origin, origin + 1, _MAX_AXIS_COUNT)
            for values in self._channels
        ]
        self._score_norms = [
            np.linalg.norm(values @ axes.T, axis=0)
            for values, axes in zip(self._channels, self._axes, strict=True)
        ]

    def impute_interval(self, curves: Curves, point_mask: BoolArray) -> Curves:
        """Return `curves` without the information that only the points in `point_mask` hold."""
        anchors, values = _select_anchors(point_mask), curves.values.copy()
        by_channel = zip(self._channels, self._axes, self._score_norms, strict=True)
        for channel, (training, axes, score_norms) in enumerate(by_channel):
            slopes = np.linalg.lstsq(training[:, anchors], training[:, point_mask], rcond=1e-8)[0]
            training_residuals, residuals = (
                centered[:, point_mask] - centered[:, anchors] @ slopes
                for centered in (training, values[:, :, channel] - self._center[:, channel])
            )
            interval_axes = axes[:, point_mask].T
            change_norms = np.linalg.norm(training_residuals @ interval_axes, axis=0)
            is_excessive = change_norms > score_norms
            excess = 1 - score_norms[is_excessive] / change_norms[is_excessive]
            values[:, point_mask, channel] -= residuals
            values[:, :, channel] += (
                residuals @ interval_axes[:, is_excessive] * excess @ axes[is_excessive]
            )
        return replace(curves, values=values)


def _select_anchors(point_mask: BoolArray) -> IntArray:
    """Return the indices of the grid points from which the interval `point_mask` is imputed.

    There is one on either side, a third of an interval away, so that a peak on the boundary of two
    intervals does not predict itself. An interval at an end of the grid is extrapolated from three.
    These distances were set by Tecator's fat band, and by bands planted in five sets of spectra.
    """
    first, last = np.flatnonzero(point_mask)[[0, -1]]
    width, max_index = last - first + 1, len(point_mask) - 1
    margin = width // 3 + 1
    offsets = margin + np.array([0, width // 2, width])
    if first == 0:
        anchors = last + offsets
    elif last == max_index:
        anchors = first - offsets
    else:
        anchors = np.array([first - margin, last + margin])
    anchors = np.unique(np.clip(anchors, 0, max_index))
    return np.asarray(anchors[~point_mask[anchors]])


@dataclass(frozen=True)
class GridInterval:
    """An interval of one variable of curves, to be withheld from the held-out curves.

    `point_masks` maps the index of each input that reads the variable to a mask of its grid points.
    The model is not refitted without the interval: it would recover most of the information from
    the rest of a spectrum, so that no interval would appear important.
    """

    point_masks: Mapping[int, BoolArray]

    def withhold_from(
        self, predictors: Predictors, imputers: Mapping[int, IntervalImputer]
    ) -> Predictors:
        """Return `predictors` with the interval imputed. `imputers` is keyed by input index."""
        inputs = list(predictors.inputs)
        for index, point_mask in self.point_masks.items():
            if point_mask.any():
                inputs[index] = imputers[index].impute_interval(inputs[index], point_mask)
        return replace(predictors, inputs=tuple(inputs))


@dataclass(frozen=True)
class CurveInputs:
    """The indices of the inputs that read one variable of curves."""

    input_indices: Sequence[int]

    def drop_from(self, problem: Problem) -> Problem:
        """Return `problem` with a constant column in place of each of the inputs.

        It adds nothing to a distance, and unlike no input at all, every model accepts it.
        """
        inputs, terms = list(problem.inputs), list(problem.terms)
        term_weights = list(problem.term_weights)
        for index in self.input_indices:
            inputs[index] = build_curves(np.zeros((len(problem), 1)), None, "constant")
            terms[index], term_weights[index] = (build_euclid_term("constant", 1.0),), (1.0,)
        return replace(
            problem,
            inputs=tuple(inputs),
            terms=tuple(terms),
            term_weights=tuple(term_weights),
            is_automatic=problem.is_automatic and any(len(candidates) > 1 for candidates in terms),
            open_ended_inputs=tuple(
                i for i in problem.open_ended_inputs if i not in self.input_indices
            ),
        )


@dataclass(frozen=True)
class CovariateColumns:
    """The columns that hold one covariate.

    `column_masks` maps the index of each input that reads it to a mask of that input's columns.
    `linear_indices` are its columns among the linear terms.
    """

    column_masks: Mapping[int, BoolArray]
    linear_indices: Sequence[int]

    def drop_from(self, problem: Problem) -> Problem:
        """Return `problem` without the covariate. Zeroed columns add nothing to a distance."""
        inputs = list(problem.inputs)
        for input_index, column_mask in self.column_masks.items():
            values = np.where(column_mask[:, None], 0.0, inputs[input_index].values)
            inputs[input_index] = replace(inputs[input_index], values=values)
        return replace(
            problem, inputs=tuple(inputs), z=np.delete(problem.z, self.linear_indices, axis=1)
        )


# A predictor without which the model is refitted.
type Variable = CurveInputs | CovariateColumns


def compute_importance(
    problem: Problem,
    spec: ModelSpec,
    intervals: Sequence[GridInterval],
    variables: Sequence[Variable],
) -> FloatArray:
    """Return the rise in cross-validated loss without each predictor, and its standard error.

    The result has shape `[predictor, 2]`, with `intervals` before `variables`. Standard errors are
    clustered by group.
    """
    cv = _DEFAULT_FOLD_COUNT if isinstance(spec.cv, str) else spec.cv
    splits = problem.build_splits(cv, [problem.seed, 3])

    def compute_task_losses(task: tuple[Variable | None, Split]) -> FloatArray:
        """Return the losses `[variant, test row]` of one split.

        A task with a variable has one variant, refitted without it. Otherwise the variants are the
        full model, then that model with each interval withheld.
        """
        variable, (train, test) = task
        task_problem = problem if variable is None else variable.drop_from(problem)
        learner = spec.refit(task_problem, train)
        predictors = task_problem.take_predictors(test)

        def compute_row_losses(estimates: Estimates) -> FloatArray:
            predicted_classes = estimates.predicted_classes[:, None]
            return problem.response.compute_losses(
                estimates.values[:, None], test, lambda: predicted_classes
            )[:, 0]

        task_intervals = intervals if variable is None else ()
        input_indices = {index for interval in task_intervals for index in interval.point_masks}
        imputers = {
            index: IntervalImputer(problem.inputs[index].take(train)) for index in input_indices
        }
        withheld_variants = (
            interval.withhold_from(predictors, imputers) for interval in task_intervals
        )
        full_losses = compute_row_losses(learner.predict(predictors))
        withheld_losses = [
            compute_row_losses(learner.predict(variant)) for variant in withheld_variants
        ]
        return np.array([full_losses, *withheld_losses])

    tasks = [(variable, split) for variable in (None, *variables) for split in splits]
    task_losses = list(map_parallel(compute_task_losses, tasks, "Computing importance"))
    split_count = len(splits)
    starts = range(0, len(task_losses), split_count)
    losses = np.vstack([np.hstack(task_losses[start : start + split_count]) for start in starts])
    rows = np.concatenate([test for _, test in splits])
    weights = problem.response.weights
    row_weights = np.ones(len(rows)) if weights is None else weights[rows]
    row_weights = row_weights / row_weights.sum()
    units = rows if problem.groups is None else problem.groups[rows]
    n_units = len(np.unique(units))
    loss_increases = losses[1:] - losses[0]
    means = loss_increases @ row_weights
    unit_sums = np.array(
        [np.bincount(units, row_weights * centered) for centered in loss_increases - means[:, None]]
    )
    standard_errors = np.linalg.norm(unit_sums, axis=1) * np.sqrt(n_units / max(n_units - 1, 1))
    return np.column_stack([means, standard_errors])
