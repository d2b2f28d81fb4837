"""The tuned constants of the glm family."""

from dataclasses import dataclass


@dataclass(frozen=True)
class GlmConstants:
    """The constants of linear and additive models.

    They are heuristics unless a comment gives a source. Numerical tolerances are defined
    next to the code that uses them.
    """

    # The maximum number of rows on which the smoothness of a linear or additive model is tuned.
    linear_tuning_rows: int = 20_000
    additive_tuning_rows: int = 2000
    # Larger groups are cheaper to leave out in folds than through their block of the hat matrix.
    max_closed_form_group_size: int = 12
    # The maximum number of curves whose covariances span a smooth effect. It keeps the cost linear
    # in the number of rows.
    max_landmarks: int = 400
    # The maximum number of principal axes of a penalised linear effect.
    max_coordinates: int = 500
    # Under separation, the precision of the prior on a standardised coefficient, in units of one
    # row's information. For balanced classes under the logit link, its standard deviation is 5.
    weak_prior_precision: float = 0.16
    # Separation is detected if a linear predictor's variance exceeds that from one row this much.
    separation_variance_ratio: float = 1e5
    # The largest multinomial model whose covariance is computed, in about 1 GB and 20 seconds.
    max_multinomial_coefficients: int = 6000
    # A multinomial model is tuned in this many folds. A term's penalty descends until the held-out
    # deviance exceeds its minimum by this ratio, and the best is then multiplied by these factors.
    multinomial_folds: int = 5
    max_descent_ratio: float = 1.02
    refinement_factors: tuple[float, ...] = (0.3, 3.0)
    # The covariances that a multinomial additive model tries, since each costs a descent.
    multinomial_covariances: tuple[str, ...] = ("linear", "matern")
    # A model is linearised at probabilities this far from 0 and 1, to bound the working response.
    linearization_margin: float = 1e-5
    # In the test of a linear term, a working weight is at most this multiple of the median. If a
    # few rows have most of the weight, the others cannot predict them, and the estimate is erratic.
    max_working_weight_ratio: float = 30.0
    # Under separation, the weak prior determines a coefficient whose posterior variance exceeds
    # this fraction of the prior's.
    min_prior_variance_fraction: float = 0.02
    # Intervals use the least smoothing whose restricted deviance is within this of the minimum. For
    # curves they use at least this many degrees of freedom, or one for this many rows or groups.
    # These were set on benchmarks/calibration.py: lower values cover less than 91% there.
    undersmoothing_deviance: float = 6.0
    undersmoothing_df: float = 12.0
    units_per_undersmoothing_df: float = 4.0
    # An interval also spans that of a linear effect, unless its deviance is higher by this much.
    linear_deviance: float = 20.0
    # The maximum number of backfitting passes over the terms.
    max_backfitting_passes: int = 4
    # The largest factor by which one Fisher scoring step is trusted to reduce a penalty.
    max_penalty_reduction: float = 1001.0
    # Full fits step along the grid of penalties by these strides, while a step reduces the
    # deviance by more than this fraction.
    penalty_strides: tuple[int, ...] = (-4, 4, -2, 2)
    min_deviance_gain: float = 0.002


GLM = GlmConstants()
