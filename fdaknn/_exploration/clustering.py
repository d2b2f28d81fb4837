"""K-means and agglomerative clustering of curves under a semi-metric."""

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.metrics import silhouette_samples
from threadpoolctl import threadpool_limits

from fdaknn._api.option_types import FormulaData, PanelAxes
from fdaknn._exploration.metric_sample import (
    MeanCurves,
    MetricSample,
    compute_mean_curves,
    compute_reference_distances,
)
from fdaknn._persistence.records import State, Storable
from fdaknn._results.report import Report
from fdaknn._semimetrics.fitted_metric import Embedding
from fdaknn._utils.arrays import FloatArray, IntArray, find_first_minimum
from fdaknn._utils.parallel import limit_threads
from fdaknn._utils.seeds import Seed, make_seed
from fdaknn._utils.validation import MAX_CANDIDATE_COUNT, check_choice, check_integer, ensure_list
from fdaknn.exceptions import InputError

type ClusterMethod = Literal["kmeans", "ward", "average", "complete", "single"]

# The accepted values of `method`.
_CLUSTER_METHODS = get_args(ClusterMethod.__value__)
# The largest number of clusters in the default search. A heuristic.
_MAX_DEFAULT_CLUSTERS = 10
# A lower mean silhouette width indicates no substantial structure, by Kaufman and Rousseeuw's rule.
_MIN_SILHOUETTE_WIDTH = 0.25
# Mean silhouette widths within this of the largest are tied, and the fewest clusters are selected.
# A heuristic allowance for rounding error.
_SILHOUETTE_TOLERANCE = 1e-9
# The number of random starts of k-means on the reference curves, and the iteration limit of its
# refinement on all curves. Both are heuristics.
_KMEANS_STARTS = 10
_MAX_KMEANS_ITERATIONS = 3000
# The relative size of the perturbation that breaks ties. A heuristic: far above rounding error,
# and below the precision of measurements.
_JITTER = 1e-6


