"""Every supported container and dtype gives the same estimates as NumPy arrays."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline
from skfda import FDataGrid
from skfda.representation import FDataBasis, FDataIrregular
from skfda.representation.basis import MonomialBasis
from small_dataset import (
    COUNT,
    GRID,
    HAT_MATRIX,
    NEW_WEIGHTS,
    NEW_X,
    ROW_COUNT,
    A,
    B,
    G,
    K,
    X,
    Y,
    compute_knn_weights,
    compute_l2_distances,
    copy_with_value,
    evaluate_curves,
    fit_linear_coefficients,
    make_frame,
)

import fdaknn as fk

PERMUTATION = np.random.default_rng(1).permutation(len(GRID))
CURVE_CONVERTERS = {
    "matrix": lambda x: x,
    "Fortran matrix": np.asfortranarray,
    "nested lists": lambda x: x.tolist(),
    "column of arrays": lambda x: pd.Series(list(x)),
    "unlabeled frame": pd.DataFrame,
    "frame with grid labels": lambda x: pd.DataFrame(x, columns=GRID),
    "shuffled frame": lambda x: pd.DataFrame(x, columns=GRID).iloc[:, PERMUTATION],
    "frame with R labels": lambda x: pd.DataFrame(x, range(1, len(x) + 1), [f"X{t}" for t in GRID]),
    "nullable frame": lambda x: pd.DataFrame(x).astype("Float64"),
    "fdata": lambda x: fk.fdata(x, GRID),
    "descending": lambda x: fk.fdata(x[:, ::-1], GRID[::-1]),
    "unsorted": lambda x: fk.fdata(x[:, PERMUTATION], GRID[PERMUTATION]),
    "FDataGrid": lambda x: FDataGrid(x, GRID),
    "unsorted FDataGrid": lambda x: FDataGrid(
        x[:, PERMUTATION], GRID[PERMUTATION], domain_range=(0, 1)
    ),
    "list of curves": lambda x: list(FDataGrid(x, GRID)),
    "FDataIrregular": lambda x: FDataIrregular.from_fdatagrid(FDataGrid(x, GRID)),
}
INDEXES = {
    "from 1": pd.RangeIndex(1, ROW_COUNT + 1),
    "reversed": pd.RangeIndex(ROW_COUNT)[::-1],
    "duplicates": pd.Index(G, name="site"),
    "MultiIndex": pd.MultiIndex.from_arrays([G, COUNT]),
    "dates": pd.date_range("2020", periods=ROW_COUNT, tz="UTC"),
}


@pytest.mark.parametrize("convert", CURVE_CONVERTERS.values(), ids=CURVE_CONVERTERS)
def test_curve_containers_give_same_predictions(convert):
    fit = fk.fregre_knn("y ~ x", {"y": Y, "x": convert(X)}, k=K)
    assert_allclose(fit.predict({"x": convert(NEW_X)}), NEW_WEIGHTS @ Y)
    assert_allclose(fit.predict(convert(NEW_X)), NEW_WEIGHTS @ Y)


def test_mapping_exposes_frame_columns_by_position():
    table = pd.DataFrame({"y": Y, "a": A}, index=range(1, ROW_COUNT + 1))
    data = {
        "df": table,
        "x": pd.DataFrame(X, columns=GRID),
        "b": pd.Series(B, range(99, 99 - ROW_COUNT, -1)),
    }
    fit = fk.fregre_knn("y ~ .", data, k=K)
    assert_allclose(fit.params[["a", "b"]], fit_linear_coefficients([A, B]))
    assert fit.fitted_values.index.equals(table.index)


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_index_is_preserved_but_not_used_for_alignment(index):
    data = make_frame().set_axis(index)
    fit = fk.fregre_knn("y ~ x", data, k=K)
    for actual in (fit.fitted_values, fit.predict(data), fit.augment()[".fitted"]):
        assert actual.index.equals(index)
        assert_allclose(actual, HAT_MATRIX @ Y)
    assert fit.neighbors(data.iloc[[7]]).neighbor[0] == index[7]
    assert_allclose(fit.update(". ~ . + log(a)").params, fit_linear_coefficients([np.log(A)]))


def test_predict_accepts_single_row_and_empty_data():
    data = make_frame()
    fit = fk.fregre_knn("y ~ x", data, k=K)
    for single_row in (data.iloc[3], data.iloc[[3]], data.x.iloc[3], X[3], pd.Series(X[3], GRID)):
        assert_allclose(fit.predict(single_row), HAT_MATRIX[[3]] @ Y)
    assert fit.predict(data.iloc[:0]).empty
    assert list(fit.predict(data.iloc[:0], interval="prediction")) == ["fit", "lwr", "upr"]


@pytest.mark.parametrize("container", ["fdata", "shuffled frame"])
@pytest.mark.parametrize("grid", [np.linspace(0, 1, 9), np.linspace(1.1, -0.1, 50)])
def test_new_curves_are_resampled_by_cubic_spline(container, grid):
    fit = fk.fregre_knn("y ~ x", {"y": Y, "x": CURVE_CONVERTERS[container](X)}, k=K)
    new_values = 0.9 * evaluate_curves(grid)[:5]
    order = np.argsort(grid)
    expected = (
        compute_knn_weights(
            compute_l2_distances(CubicSpline(grid[order], new_values[:, order], axis=1)(GRID))
        )
        @ Y
    )
    assert_allclose(fit.predict(fk.fdata(new_values, grid)), expected)
    assert_allclose(fit.predict(pd.DataFrame(new_values, columns=grid)), expected)


def test_basis_expansions_are_evaluated():
    basis_coefficients = np.column_stack([A, B, Y])
    basis = FDataBasis(MonomialBasis(domain_range=(0, 1), n_basis=3), basis_coefficients)
    differences = basis_coefficients[:, None] - basis_coefficients
    gram = 1 / (1 + np.add.outer(range(3), range(3)))
    expected = np.sqrt(np.einsum("ijk,kl,ijl->ij", differences, gram, differences))
    assert_allclose(fk.distances("x", make_frame(x=basis)), expected, rtol=2e-3)
    grid_values = fk.fdata(basis, GRID).data_matrix[:, :, 0]
    assert_allclose(grid_values, basis_coefficients @ np.vander(GRID, 3, increasing=True).T)


def test_irregular_curves_are_interpolated():
    rng = np.random.default_rng(2)
    grids = [np.sort([0, 1, *rng.uniform(size=80 + row)]) for row in range(ROW_COUNT)]
    values = np.concatenate([evaluate_curves(grid)[row] for row, grid in enumerate(grids)])
    start_indices = np.cumsum([0, *map(len, grids[:-1])])
    curves = FDataIrregular(start_indices, np.concatenate(grids), values)
    assert_allclose(fk.distances("x", {"x": curves}), compute_l2_distances(X), atol=0.02)


def test_squared_distances_sum_over_channels():
    data = make_frame(x=fk.fdata(np.dstack([X, X**2]), GRID))
    fit = fk.fregre_knn("y ~ lp(x, scale_channels=FALSE)", data, k=K)
    expected = (
        compute_knn_weights(
            np.hypot(compute_l2_distances(NEW_X), compute_l2_distances(NEW_X**2, X**2))
        )
        @ Y
    )
    assert_allclose(fit.predict(np.dstack([NEW_X, NEW_X**2])), expected)


@pytest.mark.parametrize("term", ["x", "deriv(x, 2)", "pca(x)", "pls(x)", "auto(x)"])
def test_fit_accepts_three_rows(term):
    fit = fk.fregre_knn(f"y ~ {term}", make_frame().head(3))
    assert fit.predict().between(Y[:3].min(), Y[:3].max()).all()
    assert fit.summary().facts["Curves"] == "3; 0 duplicates"


def test_nullable_dtypes_drop_missing_rows():
    data = make_frame(flag=B > 0).convert_dtypes()
    for row, name in enumerate(["y", "a", "g", "count", "flag"]):
        data.loc[row, name] = pd.NA
    with pytest.warns(fk.FdaknnWarning, match="5 rows with missing") as caught:
        fit = fk.fregre_knn("y ~ x + g + flag + a + count", data, k=K)
    assert len(caught) == 1
    assert_allclose(
        fit.params, fit_linear_coefficients([G == "v", G == "w", B > 0, A, COUNT], slice(5, None))
    )


def test_missing_value_drops_training_row_and_predicts_nan():
    data = make_frame(x=fk.fdata(copy_with_value(X, (2, 9), np.nan), GRID))
    with pytest.warns(fk.FdaknnWarning, match=r"1 row with missing values in 'x' \(2\)") as caught:
        fit = fk.fregre_knn("y ~ x", data, k=K, na_action="omit")
    assert [warning.filename for warning in caught] == [__file__]
    assert "1 row dropped for missing values" in str(fit.summary())
    with pytest.warns(fk.FdaknnWarning, match="NaN"):
        actual = fit.predict(copy_with_value(NEW_X, (1, 0), np.nan))
    expected = compute_knn_weights(
        compute_l2_distances(NEW_X, np.delete(X, 2, axis=0))
    ) @ np.delete(Y, 2)
    assert_allclose(actual, copy_with_value(expected, 1, np.nan))


def test_missing_value_outside_used_range_keeps_row():
    data = make_frame(x=fk.fdata(copy_with_value(X, (2, 0), np.nan), GRID))
    assert fk.fregre_knn("y ~ between(x, 0.2, 1)", data).nobs == ROW_COUNT


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint64", "UInt64"])
def test_integer_columns_do_not_overflow(dtype):
    data = make_frame(count=pd.Series(COUNT * 40).astype(dtype))
    fit = fk.fregre_knn("y ~ x + I(count - 50) + I(count^2)", data, k=K)
    assert_allclose(fit.params, fit_linear_coefficients([COUNT * 40 - 50, (COUNT * 40) ** 2]))


def test_large_integer_codes_keep_precision_with_missing_value():
    codes = pd.Series(COUNT + 2**60, dtype="Int64")
    fit = fk.fregre_knn("y ~ x + factor(code)", make_frame(code=codes), k=K)
    with pytest.warns(fk.FdaknnWarning, match="NaN"):
        actual = fit.predict(make_frame(code=codes.mask(codes.index == 0)))
    assert_allclose(actual[1:], fit.fitted_values[1:])
