"""The tuned constants of the kriging family."""

from dataclasses import dataclass


@dataclass(frozen=True)
class KrigingConstants:
    """The constants of kriging's searches. They are heuristics unless a comment gives a source.

    The covariances and the grid of nuggets define the models, and are in `covariances`.
    """

    # Up to this row count, kriging uses all training curves. Its cost is cubic in the row count.
    max_exact_rows: int = 2000
    # Beyond it, this many rows are scored, and k takes each of these values in order while that
    # reduces the error by more than this fraction.
    local_tuning_rows: int = 400
    local_sizes: tuple[float, ...] = (40.0, 80.0, 160.0)
    min_local_gain: float = 0.02
    # The number of the smallest nuggets that are skipped for classes, whose indicators are never
    # smooth. The grid then starts at 1e-5.
    skipped_class_nuggets: int = 6
    # The effective residual degrees of freedom that a nugget must leave.
    min_residual_df: int = 10
    # For an indefinite covariance matrix, the nugget grows by this multiple of the magnitude of
    # the smallest eigenvalue.
    indefinite_shift_factor: float = 1.5
    # The factor by which the bootstrap's pilot enlarges the nugget.
    pilot_nugget_factor: int = 2

    # The number of rows on which the term weights are estimated, at a cubic cost. On daily
    # electricity loads, half as many rows gave a 3% higher error.
    term_weight_rows: int = 700
    # The maximum number of evaluations of their likelihood.
    term_weight_evaluations: int = 30
    # The standard deviation of the normal prior on a log term weight, which is centred on its
    # middle candidate. It stabilises small samples.
    term_weight_prior_sd: float = 3.0
    # The initial value and the bounds of the inverse squared length scale, and of the nugget.
    initial_inverse_length: float = 0.1
    inverse_length_bounds: tuple[float, float] = (1e-4, 10)
    initial_nugget: float = 0.01
    nugget_bounds: tuple[float, float] = (1e-6, 100)


KRIGING = KrigingConstants()
