"""Replicates that are found from the curves, whatever the response."""

import pickle

import numpy as np
import pytest
from numeric_helpers import ignore_far_curve_warnings, make_random_walks
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import adjusted_rand_score
from tecator_signal import SPECTRA

import fdaknn as fk

pytestmark = ignore_far_curve_warnings
SPECIMENS = np.random.default_rng(0).permutation(SPECTRA)
TRIPLES = np.arange(180) // 3


def simulate_scans(specimens, scatter=0.01, noise=1e-4):
    """Return a scan of each of `specimens`, with a random factor, baseline and white noise."""
    rng = np.random.default_rng(1)
    factors, levels, slopes = rng.normal(0, scatter, (3, len(specimens), 1))
    baselines = levels + slopes * np.linspace(0, 1, 100)
    scans = SPECIMENS[specimens] * (1 + factors) + baselines
    return scans + rng.normal(0, noise, scans.shape)


def detect_groups(x, y, formula="y ~ x", fit_function=fk.classif_knn, **columns):
    """Return the groups that a fit detects, or None."""
    return fit_function(formula, {"x": x, "y": y, **columns}, k=3).learner.problem.groups


@pytest.mark.parametrize("fit_function", [fk.classif_knn, fk.classif_np, fk.classif_gkam])
def test_random_classes_of_replicates_score_chance(fit_function):
    labels = np.random.default_rng(2).permutation(np.arange(60) % 2)[TRIPLES]
    fit = fit_function("y ~ deriv(x)", {"x": simulate_scans(TRIPLES), "y": labels})
    assert fit.max_prob < 0.7
    assert "180 rows look like replicates" in str(pickle.loads(pickle.dumps(fit)).summary())


def test_intervals_cover_random_grades_of_replicates():
    specimens = np.arange(534) // 3
    grades = np.random.default_rng(3).binomial(4, 0.5, 178)[specimens] + 1.0
    scans = simulate_scans(specimens)
    fit = fk.fregre_knn("y ~ deriv(x)", {"x": scans[:210], "y": grades[:210]})
    bounds = fit.predict(scans[210:], "prediction")
    assert np.mean((bounds.lwr <= grades[210:]) & (grades[210:] <= bounds.upr)) > 0.88


@pytest.mark.parametrize("column_count", [1, 6])
def test_remeasured_noise_of_replicates_is_not_predicted(column_count):
    rng = np.random.default_rng(4)
    y = rng.normal(size=(60, column_count))[TRIPLES] + rng.normal(0, 0.05, (180, column_count))
    fit = fk.fregre_knn("y ~ deriv(x)", {"x": simulate_scans(TRIPLES), "y": y.squeeze()})
    assert np.max(fit.r2_loo) < 0.1 and np.min(fit.update(groups=False).r2_loo) > 0.8


@pytest.mark.parametrize(
    "scan_counts",
    [np.full(40, 2), np.full(30, 10), 1 + np.arange(60) % 7, np.repeat([3, 1], [15, 60])],
    ids=["two", "ten", "unequal", "some"],
)
@pytest.mark.parametrize(("scatter", "noise"), [(0, 0), (0, 1e-4), (0.1, 1e-4)])
def test_detected_groups_are_the_specimens(scan_counts, scatter, noise):
    specimens = np.repeat(np.arange(len(scan_counts)), scan_counts)
    groups = detect_groups(simulate_scans(specimens, scatter, noise), specimens % 2)
    assert adjusted_rand_score(specimens, groups) > 0.85


@pytest.mark.parametrize("seed", range(5))
def test_noisy_scans_of_some_specimens_are_detected_in_low_dimension(seed):
    rng = np.random.default_rng(seed)
    specimens = np.repeat(np.arange(50), np.repeat([4, 1], [12, 38]))
    curves = SPECIMENS[rng.permutation(len(SPECIMENS))[:50]]
    curves = curves.mean(axis=1, keepdims=True) + 0.1 * curves
    distances = squareform(pdist(curves)) / np.sqrt(curves.shape[1])
    noise_sd = 0.15 * np.median(np.sort(distances)[:, 1])
    groups = detect_groups(rng.normal(curves[specimens], noise_sd), specimens % 2)
    assert np.mean(np.ptp(groups[:48].reshape(12, 4), axis=1) == 0) > 0.7


def test_detection_is_independent_of_row_order_and_units():
    scans, order = simulate_scans(TRIPLES, 0.05, 1e-3), np.random.default_rng(5).permutation(180)
    expected = detect_groups(scans, TRIPLES % 2)[order]
    for transformed in (scans + 1e6, scans * 1e-12):
        groups = detect_groups(transformed[order], TRIPLES[order] % 2)
        assert adjusted_rand_score(expected, groups) == 1


def test_replicates_are_found_in_a_large_sample():
    rng, specimens = np.random.default_rng(6), np.arange(6000) // 2
    curves = make_random_walks(rng, 3000, 20)[specimens] + rng.normal(0, 0.02, (6000, 20))
    assert adjusted_rand_score(specimens, detect_groups(curves, specimens % 2)) > 0.99
    assert detect_groups(make_random_walks(rng, 6000, 20), specimens % 2) is None


def test_rows_of_a_frequency_table_are_held_out_together():
    specimens = np.arange(100) // 2
    counts = np.random.default_rng(7).integers(5, 30, 100)
    data = {"x": SPECIMENS[specimens], "y": np.arange(100) % 2, "count": counts}
    groups = fk.classif_knn("y ~ x", data, weights="count").learner.problem.groups
    assert adjusted_rand_score(specimens, groups) == 1


@pytest.mark.parametrize("class_size", [2, 6, 10, 30])
def test_a_tight_class_is_not_a_group(class_size):
    labels = np.arange(180) // class_size
    assert detect_groups(simulate_scans(labels), labels) is None


def test_clusters_lattices_and_covariates_are_not_replicates():
    rng = np.random.default_rng(8)
    y, clusters = rng.normal(size=180), np.arange(180) // 30
    lattice = np.indices((12, 15)).reshape(2, -1).T @ rng.normal(size=(2, 20))
    line = rng.normal(size=(180, 1)) * SPECIMENS[0]
    for x in (simulate_scans(clusters), SPECIMENS[clusters], lattice, line):
        assert detect_groups(x, y, fit_function=fk.fregre_knn) is None
    formula = "y ~ x + euclid(dose)"
    assert detect_groups(make_random_walks(rng, 180, 20), y > 0, formula, dose=TRIPLES) is None


def test_few_exact_copies_do_not_group_a_classifier():
    meat = fk.datasets.load_tecator()
    assert detect_groups(meat.absorp, meat.fat > 20) is None


def test_forecaster_does_not_group_windows_that_nearly_repeat():
    rng = np.random.default_rng(9)
    days = np.tile(make_random_walks(rng, 20, 12), (3, 1)) + rng.normal(0, 0.01, (60, 12))
    assert not fk.forecast_knn(days.ravel(), period=12).fit.learner.problem.has_detected_groups
