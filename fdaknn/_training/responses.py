"""Numeric and class responses: how weighted averages become estimates, and how those are scored."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from fdaknn._curves.curves import Curves
from fdaknn._neighbors.neighbor_lists import NeighborLists
from fdaknn._semimetrics.fitted_metric import project_rows
from fdaknn._utils.arrays import AnyArray, FloatArray, IntArray
from fdaknn._utils.compilation import compile_cached
from fdaknn._utils.memory import check_memory

# The name that summaries and plots show for each value of `Response.loss`.
LOSS_NAMES = {
    "number": "mean squared error",
    "numbers": "mean squared error over variance",
    "curve": "integrated squared error",
    "brier": "Brier score",
    "misclassification": "error rate",
    "log": "log loss",
}
# The choices for the `loss` option of classifiers.
CLASS_LOSSES = ("brier", "misclassification", "log")
# Probabilities this close are tied: they differ only by the rounding error of their sums.
PROBABILITY_TIE_TOLERANCE = 1e-10
# The floor on a probability in the log loss, since a mean of indicators can be 0. A heuristic.
_MIN_PROBABILITY = 1e-4


@compile_cached
def _compute_squared_errors(
    estimates: FloatArray, observed: FloatArray, weights: FloatArray, out: FloatArray
) -> None:
    """Fill `out[query, candidate]` with the squared error, summed over columns with `weights`."""
    for query in range(len(out)):
        for candidate in range(out.shape[1]):
            total = 0.0
            for column in range(len(weights)):
                total += (
                    weights[column]
                    * (estimates[query, candidate, column] - observed[query, column]) ** 2
                )
            out[query, candidate] = total


@compile_cached
def _select_classes(
    probabilities: FloatArray,
    lists: Any,
    slot_proportions: FloatArray,
    class_counts: FloatArray,
    out: IntArray,
) -> None:
    """Fill `out[query, candidate]` with the class that has the highest of `probabilities`.

    A tie goes to the class with the nearest curve in `lists`, then to the largest `class_counts`.
    """
    indptr, slots, distances, _ = lists
    nearest_distances = np.empty(class_counts.shape[1])
    for query in range(len(out)):
        for label in range(len(nearest_distances)):
            nearest_distances[label] = -1.0
        for candidate in range(out.shape[1]):
            row, top_label = probabilities[query, candidate], 0
            for label in range(len(row)):
                if row[label] > row[top_label]:
                    top_label = label
            best_label, tie_count = -1, 0
            for label in range(len(row)):
                tie_count += row[label] >= row[top_label] - PROBABILITY_TIE_TOLERANCE
            for label in range(len(row) if tie_count > 1 else 0):
                if row[label] < row[top_label] - PROBABILITY_TIE_TOLERANCE:
                    continue
                if nearest_distances[label] < 0:
                    entry = indptr[query]
                    while entry < indptr[query + 1] and slot_proportions[slots[entry], label] <= 0:
                        entry += 1
                    nearest_distances[label] = (
                        distances[entry] if entry < indptr[query + 1] else np.inf
                    )
                is_nearer = (
                    best_label < 0 or nearest_distances[label] < nearest_distances[best_label]
                )
                if is_nearer or (
                    nearest_distances[label] == nearest_distances[best_label]
                    and class_counts[query, label] > class_counts[query, best_label]
                ):
                    best_label = label
            out[query, candidate] = top_label if best_label < 0 else best_label


@dataclass(frozen=True, eq=False)
class Response:
    """A numeric response, scored by squared error: one number, several, or a curve for each row.

    Attributes
    ----------
    raw_values
        The response `[row, column]`.
    column_weights
        The weight of each column in the loss.
    weights
        The case weights, with a mean of 1, or None.
    offset
        The level that is subtracted before fitting, so that a large mean costs no precision.
    kind, name, columns, template
        For presenting results: the type of response, its name, its column labels, and for a curve
        response, curves with its grid.
    """

    raw_values: AnyArray
    column_weights: FloatArray
    weights: FloatArray | None = None
    offset: FloatArray | float = 0.0
    kind: str = "number"
    name: str = ""
    columns: Any = None
    template: Curves | None = None

    # Whether the noise variance must be estimated, rather than being determined by the mean.
    has_dispersion: ClassVar[bool] = True

    @cached_property
    def observed(self) -> FloatArray:
        """The response as numbers `[row, column]`; for classes, their indicators."""
        return self.raw_values

    def compute_scaled_values(self) -> FloatArray:
        """Return `values`, scaled so that all columns have equal weight in the loss."""
        return np.asarray(self.values * np.sqrt(self.column_weights))

    @cached_property
    def values(self) -> FloatArray:
        """`observed` minus `offset`, which is what learners estimate."""
        return np.ascontiguousarray(
            self.observed - self.offset if np.any(self.offset) else self.observed
        )

    @property
    def row_weights(self) -> FloatArray:
        """The case weights, or ones."""
        return np.ones(len(self.raw_values)) if self.weights is None else self.weights

    @property
    def loss(self) -> str:
        """The key of the loss in `LOSS_NAMES`."""
        return self.kind

    def take(self, rows: IntArray) -> Self:
        """Return the response of `rows`, with the case weights rescaled to a mean of 1."""
        weights = None if self.weights is None else self.weights[rows] / self.weights[rows].mean()
        return replace(self, raw_values=self.raw_values[rows], weights=weights)

    def with_default_loss(self) -> Self:
        """Return the response under squared error, without class weights."""
        return self

    def with_numeric_values(self, values: FloatArray) -> Response:
        """Return a numeric response of `values`, with the same case weights.

        `values` has either the same columns as this response, or a single column.
        """
        has_same_columns = values.shape[1] == len(self.column_weights)
        column_weights = self.column_weights if has_same_columns else np.ones(1)
        return Response(values, column_weights, self.weights)

    def average_rows(self, by_row: AnyArray, rows: IntArray | slice = slice(None)) -> FloatArray:
        """Return the case-weighted mean of `by_row`, whose first axis corresponds to `rows`."""
        weights = None if self.weights is None else self.weights[rows]
        return np.asarray(np.average(by_row, axis=0, weights=weights))

    def is_linear(self, is_signed: bool) -> bool:
        """Return whether `finalize_estimates` leaves weighted averages unchanged.

        `is_signed` says whether the weights can be negative.
        """
        return True

    def finalize_estimates(self, averages: FloatArray, is_signed: bool = True) -> FloatArray:
        """Return the estimates for weighted `averages` of `values`; see `is_linear`."""
        return averages

    def predict_classes(
        self, estimates: FloatArray, tie_breakers: TieBreakers | None = None
    ) -> IntArray:
        """Return the class code for each of `estimates` `[..., column]`; 0 if numeric."""
        return np.zeros(estimates.shape[:-1], dtype=np.int64)

    def compute_losses(
        self, estimates: FloatArray, rows: IntArray | slice, get_classes: Callable[[], IntArray]
    ) -> FloatArray:
        """Return the losses `[row, candidate]` of `estimates` `[row, candidate, column]` of `rows`.

        `get_classes` returns their predicted classes, and is called only if the loss needs them.
        """
        losses = np.empty(estimates.shape[:2])
        estimates = np.ascontiguousarray(estimates)
        _compute_squared_errors(estimates, self.values[rows], self.column_weights, losses)
        return losses

    @property
    def strata(self) -> IntArray | None:
        """The code of each row by which folds are stratified; None for a numeric response."""
        return None

    def compute_sort_key(self, first_key: FloatArray) -> FloatArray:
        """Return a key for each row, whose order is invariant to the response's units and sign.

        The sign is chosen so that the key does not correlate negatively with `first_key`.
        """
        random_weights = np.random.default_rng(0).uniform(1, 2, (1, len(self.column_weights)))
        direction = random_weights * np.sqrt(self.column_weights)
        key = project_rows(self.values, np.zeros(direction.size), direction)[:, 0]
        centered_first, centered = first_key - first_key.mean(), key - key.mean()
        threshold = -1e-6 * np.linalg.norm(centered_first) * np.linalg.norm(centered)
        return -key if centered_first @ centered < threshold else key

    def compute_noise_scale(
        self, estimated_scale: FloatArray, means: FloatArray, norms: FloatArray
    ) -> FloatArray:
        """Return the standard deviation of the noise at `means`, whose weights have L2 `norms`.

        For a numeric response, it is `estimated_scale`.
        """
        return estimated_scale

    def extend_joint_interval(
        self, center: FloatArray, half_width: FloatArray, unit_half_width: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the centre and half width of a simultaneous interval, if the noise varies in it.

        `unit_half_width` is the half width under noise of unit variance.
        """
        return center, half_width

    def recover_averages(self, estimates: FloatArray) -> FloatArray:
        """Return the averages behind `estimates`: invert `finalize_estimates`, except clipping."""
        return estimates

    def compute_bounds(
        self, center: FloatArray, half_width: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the lower and upper bounds on an estimate, from `center ± half_width`."""
        return center - half_width, center + half_width


# What breaks a tie between classes: the queries' neighbour lists, the class proportions
# `[slot, class]`, and the class counts `[query, class]` among the curves available to each query.
TieBreakers = tuple[NeighborLists, FloatArray, FloatArray]


@dataclass(frozen=True, eq=False)
class ClassResponse(Response):
    """A class response. `raw_values` holds the codes, and learners estimate their indicators.

    `criterion` is one of `CLASS_LOSSES`. `class_weight` multiplies each class's probability and
    loss; "balanced" is the reciprocal of its size. `dtype` is that of categorical labels, or None.
    """

    criterion: str = "brier"
    class_weight: FloatArray | str | None = None
    dtype: Any = None

    has_dispersion = False

    @property
    def loss(self) -> str:
        return self.criterion

    @property
    def codes(self) -> IntArray:
        """The class code of each row."""
        return self.raw_values

    @cached_property
    def class_counts(self) -> IntArray:
        """The number of rows in each class."""
        return np.bincount(self.codes, minlength=len(self.column_weights))

    @cached_property
    def observed(self) -> FloatArray:
        n, class_count = len(self.codes), len(self.column_weights)
        check_memory(24 * n * class_count, f"{class_count:,} classes", "Merge rare classes.")
        indicators = np.zeros((n, class_count))
        indicators[np.arange(n), self.codes] = 1
        return indicators

    @property
    def strata(self) -> IntArray:
        return self.codes

    @cached_property
    def _class_factors(self) -> FloatArray | None:
        """The class weights, scaled to a mean of 1 over the rows; None if there are none."""
        if self.class_weight is None:
            return None
        totals = np.bincount(self.codes, self.weights, len(self.column_weights))
        factors = self.class_weight
        if isinstance(factors, str):
            factors = 1 / np.where(totals > 0, totals, 1)
        return np.asarray(factors * totals.sum() / (factors @ totals))

    def with_default_loss(self) -> Self:
        return replace(self, criterion="brier", class_weight=None)

    def is_linear(self, is_signed: bool) -> bool:
        return not is_signed and self._class_factors is None

    def finalize_estimates(self, averages: FloatArray, is_signed: bool = True) -> FloatArray:
        if self.is_linear(is_signed):
            return averages
        probabilities: FloatArray = np.clip(averages, 0.0, 1.0)
        if self._class_factors is not None:
            probabilities *= self._class_factors
        probabilities /= probabilities.sum(axis=-1, keepdims=True)
        return probabilities

    def predict_classes(
        self, estimates: FloatArray, tie_breakers: TieBreakers | None = None
    ) -> IntArray:
        """Return the most probable class for each of `estimates` `[..., class]`.

        With `tie_breakers`, a tie goes to the class with the nearest curve, then to the largest.
        """
        if tie_breakers is None:
            return np.asarray(estimates.argmax(axis=-1))
        lists, slot_proportions, class_counts = tie_breakers
        classes = super().predict_classes(estimates)
        counts_by_query = np.empty((len(lists), estimates.shape[-1]))
        counts_by_query[:] = class_counts
        _select_classes(estimates, lists.arrays, slot_proportions, counts_by_query, classes)
        return classes

    def compute_losses(
        self, estimates: FloatArray, rows: IntArray | slice, get_classes: Callable[[], IntArray]
    ) -> FloatArray:
        codes = self.codes[rows]
        get_squared_errors = partial(super().compute_losses, estimates, rows, get_classes)
        return self._compute_class_losses(
            codes,
            lambda: estimates[np.arange(len(codes)), :, codes],
            get_squared_errors,
            get_classes,
        )

    def _compute_class_losses(
        self,
        codes: IntArray,
        get_true_probabilities: Callable[[], FloatArray],
        get_squared_errors: Callable[[], FloatArray],
        get_classes: Callable[[], IntArray],
    ) -> FloatArray:
        """Return the class-weighted losses `[row, candidate]` of rows whose classes are `codes`.

        Each function returns an array `[row, candidate]`. Only the one for `criterion` is called.
        """
        if self.criterion == "misclassification":
            losses = np.asarray(get_classes() != codes[:, None], dtype=float)
        elif self.criterion == "log":
            losses = -np.log(np.maximum(get_true_probabilities(), _MIN_PROBABILITY))
        else:
            losses = get_squared_errors()
        return losses if self._class_factors is None else losses * self._class_factors[codes, None]

    def compute_sort_key(self, first_key: FloatArray) -> FloatArray:
        return self.codes.astype(float)

    def compute_noise_scale(
        self, estimated_scale: FloatArray, means: FloatArray, norms: FloatArray
    ) -> FloatArray:
        # The Agresti-Coull adjustment, so that a neighbourhood of one class has a positive width.
        proportion = (np.clip(means, 0, 1) + 2 * norms**2) / (1 + 4 * norms**2)
        return np.asarray(np.sqrt(proportion * (1 - proportion)) * (self.class_counts > 0))

    def extend_joint_interval(
        self, center: FloatArray, half_width: FloatArray, unit_half_width: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        # Wilson's interval is included, since the Agresti-Coull adjustment is too small this far
        # in the tails.
        center, ratio = np.clip(center, 0, 1), unit_half_width**2 * (self.class_counts > 0)
        spread = np.sqrt(ratio * (center * (1 - center) + ratio / 4))
        lower = np.minimum(center - half_width, (center + ratio / 2 - spread) / (1 + ratio))
        upper = np.maximum(center + half_width, (center + ratio / 2 + spread) / (1 + ratio))
        lower, upper = np.clip([lower, upper], 0, 1)
        return (lower + upper) / 2, (upper - lower) / 2

    def recover_averages(self, estimates: FloatArray) -> FloatArray:
        unweighted = estimates if self._class_factors is None else estimates / self._class_factors
        return np.asarray(unweighted / unweighted.sum(axis=1, keepdims=True))

    def compute_bounds(
        self, center: FloatArray, half_width: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return bounds within [0, 1], with the class weights applied in the worst case."""
        center, factors = np.clip(center, 0, 1), self._class_factors
        lower = np.clip(center - half_width, 0, 1)
        upper = np.clip(center + half_width, 0, 1)
        if factors is None:
            return lower, upper
        other_factors = np.array([np.delete(factors, code) for code in range(len(factors))])
        return (
            factors * lower / (factors * lower + other_factors.max(axis=1) * (1 - lower)),
            factors * upper / (factors * upper + other_factors.min(axis=1) * (1 - upper)),
        )
