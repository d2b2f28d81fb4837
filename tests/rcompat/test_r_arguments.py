"""Argument formats, result fields and error messages of the R-compatible functions."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from r_brute_force import (
    compute_l2_distances,
)
from r_reference_data import load_split

import fdaknn as fk
from fdaknn import npfda, usc

waves = load_split("waves")
X, NEW, Y, GROUP = waves.train, waves.test, waves.y, waves.frame.group
DATA = {"df": waves.frame, "x": waves.x}
DERIV_ARGUMENTS = 1, 8, (0, 1)


def make_curve_frame(values):
    """Return a frame with a descending index, an `id` column and `values` as curve column `x`."""
    frame = pd.DataFrame({"id": range(len(values))}, index=np.arange(len(values))[::-1])
    frame["x"] = fk.fdata(values, waves.grid)
    return frame


CURVE_CONVERTERS = {
    "lists": np.ndarray.tolist,
    "frame": lambda values: pd.DataFrame(values, columns=waves.grid[::-1] ** 2),
    "FDataGrid": lambda values: fk.fdata(values, waves.grid),
    "column": lambda values: make_curve_frame(values).x,
    "frame with curves": make_curve_frame,
}


@pytest.mark.parametrize("curve_format", CURVE_CONVERTERS)
def test_curve_formats_give_same_result(curve_format):
    expected, convert = (
        npfda.funopare_knn(Y, X, NEW, 7, *DERIV_ARGUMENTS),
        CURVE_CONVERTERS[curve_format],
    )
    for curves, pred in ((convert(X), convert(NEW)), (convert(X), NEW), (X, convert(NEW))):
        actual = npfda.funopare_knn(pd.Series(Y), curves, pred, 7, *DERIV_ARGUMENTS)
        assert_allclose(actual.predicted_values, expected.predicted_values)
        assert_allclose(actual.bandwidths, expected.bandwidths)


def test_vector_curve_and_column_response_are_accepted():
    expected = npfda.funopare_knn(Y, X, NEW, 7, *DERIV_ARGUMENTS).predicted_values[:1]
    for pred in (NEW[0], pd.Series(NEW[0]), NEW[0][:, None]):
        assert_allclose(
            npfda.funopare_knn(Y[:, None], X, pred, 7, *DERIV_ARGUMENTS).predicted_values, expected
        )


def test_read_rdata_objects_are_accepted():
    data_directory = Path(__file__).parents[1] / "io" / "data"
    objects, y = fk.read_rdata(data_directory / "waves.rda"), Y[:30]
    expected = usc.fregre_np(X[:30], y).fitted_values
    for curves in (
        objects["waves"],
        objects["X"],
        objects["spectra"],
        fk.read_rdata(data_directory / "waves_fdata.rds"),
    ):
        assert_allclose(usc.fregre_np(curves, y).fitted_values, expected)
    basis = fk.read_rdata(data_directory / "waves_fd.rds")
    fine_grid = np.linspace(0, 1, 101)
    expected_smoothed = usc.fregre_np(
        usc.fdata(basis(fine_grid)[..., 0], fine_grid), y
    ).fitted_values
    assert_allclose(usc.fregre_np(basis, y).predict(basis), expected_smoothed)
    with pytest.warns(fk.FdaknnWarning, match="1 row with missing values in 'z.1'"):
        result = usc.fregre_plm("y ~ z.1 + wave.height", objects["waves"])
    complete_cases = {"df": waves.frame[:30].drop(index=3), "x": np.delete(X[:30], 3, axis=0)}
    assert_allclose(result.betah, usc.fregre_plm("y ~ z1 + x", complete_cases).betah)


def test_semimetric_arguments_are_positional_or_keyword():
    expected = npfda.funopare_knn_gcv(Y, X, NEW, *DERIV_ARGUMENTS).bandwidths
    for semimetric in ("deriv", "semimetric.deriv", npfda.semimetric_deriv):
        actual = npfda.funopare_knn_gcv(
            Y, X, NEW, 1, nknot=8.0, range_grid=[0, 1], semimetric=semimetric
        )
        assert_array_equal(actual["Bandwidths"], expected)


def compute_scaled_l2_distances(a, b, scale):
    return scale * compute_l2_distances(
        a.data_matrix[..., 0], b.data_matrix[..., 0], a.grid_points[0]
    )


def test_metric_accepts_name_function_or_matrix():
    expected = usc.fregre_np_cv(waves.x, Y).predict(waves.new_x)
    train_distances, new_distances = (
        compute_l2_distances(X, X, waves.grid),
        compute_l2_distances(NEW, X, waves.grid),
    )
    for metric, arguments, new in (
        ("metric_lp", {}, NEW),
        (usc.metric_lp, {"lp": 2}, waves.new_x),
        (compute_scaled_l2_distances, {"scale": 3}, NEW),
        (usc.metric_lp(waves.x), {}, waves.new_x),
        (usc.metric_lp(waves.x), {}, new_distances),
        (train_distances, {}, new_distances),
    ):
        result = usc.fregre_np_cv(waves.x, Y, metric=metric, **arguments)
        assert_allclose(result.predict(new), expected)
        assert_allclose(pickle.loads(pickle.dumps(result)).predict(new), expected)


@pytest.mark.parametrize(
    "metric", [name for name in usc.__all__ if "metric" in name and name[-3:] not in ("lsr", "_kl")]
)
def test_fit_distances_match_metric_function(metric):
    function = getattr(usc, metric)
    result = usc.classif_knn(GROUP, waves.x, metric=function)
    assert_allclose(result.mdist, function(waves.x), atol=1e-10)
    assert_array_equal(result.gcv, usc.classif_knn(GROUP, X, metric=function(waves.x)).gcv)


def test_fit_accepts_mplsr_metric():
    result = usc.classif_knn(GROUP, X, metric=usc.semimetric_mplsr, class1=GROUP)
    assert_allclose(result.mdist, usc.semimetric_mplsr(X, class1=GROUP), atol=1e-12)
    assert usc.fregre_np_cv(X, Y, metric="semimetric.mplsr", q=3).r2 > 0.5


def test_plm_data_formats_give_same_result():
    frame, new = make_curve_frame(X), {"df": waves.test_frame, "x": waves.new_x}
    frame[["y", "z1"]] = waves.frame[["y", "z1"]].to_numpy()
    expected = fk.fregre_np(
        "y ~ z1 + x", DATA, h=0.5, kernel="gaussian", linear="speckman"
    ).predict(new)
    for formula, data, metric in (
        ("y ~ z1 + x", DATA, "metric.lp"),
        ("y ~ . - id", frame, "metric.lp"),
        ("y ~ z1 + x", DATA, usc.metric_lp(waves.x)),
    ):
        result = usc.fregre_plm(formula, data, 0.5, metric=metric)
        assert_allclose(result.predict(new), expected)
        assert_allclose(result.H @ Y, result.fitted_values)


def test_plm_coefficients_follow_formula_order():
    result = usc.fregre_plm("y ~ z2 + factor(group) + z1 + x", DATA, 0.5)
    names = result.coefficients.index
    assert [name[:2] for name in names] == ["z2", "fa", "fa", "z1"]
    assert_array_equal(result.betah, result.fit.params[names])


def test_gcv_falls_back_to_loo_without_valid_candidates():
    with pytest.warns(fk.FdaknnWarning, match="leave-one-out"):
        result = usc.fregre_np_cv(X[:8], Y[:8])
    assert_array_equal(result.gcv, usc.fregre_np_cv(X[:8], Y[:8], type_cv="CV.S").gcv)


def test_results_print_summarize_and_pickle_without_large_fields():
    for result in (
        usc.fregre_np(X, Y),
        usc.classif_knn(GROUP.map({1: "a", 2: "b", 3: "c"}), X, weights="inverse"),
        usc.optim_np(X, 2),
    ):
        assert "h_opt" in repr(result) and "Curves" in str(result.summary())
        assert not {"H", "mdist"} & set(vars(result))
    result = pickle.loads(pickle.dumps(npfda.funopare_knn_lcv(Y, X, NEW, *DERIV_ARGUMENTS)))
    assert_allclose(result.fit.predict(NEW), result.predicted_values)
    assert result.fit.cv_error == result.fit.update().cv_error


def test_incomplete_training_rows_are_dropped_with_one_warning():
    incomplete_y = np.where(np.arange(90) < 3, np.nan, Y)
    with pytest.warns(fk.FdaknnWarning, match="3 rows with missing") as caught_warnings:
        result = usc.fregre_np_cv(X, incomplete_y)
    assert len(caught_warnings) == 1
    assert_allclose(result.gcv, usc.fregre_np_cv(X[3:], Y[3:]).gcv)


def test_default_bandwidths_are_positive_with_duplicate_curves():
    x = np.repeat(X[:3], 30, axis=0)
    assert usc.fregre_np_cv(x, Y).h.min() > 0
    assert npfda.funopare_kernel_cv(Y, x, x, *DERIV_ARGUMENTS).hseq.min() > 0


def test_ignored_arguments_warn():
    with pytest.warns(fk.FdaknnWarning, match="Not used: 'h', 'g'"):
        usc.cond_f(NEW[0], 0, X, Y, h=0.1, g=0.1)
    with pytest.warns(fk.FdaknnWarning, match="positive beyond 1"):
        usc.fregre_np(X, Y, ker=lambda u: np.exp(-u))
    custom_r2, builtin_r2 = (
        usc.fregre_np(X, Y, ker=ker).r2 for ker in (lambda u: 1 - u**2, "Ker.epa")
    )
    assert custom_r2 == pytest.approx(builtin_r2)


INVALID_CALLS = {
    "response has 89 rows, but curves has 90": lambda: npfda.funopare_knn_gcv(Y[1:], X, NEW, 1, 8),
    "Transpose it": lambda: usc.fregre_np(X.T, Y),
    "arguments' order": lambda: usc.fregre_np(Y, X),
    "pred has 40 values": lambda: npfda.funopare_knn(Y, X, NEW[:, 1:], 5, 1, 8),
    "neighbour must be .* 1 to 90": lambda: npfda.funopare_knn(Y, X, NEW, 91, 1, 8),
    "missing a required argument: 'nknot'": lambda: npfda.funopare_knn_gcv(Y, X, NEW, 1),
    "too many positional": lambda: npfda.funopare_knn_gcv(Y, X, NEW, 1, 8, semimetric="pca"),
    "Did you mean 'nknot'": lambda: npfda.funopare_knn_gcv(Y, X, NEW, 1, nknots=8),
    "Did you mean 'triangle'": lambda: npfda.funopare_knn(
        Y, X, NEW, 5, 1, 8, kind_of_kernel="triangular"
    ),
    "semimetric must be one of": lambda: npfda.funopare_knn(Y, X, NEW, 5, semimetric="l2"),
    "range_grid must be two increasing": lambda: npfda.semimetric_deriv(X, NEW, 1, 8, (1, 0)),
    "nknot=39": lambda: npfda.semimetric_deriv(X, NEW, 1, 39),
    "q must be an integer": lambda: npfda.semimetric_pca(X, NEW, [1, 2]),
    "grid has 3 points": lambda: npfda.semimetric_hshift(X, NEW, [1, 2, 3]),
    "bandwidth must be a positive": lambda: npfda.funopare_kernel(Y, X, NEW, 0, 1, 8),
    "alpha": lambda: npfda.funopare_quantile_lcv(Y, X, NEW, 1, 8, alpha=95),
    "must be a matrix": lambda: usc.metric_lp(None),
    "real numbers": lambda: usc.metric_lp([["a", "b"]]),
    "at least 2 points": lambda: usc.fregre_np(Y[:, None], Y),
    "pick it from 'a', 'b'": lambda: usc.fregre_np({"a": waves.x, "b": waves.x}, Y),
    "use fregre_np_cv": lambda: usc.fregre_np(X, Y, [1, 2]),
    "h has no candidates": lambda: usc.fregre_np_cv(X, Y, []),
    "degree=1": lambda: usc.fregre_np(X, Y, type_s="S.LLR"),
    "curves identical": lambda: usc.fregre_np(np.ones((90, 5)), Y),
    "90 × 90 matrix": lambda: usc.fregre_np(X, Y, metric=np.eye(3)),
    "'q' would go to the metric": lambda: usc.fregre_np(
        X, Y, metric=compute_l2_distances(X, X), q=2
    ),
    "must return the matrix": lambda: usc.fregre_np(X, Y, metric=lambda a, b: 1.0),
    "predicts from a matrix": lambda: usc.fregre_np(X, Y, metric=2 * usc.metric_lp(X)).predict(NEW),
    "not computed from its": lambda: usc.fregre_np(X, Y, metric=usc.metric_lp(2 * X)).predict(NEW),
    "needs class1": lambda: usc.semimetric_mplsr(X),
    "class1 differs": lambda: usc.classif_knn(Y > 0, X, metric="semimetric.mplsr", class1=GROUP),
    "knn must be an integer": lambda: usc.classif_knn(GROUP, X, 2.5),
    "weights": lambda: usc.classif_knn(GROUP, X, weights=np.ones(90)),
    "type must be one of": lambda: usc.classif_knn(GROUP, X).predict(NEW, "response"),
    "bare name": lambda: usc.fregre_plm("y ~ z1 + deriv(x)", DATA),
    "has no 'x'": lambda: usc.fregre_plm("y ~ z1 + x", DATA, 1).predict(waves.test_frame),
    "must hold the grid": lambda: usc.fdata(X, waves.grid, (0, 0.5)),
    "nderiv must be": lambda: usc.fdata_deriv(X, 4),
    "too small to smooth": lambda: usc.optim_np(X, [0.01, 0.02]),
    "whole result of cond_f": lambda: usc.cond_mode(Y),
    "no field 'lm'": lambda: usc.fregre_np(X, Y)["lm"],
}


@pytest.mark.parametrize("message", INVALID_CALLS)
def test_invalid_input_raises_specific_error(message):
    with pytest.raises(fk.FdaknnError, match=message):
        INVALID_CALLS[message]()


def test_cond_f_returns_one_column_per_curve():
    cdf_values = usc.cond_f(NEW[:2], [0, 1, 2], X, Y)["Fc"]
    assert cdf_values.shape == (3, 2)
    assert_allclose(cdf_values[:, 1], usc.cond_f(NEW[1], [0, 1, 2], X, Y).fc)


def test_classifiers_ignore_unused_factor_levels():
    labels = pd.Categorical(GROUP, [1, 2, 3, 4])
    for fit_classifier in (
        usc.classif_knn,
        lambda g, x: usc.classif_glm("g ~ x", {"g": g, "x": x}),
    ):
        assert_array_equal(
            fit_classifier(labels, X).prob_classification,
            fit_classifier(GROUP, X).prob_classification,
        )


def test_r_field_names_and_option_lists_are_supported():
    result = usc.classif_np(GROUP, X, [3, 5], type_s="S.KNN", par_s={"cv": True})
    assert_array_equal(result["knn"], [3, 5])
    assert result.predict(NEW, type="prob")["prob.group"].shape == (30, 3)
    regression = usc.fregre_np_cv(X, Y, par_cv={"trim": 0, "draw": False}, par_s={"w": 1})
    assert regression["h.opt"] == usc.fregre_np_cv(X, Y).h_opt
    assert (
        regression["H"].shape == (90, 90)
        and regression["h"].shape == (51,)
        and not hasattr(regression, "lm")
    )
    with pytest.warns(fk.FdaknnWarning, match="Not used: 'trim' in par_cv"):
        usc.fregre_np_cv(X, Y, par_cv={"trim": 0.05})


def test_response_column_among_grid_points_is_rejected():
    tecator = fk.datasets.load_tecator()
    with pytest.raises(fk.InputError, match="but not 'fat'"):
        usc.fregre_np(fk.to_wide(tecator[["fat", "absorp"]]), tecator.fat)


def test_unknown_function_error_suggests_alternative():
    for name, hint in (
        ("classif_svm", "SVC"),
        ("classif.rpart", "DecisionTree"),
        ("depth_FM", "usc.depth_fm"),
        ("func_man", "Did you mean 'func_mean'"),
    ):
        with pytest.raises(AttributeError, match=hint):
            getattr(usc, name)
