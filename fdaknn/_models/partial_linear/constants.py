"""The tuned constants of the partial linear family."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PartialLinearConstants:
    """The constants of both estimators. They are heuristics unless a comment gives a source."""

    # The covariances of the kriging models that predict each column from the curves.
    covariances: tuple[str, ...] = ("linear", "matern", "long gaussian")
    # With several inputs, a sum of these covariances is tried too, tuned in this many passes.
    additive_covariances: tuple[str, ...] = ("linear", "matern")
    backfitting_passes: int = 3
    # A sample with more rows than the first is partitioned into regions with at most as many rows
    # as the second, so that the time is linear in n.
    max_unpartitioned_rows: int = 700
    max_region_rows: int = 350
    # A model's weight is proportional to (minimum error / its error) ** (n / this).
    weight_temperature: int = 12
    # A model with a smaller fraction of the total weight is dropped from the average.
    min_model_weight: float = 0.05
    # The maximum number of rounds that add the square and cube of the estimate as regressors.
    polynomial_rounds: int = 3
    # They are tried only if less than this fraction of the variance is unexplained, since a poor
    # held-out estimate mostly mirrors the row's own noise.
    max_unexplained_fraction: float = 0.7
    # They are kept only if they reduce the residual sum of squares by more than this fraction.
    min_polynomial_gain: float = 0.03
    # The divisor of the response's nugget. Shrinkage causes correlated errors in Y and Z, which
    # bias β, whereas noise only widens its interval. On real spectra, this value removes a third
    # to a half of the bias.
    undersmoothing_factor: float = 15.0
    # So the bias that remains is about this multiple of the bias that was removed.
    remaining_bias_ratio: float = 1.5

    # Speckman's estimator uses 1 + this * (number of coefficients) / (number of units) folds,
    # rounded up and within these bounds: more where each coefficient rests on few rows.
    speckman_fold_scale: int = 500
    speckman_fold_bounds: tuple[int, int] = (3, 20)


PARTIAL_LINEAR = PartialLinearConstants()
