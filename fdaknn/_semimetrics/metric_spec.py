"""Fitting of one semi-metric from one or several terms."""

from collections.abc import Callable, Sequence

import numpy as np

from fdaknn._curves.curves import Curves
from fdaknn._semimetrics.fitted_metric import (
    Embedding,
    FittedMetric,
    FittedParameters,
    bind_euclidean_distances,
    project_rows,
)
from fdaknn._semimetrics.terms import Term
from fdaknn._semimetrics.training_sample import (
    DEFAULT_COMPONENT_COUNT,
    TrainingSample,
    compute_mean_row,
    compute_principal_axes,
    compute_row_keys,
    select_canonical_rows,
)
from fdaknn._utils.arrays import FloatArray

# The terms of a semi-metric, one for each input.
type MetricSpec = tuple[Term, ...]

# Maximum number of curves for estimating a non-Euclidean term's mean squared distance (heuristic).
_MAX_CURVES_FOR_SCALE = 500


def format_metric_spec(metric_spec: MetricSpec) -> str:
    """Return the terms of `metric_spec` as they are written in a formula."""
    return " + ".join(
        term.to_formula(term.weight if len(metric_spec) > 1 else None) for term in metric_spec
    )


def _estimate_mean_square(metric: FittedMetric, curves: Curves) -> tuple[float, int]:
    """Return the mean squared distance between `curves`, and the number of coordinates.

    The mean is 0 if it does not exceed the rounding error.
    """
    if metric.is_euclidean:
        embedding = metric.embed_curves(curves)
        biased_mean = 2 * embedding.coords.var(axis=0).sum()
    else:
        rows = select_canonical_rows([compute_row_keys(curves)], _MAX_CURVES_FOR_SCALE)
        embedding = metric.embed_curves(curves.take(rows))
        biased_mean = np.mean(metric.distance_factory(embedding.coords)(embedding.coords) ** 2)
    mean = float(biased_mean) * len(embedding) / max(len(embedding) - 1, 1)
    exceeds_rounding = mean > embedding.rounding_tolerance.mean() ** 2
    return (mean if exceeds_rounding else 0.0), embedding.coords.shape[1]


def fit_metric(
    metric_spec: MetricSpec,
    samples: Sequence[TrainingSample],
    fitted_parameters: FittedParameters | None = None,
) -> FittedMetric:
    """Fit `metric_spec` on one sample per term, or rebuild it from `fitted_parameters`.

    With several terms, d² = Σ w × d_term² / mean(d_term²), where the term weights w are normalised
    to sum to 1. The keys of each term's parameters then have the prefix "<term index>.".
    """
    if len(metric_spec) == 1:
        return metric_spec[0].fit(samples[0], fitted_parameters)
    term_metrics = []
    for index, (term, sample) in enumerate(zip(metric_spec, samples, strict=True)):
        prefix = f"{index}."
        term_parameters = fitted_parameters and {
            key.removeprefix(prefix): array
            for key, array in fitted_parameters.items()
            if key.startswith(prefix)
        }
        term_metrics.append(term.fit(sample, term_parameters))
    if fitted_parameters and "factors" in fitted_parameters:
        return _combine_metrics(
            term_metrics, fitted_parameters["factors"], fitted_parameters["cuts"]
        )
    pairs = zip(term_metrics, samples, strict=True)
    mean_squares, widths = np.array(
        [_estimate_mean_square(metric, sample.curves) for metric, sample in pairs]
    ).T
    term_weights = np.array([term.weight for term in metric_spec])
    factors = np.sqrt(
        term_weights / term_weights.sum() / np.where(mean_squares > 0, mean_squares, np.inf)
    )
    return _combine_metrics(term_metrics, factors, np.cumsum(widths[:-1]))


def _combine_metrics(
    metrics: list[FittedMetric], factors: FloatArray, split_indices: FloatArray
) -> FittedMetric:
    """Return the metric whose square is the sum of the squares of `metrics` times `factors`.

    Coordinates are concatenated, and `split_indices` separates them again. If all metrics are
    Euclidean, the factors scale the coordinates; otherwise they scale the distances.
    """
    is_euclidean = all(metric.is_euclidean for metric in metrics)

    def embed_curves(*inputs: Curves) -> Embedding:
        scaled = [
            (metric.embed_curves(curves), factor)
            for metric, curves, factor in zip(metrics, inputs, factors, strict=True)
        ]
        coords = [
            embedding.coords * (factor if is_euclidean else 1) for embedding, factor in scaled
        ]
        tolerances = [embedding.rounding_tolerance * factor for embedding, factor in scaled]
        return Embedding(np.hstack(coords), np.sum(tolerances, axis=0))

    def split_coords(coords: FloatArray) -> list[tuple[FittedMetric, FloatArray, float]]:
        term_coords = np.hsplit(coords, split_indices.astype(int))
        return list(zip(metrics, term_coords, factors, strict=True))

    def bind_training(training: FloatArray) -> Callable[[FloatArray], FloatArray]:
        distance_functions = [
            metric.distance_factory(coords) for metric, coords, _ in split_coords(training)
        ]

        def compute_distances(queries: FloatArray) -> FloatArray:
            pairs = zip(distance_functions, split_coords(queries), strict=True)
            squared_distances = sum(
                (distance_function(query_coords) * factor) ** 2
                for distance_function, (_, query_coords, factor) in pairs
            )
            return np.asarray(np.sqrt(squared_distances))

        return compute_distances

    def compute_features(coords: FloatArray) -> FloatArray:
        features = [
            metric.compute_features(term_coords) * factor
            for metric, term_coords, factor in split_coords(coords)
        ]
        return np.hstack(features)

    fitted_parameters = {
        f"{index}.{key}": array
        for index, metric in enumerate(metrics)
        for key, array in metric.fitted_parameters.items()
    }
    fitted_parameters |= {"factors": factors, "cuts": split_indices}
    if is_euclidean:
        return FittedMetric(embed_curves, bind_euclidean_distances, np.asarray, fitted_parameters)
    return FittedMetric(embed_curves, bind_training, compute_features, fitted_parameters)


def fit_score_map(metric: FittedMetric, training: FloatArray) -> Callable[[FloatArray], FloatArray]:
    """Return a function from coordinates to leading principal component scores, for local fits.

    The components are those of the features of the `training` coordinates.
    """
    features = metric.compute_features(training)
    center = compute_mean_row(features)
    axes = compute_principal_axes(features, center, np.ones(len(center)), DEFAULT_COMPONENT_COUNT)
    return lambda coords: project_rows(metric.compute_features(coords), center, axes)