class Clusters(Storable):
    """Clusters of curves, as returned by `cluster`. They are numbered from 0, largest first."""

    def __init__(
        self,
        sample: MetricSample,
        method: str,
        codes: IntArray,
        cluster_silhouettes: FloatArray,
        medoid_indices: IntArray,
        silhouettes_by_count: dict[int, float],
    ) -> None:
        self._sample = sample
        self._method = method
        self._codes = codes
        self._cluster_silhouettes = cluster_silhouettes
        self._medoid_indices = medoid_indices
        self._silhouettes_by_count = silhouettes_by_count

    def _to_state(self) -> State:
        return {
            "sample": self._sample,
            "method": self._method,
            "codes": self._codes,
            "cluster_silhouettes": self._cluster_silhouettes,
            "medoid_indices": self._medoid_indices,
            "silhouettes_by_count": self._silhouettes_by_count,
        }

    def __repr__(self) -> str:
        sizes = ", ".join(map(str, np.bincount(self._codes)))
        return f"<cluster: {self._sample.metric_description}; {self._method}; sizes {sizes}>"

    @property
    def n_clusters(self) -> int:
        """The number of clusters."""
        return len(self._medoid_indices)

    @property
    def labels(self) -> pd.Series:
        """Each row's cluster; NaN in rows with missing values."""
        return self._sample.to_series(self._codes.copy(), "cluster")

    @property
    def medoids(self) -> pd.Series:
        """For each cluster, the label of the row with the smallest total distance to the rest."""
        row_labels = self._sample.labels[self._medoid_indices].to_flat_index()
        return pd.Series(row_labels, self._cluster_index, name="medoid")

    @property
    def centers(self) -> MeanCurves:
        """Each cluster's mean curve, in the form that `median_curve` returns.

        Under a non-Euclidean distance, where averaging would blur the shapes, these are the
        medoids' curves.
        """
        return compute_mean_curves(self._sample, self._select_center_rows(), self._cluster_index)

    @property
    def silhouettes(self) -> pd.Series:
        """The mean silhouette width for each candidate number of clusters."""
        return pd.Series(self._silhouettes_by_count, name="silhouette").rename_axis("n_clusters")

    @property
    def _cluster_index(self) -> pd.Index:
        """The cluster numbers, as a pandas index."""
        return pd.RangeIndex(self.n_clusters, name="cluster")

    def _select_center_rows(self) -> list[IntArray]:
        """Return the rows averaged for each centre: all members, or if non-Euclidean the medoid."""
        if not self._sample.metric.is_euclidean:
            return list(self._medoid_indices[:, None])
        return [np.flatnonzero(self._codes == code) for code in self._cluster_index]

    def predict(
        self, newdata: FormulaData | None = None, *, n_jobs: int | None = None
    ) -> pd.Series:
        """Assign new curves to clusters.

        After k-means a curve gets the cluster of the nearest centroid, and otherwise that of the
        nearest training curve.

        Parameters
        ----------
        newdata : DataFrame or mapping, default=None
            The curves to assign. None returns `labels`.
        n_jobs : int, default=None
            The maximum number of threads; None uses one per core. Results do not depend on it.

        Returns
        -------
        Series
            Each row's cluster; NaN in rows with missing values.
        """
        if newdata is None:
            return self.labels
        sample = self._sample
        with limit_threads(n_jobs):
            rows, codes = sample.design.evaluate_predictors(newdata), np.empty(0, dtype=int)
            if len(rows.complete_row_indices):
                embedding = sample.metric.embed_curves(*rows.inputs)
                if self._method == "kmeans":
                    codes = _assign_to_nearest_centroid(sample, self._codes, embedding)
                else:
                    reference_codes = self._codes[sample.select_reference_rows()]
                    codes = _assign_to_nearest_curve(sample, reference_codes, embedding)
            return sample.to_series(codes, "cluster", rows)

    def summary(self) -> Report:
        """Summarise the clusters.

        Returns
        -------
        Report
            Each cluster's size, silhouette width and medoid, and the mean silhouette width for
            each candidate number of clusters.
        """
        sizes = np.bincount(self._codes)
        mean_silhouette = self._silhouettes_by_count[self.n_clusters]
        table = {"size": sizes, "silhouette": self._cluster_silhouettes, "medoid": self.medoids}
        tables = {"Clusters": pd.DataFrame(table, self._cluster_index)}
        if was_selected := len(self._silhouettes_by_count) > 1:
            tables["Numbers tried"] = self.silhouettes.to_frame()
        facts = {
            "Method": self._method,
            "Clusters": f"{self.n_clusters}{', chosen by silhouette width' * was_selected}",
            "Mean silhouette": mean_silhouette,
        }
        notes = []
        if mean_silhouette < _MIN_SILHOUETTE_WIDTH:
            notes.append("The clusters overlap so much that the curves may have none.")
        if was_selected and sizes.min() < min(3, sizes.max() / 10):
            notes.append("A cluster of one or two curves may be outliers; see outliers(...).")
        return Report("Clusters of curves", self._sample.summary_facts | facts, tables, notes)

    def plot(self, ax: PanelAxes | None = None) -> Figure:
        """Plot the curves by cluster and, if several numbers were tried, their silhouette widths.

        Parameters
        ----------
        ax : Axes or sequence of Axes, default=None
            One axes per panel. None creates a figure.

        Returns
        -------
        Figure
            The figure that contains the plot.
        """
        from fdaknn._exploration.curve_plots import plot_clusters

        return plot_clusters(
            self._sample, self._codes, self._select_center_rows(), self._silhouettes_by_count, ax
        )


def _assign_to_nearest_centroid(
    sample: MetricSample, codes: IntArray, queries: Embedding
) -> IntArray:
    """Return the cluster with the nearest centroid for each query; `codes` cluster the sample."""
    order = sample.select_reference_rows(None)
    training, codes = sample.euclidean_coordinates[order], codes[order]
    centroids = np.array([training[codes == code].mean(axis=0) for code in range(codes.max() + 1)])
    return find_first_minimum(cdist(sample.euclidean_map(queries), centroids))


