"""The R-compatible outlier detection and clustering, on two simulated clusters."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from r_reference_data import get_curve_values

from fdaknn import npfda, usc

TWO_CLUSTERS = (
    get_curve_values(usc.rproc2fdata(60, sigma="vexponential", rng=1))
    + 8 * (np.arange(60) >= 35)[:, None]
)


@pytest.mark.parametrize(
    "metric",
    [
        {},
        {"w": np.arange(51.0)},
        {"metric": "semimetric.pca", "q": 2},
        {"metric": "metric.hausdorff"},
    ],
)
def test_outliers_and_clusters_are_recovered_with_one_based_indices(metric):
    result = usc.outliers_depth_pond(TWO_CLUSTERS[:37], nb=10, **metric)
    assert_array_equal(result.outliers, [36, 37])
    assert_array_equal(result["dep.out"], result["Dep"][result["Dep"] < result["quantile"]])
    metric_arguments = {name: value for name, value in metric.items() if name != "metric"}
    fit = usc.kmeans_fd(
        TWO_CLUSTERS,
        [1, 60],
        metric.get("metric", "metric.lp"),
        usc.func_mean,
        9,
        metric_arguments,
        draw=False,
    )
    assert_array_equal(fit.cluster, [1] * 35 + [2] * 25)
    assert_allclose(
        get_curve_values(fit.centers),
        [TWO_CLUSTERS[:35].mean(axis=0), TWO_CLUSTERS[35:].mean(axis=0)],
    )
    assert_array_equal(pickle.loads(pickle.dumps(fit)).predict(TWO_CLUSTERS[[50, 3]] + 0.1), [2, 1])


def test_classif_npfda_recovers_cluster_count():
    result = npfda.classif_npfda(TWO_CLUSTERS, 0, 8, (0, 1), threshold=0.05)
    assert [list(members) for members in result["Partition"]] == [
        list(range(1, 36)),
        list(range(36, 61)),
    ]
    distances = npfda.semimetric_deriv(TWO_CLUSTERS[:35], TWO_CLUSTERS[:35], 0, 8)
    assert_array_equal(result.medians[0], TWO_CLUSTERS[distances.sum(axis=1).argmin()])


@pytest.mark.filterwarnings("ignore:1 row with missing")
def test_incomplete_curve_yields_nan_without_imputation():
    incomplete = TWO_CLUSTERS.copy()
    incomplete[3, 4] = np.nan
    for result in (
        usc.norm_fdata(incomplete),
        usc.metric_lp(TWO_CLUSTERS[0], incomplete)[0],
        usc.outliers_depth_trim(incomplete).dep,
        usc.kmeans_fd(incomplete, draw=False).predict(incomplete),
    ):
        assert np.flatnonzero(np.isnan(result)).tolist() == [3]
