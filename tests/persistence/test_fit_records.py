"""A fit copies its inputs, and pickles as a record of builtin and NumPy values."""

import copy
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from longitudinal_data import DENSE_GRID, evaluate_basis
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import PchipInterpolator
from skfda.representation import FDataIrregular
from sklearn.model_selection import KFold
from small_dataset import (
    COUNT,
    GRID,
    NEW_WEIGHTS,
    NEW_X,
    ROW_COUNT,
    A,
    G,
    K,
    X,
    Y,
    compute_l2_distances,
    make_frame,
)
from write_fixtures import RecordingUnpickler

import fdaknn as fk
from fdaknn._frames.table import convert_to_column, to_curves
from fdaknn._migrations.values import decode_column

DATA = {
    "df": make_frame(level=pd.Categorical(G, list("wzvu"), ordered=True)),
    "D": compute_l2_distances(X),
}
FIT_CASES = {
    "plain": (fk.fregre_knn, "y ~ deriv(x, 0:1)", {}),
    "local linear": (fk.fregre_knn, "y ~ pls(x, 1:2)", {"degree": 1, "cv": 4}),
    "local": (fk.fregre_knn, "y ~ x", {"local": True, "groups": COUNT}),
    "ranks": (fk.fregre_knn, "y ~ x", {"rank_weights": "bagged", "mutual": True}),
    "partial linear": (fk.fregre_knn, "y ~ x + level + poly(a, 2) + np.sin(b)", {"cv": KFold(3)}),
    "multiple responses": (
        fk.fregre_knn,
        "cbind(y, b) ~ lp(x, w=GRID) + euclid(a)",
        {"kernel": np.cos},
    ),
    "curve": (fk.fregre_knn, "x ~ euclid(y, b)", {}),
    "precomputed": (fk.fregre_knn, "y ~ precomputed(D)", {}),
    "metric": (fk.fregre_knn, "y ~ metric(x, math.dist) + lp(x, w=lambda t: t, share=1)", {}),
    "bandwidth": (fk.fregre_np, "y ~ x", {"kernel": "gaussian"}),
    "classes": (fk.classif_knn, "level ~ pca(x)", {"class_weight": {"u": 2}}),
    "kernel classes": (fk.classif_np, "y >= 0 ~ x", {}),
}
LOADER_SCRIPT = """
import pickle, sys
fits, data = pickle.load(sys.stdin.buffer)
pickle.dump({case: fit.predict(data) for case, fit in fits.items()}, sys.stdout.buffer)
"""


@pytest.fixture(scope="module")
def fits():
    import math  # noqa: F401  (read by a formula)

    fits_by_case = {}
    for case, (fit_model, formula, options) in FIT_CASES.items():
        fits_by_case[case] = fit_model(formula, DATA, **options)
    return fits_by_case


def reload_fit(fit):
    """Return `fit` after a pickle round trip."""
    return pickle.loads(pickle.dumps(fit))


def to_array(estimates):
    return np.asarray(getattr(estimates, "data_matrix", estimates))


@pytest.mark.parametrize("case", FIT_CASES)
def test_round_trip_preserves_results(fits, case):
    fit, restored = fits[case], reload_fit(reload_fit(fits[case]))
    assert_array_equal(to_array(restored.predict(DATA)), to_array(fit.predict(DATA)))
    pd.testing.assert_frame_equal(restored.cv, fit.cv)
    assert str(restored.summary()) == str(fit.summary())


def test_round_trip_through_subprocess(fits):
    process = subprocess.run(
        [sys.executable, "-W", "error::UserWarning", "-c", LOADER_SCRIPT],
        input=pickle.dumps((fits, DATA)),
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": str(Path(fk.__file__).parents[1])},
        check=True,
    )
    for case, actual in pickle.loads(process.stdout).items():
        assert_array_equal(to_array(actual), to_array(fits[case].predict(DATA)))


@pytest.mark.parametrize(
    "index",
    [
        pd.MultiIndex.from_arrays([G, COUNT], names=["site", None]),
        pd.date_range("2020", periods=ROW_COUNT, tz="Europe/Paris", name="day"),
        pd.period_range("2020", periods=ROW_COUNT, freq="Q"),
        pd.CategoricalIndex(pd.cut(A, 3)),
    ],
    ids=lambda index: type(index).__name__,
)
def test_record_holds_only_builtin_and_numpy_types(index):
    fit = fk.fregre_knn("y ~ x + level", DATA["df"].set_axis(index))
    unpickler = RecordingUnpickler(pickle.dumps(fit))
    restored = unpickler.load()
    names = {
        name if module.startswith("fdaknn") else module.split(".")[0]
        for module, name in unpickler.global_names
    }
    assert names <= {"restore_record", "numpy", "builtins", "zoneinfo"}
    pd.testing.assert_series_equal(restored.residuals, fit.residuals)


