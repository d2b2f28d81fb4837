"""The R-compatible linear models, on options and data that the reference results do not cover."""

import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from r_reference_data import get_curve_values, load_split
from scipy.integrate import quad
from skfda import FDataBasis

import fdaknn as fk
from fdaknn import usc
from fdaknn._rcompat.usc.bases import compute_basis_inner_products, compute_roughness_factor

waves, tecator = load_split("waves"), load_split("tecator")
X, NEW, Y = waves.x, waves.new_x, waves.y
FRAME = waves.frame.assign(kind=np.array(list("abc"))[waves.frame.group - 1], is_high=1 * (Y > 1.5))
DATA, NEW_DATA = usc.ldata(FRAME, x=X), usc.ldata(waves.test_frame, x=NEW)
WEIGHTS = np.arange(90) % 3 + 1.0
CURVE_REGRESSORS = {
    "pc": usc.fregre_pc,
    "penalized pc": lambda x, y: usc.fregre_pc(x, y, range(1, 9), 1e-4),
    "pc.cv": usc.fregre_pc_cv,
    "pls": usc.fregre_pls,
    "penalized pls": lambda x, y: usc.fregre_pls(x, y, 6, 0.01, [1]),
    "pls.cv": usc.fregre_pls_cv,
}


@pytest.mark.parametrize("name", CURVE_REGRESSORS)
@pytest.mark.parametrize("data", [waves, tecator], ids=["waves", "tecator"])
def test_predictions_match_fitted_values_and_beta(name, data):
    fit = CURVE_REGRESSORS[name](data.x, data.y)
    assert_allclose(fit.predict(data.x), fit.fitted_values, atol=1e-8)
    centered = data.test - data.train.mean(axis=0)
    expected = fit.coefficients[0] + np.trapezoid(
        centered * get_curve_values(fit.beta_est), data.grid
    )
    assert_allclose(fit.predict(data.new_x), expected, atol=1e-8)


@pytest.mark.parametrize("fit_model", [usc.fregre_pc_cv, usc.fregre_pls_cv, usc.fregre_basis_cv])
def test_predictions_are_invariant_to_scale_offset_and_row_order(fit_model):
    expected, order = fit_model(X, Y).predict(NEW), np.random.default_rng(0).permutation(90)
    for transform in (lambda x: x * 1e-12, lambda x: x + 1e6):
        transformed_fit = fit_model(transform(X)[order], 10 * Y[order] + 500)
        assert_allclose((transformed_fit.predict(transform(NEW)) - 500) / 10, expected, atol=1e-6)


def test_new_curves_are_centered_by_training_mean():
    single_row = usc.ldata(waves.test_frame[:1], x=NEW[0])
    for fit in (usc.fregre_lm("y ~ z1 + x", DATA), usc.fregre_glm("is_high ~ x", "binomial", DATA)):
        assert_allclose(fit.predict(single_row), fit.predict(NEW_DATA)[:1])
        assert_allclose(fit.predict(DATA), fit.fitted_values)


def test_weighted_pc_inference_matches_statsmodels_wls():
    scores = usc.fdata2pc(X, 3).x
    expected = sm.WLS(Y, sm.add_constant(scores), WEIGHTS).fit()
    actual = usc.fregre_pc(X, Y, weights=WEIGHTS)
    assert_allclose(
        actual.coefs,
        np.array([expected.params, expected.bse, expected.tvalues, expected.pvalues]).T,
    )
    assert_allclose(
        [actual.r2, actual.sr2, actual.aic], [expected.rsquared, expected.scale, expected.aic + 2]
    )
    expected_band = expected.get_prediction(sm.add_constant(scores), weights=1).summary_frame(0.1)
    band = actual.predict(X, interval="prediction", level=0.9)
    assert_allclose(band, expected_band[["mean", "obs_ci_lower", "obs_ci_upper"]])


def test_lm_integer_weights_match_repeated_rows():
    rows = np.repeat(np.arange(90), WEIGHTS.astype(int))
    repeated_fit = usc.fregre_lm("y ~ z1 + x", usc.ldata(FRAME.iloc[rows], x=X[rows]))
    weighted_fit = usc.fregre_lm("y ~ z1 + x", DATA, weights=WEIGHTS)
    assert_allclose(weighted_fit.predict(NEW_DATA), repeated_fit.predict(NEW_DATA))


