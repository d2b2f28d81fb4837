"""Completion of sparsely or partially observed curves."""

import pickle

import numpy as np
import pandas as pd
import pytest
from longitudinal_data import (
    DENSE_GRID,
    NOISE_SD,
    evaluate_basis,
    group_by_subject,
    simulate_long_table,
)
from numpy.testing import assert_allclose, assert_array_equal

import fdaknn as fk
from fdaknn._curves import completion

pytestmark = pytest.mark.filterwarnings("ignore:.*far from all training curves")


LONG_TABLE = simulate_long_table(70, min_observations=1)
DATA = group_by_subject(LONG_TABLE)
TRAIN, TEST = DATA[:50], DATA[50:]


@pytest.fixture(scope="module")
def fit():
    return fk.fregre_knn("y ~ x", TRAIN, k=5)


def test_irregular_column_preserves_observations_in_pandas():
    curves = DATA.x.array
    assert_array_equal(
        np.c_[curves.points, curves.values], LONG_TABLE.sort_values(["id", "t"])[["t", "v"]]
    )
    for round_tripped in (
        pd.concat([TRAIN, TEST]),
        DATA[::-1].sort_index(),
        pickle.loads(pickle.dumps(DATA)),
    ):
        assert round_tripped.equals(DATA)
    assert not DATA.x.equals(DATA.x * 2)
    assert DATA.reindex([3, -1]).x.isna().tolist() == [False, True]
    assert len(pd.concat([DATA, DATA]).drop_duplicates()) == len(DATA)
    modified = DATA.copy()
    modified.loc[0, "x"] = curves[5]
    assert modified.x[0].equals(curves[5]) and not DATA.x[0].equals(curves[5])
    assert f"{(LONG_TABLE.id == 0).sum()} visits" in str(DATA.x).splitlines()[0]
    assert len(curves.plot().axes[0].collections[1].get_offsets()) == len(LONG_TABLE)
    assert fk.to_wide(DATA.x).count().sum() == len(LONG_TABLE)


@pytest.mark.filterwarnings("ignore:Points are missing")
def test_from_long_and_fdata_interpolate_linearly():
    observations = LONG_TABLE[LONG_TABLE.id == 0].sort_values("t")
    for curves in (
        fk.fdata(DATA.x, DENSE_GRID),
        group_by_subject(LONG_TABLE, argvals=DENSE_GRID).x.array,
    ):
        assert_allclose(
            curves.data_matrix[0, :, 0],
            np.interp(DENSE_GRID, observations.t, observations.v, np.nan, np.nan),
        )


def test_completion_approximates_true_conditional_mean():
    table = simulate_long_table(300)
    completed = fk.fdata(group_by_subject(table).x, DENSE_GRID, gaps="complete").data_matrix[
        :, :, 0
    ]
    expected = []
    for _, observations in table.groupby("id"):
        design = evaluate_basis(observations.t.to_numpy())
        covariance = design.T @ design + NOISE_SD**2 * np.eye(len(observations))
        expected.append(
            10
            + DENSE_GRID
            + design
            @ np.linalg.solve(covariance, observations.v - 10 - observations.t)
            @ evaluate_basis(DENSE_GRID)
        )
    assert np.mean((completed - expected) ** 2) < 0.01 * np.var(expected, axis=0).mean()


def test_completion_outperforms_interpolation_and_intervals_reflect_sparsity():
    table = simulate_long_table(1100, seed=1)
    data, by_subject = group_by_subject(table), table.sort_values("t").groupby("id")
    data["lines"] = fk.fdata(
        [np.interp(DENSE_GRID, rows.t, rows.v) for _, rows in by_subject], DENSE_GRID
    )
    train, test, observation_counts = data[:300], data[300:], by_subject.size()[300:]
    intervals = fk.fregre_knn("y ~ x", train).predict(test, interval="prediction")
    interpolated_predictions = fk.fregre_knn("y ~ lines", train).predict(test)
    assert np.mean((intervals.fit - test.y) ** 2) < 0.85 * np.mean(
        (interpolated_predictions - test.y) ** 2
    )
    assert 0.92 < test.y.between(intervals.lwr, intervals.upr).mean() < 0.98
    widths = (intervals.upr - intervals.lwr).groupby(observation_counts).mean()
    assert widths[2] > 1.2 * widths[8]