def test_record_from_newer_version_is_rejected(fits):
    restore, (record,) = fits["plain"].__reduce_ex__(pickle.DEFAULT_PROTOCOL)
    with pytest.raises(fk.InputError, match="newer fdaknn; upgrade"):
        restore(record | {"version": record["version"] + 1})


def test_term_argument_missing_from_record_takes_its_default(fits):
    restore, (record,) = fits["plain"].__reduce_ex__(pickle.DEFAULT_PROTOCOL)
    for term in record["state"]["terms"][0]:
        del term["arguments"]["quadrature"]
    restored = restore(record)
    assert restored.formula_opt == fits["plain"].formula_opt
    assert_array_equal(restored.predict(NEW_X), fits["plain"].predict(NEW_X))


def test_reloaded_fit_supports_update():
    fit = reload_fit(fk.fregre_knn("y ~ . - a - b - g - count", make_frame()))
    assert_allclose(fit.update(k=K).predict(NEW_X), NEW_WEIGHTS @ Y)


@pytest.mark.parametrize("wrap", [np.asarray, lambda x: pd.DataFrame(x, copy=False), None])
def test_fit_copies_its_inputs(wrap):
    x, y, k_candidates = X.copy(), Y.copy(), [K]
    curves = fk.fdata(x, GRID) if wrap is None else wrap(x)
    fit = fk.fregre_knn("y ~ x", {"y": y, "x": curves}, k=k_candidates)
    x[:], y[:], k_candidates[0] = 0, 0, 1
    if wrap is None:
        curves.data_matrix[:] = 0
    fit.augment().x.array.data_matrix[:] = 0
    for model in (fit, fit.update(), reload_fit(fit)):
        assert_allclose(model.predict(NEW_X), NEW_WEIGHTS @ Y)


def test_pickling_lambda_raises_error_naming_term():
    weight_function = lambda t: 1 + t  # noqa: E731
    fit = fk.fregre_knn("y ~ lp(x, w=weight_function)", make_frame())
    message = r"'weight_function' in the term lp\(x, w=weight_function\).*top level"
    with pytest.raises(fk.InputTypeError, match=message):
        pickle.dumps(fit)
    assert_array_equal(copy.deepcopy(fit).predict(NEW_X), fit.predict(NEW_X))
    with pytest.raises(fk.InputTypeError, match="the kernel"):
        pickle.dumps(fk.fregre_knn("y ~ x", make_frame(), kernel=weight_function))


@pytest.mark.filterwarnings("ignore:.*far from all training curves")
def test_format_1_fit_interpolates_irregular_curves():
    rng = np.random.default_rng(0)
    scores = rng.standard_normal((40, 2))
    data = {"y": scores[:, 0], "x": fk.fdata(scores @ evaluate_basis(DENSE_GRID), DENSE_GRID)}
    fit = fk.fregre_knn("y ~ x", data, k=5, na_action="omit")
    restore, (record,) = fit.__reduce_ex__(pickle.DEFAULT_PROTOCOL)
    format_1_column = {"kind": "curves", "values": data["x"].data_matrix, "grid": DENSE_GRID}
    record["state"]["variables"]["x"] = decode_column(format_1_column | {"labels": (None, (None,))})
    restored = reload_fit(restore(record))
    t, values = np.array([0.2, 0.5, 0.75]), np.array([1.0, 0.3, -1.0])
    interpolated = PchipInterpolator(t, values)(DENSE_GRID.clip(0.2, 0.75))
    assert_allclose(restored.predict(FDataIrregular([0], t, values)), fit.predict(interpolated))
    with pytest.warns(fk.FdaknnWarning, match="completed"):
        assert restored.predict(FDataIrregular([0], t[:1], values[:1])).notna().all()


def test_format_1_matrix_labels_are_parsed_leniently():
    def restore_grid(labels):
        column = decode_column({"kind": "matrix", "values": X[:, :4], "labels": labels})
        return to_curves(convert_to_column(column.to_array_or_frame(), "x"), "x").grid.tolist()

    assert restore_grid(("id", 10, 20, 40)) == [1, 2, 3, 4]
    assert restore_grid(("00:00", "01:00", "03:00", "09:00")) == [1, 2, 3, 4]
    assert restore_grid(("t-9", "t-5", "t-2", "t-1")) == [1, 2, 5, 9]
