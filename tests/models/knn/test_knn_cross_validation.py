"""Cross-validation criteria and tuning of k-NN fits, checked against brute force."""

import brute_force
import numpy as np
import pytest
from knn_cases import (
    FORMULA,
    WEIGHTING_OPTIONS,
    fit_model,
    format_options,
    get_window_sizes,
    make_sample,
    parametrize_options,
)
from numeric_helpers import assert_close, ignore_far_curve_warnings, select_fit_function
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit

import fdaknn as fk

pytestmark = ignore_far_curve_warnings


def test_every_pair_of_k_and_ridge_is_scored():
    x, y, _ = make_sample("continuous", 40)
    fit = fk.fregre_knn(FORMULA, {"x": x, "y": y}, k=[15, 25, 40], ridge=[1e-5, 0.1], degree=1)
    assert len(fit.cv) == 6
    for row in fit.cv.itertuples():
        matrix = brute_force.compute_held_out_hat_matrix(x, k=int(row.k), ridge=row.ridge)
        assert_close(row.error, np.mean((y - matrix @ y) ** 2))


@parametrize_options
def test_gcv_matches_brute_force(options):
    x, y, _ = make_sample("duplicates", 28)
    hat_matrix = brute_force.compute_hat_matrix(x, x, **options)
    df_fraction = np.trace(hat_matrix) / 28
    if df_fraction > 0.5:
        with pytest.raises(fk.InputError, match="GCV skips"):
            fit_model(options, {"x": x, "y": y}, cv="gcv")
        return
    expected = np.mean((y - hat_matrix @ y) ** 2) / (1 - df_fraction) ** 2
    assert_close(fit_model(options, {"x": x, "y": y}, cv="gcv").cv_error, expected)


@pytest.mark.parametrize("options", WEIGHTING_OPTIONS, ids=format_options)
def test_gcv_with_ties_matches_brute_force(options):
    (x, y, _), (size_name, sizes) = make_sample("tied"), get_window_sizes(options)
    hat_matrices = [
        brute_force.compute_hat_matrix(x, x, **options | {size_name: size}) for size in sizes
    ]
    df_fractions = np.array([np.trace(matrix) / 8 for matrix in hat_matrices])
    mean_squares = np.array([np.mean((y - matrix @ y) ** 2) for matrix in hat_matrices])
    errors = select_fit_function(options)(
        FORMULA, {"x": x, "y": y}, cv="gcv", **options | {size_name: sizes}
    ).cv["error"]
    is_scored = df_fractions <= 0.5 + 1e-12
    assert_close(errors[is_scored], mean_squares[is_scored] / (1 - df_fractions[is_scored]) ** 2)
    assert errors[~is_scored].isna().all()


@parametrize_options
@pytest.mark.parametrize(
    "splitter",
    [KFold(4), ShuffleSplit(3, test_size=6, random_state=0), TimeSeriesSplit(2, test_size=3),
     GroupKFold(4)],
    ids=lambda splitter: type(splitter).__name__,
)  # fmt: skip
def test_splitter_cv_error_matches_brute_force(options, splitter):
    x, y, _ = make_sample("duplicates", 28)
    groups = np.arange(28) // 2 if isinstance(splitter, GroupKFold) else None
    residuals = [
        y[test] - brute_force.compute_hat_matrix(x[train], x[test], **options) @ y[train]
        for train, test in splitter.split(x, y, groups)
    ]
    fit = fit_model(options, {"x": x, "y": y}, cv=splitter, groups=groups)
    assert_close(fit.cv_error, np.mean(np.concatenate(residuals) ** 2))
    assert_close(fit.loo_values, brute_force.compute_held_out_hat_matrix(x, groups, **options) @ y)


@parametrize_options
def test_one_fold_per_group_equals_leave_one_group_out(options):
    x, y, _ = make_sample("duplicates", 28)
    groups = np.arange(28) // 4
    expected = np.mean((y - brute_force.compute_held_out_hat_matrix(x, groups, **options) @ y) ** 2)
    assert_close(fit_model(options, {"x": x, "y": y}, cv=7, groups=groups).cv_error, expected)


