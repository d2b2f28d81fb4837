"""`cluster`, compared with known labels and with SciPy's hierarchical clustering."""

import pickle

import numpy as np
import pandas as pd
import pytest
from exploration_curves import GRID, simulate_clusters, simulate_ou_curves
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from sklearn.metrics import adjusted_rand_score

import fdaknn as fk

X, LABELS = simulate_clusters([30, 20, 10])
NEW, NEW_LABELS = simulate_clusters([2, 2, 2], seed=1)


@pytest.mark.parametrize("method", ["kmeans", "ward", "average"])
@pytest.mark.parametrize("term", ["x", "dtw(x, 2) + deriv(x, 1)"])
def test_cluster_recovers_and_predicts_known_labels(term, method):
    result = fk.cluster(term, {"x": X}, method=method)
    assert result.labels.tolist() == LABELS.tolist()
    assert result.predict({"x": NEW}).tolist() == NEW_LABELS.tolist()
    assert LABELS[result.medoids].tolist() == [0, 1, 2]


@pytest.mark.parametrize("method", ["ward", "average", "complete", "single"])
def test_linkage_methods_match_scipy(method):
    data, term = {"x": simulate_ou_curves(50)}, "x" if method == "ward" else "lp(x, 1)"
    tree = linkage(squareform(fk.distances(term, data), checks=False), method)
    labels = fk.cluster(term, data, 4, method=method).labels
    assert adjusted_rand_score(labels, fcluster(tree, 4, "maxclust")) == 1


def test_centers_are_means_for_l2_and_medoids_for_dtw():
    means = pd.DataFrame(X).groupby(LABELS).mean().to_numpy()
    assert fk.cluster("x", {"x": X}, 3).centers.data_matrix[:, :, 0] == pytest.approx(means)
    dtw_result = fk.cluster("dtw(x, 2)", {"x": X}, 3)
    assert dtw_result.centers.data_matrix[:, :, 0] == pytest.approx(X[dtw_result.medoids])


@pytest.mark.parametrize("term", ["pca(x, 4)", "hshift(x)"])
def test_labels_are_invariant_to_row_order_offset_and_scale(term):
    x = simulate_ou_curves(80)
    result = fk.cluster(term, {"x": x}, 5)
    assert result.predict({"x": x}).equals(result.labels)
    for transformed in (x[::-1] + 1e6, x[::-1] * 1e-12):
        assert (
            fk.cluster(term, {"x": transformed}, 5).labels[::-1].tolist() == result.labels.tolist()
        )


@pytest.mark.parametrize("method", ["kmeans", "complete"])
def test_cluster_supports_more_curves_than_reference_sample(method):
    x, labels = simulate_clusters([1500, 700, 100])
    assert fk.cluster("pca(x, 4)", {"x": x}, 3, method=method).labels.tolist() == labels.tolist()


def test_cluster_accepts_precomputed_distances():
    result = fk.cluster("precomputed(d)", {"d": fk.distances("x", {"x": X})})
    new = {"d": fk.distances("x", {"x": X}, {"x": NEW})}
    assert pickle.loads(pickle.dumps(result)).predict(new).tolist() == NEW_LABELS.tolist()


def test_cluster_supports_missing_rows_index_labels_and_pickling():
    x = X.copy()
    x[0] = np.nan
    data = pd.DataFrame({"x": fk.fdata(x, GRID)}, index=[f"<b>{i}" for i in range(60)])
    with pytest.warns(fk.FdaknnWarning):
        result = pickle.loads(pickle.dumps(fk.cluster("deriv(x, 1)", data, [2, 3, 4])))
    assert np.isnan(result.labels["<b>0"]) and result.labels.iloc[1:].tolist() == list(LABELS[1:])
    with pytest.warns(fk.FdaknnWarning):
        assert result.predict(data).equals(result.labels)
    assert "&lt;b&gt;" in result.summary().as_html()


def test_weak_structure_is_reported_and_duplicates_limit_cluster_count():
    assert "may have none" in str(
        fk.cluster("deriv(x, 1)", {"x": simulate_ou_curves(100)}, 2).summary()
    )
    assert fk.cluster("x", {"x": np.ones((9, 5))}).n_clusters == 1
    with pytest.raises(fk.InputError, match="from 1 to 2"):
        fk.cluster("x", {"x": np.repeat(X[:2], 5, axis=0)}, 3)
