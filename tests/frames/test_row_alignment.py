"""Variables whose row labels are in different orders are rejected."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from small_dataset import ROW_COUNT, K, X, Y, make_frame

import fdaknn as fk

INDEXES = {
    "default": pd.RangeIndex(ROW_COUNT),
    "text": pd.Index([f"s{i}" for i in range(ROW_COUNT)]),
    "repeated": pd.Index(np.arange(ROW_COUNT) // 2),
    "MultiIndex": pd.MultiIndex.from_product([range(ROW_COUNT // 2), ["a", "b"]]),
    "dates": pd.date_range("2020", periods=ROW_COUNT, tz="UTC"),
}


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_permuted_row_labels_are_rejected(index):
    data = make_frame().set_axis(index)
    permuted = data.sort_values("y")
    fit = fk.fregre_knn("y ~ x + a", data, k=K)
    for call in (
        lambda: fk.fregre_knn("y ~ x", {"x": data.x, "y": permuted.y}),
        lambda: fk.fregre_knn("y ~ .", {"df": permuted[["y"]], "x": data.x}),
        lambda: fk.fregre_knn("y ~ x", {"y": permuted.y, "x": pd.DataFrame(X, index)}),
        lambda: fit.predict({"x": data.x, "a": permuted.a}),
        lambda: fk.fdata({"a": data.x, "b": permuted.x}),
    ):
        with pytest.raises(fk.InputError, match="different orders"):
            call()
    fit_without_a = fk.fregre_knn("y ~ x", {"a": permuted.a, "x": data.x, "y": data.y}, k=K)
    assert fit_without_a.fitted_values.index.equals(index)


def test_overlapping_row_labels_must_have_same_order():
    data = make_frame().set_axis(INDEXES["dates"])
    with pytest.raises(fk.InputError, match="different orders"):
        fk.fregre_knn("y ~ x", {"x": data.x[:-1], "y": data.y[1:].sort_values()})
    lagged_fit = fk.fregre_knn("y ~ x", {"x": data.x[:-1], "y": data.y[1:]}, k=1)
    assert_allclose(lagged_fit.fitted_values, Y[1:])
    sample = make_frame().sample(25, random_state=0)
    sample_fit = fk.fregre_knn("y ~ x", {"y": sample.y, "x": pd.DataFrame(X[sample.index])}, k=1)
    assert_allclose(sample_fit.fitted_values, sample.y)


def test_permuted_caller_variables_are_rejected():
    data = make_frame()
    permuted = data.sort_values("y")
    permuted_a = permuted.a  # noqa: F841  (read by the formulas)
    for formula in ("permuted_a ~ x", "y ~ x + log(permuted_a)", "y ~ x + I(permuted['a'])"):
        with pytest.raises(fk.InputError, match="different orders"):
            fk.fregre_knn(formula, data)
