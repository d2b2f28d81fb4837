"""Selection of a fit's diagnostic plots, and extraction of the arrays that they show."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fdaknn._inference.intervals import Inference
from fdaknn._models.base.auc import compute_auc
from fdaknn._models.base.cv_results import select_best_results
from fdaknn._models.base.learner import Estimates, Learner, densify_estimates
from fdaknn._plotting.classification import (
    draw_calibration,
    draw_confusion,
    draw_probabilities,
    draw_roc,
    set_class_ticks,
)
from fdaknn._plotting.curve_panels import (
    CurvePanel,
    RowColoring,
    build_channel_panels,
    build_score_panel,
    draw_colored_panels,
    prepare_axes_grid,
)
from fdaknn._plotting.drawing import PALETTE, adjust_limits_for_legends
from fdaknn._plotting.regression import LeaveOneOutValues, draw_observed, draw_residuals
from fdaknn._plotting.supervised_terms import draw_directions, draw_selected_points
from fdaknn._plotting.tuning import ErrorPath, SelectedSize, draw_error_paths, draw_model_errors
from fdaknn._results.class_metrics import (
    build_confusion_table,
    build_roc_table,
    compute_error_rate,
)
from fdaknn._results.class_validation import select_validation
from fdaknn._results.supervised_terms import get_term_parameters
from fdaknn._results.tables import build_candidate_table
from fdaknn._semimetrics.metric_spec import format_metric_spec
from fdaknn._training.responses import LOSS_NAMES, ClassResponse, Response
from fdaknn._utils.validation import check_choice, ensure_list

# How many of a model's plots are drawn by default: a 2 × 2 figure.
_DEFAULT_PLOT_COUNT = 4
# The "cv" plot shows at most this many error paths, or this many models as dots. Heuristics.
_MAX_ERROR_PATHS, _MAX_DRAWN_MODELS = 5, 10


def plot_diagnostics(
    learner: Learner,
    inference: Inference,
    plot_names: Sequence[str],
    which: str | Sequence[str] | None,
    ax: Axes | Sequence[Axes] | None,
) -> Figure:
    """Plot the diagnostics that `which` names, and compute only what those need.

    `plot_names` lists the plots of this kind of model, the default ones first. "cv" is removed if
    `learner` has no tuning results, and "curves" if it has no distance term. "directions" and
    "points" are added if a term estimated them.
    """
    requirements = {"cv": learner.cv_results, "curves": learner.metric_spec}
    model_plots = [name for name in plot_names if requirements.get(name, True)]
    term_plots = [name for name in ("directions", "points") if get_term_parameters(learner, name)]
    default_plots = model_plots[:_DEFAULT_PLOT_COUNT] + term_plots
    names = default_plots if which is None else ensure_list(which) or [None]
    for name in names:
        check_choice("which", name, model_plots + term_plots)
    # In a new figure, "curves" has axes for each variable and channel. `ax` has one for each name.
    curve_axes_count = max(len(_build_variable_panels(learner)), 1) if ax is None else 1
    counts = [curve_axes_count if name == "curves" else 1 for name in names]
    figure, axes = prepare_axes_grid(sum(counts), ax)
    for name, count, stop in zip(names, counts, np.cumsum(counts), strict=True):
        _draw_diagnostic(axes[stop - count : stop], name, learner, inference)
    adjust_limits_for_legends(figure, axes)
    return figure


def _draw_diagnostic(
    axes: Sequence[Axes], name: str, learner: Learner, inference: Inference
) -> None:
    """Draw the plot called `name`. Only "curves" can have several `axes`."""
    ax = axes[0]
    match name:
        case "cv" if len(learner.members) > 1:
            _draw_member_errors(ax, learner)
        case "cv" if learner.hyperparameters.get("degree") == "kriging":
            _draw_kriging_errors(ax, learner)
        case "cv":
            _draw_size_errors(ax, learner)
        case "curves":
            _draw_training_curves(axes, learner)
        case "observed":
            draw_observed(ax, _build_leave_one_out_values(learner))
        case "residuals":
            draw_residuals(ax, _build_leave_one_out_values(learner))
        case "directions":
            draw_directions(ax, get_term_parameters(learner, name))
        case "points":
            draw_selected_points(ax, get_term_parameters(learner, name))
        case _:
            response = cast(ClassResponse, learner.problem.response)
            estimates, validation_name = select_validation(learner, inference)
            _draw_class_diagnostic(
                ax, name, response, densify_estimates(estimates), validation_name
            )


def _draw_member_errors(ax: Axes, learner: Learner) -> None:
    """Draw the errors of the ensemble's members with the largest weights, and its own error."""
    errors = {}
    for member, weight in learner.members[:_MAX_DRAWN_MODELS]:
        covariance = member.hyperparameters.get("covariance")
        degree = member.hyperparameters["degree"]
        estimator = f"{covariance} kriging" if covariance else f"degree {degree}"
        label = f"{weight:.0%}: {format_metric_spec(member.metric_spec)}, {estimator}"
        errors[label] = member.cv_error
    draw_model_errors(ax, errors, LOSS_NAMES[learner.problem.response.loss], learner.cv_error)


def _draw_kriging_errors(ax: Axes, learner: Learner) -> None:
    """Draw the minimum error of the best pairs of semi-metric and covariance."""
    min_errors = build_candidate_table(learner).groupby(["semimetric", "covariance"]).error.min()
    errors = {
        ", ".join(names): error for names, error in min_errors.nsmallest(_MAX_DRAWN_MODELS).items()
    }
    draw_model_errors(ax, errors, LOSS_NAMES[learner.problem.response.loss])


