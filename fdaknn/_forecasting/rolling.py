"""A regression tuned at one origin of a series, which forecasts from that and later origins."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fdaknn._fitting.problems import fit_formula
from fdaknn._forecasting.covariates import (
    CovariateEncoder,
    build_forecast_formula,
    mark_observed_exog,
)
from fdaknn._forecasting.detrending import Detrender
from fdaknn._forecasting.timeline import Timeline
from fdaknn._forecasting.windowing import (
    MIN_TRAINING_PAIRS,
    SeriesWindowing,
    WindowPairs,
    windows_to_column,
)
from fdaknn._formula.design import DesignRows
from fdaknn._inference.drift import compute_drift_factors
from fdaknn._inference.requests import IntervalRequest
from fdaknn._models.neighbors_spec import FregreKnnSpec
from fdaknn._results.interval_options import build_interval_request
from fdaknn._results.regression import RegressionFit
from fdaknn._utils.arrays import BoolArray, FloatArray, IntArray
from fdaknn._utils.validation import ensure_list
from fdaknn.exceptions import InputError

# The parameters that `Forecaster`'s methods pass on to `RollingModel.build_interval_request`.
INTERVAL_OPTIONS = ("level", "method", "simultaneous", "n_boot", "rng")


def mark_trainable_rows(
    timeline: Timeline, windowing: SeriesWindowing, ends: IntArray
) -> BoolArray:
    """Return, for each of `ends`, whether the row has enough observed values for training."""
    has_observed_pair = windowing.mark_observed_pairs(timeline, ends)
    return has_observed_pair & mark_observed_exog(timeline, windowing, ends)


def _build_pairs_with_covariates(
    timeline: Timeline,
    windowing: SeriesWindowing,
    detrender: Detrender,
    encoder: CovariateEncoder,
    ends: IntArray,
) -> WindowPairs:
    """Return the pairs at `ends`, with the columns of `encoder` added to those of the series."""
    pairs = windowing.build_pairs(timeline, ends, detrender)
    return pairs._replace(columns=pairs.columns | encoder.build_columns(timeline, windowing, ends))


@dataclass(frozen=True)
class RollingModel:
    """The regression `fit` of future values on the data observed before the slot `origin`.

    `windowing`, `detrender` and `encoder` build its rows, and `term` is the user's distance term.
    """

    windowing: SeriesWindowing
    detrender: Detrender
    encoder: CovariateEncoder
    term: str
    origin: int
    fit: RegressionFit

    @classmethod
    def fit_at_origin(
        cls,
        origin: int,
        timeline: Timeline,
        windowing: SeriesWindowing,
        encoder: CovariateEncoder,
        term: str,
        spec: FregreKnnSpec,
        scope: Mapping[str, object],
    ) -> Self:
        """Build the training rows that precede `origin`, and tune `spec` on them.

        `scope` resolves the names in `term` that are not columns.
        """
        ends = windowing.compute_training_ends(origin)
        windowing.check_memory(len(ends), 1 + timeline.exog.shape[1])
        if len(ends := ends[mark_trainable_rows(timeline, windowing, ends)]) < MIN_TRAINING_PAIRS:
            raise InputError(
                f"Only {len(ends)} curves and their futures have at least three quarters of their "
                "values. Fill the gaps, use a longer training series, or drop the times at which "
                "the series is always closed, with series.dropna()."
            )
        encoder = encoder.fit(timeline, windowing, ends)
        trainable_count = len(ends)
        # A change of level that `exog` explains is not a trend.
        adjusted = encoder.remove_exog_effects(timeline, origin, windowing.period)
        detrender, ends = windowing.fit_detrender(adjusted, ends)
        pairs = _build_pairs_with_covariates(timeline, windowing, detrender, encoder, ends)
        blocks = windowing.assign_cv_blocks(len(ends))
        data: dict[str, object] = {
            **pairs.columns,
            "y": windows_to_column(pairs.future, np.array(windowing.horizons), "y", "Horizon"),
        }
        if blocks is not None:
            data["block"] = blocks
        spec = replace(spec, groups=None if blocks is None else "block")
        # An early back-test origin, or a level shift, may leave fewer than k training curves.
        if spec.k is not None and (origin < timeline.end_slot or len(ends) < trainable_count):
            spec = replace(spec, k=np.minimum(ensure_list(spec.k), len(ends)))
        labels = timeline.times[timeline.find_preceding_indices(ends)]
        formula = build_forecast_formula(term, pairs.columns)
        fit = RegressionFit(*fit_formula(formula, data, spec, scope, labels))
        return cls(windowing, detrender, encoder, term, origin, fit)

    def build_rows(self, timeline: Timeline, ends: IntArray) -> tuple[DesignRows, WindowPairs]:
        """Return the rows at `ends`, both as design rows labelled by time and as window pairs."""
        pairs = _build_pairs_with_covariates(
            timeline, self.windowing, self.detrender, self.encoder, ends
        )
        rows = self.fit.design.evaluate_predictors(pairs.columns)
        return replace(rows, index=timeline.times[timeline.find_preceding_indices(ends)]), pairs

    def build_interval_request(
        self, interval: str | None, options: Mapping[str, Any]
    ) -> IntervalRequest | None:
        """Validate `interval` and its `options`, and return the request; None for no interval.

        Coverage is never simultaneous over origins.
        """
        if options.get("method") == "concentration":
            raise InputError(
                "The concentration bound does not hold for forecasts: the responses are also "
                "parts of the curves, so the weights depend on them. Use another method."
            )
        response = self.fit.learner.problem.response
        request = build_interval_request(response, interval, **options)
        coverage = replace(request.coverage, over_rows=False)
        return None if interval is None else replace(request, coverage=coverage)

    def compute_forecasts(
        self, timeline: Timeline, origins: IntArray, request: IntervalRequest | None
    ) -> dict[str, FloatArray]:
        """Return the arrays "fit" and, with `request`, "lwr" and "upr", each `[origin, horizon]`.

        `origins` must start at `self.origin` and be multiples of the curve step apart. Each
        forecast uses all rows observed by its origin, with the hyperparameters fixed. It is NaN
        if too many exogenous values of its period are missing, or one is an unknown level.
        """
        windowing, learner = self.windowing, self.fit.learner
        offset, n = learner.problem.response.offset, len(learner.problem)
        first_end = self.origin - (windowing.overlap - 1) * windowing.step * (len(origins) > 1)
        all_ends = np.arange(first_end, origins[-1] + 1, windowing.step)
        rows, pairs = self.build_rows(timeline, all_ends)
        ends = pairs.ends[rows.complete_row_indices]
        future = pairs.future[rows.complete_row_indices]
        if not len(rows):
            missing = np.full((len(origins), len(windowing.horizons)), np.nan)
            return dict.fromkeys(["fit", "lwr", "upr"][: 3 if request else 1], missing)
        future_ends = ends + windowing.horizons[-1]
        update_indices = np.flatnonzero(
            mark_trainable_rows(timeline, windowing, ends) & (future_ends <= origins[-1])
        )
        # Rows between origins are estimated too, because their errors update the interval widths.
        latest_origins = origins[np.maximum(np.searchsorted(origins, ends, "right") - 1, 0)]
        update_counts = np.searchsorted(future_ends[update_indices], latest_origins, "right")
        y, static_estimates = future[update_indices] - offset, learner.predict(rows).values
        estimates = (
            learner.predict_sequentially(rows, update_indices, y, update_counts)
            if update_indices.size
            else static_estimates
        )
        forecasts = {"fit": estimates}
        if request is not None:
            inference = self.fit.inference
            lower, upper = inference.compute_bounds(rows, static_estimates, request)
            lower_offsets, upper_offsets = lower - static_estimates, upper - static_estimates
            if request.method == "conformal":
                residuals = y - estimates[update_indices]
                half_widths = np.where(
                    residuals < 0, -lower_offsets[update_indices], upper_offsets[update_indices]
                )
                later_errors = np.abs(residuals) / np.where(half_widths > 0, half_widths, np.inf)
                training_errors = inference.compute_relative_errors(request.coverage)
                errors = np.vstack([training_errors, later_errors])
                counts, count_indices = np.unique(n + update_counts, return_inverse=True)
                factors = compute_drift_factors(
                    errors, n, counts, windowing.overlap, request.coverage
                )
                lower_offsets = lower_offsets * factors[count_indices]
                upper_offsets = upper_offsets * factors[count_indices]
            forecasts |= {"lwr": estimates + lower_offsets, "upr": estimates + upper_offsets}
        origin_indices = (origins - first_end) // windowing.step
        is_forecastable = mark_observed_exog(timeline, windowing, origins)
        is_forecastable &= self.encoder.mark_known_levels(timeline, windowing, origins)
        nan_mask = np.where(is_forecastable, 0, np.nan)[:, None]
        baselines, scales = pairs.baselines[origin_indices] + nan_mask, pairs.scales[origin_indices]
        return {
            name: baselines + scales * rows.pad_to_all_rows(forecast + offset)[origin_indices]
            for name, forecast in forecasts.items()
        }
