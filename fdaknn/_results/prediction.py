"""Point predictions for new rows, with warnings about extrapolation."""

import numpy as np

from fdaknn._formula.design import DesignRows
from fdaknn._inference.intervals import Inference
from fdaknn._inference.novelty import NoveltyDetector
from fdaknn._models.base.learner import Estimates, Learner
from fdaknn._utils.formatting import format_count, format_items
from fdaknn.exceptions import emit_warning


def get_numeric_setting(learner: Learner, name: str) -> float | None:
    """Return the tuned hyperparameter `name`, or None if it is absent, not a number or NaN."""
    value = learner.hyperparameters.get(name)
    return value if isinstance(value, int | float) and value == value else None


def predict_with_warnings(
    learner: Learner, inference: Inference, rows: DesignRows, allow_sparse: bool = False
) -> Estimates:
    """Return the estimates for `rows`, without the response's offset.

    Warn about rows, or a whole batch, far from the training curves, and about rows with no training
    curve within the bandwidth. If `allow_sparse`, class probabilities may be a sparse matrix.
    """
    if not len(rows):
        column_count = len(learner.problem.response.column_weights)
        return Estimates(np.empty((0, column_count)), np.empty(0, dtype=int))
    estimates = learner.predict_compact(rows) if allow_sparse else learner.predict(rows)
    if rows.inputs:
        _warn_if_novel(inference.novelty, rows, estimates)
    bandwidth = get_numeric_setting(learner, "h")
    if bandwidth and (is_empty := estimates.has_empty_window) is not None and is_empty.any():
        emit_warning(
            f"{format_count(is_empty.sum(), 'new curve')} ({format_items(rows.labels[is_empty])}) "
            f"with no training curve within h = {bandwidth:.4g}; the nearest one is used instead."
        )
    return estimates


def _warn_if_novel(novelty: NoveltyDetector, rows: DesignRows, estimates: Estimates) -> None:
    """Warn about the `rows` that are far from all training curves, and about a novel batch."""
    distance_ratios = novelty.compute_far_ratios(rows, estimates.nearest_distances)
    if (is_far := distance_ratios > 0).any():
        emit_warning(
            f"{format_count(is_far.sum(), 'new curve')} ({format_items(rows.labels[is_far])}) "
            f"far from all training curves: up to {distance_ratios.max():.3g} times as far as "
            "those lie from their neighbours. Predictions there are extrapolations; check units "
            "and preprocessing, and see fit.novelty()."
        )
    if is_far.mean() < 0.5 and (ratio := novelty.batch_detector.compute_distance_ratio(rows)):
        emit_warning(
            f"As a batch, the {len(rows):,} new curves are far from all but a few training curves: "
            f"their median Mahalanobis distance is {ratio:.3g} times that of held-out ones. Errors "
            "may be much larger than the fit reports; check for a change of instrument, "
            "preprocessing or population."
        )