def _draw_size_errors(ax: Axes, learner: Learner) -> None:
    """Draw the error against k or h, minimised over other settings, for the best semi-metrics."""
    eligible = [cv_results for cv_results in learner.cv_results if not cv_results.exclusion_reason]
    eligible.sort(key=lambda cv_results: cv_results.min_error)
    best = select_best_results(eligible)
    parameter = next(name for name in best.hyperparameters if name != "degree")
    paths = []
    for cv_results in eligible[:_MAX_ERROR_PATHS]:
        label = format_metric_spec(learner.problem.build_metric_spec(cv_results.candidate_index))
        if degree := cv_results.best_hyperparameters.get("degree"):
            label += f", degree {degree}"
        sizes, starts = np.unique(cv_results.hyperparameters[parameter], return_index=True)
        paths.append(ErrorPath(label, sizes, np.fmin.reduceat(cv_results.errors, starts)))
    size = float(best.best_hyperparameters[parameter])
    candidates = np.unique(best.hyperparameters[parameter])
    selected = SelectedSize(parameter, size, best.min_error, candidates)
    draw_error_paths(ax, paths, selected, LOSS_NAMES[learner.problem.response.loss])


def _build_leave_one_out_values(learner: Learner) -> LeaveOneOutValues:
    """Return the observed and the leave-one-out values, in the units of the response."""
    response = learner.problem.response
    return LeaveOneOutValues(
        observed=response.observed,
        predicted=learner.held_out.values + response.offset,
        response_name=response.name,
        column_names=response.columns if response.kind == "numbers" else None,
        template=response.template,
    )


def _build_variable_panels(learner: Learner) -> list[CurvePanel]:
    """Return the panels of the channels of each functional variable."""
    variables = {
        term.source: curves
        for term, curves in zip(learner.metric_spec, learner.problem.inputs, strict=True)
        if term.definition.data == "curves"
    }
    return [
        panel for name, curves in variables.items() for panel in build_channel_panels(curves, name)
    ]


def _build_response_coloring(response: Response) -> RowColoring:
    """Return a colouring of the rows by class, by a curve's mean, or by the first response."""
    if response.kind == "class":
        return RowColoring(response.observed.argmax(axis=1), response.name, response.columns)
    if response.kind == "curve":
        return RowColoring(response.observed.mean(axis=1), f"mean {response.name}")
    name = response.columns[0] if response.kind == "numbers" else response.name
    return RowColoring(response.observed[:, 0], name)


def _draw_training_curves(axes: Sequence[Axes], learner: Learner) -> None:
    """Draw the training curves coloured by the response; without curves, a scatter plot."""
    coloring, inputs = _build_response_coloring(learner.problem.response), learner.problem.inputs
    curve_panels = _build_variable_panels(learner)
    if not curve_panels and len(inputs) == inputs[0].flat.shape[1] == 1:
        # A single scalar has no second principal score, so the response is drawn against it.
        points = np.column_stack([inputs[0].flat, coloring.values])
        curve_panels = [CurvePanel(points, None, learner.metric_spec[0].source, str(coloring.name))]
        if coloring.levels is not None:
            set_class_ticks(axes[0].yaxis, coloring.levels)
    elif not curve_panels:
        neighbor_index = learner.neighbor_index
        scores = neighbor_index.score_map(neighbor_index.embedding.coords)
        curve_panels = [build_score_panel(scores)]
    draw_colored_panels(axes, curve_panels, coloring)


def _draw_class_diagnostic(
    ax: Axes, name: str, response: ClassResponse, estimates: Estimates, validation_name: str
) -> None:
    """Draw the classifier's plot called `name`, from its dense out-of-sample `estimates`."""
    classes, codes = response.columns, response.codes[estimates.scored_rows]
    match name:
        case "confusion":
            accuracy = 1 - compute_error_rate(response, estimates)
            table = build_confusion_table(response, estimates)
            draw_confusion(ax, table, accuracy, validation_name)
        case "probabilities":
            draw_probabilities(ax, codes, estimates.values, classes, validation_name)
        case "roc":
            roc_tables = {
                classes[code]: build_roc_table(response, estimates, code)
                for code in _select_roc_classes(response)
            }
            draw_roc(ax, roc_tables, compute_auc(response, estimates), validation_name)
        case "calibration":
            # The event is the second of two classes, or else each row's predicted class.
            event_codes, event_name = estimates.predicted_classes, "the predicted class"
            if len(observed_codes := np.unique(codes)) == 2:
                event_codes = np.full(len(codes), observed_codes[1])
                event_name = classes[observed_codes[1]]
            probabilities = estimates.values[np.arange(len(codes)), event_codes]
            draw_calibration(ax, probabilities, codes == event_codes, event_name, validation_name)


def _select_roc_classes(response: ClassResponse) -> list[int]:
    """Return the code of the second of two classes, or else of the largest, one per colour."""
    class_sizes = np.bincount(response.codes)
    observed_codes = np.flatnonzero(class_sizes)
    if len(observed_codes) == 2:
        return [observed_codes[1]]
    return sorted(np.argsort(-class_sizes)[: min(len(observed_codes), len(PALETTE))])
