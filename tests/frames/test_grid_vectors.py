"""Arguments with a value for each grid point, and transformations of curves that have gaps."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import savgol_filter

import fdaknn as fk
from fdaknn import usc
from fdaknn._formula.legacy_functions import LEGACY_KEY

VALUES = np.random.default_rng(0).normal(size=(12, 20)).cumsum(axis=1)
GRID = np.arange(2000.0, 1000, -50)
TABLE, CURVES = pd.DataFrame(VALUES, columns=GRID), fk.fdata(VALUES, GRID)
WEIGHTS = pd.Series(np.arange(1.0, 21), GRID)
SORTED = {"y": VALUES[:, 3], "x": fk.fdata(VALUES[:, ::-1], GRID[::-1])}


def get_matrix(curves):
    return curves.data_matrix[..., 0]


@pytest.mark.parametrize("labels", [GRID, [f"{t:g} nm" for t in GRID], [*"abcdefghijklmnopqrst"]])
def test_msc_matches_reference_by_label(labels):
    table = TABLE.set_axis(labels, axis=1)
    expected = get_matrix(fk.fdata(table))[2]
    row = table.iloc[2]
    for reference in (row, row.sort_values(), row.to_frame(), table.iloc[[2], ::-1]):
        assert_allclose(get_matrix(fk.msc(table, reference))[2], expected)


def test_labels_are_ignored_for_curves_without_a_grid():
    assert_allclose(get_matrix(fk.msc(VALUES, TABLE.iloc[2]))[2], VALUES[2])


def test_msc_matches_channels_by_name():
    curves = fk.fdata({"a": VALUES, "b": VALUES**2})
    assert_allclose(fk.msc(curves, curves[["b", "a"]][0]).data_matrix[0], curves.data_matrix[0])


@pytest.mark.parametrize("x", [TABLE, CURVES], ids=["frame", "curves"])
@pytest.mark.parametrize("source", ["x", "between(x, 1200, 1700)"])
def test_lp_matches_weights_by_index(x, source):
    expected = fk.distances(f"lp({source}, w=lambda t: (2050 - t) / 50)", SORTED)
    assert_allclose(fk.distances(f"lp({source}, w=WEIGHTS)", {"x": x}), expected)


def test_scale_matches_its_arguments_by_index():
    expected = fk.distances("x", {"x": TABLE / WEIGHTS})
    spread = WEIGHTS.sample(frac=1, random_state=0)  # noqa: F841  (read by the formula)
    for x in (TABLE, CURVES):
        actual = fk.distances("scale(x, FALSE, spread)", {"x": x})
        assert_allclose(actual, expected)


def test_usc_matches_vectors_to_the_grid():
    for function in (usc.metric_lp, usc.inprod_fdata):
        assert_allclose(function(CURVES, w=WEIGHTS), function(SORTED["x"], w=WEIGHTS.values[::-1]))
    draws = get_matrix(usc.rproc2fdata(3, [3, 2, 1], mu=[30, 20, 10], sigma=[1, 0, 0], rng=0))
    assert_allclose(draws[:, :2], [[10, 20]] * 3)


@pytest.mark.parametrize(
    "call",
    [
        lambda: fk.msc(TABLE, VALUES[0]),
        lambda: fk.msc(CURVES, VALUES),
        lambda: fk.distances("lp(x, w=1:20)", {"x": CURVES}),
        lambda: fk.distances("scale(x, 1:20)", {"x": CURVES}),
        lambda: usc.metric_lp(CURVES, w=WEIGHTS.values),
        lambda: usc.inprod_fdata(CURVES, VALUES),
    ],
)
def test_unlabeled_values_are_refused_on_a_sorted_grid(call):
    with pytest.raises(fk.FdaknnError, match="order of the values in .* is ambiguous"):
        call()


def test_mismatched_grids_are_refused():
    with pytest.raises(fk.FormulaError, match="index of w lacks the grid points 2000"):
        fk.distances("lp(x, w=WEIGHTS.tail(19))", SORTED)
    with pytest.raises(fk.InputError, match="already sorted"):
        fk.fdata(CURVES, GRID)


def test_new_series_is_matched_by_label_after_pickling():
    fit = fk.fregre_knn("y ~ lp(x, w=WEIGHTS)", SORTED, k=3, n_jobs=1)
    actual = pickle.loads(pickle.dumps(fit)).predict({"x": TABLE.iloc[4]})
    assert_allclose(actual, fit.predict(CURVES[4]))


@pytest.mark.parametrize("term", ["lp(x, w={})", "msc(x, {})", "scale(x, FALSE, {})"])
@pytest.mark.parametrize("vector", [WEIGHTS**2, WEIGHTS.values**2], ids=["series", "array"])
def test_legacy_setting_reads_vectors_by_position(term, vector, monkeypatch):
    positional = np.asarray(vector)  # noqa: F841  (read by the formula)
    expected = fk.fregre_knn("y ~ " + term.format("positional"), SORTED, k=3, n_jobs=1)
    with monkeypatch.context() as patch:
        patch.setitem(globals(), LEGACY_KEY, True)
        fit = fk.fregre_knn("y ~ " + term.format("vector"), SORTED | {"x": CURVES}, k=3, n_jobs=1)
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(CURVES), expected.predict(CURVES))


def test_list_of_series_takes_its_grid_from_the_index():
    rows = [row for _, row in TABLE.iterrows()]
    assert fk.fdata(rows).equals(CURVES)
    assert_allclose(fk.distances("x", {"x": rows}), fk.distances("x", SORTED))


def test_series_with_different_indexes_are_refused_with_a_working_remedy():
    rows = [pd.Series([1.0, 2], times) for times in ([0, 5], [1, 7], [2, 9])]
    with pytest.raises(fk.InputTypeError, match="differ in their index") as error:
        fk.fdata(rows)
    remedy = str(error.value).partition("use ")[2].partition(". To ignore")[0]
    curves = eval(f"fk.{remedy}").x.array
    assert_array_equal(curves.points.ravel(), [0, 5, 1, 7, 2, 9])


def test_column_of_records_refers_to_from_long():
    records = [{"time": [0, row], "level": [1, 2]} for row in range(1, 6)]
    with pytest.raises(fk.FdaknnError, match="records with the fields 'time', 'level'.*from_long"):
        fk.fregre_knn("y ~ x", pd.DataFrame({"y": range(5), "x": records}))


@pytest.mark.parametrize("gap_rows", [slice(None), slice(2)], ids=["all", "some"])
def test_missing_band_leaves_other_points(gap_rows):
    values, grid = VALUES.copy(), np.arange(1.0, 21)
    values[gap_rows, 8:12] = np.nan
    is_measured = ~np.isnan(values[0])
    curve, points = values[0, is_measured], grid[is_measured]
    slope, intercept = np.polyfit(VALUES[gap_rows.stop :].mean(axis=0)[is_measured], curve, 1)
    for actual, expected in (
        (fk.snv(values), (curve - curve.mean()) / curve.std(ddof=1)),
        (fk.msc(values), (curve - intercept) / slope),
        (fk.detrend(values), curve - np.polyval(np.polyfit(points, curve, 2), points)),
        (fk.savgol(values, 5), savgol_filter(curve.reshape(2, 8), 5, 2).ravel()),
    ):
        assert_array_equal(np.isnan(get_matrix(actual)), np.isnan(values))
        assert_allclose(get_matrix(actual)[0, is_measured], expected)


@pytest.mark.parametrize("grid", [np.arange(12.0), np.arange(12.0) ** 1.5], ids=["even", "uneven"])
def test_savgol_spans_a_gap_for_a_short_run(grid):
    values = np.stack([grid**2, grid**2, np.full(12, np.nan)], axis=1)[None]
    values[0, [2, 9], 0] = np.nan
    expected = np.where(np.isnan(values), np.nan, 2 * grid[:, None])
    assert_allclose(fk.savgol(fk.fdata(values, grid), 5, deriv=1).data_matrix, expected, atol=1e-9)