@pytest.mark.filterwarnings("ignore:The InversePower link")
@pytest.mark.parametrize("family", ["poisson", "Gamma", "gaussian"])
def test_glm_matches_statsmodels(family):
    counts, basis = np.round(np.exp(Y / 3)) + 1, usc.create_pc_basis(X, [1, 2])
    data, row_mask = {**DATA, "n": counts}, np.arange(90) % 4 > 0
    actual = usc.fregre_glm("n ~ z1 + x", family, data, basis, subset=row_mask)
    design = np.column_stack([np.ones(90), FRAME.z1, waves.train @ get_curve_values(basis.basis).T])
    expected = sm.GLM(counts[row_mask], design[row_mask], actual._family).fit()
    assert_allclose(actual.fitted_values, expected.fittedvalues, rtol=1e-6)
    assert_allclose(actual.coefs.iloc[1, :2], [expected.params[1], expected.bse[1]], rtol=1e-4)


def test_pls_cv_refits_components_in_each_fold():
    x, y = waves.train[:20], Y[:20]
    errors = [
        [
            y[i] - usc.fregre_pls(np.delete(x, i, 0), np.delete(y, i), k).predict(x[i])[0]
            for i in range(20)
        ]
        for k in (1, 2)
    ]
    assert_allclose(usc.fregre_pls_cv(x, y, 2, criteria="CV").msc, np.mean(np.square(errors), 1))


def test_penalty_enters_degrees_of_freedom_and_gcv():
    basis = usc.create_bspline_basis((0, 1), 9)
    fit = usc.fregre_basis(X[:12], Y[:12], basis, basis, 1e-4)
    trace = sum(
        usc.fregre_basis(X[:12], e, basis, basis, 1e-4).fitted_values @ e for e in np.eye(12)
    )
    assert fit.df == pytest.approx(trace) and fit.df_residual == pytest.approx(12 - trace)
    search = usc.fregre_basis_cv(X[:12], Y[:12], 9, lambda_=[1e-4, 1])
    assert search.gcv[0] == pytest.approx(np.mean(fit.residuals**2) / (1 - (trace - 1) / 12) ** 2)


def test_basis_inner_products_and_roughness_match_integrals():
    splines, fourier = usc.create_bspline_basis((2, 5), 8), usc.create_fourier_basis((2, 5), 5)
    assert_allclose(compute_basis_inner_products(fourier, fourier), np.eye(5), atol=1e-3)
    assert_allclose(
        compute_basis_inner_products(splines, fourier),
        splines.inner_product_matrix(fourier),
        atol=3e-3,
    )
    for basis in (splines, fourier):
        coefficients = np.sin(np.arange(basis.n_basis))
        second_derivative = FDataBasis(basis, coefficients).derivative(order=2)
        expected = quad(
            lambda t, f=second_derivative: f(t).item() ** 2, 2, 5, points=splines.knots
        )[0]
        assert np.sum((compute_roughness_factor(basis) @ coefficients) ** 2) == pytest.approx(
            expected
        )


@pytest.mark.parametrize("strategy", ["1vsall", "majority"])
@pytest.mark.parametrize("response", ["is_high", "kind"])
def test_class_probabilities_are_ordered_and_normalized(response, strategy):
    fit = usc.classif_glm(f"{response} ~ x", DATA, type=strategy)
    prediction = fit.predict(DATA, type="probs")
    assert_allclose(prediction.prob_group, fit.prob_group)
    assert_allclose(prediction.prob_group.sum(axis=1), 1)
    assert np.mean(fit.levels[fit.prob_group.argmax(axis=1)] == prediction.group_pred) > 0.9
    assert fit.max_prob == np.mean(fit.group_est == FRAME[response]) > 0.65