def _assign_to_nearest_curve(
    sample: MetricSample, reference_codes: IntArray, queries: Embedding
) -> IntArray:
    """Return, for each query, the entry of `reference_codes` of its nearest reference curve."""
    reference = sample.embedding.take(sample.select_reference_rows())
    nearest = compute_reference_distances(sample.metric, queries, reference, find_first_minimum)
    return np.asarray(reference_codes[nearest])


def _draw_jitter(*shape: int) -> FloatArray:
    """Return a fixed array of pseudo-random factors near 1, for rows in canonical order.

    scikit-learn would break ties by rounding error, which depends on the row order and the units.
    """
    return 1 + _JITTER * np.random.default_rng(0).random(shape)


def _jitter_reference_coordinates(sample: MetricSample, matrix: FloatArray) -> FloatArray:
    """Return the perturbed coordinates of the reference curves, whose distances are `matrix`.

    Each is scaled about their medoid, which commutes with rotations. Duplicates remain equal.
    """
    first_duplicates = np.argmax(matrix == 0, axis=1)
    coordinates = sample.euclidean_coordinates[sample.select_reference_rows()[first_duplicates]]
    medoid = coordinates[find_first_minimum(matrix.sum(axis=1))]
    return np.asarray(
        medoid + (coordinates - medoid) * _draw_jitter(len(matrix), 1)[first_duplicates]
    )


def _fit_kmeans(coordinates: FloatArray, n_clusters: int, **options: object) -> IntArray:
    """Return the k-means codes of `coordinates`, in canonical order, with `KMeans`'s `options`."""
    # With tol=0, k-means converges only when each curve is nearest to its own centroid.
    model = KMeans(n_clusters, tol=0, **options)
    # The weights break ties between centroids, and between the candidates of k-means++.
    return np.asarray(model.fit_predict(coordinates, sample_weight=_draw_jitter(len(coordinates))))


def _cluster_reference_curves(
    sample: MetricSample, matrix: FloatArray, method: str, n_clusters: int, seed: int
) -> IntArray:
    """Return the cluster codes of the reference curves, whose pairwise distances are `matrix`."""
    if method not in ("kmeans", "ward"):
        jitter = _draw_jitter(*matrix.shape)
        model = AgglomerativeClustering(n_clusters, metric="precomputed", linkage=method)
        return np.asarray(model.fit_predict(matrix * (jitter + jitter.T)))
    coordinates = _jitter_reference_coordinates(sample, matrix)
    if method == "ward":
        return np.asarray(AgglomerativeClustering(n_clusters).fit_predict(coordinates))
    return _fit_kmeans(coordinates, n_clusters, n_init=_KMEANS_STARTS, random_state=seed % 2**32)


def _extend_to_all_curves(
    sample: MetricSample, matrix: FloatArray, method: str, reference_codes: IntArray
) -> IntArray:
    """Return the cluster codes of all curves, given the reference curves' codes and distances.

    K-means is refined on all curves; other methods assign each to its nearest reference curve.
    """
    reference, codes = sample.select_reference_rows(), np.empty(len(sample), dtype=int)
    if len(reference) < len(sample) and method == "kmeans":
        coordinates = _jitter_reference_coordinates(sample, matrix)
        centroids = np.array(
            [
                coordinates[reference_codes == code].mean(axis=0)
                for code in np.unique(reference_codes)
            ]
        )
        order = sample.select_reference_rows(None)
        codes[order] = _fit_kmeans(
            sample.euclidean_coordinates[order],
            len(centroids),
            init=centroids,
            n_init=1,
            max_iter=_MAX_KMEANS_ITERATIONS,
        )
        return codes
    if len(reference) < len(sample):
        codes = _assign_to_nearest_curve(sample, reference_codes, sample.embedding)
    codes[reference] = reference_codes
    return codes


