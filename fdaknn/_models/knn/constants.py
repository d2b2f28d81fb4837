"""The tuned constants of the knn family."""

from dataclasses import dataclass


@dataclass(frozen=True)
class KnnConstants:
    """The constants that trade the resolution of the search for k or h against its cost.

    All are heuristics: no benchmark is on record as having set them. A "signed" fit is one whose
    weights can be negative, such as a local linear fit. A "sweep" scores all sizes in one pass
    along a neighbour list.
    """

    # The largest k in the first stage of the grid, and the factor by which each stage extends it.
    first_stage_size: int = 100
    stage_growth: float = 3.0
    # The factor by which the first stage is longer for signed fits and for bagged rank weights.
    long_stage_factor: int = 4
    # Without a sweep each size costs a pass, and the first stage scores all rows. So a large
    # sample's first stage is shorter by this divisor, and later stages grow by this factor.
    unswept_stage_divisor: int = 4
    unswept_stage_growth: float = 4.0
    # Without a sweep: the row count up to which every k is scored; beyond that row count, the k up
    # to which every k is still scored; and the ratio between larger candidates.
    unswept_max_exhaustive_rows: int = 300
    unswept_max_consecutive_k: int = 20
    unswept_k_ratio: float = 1.1
    # With a sweep: the ratio between candidates beyond `first_stage_size`.
    swept_k_ratio: float = 1.03
    # Signed fits: the smallest k, the ratio between candidates, the growth of the stages, and the
    # multiple of the first stage that the row count must exceed for the grid to have stages.
    signed_min_k: int = 12
    signed_k_ratio: float = 1.5
    signed_stage_growth: float = 2.3
    signed_staging_ratio: float = 1.5

    # The number of rows whose distances set the range of the bandwidths.
    bandwidth_sample_rows: int = 128
    # The smallest bandwidth, as a multiple of the median distance to the nearest distinct curve.
    min_bandwidth_factor: float = 0.7
    signed_min_bandwidth_factor: float = 1.3
    # The largest bandwidth: this quantile of the pairwise distances, times a factor if signed.
    max_bandwidth_quantile: float = 0.9
    signed_max_bandwidth_factor: int = 2
    # The scale of all bandwidths under an untruncated Gaussian kernel, which reaches about 3 h.
    gaussian_bandwidth_factor: float = 0.35
    # The ratio between consecutive bandwidths.
    bandwidth_ratio: float = 1.05
    gaussian_bandwidth_ratio: float = 1.15
    signed_bandwidth_ratio: float = 1.25
    # The limits on the number of bandwidths.
    min_bandwidth_count: int = 8
    max_bandwidth_count: int = 100
    signed_max_bandwidth_count: int = 20
    # The minimum number of bandwidths in the first stage, and the growth of the stages.
    min_first_stage_bandwidths: int = 5
    bandwidth_stage_growth: float = 1.3

    # The search stops if a stage reduces the error by no more than this fraction,
    min_stage_gain: float = 2e-3
    # or if the best size is below this fraction of the largest size scored: in general, where a
    # stage is expensive, and for bandwidths.
    interior_fraction: float = 0.5
    expensive_interior_fraction: float = 0.7
    bandwidth_interior_fraction: float = 0.85
    # Up to this row count, every candidate is scored on all rows.
    max_fully_scored_rows: int = 4000
    # The effective row count that a subsample keeps: about 1,800 rows under normal errors.
    min_effective_rows: int = 600
    # The number of folds that replaces leaving out each group under `mutual=True`.
    mutual_group_folds: int = 50

    # `local=True`: the range within which the candidates for m double, and the maximum number of
    # sizes among which a query chooses.
    min_local_m: int = 5
    max_local_m: int = 640
    max_local_sizes: int = 24

    # The factors by which the bootstrap's pilot enlarges k and h.
    pilot_k_factor: int = 2
    pilot_bandwidth_factor: float = 1.5


KNN = KnnConstants()