@pytest.mark.parametrize(
    "term", ["deriv(x, 1)", "pls(x, 2)", "dtw(x)", "segments(x)", "log(x)", "msc(x)", "euclid(x)"]
)
def test_prediction_is_independent_of_other_subjects(term):
    fit = fk.fregre_knn(f"y ~ {term}", TRAIN, k=5)
    batch_predictions = fit.predict(TEST)
    assert fit.nobs == len(TRAIN) and batch_predictions.notna().all()
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(TEST), batch_predictions, rtol=1e-12)
    # The observation times of a single subject form a common grid.
    assert_allclose(
        fit.predict(group_by_subject(LONG_TABLE[LONG_TABLE.id == 53])),
        batch_predictions[53],
        rtol=1e-12,
    )


@pytest.mark.parametrize(
    "table",
    [
        LONG_TABLE.assign(v=LONG_TABLE.v + 1e6),
        LONG_TABLE.assign(v=LONG_TABLE.v * 1e-12),
        LONG_TABLE.assign(t=1e3 + 365 * LONG_TABLE.t),
        LONG_TABLE.sample(frac=1, random_state=0),
    ],
)
def test_predictions_are_invariant_to_units_and_row_order(fit, table):
    data = group_by_subject(table)
    refit = fk.fregre_knn("y ~ x", data[data.id < 50], k=5)
    assert_allclose(refit.predict(data[data.id >= 50].sort_values("id")), fit.predict(TEST), 1e-6)


def test_pointwise_expression_uses_selected_observations_only():
    in_range = LONG_TABLE[LONG_TABLE.t <= 0.7]
    transformed = group_by_subject(in_range.assign(v=np.log(in_range.v)))
    actual = fk.distances("log(between(x, 0, 0.7))", DATA[DATA.id.isin(in_range.id)])
    assert_allclose(actual, fk.distances("x", transformed))
    with pytest.warns(fk.FdaknnWarning, match="rows with missing values in 'log"):
        row_count = fk.fregre_knn("y ~ log(x - 7)", DATA, k=5).nobs
    assert row_count == (LONG_TABLE.groupby("id").v.min() > 7).sum()


@pytest.mark.parametrize("term", ["snv({})", "msc({})", "x0 + I({}.data_matrix[:, -1, 0])"])
def test_transforms_ignore_observations_outside_range(term):
    def compute_errors(table):
        data = group_by_subject(table[table.groupby("id").t.transform("min") < 0.7])
        data["x0"] = fk.fdata(np.outer(data.id, [1, 2]))
        fit = fk.fregre_knn("y ~ " + term.format("between(x, 0, 0.7)"), data[:50], k=5)
        return fit.predict(data[50:]) - data.y[50:]

    assert_allclose(
        compute_errors(LONG_TABLE.assign(v=LONG_TABLE.v + 9 * LONG_TABLE.y * (LONG_TABLE.t > 0.7))),
        compute_errors(LONG_TABLE),
    )


def test_transforms_over_multiple_ranges_are_rejected():
    with pytest.raises(fk.FdaknnError, match="several ranges"):
        fk.fregre_knn("y ~ snv(between(x, 0, 0.7)) + snv(x)", DATA)


def test_unobserved_channel_is_completed_from_other_channels():
    table = simulate_long_table(150)
    levels = table.groupby("id").y.transform("first")
    table["a"] = (levels + np.sin(1e3 * table.t) / 10).where(table.index % 2 == 0)
    table["b"] = (-levels + np.cos(1e3 * table.t) / 10).where(
        (table.index % 2 == 1) & (table.id >= 30)
    )
    data = group_by_subject(table.drop(columns="v"), ["a", "b"])
    completed = fk.fdata(data.x, gaps="complete").data_matrix
    assert_allclose(completed[:30, :, 1].mean(axis=1), -data.y[:30], atol=0.3)
    assert fk.fregre_knn('y ~ x["a"] + x["b"]', data, k=5).nobs == 150


