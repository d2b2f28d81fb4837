"""Small-ball probabilities and the intrinsic dimension of a sample of curves."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from fdaknn._api.distance_matrix import fit_metric_formula, split_row_blocks
from fdaknn._api.option_types import FormulaData
from fdaknn._formula.design import DesignRows
from fdaknn._frames.fdatagrid import to_float_array
from fdaknn._neighbors.compiled_search import RELATIVE_TIE_TOLERANCE
from fdaknn._neighbors.dimension import estimate_intrinsic_dimension
from fdaknn._neighbors.neighbor_index import NeighborIndex
from fdaknn._persistence.records import Storable
from fdaknn._semimetrics.fitted_metric import Embedding
from fdaknn._semimetrics.metric_spec import format_metric_spec
from fdaknn._semimetrics.training_sample import compute_row_keys, select_canonical_rows
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.parallel import limit_threads, map_parallel
from fdaknn.exceptions import InputError

# The values of these constants are heuristics.
# The maximum number of training curves used as centres, which keeps the time linear in n.
_MAX_CENTERS = 1000
# The number of default radii, and of the curves whose distances set their range.
_DEFAULT_RADIUS_COUNT = 40
_RADIUS_SAMPLE_SIZE = 32
# The smallest default radius is the positive sampled distance of this rank.
_MIN_RADIUS_RANK = 16
# A distance below this fraction of the largest is treated as zero in choosing the default radii.
_ZERO_DISTANCE_TOLERANCE = 1e-9


@dataclass(frozen=True, repr=False)
class SmallBall(Storable):
    """Small-ball probabilities, as returned by `small_ball`.

    Attributes
    ----------
    term : str
        The semi-metric.
    probabilities : DataFrame
        The proportion of training curves within each radius (columns) of each centre (rows).
    dimension : float
        The intrinsic dimension: the slope of log probability on log radius in the smallest balls.
    """

    term: str
    probabilities: pd.DataFrame
    dimension: float

    @property
    def mean(self) -> pd.Series:
        """The mean probability at each radius."""
        return self.probabilities.mean().rename("probability")

    def __repr__(self) -> str:
        return f"<small_ball: {self.term}; intrinsic dimension {self.dimension:.2f}>"

    def plot(self, ax: Axes | None = None) -> Figure:
        """Plot the probability against the radius, on log scales.

        Parameters
        ----------
        ax : Axes, default=None
            The axes to draw on; None creates a figure.

        Returns
        -------
        Figure
            The figure that contains the plot.
        """
        from fdaknn._plotting.drawing import BLUE, RED, escape_label, prepare_axes

        figure, (ax,) = prepare_axes(1, ax, (5.6, 4.0))
        mean = self.mean[(self.mean > 0) & (self.mean.index > 0)]
        low, high = self.probabilities[mean.index].quantile([0.1, 0.9]).to_numpy()
        ax.fill_between(
            mean.index,
            np.maximum(low, mean.min()),
            np.maximum(high, mean.min()),
            color=BLUE,
            alpha=0.2,
            lw=0,
            label="Middle 80% of centres",
        )
        ax.loglog(mean.index, mean, color=BLUE, label="Mean")
        small_radius_mean = mean[mean <= max(0.1, mean.min())]
        if np.isfinite(self.dimension) and len(small_radius_mean) > 1:
            radii, middle = small_radius_mean.index, len(small_radius_mean) // 2
            relative_radii = radii.to_numpy() / radii[middle]
            line = small_radius_mean.iloc[middle] * relative_radii**self.dimension
            ax.loglog(radii, line, "--", color=RED, label=f"Slope {self.dimension:.1f}")
        ax.tick_params(which="minor", labelbottom=mean.index.max() < 4 * mean.index.min())
        ax.set(xlabel="Radius ε", ylabel="Share of curves within ε", title=escape_label(self.term))
        ax.legend(frameon=False, fontsize="small")
        return figure


def small_ball(
    term: str,
    data: FormulaData | None = None,
    newdata: FormulaData | None = None,
    *,
    eps: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> SmallBall:
    """Estimate small-ball probabilities: the proportion of curves within a radius of a curve.

    The lower the intrinsic dimension, the faster nearest-neighbour estimates converge.

    Parameters
    ----------
    term : str
        A distance term with one value for each argument, or several joined by `+`.
    data : DataFrame or mapping, default=None
        The curves. Names that are not in `data` are looked up in the caller's scope.
    newdata : DataFrame or mapping, default=None
        The centres of the balls. None uses up to 1,000 of the curves in `data`, each excluded from
        its own ball.
    eps : float or sequence of float, default=None
        The non-negative radii. None uses 40 log-spaced radii that span the distances.
    n_jobs : int, default=None
        The maximum number of threads; None uses one per core. Results do not depend on it.

    Returns
    -------
    SmallBall
        The probabilities and the intrinsic dimension.

    See Also
    --------
    distances : The matrix of distances.

    Examples
    --------
    >>> import fdaknn as fk
    >>> round(fk.small_ball("x", fk.datasets.simulate_regression(2000, dimension=2)).dimension)
    2
    """
    with limit_threads(n_jobs):
        design, metric_spec, metric = fit_metric_formula(term, data)
        training = design.rows
        if (curve_count := len(training.complete_row_indices)) < 3:
            raise InputError(f"small_ball needs at least 3 curves; the data has {curve_count}.")
        neighbor_index = NeighborIndex(metric, training.inputs)
        keys = [compute_row_keys(curves) for curves in training.inputs]
        compute_block = metric.distance_factory(neighbor_index.embedding.coords)
        subsample = select_canonical_rows(keys, _RADIUS_SAMPLE_SIZE)
        radii = _select_radii(eps, compute_block(neighbor_index.embedding.coords[subsample]))
        centers: Embedding
        if newdata is None:
            center_indices = np.sort(select_canonical_rows(keys, _MAX_CENTERS))
            rows = DesignRows(
                (), training.z, training.labels[center_indices], np.arange(len(center_indices))
            )
            centers = neighbor_index.embedding.take(center_indices)
        else:
            rows = design.evaluate_predictors(newdata)
            centers = metric.embed_curves(*rows.inputs)

        def count_within_radii(block: slice) -> FloatArray:
            """Return the counts `[centre, radius]` of training curves, for a block of centres."""
            lower_bounds = (
                compute_block(centers.coords[block]) - centers.rounding_tolerance[block, None]
            )
            radius_indices = np.searchsorted(radii * (1 + RELATIVE_TIE_TOLERANCE), lower_bounds)
            return np.array(
                [np.bincount(row, minlength=len(radii) + 1)[:-1].cumsum() for row in radius_indices]
            )

        blocks = split_row_blocks(len(centers), len(neighbor_index))
        block_counts = map_parallel(count_within_radii, blocks, "Small balls")
        counts = np.vstack([np.empty((0, len(radii))), *block_counts])
        excludes_center = newdata is None
        proportions = (counts - excludes_center) / (len(neighbor_index) - excludes_center)
        probabilities = pd.DataFrame(rows.pad_to_all_rows(proportions), rows.index, radii)
        return SmallBall(
            format_metric_spec(metric_spec),
            probabilities.rename_axis(columns="eps"),
            estimate_intrinsic_dimension(neighbor_index),
        )


def _select_radii(eps: object, sampled_distances: FloatArray) -> FloatArray:
    """Return the sorted radii: `eps`, validated, or if None a log grid over `sampled_distances`."""
    if eps is None:
        tolerance = _ZERO_DISTANCE_TOLERANCE * sampled_distances.max()
        positive = sampled_distances[sampled_distances > tolerance]
        if not positive.size:
            return np.zeros(1)
        min_radius = np.sort(positive)[:_MIN_RADIUS_RANK].max()
        return np.unique(np.geomspace(min_radius, positive.max(), _DEFAULT_RADIUS_COUNT))
    radii: FloatArray = np.unique(to_float_array(eps, "eps"))
    if not radii.size or not (radii >= 0).all():
        raise InputError(f"eps must hold radii that are not negative; got {eps!r}.")
    return radii
