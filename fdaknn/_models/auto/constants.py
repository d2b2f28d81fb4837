"""The tuned constants of `auto`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class AutoConstants:
    """The constants of the search and of the ensemble weights. n is the number of units."""

    # Screening, selection and penalties: chosen on the real and simulated data of
    # benchmarks/accuracy.py.

    # The number of rows on which candidates are screened: up to `large_sample_rows`, and beyond.
    screening_rows: int = 250
    large_screening_rows: int = 400
    large_sample_rows: int = 2000
    # A candidate is dropped if its penalised error exceeds this multiple of the minimum.
    max_loss_ratio: float = 3.0
    # The number of candidates that are fitted on all rows, and the number of their semi-metrics
    # that are also fitted with neighbours.
    selected_count: int = 20
    neighbors_count: int = 4
    # Beyond this row count both numbers fall as 1 / rows, down to this fraction, since fits cost
    # more and their errors are more precise.
    full_selection_rows: int = 400
    min_selection_fraction: float = 0.25
    # A candidate is rare, and exempt from `selected_count`, if its concentration penalty is below
    # the largest by more than this factor.
    rare_penalty_ratio: int = 5
    # Numeric responses: the relative penalty times n. "Competing" neighbours are those in a search
    # that includes kriging. Linear kriging has none.
    relative_penalty: int = 12
    competing_relative_penalty: int = 6
    # Classes: the additive penalty times n. Competing neighbours get 1 / sqrt(n) more.
    class_additive_penalty: int = 3
    # The concentration penalty times sqrt(n): by default, for competing neighbours on a numeric
    # response, and for shape terms on classes.
    concentration_penalty: int = 20
    competing_concentration_penalty: int = 6
    shape_concentration_penalty: int = 2

    # The remaining constants are heuristics.

    # The weight of the members' mean error against the error of their average. 0 is stacking,
    # which overfits small samples; 1 ignores that the members' errors differ.
    member_error_weight: float = 0.6
    # A member with a smaller ensemble weight is dropped, to save time at each prediction.
    min_ensemble_weight: float = 0.02
    # A member whose error is at least this multiple of the minimum gets no weight.
    max_member_error_ratio: int = 10
    # Fewer units cannot distinguish a slope from noise, so only local means are tried.
    min_units_for_slopes: int = 6
    # The folds that validate `local=True`. Each refits the semi-metric of every member.
    local_fold_count: int = 4
    # The covariances of kriging members, and one more that is tried up to this row count.
    covariances: tuple[str, ...] = ("linear", "matern")
    small_sample_covariance: str = "gaussian"
    max_rows_for_all_covariances: int = 700
    # Beyond this row count nested cross-validation uses this many folds, at under half the cost.
    max_rows_for_ten_folds: int = 100
    large_sample_outer_folds: int = 5


AUTO = AutoConstants()