def _select_cluster_counts(n_clusters: object, matrix: FloatArray) -> list[int]:
    """Return the ascending candidate numbers of clusters, given the distances in `matrix`."""
    distinct_count = int(np.sum(~np.tril(matrix == 0, -1).any(axis=1)))
    if n_clusters is not None:
        limit_note = ", the distinct curves compared"
        counts = {
            check_integer("n_clusters", count, 1, distinct_count, limit_note)
            for count in ensure_list(n_clusters, "n_clusters", MAX_CANDIDATE_COUNT)
        }
        if not counts or (1 in counts and len(counts) > 1):
            raise InputError(
                "n_clusters must be a number, or a list of numbers from 2 up; one cluster has no "
                "silhouette to compare."
            )
        return sorted(counts)
    # Clusters that average fewer than three curves have high silhouette widths by chance.
    max_count = min(_MAX_DEFAULT_CLUSTERS, distinct_count, max(len(matrix) // 3, 2))
    return list(range(2, max_count + 1)) or [1]


def _compute_silhouettes(matrix: FloatArray, codes: IntArray) -> FloatArray:
    """Return each curve's silhouette width; zeros for one cluster or for only singletons."""
    if not 1 < len(np.unique(codes)) < len(codes):
        return np.zeros(len(codes))
    return np.asarray(silhouette_samples(matrix, codes, metric="precomputed"))


def cluster(
    term: str,
    data: FormulaData | None = None,
    n_clusters: int | Sequence[int] | None = None,
    *,
    method: ClusterMethod = "kmeans",
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> Clusters:
    """Partition curves into clusters under a semi-metric.

    Parameters
    ----------
    term : str
        A distance term with one value for each argument, or several joined by `+`.
    data : DataFrame or mapping, default=None
        The curves. Names that are not in `data` are looked up in the caller's scope.
    n_clusters : int or sequence of int, default=None
        The number of clusters, or candidates, of which that with the largest mean silhouette width
        is selected. None tries 2 to 10.
    method : {"kmeans", "ward", "average", "complete", "single"}, default="kmeans"
        scikit-learn's k-means, or its agglomerative clustering with this linkage.
    rng : int, Generator or None, default=0
        The seed of the random starts of k-means.
    n_jobs : int, default=None
        The maximum number of threads; None uses one per core. Results do not depend on it.

    Returns
    -------
    Clusters
        The cluster of each row, with the centres and the silhouette widths.

    See Also
    --------
    outliers : Detection of outlying curves, which may otherwise form small clusters.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> groups = fk.cluster("deriv(absorp, 2)", meat)
    >>> meat.fat.groupby(groups.labels).mean().round().tolist()
    [11.0, 35.0]
    """
    check_choice("method", method, _CLUSTER_METHODS)
    # With several OpenMP threads, the summation order in k-means would not be reproducible.
    with limit_threads(n_jobs), threadpool_limits(1, "openmp"):
        sample, seed = MetricSample(term, data), make_seed(rng)
        sample.check_size(3, "cluster")
        reference = sample.select_reference_rows()
        embedding = sample.embedding.take(reference)
        matrix = compute_reference_distances(sample.metric, embedding, embedding)
        matrix = (matrix + matrix.T) / 2
        np.fill_diagonal(matrix, 0)
        counts = _select_cluster_counts(n_clusters, matrix)
        partitions = [
            _cluster_reference_curves(sample, matrix, method, count, seed) for count in counts
        ]
        mean_silhouettes = np.array(
            [_compute_silhouettes(matrix, codes).mean() for codes in partitions]
        )
        best_index = np.argmax(mean_silhouettes >= mean_silhouettes.max() - _SILHOUETTE_TOLERANCE)
        codes = _extend_to_all_curves(sample, matrix, method, partitions[best_index])
        # Clusters of equal size are numbered in canonical row order, not in input order.
        sizes = pd.Series(codes[sample.select_reference_rows(None)]).value_counts(sort=False)
        codes = sizes.sort_values(ascending=False, kind="stable").index.get_indexer(codes)
        members = [np.flatnonzero(codes[reference] == code) for code in range(codes.max() + 1)]
        medoids = [
            indices[find_first_minimum(matrix[np.ix_(indices, indices)].sum(axis=1))]
            for indices in members
        ]
        curve_silhouettes = _compute_silhouettes(matrix, codes[reference])
        return Clusters(
            sample,
            method,
            codes,
            np.array([curve_silhouettes[indices].mean() for indices in members]),
            reference[medoids],
            dict(zip(counts, mean_silhouettes.tolist(), strict=True)),
        )