def test_dated_observations_align_by_calendar_date():
    dated = LONG_TABLE.assign(
        t=pd.Timestamp("2024") + pd.to_timedelta((1e5 * LONG_TABLE.t).round(), "min")
    )
    data, last_subjects = group_by_subject(dated), group_by_subject(dated[dated.id >= 65])
    fit = fk.fregre_knn("y ~ x", data[:50], k=5)
    assert_allclose(fit.predict(last_subjects), fit.predict(data[65:]))
    assert_allclose(fit.predict(pd.concat([data[:65], last_subjects])), fit.predict(data))


def test_observation_times_in_other_unit_warn(fit):
    with pytest.warns(fk.FdaknnWarning, match="far outside the training range"):
        fit.predict(group_by_subject(LONG_TABLE.assign(t=365 * LONG_TABLE.t)))


def test_completion_is_fitted_without_held_out_rows(fit, monkeypatch):
    row_counts, fit_completion = [], completion.fit_completion
    monkeypatch.setattr(
        completion,
        "fit_completion",
        lambda *args: row_counts.append(len(args[0])) or fit_completion(*args),
    )
    assert fit.nested_error > 0
    assert row_counts == [45] * 10


def test_partial_spectra_are_completed_and_empty_ones_dropped():
    tecator = fk.datasets.load_tecator()
    full_spectra, y = tecator.absorp.array.data_matrix[:, :, 0], tecator.fat
    spectra = full_spectra.copy()
    spectra[0], spectra[1:10, 40:55], spectra[160:, 75:] = np.nan, np.nan, np.nan
    with pytest.warns(fk.FdaknnWarning) as caught:
        fit = fk.fregre_knn("y ~ deriv(x, 2)", {"y": y[:160], "x": spectra[:160]})
    assert sorted(str(warning.message)[:8] for warning in caught) == ["1 row wi", "9 curves"]
    assert "9 partly seen, and completed; 1 row dropped" in str(fit.summary())
    full_intervals = fit.predict(full_spectra[160:], interval="prediction")
    with pytest.warns(fk.FdaknnWarning, match="55 curves with missing values"):
        truncated_intervals = fit.predict(spectra[160:], interval="prediction")
    assert np.mean((truncated_intervals.fit - full_intervals.fit) ** 2) < 0.01 * y.var()
    # The gap hardly changes the predictions, so it must hardly change the intervals.
    assert (truncated_intervals.upr - truncated_intervals.lwr).mean() == pytest.approx(
        (full_intervals.upr - full_intervals.lwr).mean(), rel=0.1
    )
    completed = fk.fdata(spectra, gaps="complete").data_matrix[:, :, 0]
    assert_array_equal(completed[~np.isnan(spectra)], spectra[~np.isnan(spectra)])
    assert_allclose(completed[1:10], full_spectra[1:10], atol=0.005)


def test_fit_on_dense_curves_completes_new_curves_on_other_grids():
    scores = np.random.default_rng(0).standard_normal((40, 2))
    fit = fk.fregre_knn(
        "y ~ x", {"y": scores[:, 0], "x": fk.fdata(scores @ evaluate_basis(DENSE_GRID), DENSE_GRID)}
    )
    sparse_grid, fine_grid = np.array([0.11, 0.43, 0.72]), np.linspace(0, 1, 90)
    with_gap = np.where(abs(fine_grid - 0.5) < 0.2, np.nan, scores[3] @ evaluate_basis(fine_grid))
    for new_curves in (
        fk.fdata(scores[3] @ evaluate_basis(sparse_grid), sparse_grid),
        fk.fdata(with_gap, fine_grid),
    ):
        with pytest.warns(fk.FdaknnWarning, match="completed"):
            assert_allclose(fit.predict(new_curves), fit.fitted_values[3], atol=0.01)