def test_semimetric_is_refitted_on_training_rows_of_each_fold():
    x, y, _ = make_sample("continuous", 30)
    grid, squared_errors = np.arange(3.0), []
    for train, test in KFold(3).split(x):
        scores = brute_force.compute_pca_scores(x[train], x, grid, 2)
        hat_matrix = brute_force.compute_hat_matrix(scores[train], scores[test], k=4)
        squared_errors.append((y[test] - hat_matrix @ y[train]) ** 2)
    fit = fk.fregre_knn("y ~ pca(x, 2)", {"x": fk.fdata(x, grid), "y": y}, k=4, cv=KFold(3))
    assert_close(fit.cv_error, np.mean(squared_errors))


@pytest.mark.parametrize(
    "options", [{}, {"mutual": True}, {"h": None}, {"ridge": 0.1}], ids=format_options
)
def test_local_window_size_minimizes_loss_of_nearest_curves(options):
    x, y, new_x = make_sample("continuous", 50)
    size_name, sizes = ("h", [1.0, 1.5, 2.5]) if "h" in options else ("k", [9, 14, 30])
    candidates = [options | {size_name: size} for size in sizes]
    losses = np.column_stack(
        [
            (y - brute_force.compute_held_out_hat_matrix(x, **candidate) @ y) ** 2
            for candidate in candidates
        ]
    )
    queries = np.vstack([new_x, x])
    local_losses = brute_force.compute_hat_matrix(x, queries, k=6, kernel="uniform") @ losses
    best_indices = local_losses.argmin(axis=1)
    assert len(set(best_indices)) > 1
    expected = np.array(
        [brute_force.compute_hat_matrix(x, queries, **candidate) for candidate in candidates]
    )[best_indices, range(55)]
    fit = fit_model(options | {size_name: sizes}, {"x": x, "y": y}, local=6)
    assert_close(fit.hat_matrix({"x": queries}).toarray(), expected)
    assert_close(fit.predict({"x": new_x}), expected[:5] @ y)
    assert_close(fit.fitted_values, expected[5:] @ y)
    assert_close(fit.k_local, np.array(sizes)[best_indices[5:]])
    assert_close(fit.cv_error, np.mean((y - fit.loo_values) ** 2))


def test_term_argument_candidates_are_cross_validated_with_k():
    data = fk.datasets.simulate_regression(40, curves="brownian", n_points=20)
    fit = fk.fregre_knn("y ~ pca(x, [1, 2, 4])", data, k=[2, 5, 9])
    single_candidate_errors = [
        fk.fregre_knn(f"y ~ pca(x, {q})", data, k=k).cv_error for q in (1, 2, 4) for k in (2, 5, 9)
    ]
    assert_close(fit.cv["error"], single_candidate_errors)
    assert_close(
        fk.fregre_knn(fit.formula_opt, data, k=fit.k_opt).cv_error, min(single_candidate_errors)
    )


def test_tecator_errors_match_reference_values():
    tecator = fk.datasets.load_tecator()
    train, test = tecator.iloc[:160], tecator.iloc[160:]
    gauss6_fit, exact_fit = (
        fk.fregre_knn(
            f"fat ~ deriv(absorp, 2, nknot=20{extra_arguments})",
            train,
            k=range(10, 81, 2),
            groups=False,
        )
        for extra_arguments in (", quadrature='gauss6'", "")
    )
    assert gauss6_fit.k_opt == 10
    assert gauss6_fit.cv_error == pytest.approx(3.33858, abs=5e-6)
    assert np.mean((gauss6_fit.predict(test) - test.fat) ** 2) == pytest.approx(1.885016, abs=5e-7)
    assert np.mean((exact_fit.predict(test) - test.fat) ** 2) == pytest.approx(3.4229, abs=5e-5)
