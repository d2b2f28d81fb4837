"""`outliers`: false positive rate, robustness to masking, and invariances."""

import pickle
import tracemalloc

import numpy as np
import pytest
from exploration_curves import GRID, WAVE, simulate_ou_curves, simulate_skewed_curves

import fdaknn as fk


def find_outlier_indices(term, x):
    return np.flatnonzero(fk.outliers(term, {"x": x}).outlier).tolist()


def simulate_contaminated_curves(curve_count, outlier_count, shift, seed=0):
    """Simulate curves whose first `outlier_count` rows are concentrated around `shift`."""
    x = simulate_ou_curves(curve_count, seed)
    x[:outlier_count] = 0.2 * x[:outlier_count] + shift
    return x


@pytest.mark.parametrize("term", ["x", "x + deriv(x, 1)"])
@pytest.mark.parametrize("simulate", [simulate_ou_curves, simulate_skewed_curves])
def test_false_positive_rate_is_at_most_one_percent(term, simulate):
    assert sum(len(find_outlier_indices(term, simulate(200, seed))) for seed in range(25)) <= 50


@pytest.mark.parametrize("term", ["absorp", "deriv(absorp, 2)", "absorp + deriv(absorp, 1)"])
def test_skewed_spectra_are_rarely_flagged(term):
    assert fk.outliers(term, fk.datasets.load_tecator()).outlier.mean() <= 0.01


@pytest.mark.parametrize("term", ["x", "dtw(x)"])
@pytest.mark.parametrize("outlier_count", [1, 5, 10])
def test_similar_outliers_do_not_mask_each_other(term, outlier_count):
    assert find_outlier_indices(
        term, simulate_contaminated_curves(200, outlier_count, 6.0)
    ) == list(range(outlier_count))


@pytest.mark.parametrize("outlier_count", [1, 5])
def test_long_tail_does_not_mask_shifted_spectra(outlier_count):
    x = fk.datasets.load_tecator().absorp.array.data_matrix[:, :, 0].copy()
    x[:outlier_count] = (
        x.mean(axis=0) + 0.2 * (x[:outlier_count] - x.mean(axis=0)) + 7 * x.std(axis=0).mean()
    )
    assert find_outlier_indices("x", x) == list(range(outlier_count))


def test_extreme_outlier_does_not_mask_others_in_any_term():
    x = simulate_contaminated_curves(200, 3, 3 * np.sin(14 * np.pi * GRID))
    x[3] *= 1e6
    result = fk.outliers("x + deriv(x, 1)", {"x": x})
    assert result.outlier[:4].all() and result.outlier[4:].mean() <= 0.01
    assert result.scores.loc[0].idxmax().startswith("deriv")


def test_joint_outlier_with_typical_marginals_is_detected():
    a = np.random.default_rng(0).uniform(-1, 1, 200)
    b = np.append(-0.95, a[1:])
    a[0] = 0.95
    scores = fk.outliers("x + euclid(b)", {"x": np.outer(a, WAVE), "b": b}).scores
    assert (scores.loc[0] > 1).tolist() == [False, False, True]


def test_outlier_among_evenly_spaced_curves_is_detected():
    x = np.repeat(np.arange(30.0)[:, None], 2, axis=1)
    x[6] = 15, -40
    assert find_outlier_indices("x", x) == [6]


def test_duplicate_curves_are_not_flagged():
    duplicates = np.tile(WAVE, (50, 1))
    assert find_outlier_indices("x", duplicates) == []
    assert (
        find_outlier_indices("deriv(x, 1)", duplicates + 100 * simulate_ou_curves(50)[:, :1]) == []
    )
    assert find_outlier_indices("x", np.vstack([simulate_ou_curves(2), duplicates])) == [0, 1]
    assert find_outlier_indices("x", np.repeat(simulate_ou_curves(60), 3, axis=0)) == []


def test_large_sample_scores_are_invariant_to_row_order_offset_and_scale():
    x, term = simulate_contaminated_curves(1200, 20, 6.0), "x + deriv(x, 1)"
    score = fk.outliers(term, {"x": x}).score.to_numpy()
    assert (score[:20] > 1).all()
    for transformed in (x[::-1] + 1e6, x[::-1] * 1e-12):
        assert fk.outliers(term, {"x": transformed}).score[::-1].to_numpy() == pytest.approx(score)


def test_full_distance_matrix_is_not_allocated():
    x = simulate_ou_curves(6000)[:, :4]
    tracemalloc.start()
    fk.outliers("x", {"x": x}, n_jobs=1)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 6000**2


def test_outliers_supports_missing_rows_summary_and_pickling():
    x, order = simulate_contaminated_curves(60, 1, 8.0), 0
    x[5] = np.nan
    with pytest.warns(fk.FdaknnWarning) as caught_warnings:
        result = fk.outliers("deriv(np.abs(x), order)", {"x": x})
    restored = pickle.loads(pickle.dumps(result))
    assert len(caught_warnings) == 1 and np.isnan(restored.score[5]) and not restored.outlier[5]
    assert f"deriv(np.abs(x), {order}" in str(restored.summary())
    assert "1 row with missing values" in str(restored.summary())
    assert restored.score.equals(result.score)


def test_too_few_curves_are_rejected():
    with pytest.raises(fk.InputError, match="at least 8"):
        fk.outliers("x", {"x": simulate_ou_curves(5)})
