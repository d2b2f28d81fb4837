"""Detection of a batch of new curves that, as a whole, differs from the training curves."""

from functools import cached_property

import numpy as np
from scipy.sparse.csgraph import connected_components

from fdaknn._curves.predictors import Predictors
from fdaknn._models.base.learner import Learner
from fdaknn._semimetrics.fitted_metric import FittedMetric
from fdaknn._semimetrics.metric_spec import fit_metric
from fdaknn._semimetrics.training_sample import compute_row_keys, select_canonical_rows
from fdaknn._utils.arrays import FloatArray, IntArray

# The constants were set on real spectra: exchangeable and replicated batches, the sources' own
# splits, and corn on three instruments.
# The maximum numbers of training rows and of new rows that are scored.
_MAX_TRAINING_ROWS, _MAX_BATCH_ROWS = 128, 32
# The minimum numbers of training units, and of distinct specimens in a batch.
_MIN_TRAINING_UNITS, _MIN_BATCH_SPECIMENS = 10, 4
# The ridge penalty, as a fraction of the training rows' total sum of squares.
_RIDGE_FRACTION = 1e-5
# A batch is novel if most of its scores exceed this multiple of this quantile of the held-out ones.
# The threshold does not fall with the size of the batch, so a negligible shift never reaches it.
_THRESHOLD_FACTOR, _THRESHOLD_QUANTILE = 1.5, 0.9
# New curves count as one specimen if their difference scores below this fraction of the median.
_REPLICATE_FRACTION = 0.5


class _RidgeDistance:
    """The ridge-regularised Mahalanobis distance from the mean of training `features`.

    Up to a factor, it is the standard deviation of a prediction by linear kriging. That form needs
    only inner products, so its cost is linear in the number of features. They must vary.
    """

    def __init__(self, features: FloatArray) -> None:
        self._center = features.mean(axis=0)
        self._scale = np.linalg.norm(features - self._center)
        self._training = self._standardize(features)
        gram = self._training @ self._training.T
        self._precision = np.linalg.inv(gram + _RIDGE_FRACTION * np.eye(len(gram)))

    def _standardize(self, features: FloatArray) -> FloatArray:
        """Return `features` centred and scaled, with a column of ones for the unknown mean."""
        return np.column_stack([(features - self._center) / self._scale, np.ones(len(features))])

    def compute_inner_products(self, features: FloatArray) -> FloatArray:
        """Return the inner products `[row, row]` of new `features` under this distance."""
        values = self._standardize(features)
        cross = values @ self._training.T
        return np.asarray(values @ values.T - cross @ self._precision @ cross.T)

    def compute_held_out_squares(self, units: IntArray) -> FloatArray:
        """Return each training row's squared distance, without the rows of its entry of `units`."""
        blocks = np.where(units[:, None] == units, self._precision, 0.0)
        return np.asarray(np.diag(np.linalg.inv(blocks)) - _RIDGE_FRACTION)


class BatchNoveltyDetector:
    """Compares the Mahalanobis distances of a batch with held-out ones of the training curves.

    Another instrument moves every curve a little, in directions in which the training curves hardly
    vary. No single curve need be far, but a fit with slopes amplifies those directions.
    """

    def __init__(self, learner: Learner) -> None:
        self._learner = learner

    @cached_property
    def _metric(self) -> FittedMetric:
        """The learner's metric, or L2 if that discards directions in which a batch may move."""
        learner = self._learner
        if not any(term.definition.discards_directions for term in learner.metric_spec):
            return learner.neighbor_index.metric
        l2_spec = tuple(term.to_l2_term() for term in learner.metric_spec)
        return fit_metric(l2_spec, learner.problem.samples)

    def _compute_features(self, predictors: Predictors, rows: IntArray) -> FloatArray:
        """Return the features `[row, feature]` of `rows` of `predictors` under the metric."""
        embedding = self._metric.embed_curves(*predictors.take_predictors(rows).inputs)
        return self._metric.compute_features(embedding.coords)

    @cached_property
    def _calibration(self) -> tuple[_RidgeDistance, FloatArray] | None:
        """The distance and its held-out squares; None for too few or constant training rows.

        It is also None for a matrix of distances, whose features fit the training rows alone.
        """
        problem = self._learner.problem
        if any(term.definition.data == "distances" for term in self._learner.metric_spec):
            return None
        rows = problem.select_subsample(_MAX_TRAINING_ROWS)
        units = rows if problem.groups is None else problem.groups[rows]
        features = self._compute_features(problem, rows)
        if len(np.unique(units)) < _MIN_TRAINING_UNITS or not np.ptp(features, axis=0).any():
            return None
        distance = _RidgeDistance(features)
        return distance, distance.compute_held_out_squares(units)

    def compute_distance_ratio(self, batch: Predictors) -> float:
        """Return the median distance of `batch` over that of the training rows if novel, else 0."""
        if len(batch) < _MIN_BATCH_SPECIMENS or self._calibration is None:
            return 0.0
        distance, held_out_squares = self._calibration
        median, upper = np.quantile(held_out_squares, [0.5, _THRESHOLD_QUANTILE], method="higher")
        threshold = _THRESHOLD_FACTOR**2 * upper
        rows = select_canonical_rows([*map(compute_row_keys, batch.inputs)], _MAX_BATCH_ROWS)
        products = distance.compute_inner_products(self._compute_features(batch, rows))
        squares = np.diag(products)
        if np.median(squares) <= threshold:
            return 0.0
        is_replicate = squares[:, None] + squares - 2 * products <= _REPLICATE_FRACTION**2 * median
        specimen_count, specimens = connected_components(is_replicate)
        exceedance_count = np.sum(np.bincount(specimens, squares - threshold) > 0)
        is_novel = _MIN_BATCH_SPECIMENS <= specimen_count < 2 * exceedance_count
        return float(np.sqrt(np.median(squares) / median)) if is_novel else 0.0