def test_loo_class_probabilities_match_refit():
    basis, subset = usc.create_pc_basis(X, [1, 2]), usc.ldata(FRAME[:30], x=X[:30])
    fit = usc.classif_glm("is_high ~ x", subset, basis_x=basis, cv=True)
    refit = usc.classif_glm("is_high ~ x", usc.ldata(FRAME[1:30], x=X[1:30]), basis_x=basis)
    assert_allclose(fit.prob_group[0], refit.predict(subset, "probs").prob_group[0], atol=1e-6)


def test_separable_classes_are_classified_and_glm_warns():
    data = usc.ldata(tecator.frame, x=tecator.x)
    fit = usc.classif_glm("fat > 20 ~ water + x", data)
    assert (
        np.mean(
            fit.predict(usc.ldata(tecator.test_frame, x=tecator.new_x)) == (tecator.test_y > 20)
        )
        > 0.9
    )
    with pytest.warns(fk.FdaknnWarning, match="separate the classes"):
        usc.fregre_glm("fat > 20 ~ fat + x", "binomial", data)


def test_formula_models_support_missing_values_factors_and_pickling():
    incomplete = waves.train.copy()
    incomplete[2, 5] = np.nan
    data = usc.ldata(FRAME, x=usc.fdata(incomplete, waves.grid))
    for fit_model in (usc.fregre_lm, usc.classif_glm):
        with pytest.warns(fk.FdaknnWarning, match="1 row with missing") as caught_warnings:
            result = pickle.loads(pickle.dumps(fit_model("is_high ~ z1 + kind + x", data)))
        assert len(caught_warnings) == 1 and "89" in str(result.summary())
        complete_case_fit = fit_model(
            "is_high ~ z1 + kind + x", usc.ldata(FRAME.drop(index=2), x=X[np.arange(90) != 2])
        )
        with pytest.warns(fk.FdaknnWarning, match="NaN"):
            predicted = result.predict(data).astype(float)
        assert np.isnan(predicted[2])
        assert_allclose(np.delete(predicted, 2), complete_case_fit.predict())
    names = usc.fregre_lm("y ~ z1 + kind + x", DATA).coefs.index
    assert_array_equal([name[:2] for name in names[:5]], ["(I", "z1", "ki", "ki", "x."])


BASIS_7, BASIS_11 = (usc.create_bspline_basis((0, 1), size) for size in (7, 11))
INVALID_CALLS = {
    "l must be .* 1 to 41": lambda: usc.fregre_pc(X, Y, [1, 42]),
    "none twice": lambda: usc.fregre_pc(X, Y, [1, 1]),
    "weights is -1.0 in row 0": lambda: usc.fregre_pc(X, Y, weights=WEIGHTS - 2 * (Y[0] == Y)),
    "identical": lambda: usc.fregre_pc(np.full((90, 9), 0.1), Y),
    "in basis_b no more": lambda: usc.fregre_basis(X, Y, BASIS_7, BASIS_11),
    "basis runs from 0 to 1": lambda: usc.fregre_basis(waves.train, Y, BASIS_7),
    "must come from create": lambda: usc.fregre_basis(X, Y, 7),
    "cannot support 60": lambda: usc.fregre_basis(X, Y, usc.create_bspline_basis((0, 1), 60)),
    "basis_x names 'w'": lambda: usc.fregre_lm("y ~ x", DATA, {"w": BASIS_7}),
    "without a distance term": lambda: usc.fregre_lm("y ~ deriv(x)", DATA),
    "always have an intercept": lambda: usc.fregre_lm("y ~ x - 1", DATA),
    "takes no offset": lambda: usc.fregre_lm("y ~ x + offset(z1)", DATA),
    "Binomial family does not allow": lambda: usc.fregre_glm("y ~ x", "binomial", DATA),
    "subset must be True or False": lambda: usc.fregre_glm("y ~ x", data=DATA, subset=range(50)),
    "several channels": lambda: usc.fdata2pc(np.ones((5, 4, 2))),
    "df has 90 rows": lambda: usc.ldata(FRAME, x=NEW),
}


@pytest.mark.parametrize("message", INVALID_CALLS)
def test_invalid_input_raises_specific_error(message):
    with pytest.raises(fk.FdaknnError, match=message):
        INVALID_CALLS[message]()
