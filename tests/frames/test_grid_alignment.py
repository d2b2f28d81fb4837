"""Grid points and channels of new curves are aligned with those of the training curves."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from skfda import FDataGrid
from skfda.representation import FDataIrregular
from small_dataset import (
    GRID,
    HAT_MATRIX,
    NEW_WEIGHTS,
    NEW_X,
    A,
    K,
    X,
    Y,
    evaluate_curves,
    make_frame,
)

import fdaknn as fk

COLUMN_LABELS = {
    "numbers": GRID,
    "positions": range(30),
    "R names": [f"V{i}" for i in range(1, 31)],
    "dates": pd.date_range("2020", periods=30),
}


@pytest.mark.parametrize("labels", COLUMN_LABELS.values(), ids=COLUMN_LABELS)
def test_non_grid_column_is_rejected(labels):
    grid_frame = pd.DataFrame(X, columns=labels)
    with_extra_column = grid_frame.assign(fat=Y)
    with_replaced_column = grid_frame.iloc[:, 1:].assign(fat=Y)
    curve_fit, matrix_fit = (
        fk.fregre_knn("y ~ x", {"y": Y, "x": x}, k=K) for x in (make_frame().x, X)
    )
    for call in (
        lambda: fk.fdata(with_extra_column),
        lambda: fk.fdata(with_extra_column.iloc[0]),
        lambda: fk.fregre_knn("a ~ x", {"a": A, "x": with_extra_column}),
        lambda: fk.fregre_knn("a ~ snv(x)", {"a": A, "x": with_extra_column}),
        lambda: fk.distances("x", {"x": with_extra_column}),
        lambda: curve_fit.predict(with_extra_column),
        lambda: curve_fit.predict(with_replaced_column),
        lambda: matrix_fit.predict(with_replaced_column),
    ):
        with pytest.raises(fk.InputError, match="'fat'"):
            call()


def read_permuted_csv(order):
    """Return the curves read from CSV text whose columns are permuted by `order`."""
    text = pd.DataFrame(X, columns=GRID).iloc[:, order].to_csv(index=False)
    return fk.read_curves(io.StringIO(text), header=True).x


@pytest.mark.parametrize("order", [np.arange(30)[::-1], np.r_[:10, 19:9:-1, 20:30]])
@pytest.mark.parametrize(
    "make_curves", [lambda order: fk.fdata(X[:, order], GRID[order]), read_permuted_csv]
)
def test_unlabeled_matrix_is_rejected_after_grid_was_sorted(order, make_curves):
    data = make_frame(x=make_curves(order))
    fit = fk.fregre_knn("y ~ x", pd.concat([data[:9], data[9:]]), k=K)
    for model in (fit, pickle.loads(pickle.dumps(fit))):
        for unlabeled in (
            NEW_X[:, order],
            NEW_X[0, order],
            pd.DataFrame(NEW_X[:, order]).add_prefix("V"),
        ):
            with pytest.raises(fk.InputError, match="order of a plain matrix"):
                model.predict(unlabeled)
        assert_allclose(model.predict(fk.fdata(NEW_X[:, order], GRID[order])), NEW_WEIGHTS @ Y)
    with pytest.raises(fk.InputError, match="training matrix had no grid"):
        fk.fregre_knn("y ~ x", {"y": Y, "x": X[:, order]}, k=K).predict(data)


def make_irregular_curves(grids):
    """Return an FDataIrregular whose curve i is training curve i evaluated on `grids[i]`."""
    values = [evaluate_curves(grid)[row] for row, grid in enumerate(grids)]
    start_indices = np.cumsum([0, *map(len, grids[:-1])])
    return FDataIrregular(start_indices, np.concatenate(grids), np.concatenate(values))


CURVE_BUILDERS = {
    "FDataGrid": lambda grid: FDataGrid(evaluate_curves(grid)[:3], grid),
    "frame": lambda grid: pd.DataFrame(evaluate_curves(grid)[:3], columns=grid),
    "list": lambda grid: list(FDataGrid(evaluate_curves(grid)[:3], grid)),
    "irregular": lambda grid: make_irregular_curves([grid] * 3),
}


@pytest.mark.parametrize("training", [fk.fdata(X, GRID), pd.DataFrame(X, columns=GRID)])
@pytest.mark.parametrize("make_curves", CURVE_BUILDERS.values(), ids=CURVE_BUILDERS)
@pytest.mark.parametrize("observed_indices", [np.r_[:10, 17:30], [0, 29], [0, 10, 20, 29]])
def test_new_curves_with_missing_points_are_completed(training, make_curves, observed_indices):
    fit = fk.fregre_knn("y ~ x", {"y": Y, "x": training}, k=K)
    with_gaps = np.full((3, len(GRID)), np.nan)
    with_gaps[:, observed_indices] = X[:3, observed_indices]
    with pytest.warns(fk.FdaknnWarning, match="3 curves with missing values.*completed"):
        assert_allclose(fit.predict(make_curves(GRID[observed_indices])), fit.predict(with_gaps))


def test_missing_ends_are_completed_by_fit_but_not_by_fdata():
    new_curves = make_irregular_curves([GRID, GRID[:26], GRID[3:], np.delete(GRID, 7)])
    for term in ("x", "between(x, 0, 0.8)"):
        fit = fk.fregre_knn(f"y ~ {term}", make_frame(), k=K)
        assert_allclose(fit.predict(new_curves), fit.fitted_values[:4], atol=1e-3)
    assert np.isnan(fk.fdata(new_curves).data_matrix).sum(axis=(1, 2)).tolist() == [0, 4, 3, 0]


@pytest.mark.parametrize("convert_training", [fk.fdata, pd.DataFrame])
@pytest.mark.parametrize("convert_new", [fk.fdata, pd.DataFrame])
def test_date_grids_align_between_fdata_and_frames(convert_training, convert_new):
    wide = pd.DataFrame(X, columns=COLUMN_LABELS["dates"])
    fit = fk.fregre_knn("y ~ x", {"y": Y, "x": convert_training(wide.iloc[:, 10:20])}, k=1)
    assert_allclose(fit.predict(convert_new(wide)), Y)


def test_channels_are_selected_and_aligned_by_name():
    data = make_frame(x=fk.fdata({"left": X**2, "right": X}, GRID))
    fit = pickle.loads(pickle.dumps(fk.fregre_knn('y ~ x["right"]', data, k=K)))
    for channels in (
        {"right": NEW_X, "left": -NEW_X},
        {"z": -NEW_X, "left": -NEW_X, "right": NEW_X},
    ):
        assert_allclose(fit.predict(fk.fdata(channels, GRID)), NEW_WEIGHTS @ Y)
    swapped = make_frame(x=fk.fdata({"right": X, "left": X**2}, GRID))
    for mixed in (pd.concat([data[:3], swapped[3:]]), [*data.x[:3], *swapped.x[3:]]):
        assert_allclose(fit.predict(mixed), HAT_MATRIX @ Y)
    with pytest.raises(fk.InputError, match="'right', 'up', where 'left', 'right'"):
        fit.predict(fk.fdata({"right": NEW_X, "up": NEW_X}, GRID))
    with pytest.raises(fk.FdaknnError, match="no unique channel named 'up'"):
        fk.fregre_knn('y ~ x["up"]', data)
    assert fk.fdata(data.x, 2 * GRID).coordinate_names == ("left", "right")


@pytest.mark.parametrize("formula", ["y ~ x", "exp(y) ~ euclid(x)"])
def test_response_among_predictor_columns_is_rejected(formula):
    predictors = pd.DataFrame({"low": X[:, 5], "high": X[:, 9], "fat": Y})
    with pytest.raises(fk.InputError, match="'fat' of 'x' is the response"):
        fk.fregre_knn(formula, {"y": Y, "x": predictors})


def make_sensor_data(container, start, day_count):
    """Return 20 daily curves, where curve i is `i + (day_of_year - 1) / 10`."""
    dates = pd.date_range(start, periods=day_count)
    drift = (dates.day_of_year.to_numpy() - 1) / 10
    wide = pd.DataFrame(np.arange(20)[:, None] + drift, columns=dates)
    if container == "long":
        long_table = wide.stack().rename_axis(["id", "date"]).reset_index(name="value")
        return {"x": fk.from_long(long_table, id="id", t="date", value="value").x}
    return {"x": fk.fdata(wide) if container == "fdata" else wide}


@pytest.mark.parametrize("container", ["long", "fdata", "frame"])
def test_new_curves_align_by_date_or_by_day_offset(container):
    data = {"y": np.arange(20.0), **make_sensor_data(container, "2024-02-01", 20)}
    fit = fk.fregre_knn("y ~ x", data, k=1)
    for start, day_count in (("2024-01-01", 60), ("2025-02-01", 20)):
        assert_allclose(fit.predict(make_sensor_data(container, start, day_count)), np.arange(20))


def test_partially_overlapping_dates_warn():
    data = {"y": np.arange(20.0), **make_sensor_data("long", "2024-02-01", 20)}
    fit = fk.fregre_knn("y ~ x", data)
    with pytest.warns(fk.FdaknnWarning, match="only some of the training curves' dates"):
        fit.predict(make_sensor_data("long", "2024-02-03", 20))


def test_channels_from_long_table_align_by_name():
    long_table = pd.DataFrame([(i, t, i + t, 5 - t) for i in range(9) for t in range(4)])
    long_table.columns = ["id", "t", "left", "right"]
    train, newdata = (
        fk.from_long(long_table, "id", "t", channels)
        for channels in (["left", "right"], ["right", "left"])
    )
    assert_allclose(fk.fregre_knn("id ~ x", train, k=1).predict(newdata), range(9))
