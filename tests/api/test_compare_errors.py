"""The errors that `compare` reports, checked against explicit loops over the splits."""

import numpy as np
import pytest
from numeric_helpers import assert_close, ignore_far_curve_warnings, to_array
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut

import fdaknn as fk
from fdaknn.datasets import simulate_classes, simulate_curve_response, simulate_regression

pytestmark = ignore_far_curve_warnings

DATA = simulate_regression(36, n_points=20, curve_noise=0.1)
DATA["z"], DATA["g"] = np.random.default_rng(1).standard_normal(36), np.arange(36) // 3


@pytest.mark.parametrize("groups", [None, "g"])
def test_compare_refits_each_model_in_each_split(groups):
    fits = {
        "pls": fk.fregre_knn("y ~ pls(x, [1, 2])", DATA),
        "linear": fk.fregre_knn("y ~ x + z", DATA, degree="cv"),
        "local": fk.fregre_knn("y ~ deriv(x)", DATA, local=True, cv=3),
        "bandwidth": fk.fregre_np("y ~ pca(x, 2)", DATA),
    }
    splitter = KFold(3) if groups is None else GroupKFold(3)
    comparison = fk.compare(fits, DATA, splitter, groups=groups)
    for split_index, split in enumerate(splitter.split(DATA["y"], groups=groups and DATA[groups])):
        train, test = (DATA.iloc[indices] for indices in split)
        estimates = [fit.update(data=train, groups=groups).predict(test) for fit in fits.values()]
        errors = [
            np.mean((test["y"] - estimate) ** 2) for estimate in (*estimates, train["y"].mean())
        ]
        assert_close(comparison.errors.loc[split_index], errors)
    differences = comparison.errors["pls"] - comparison.errors["baseline"]
    expected = [differences.mean(), differences.std() * np.sqrt(1 / 3 + 1 / 2)]
    assert_close(comparison.differences("baseline").loc["pls"], expected)


def test_compare_scores_classes_by_brier_and_error_rate():
    data = simulate_classes(45, n_classes=3, n_points=12)
    data["y"] = data["y"].map(dict(enumerate("abc")))
    comparison = fk.compare(["y ~ x"], data, KFold(3), kernel="uniform", class_weight="balanced")
    for split_index, split in enumerate(KFold(3).split(data["y"])):
        train, test = (data.iloc[indices] for indices in split)
        fit = fk.classif_knn("y ~ x", train, kernel="uniform", class_weight="balanced")
        indicators = test["y"].to_numpy()[:, None] == fit.classes.to_numpy()
        # The baseline's training sets are all weighted to the same class proportions.
        class_proportions = data["y"].value_counts(normalize=True).sort_index().to_numpy()
        estimates = (to_array(fit.predict(test, type="prob")), class_proportions)
        assert_close(
            comparison.errors.loc[split_index],
            [((probabilities - indicators) ** 2).sum(1).mean() for probabilities in estimates],
        )
        assert_close(
            comparison.error_rates.loc[split_index, "y ~ x"],
            np.mean(fit.predict(test) != test["y"]),
        )


def test_compare_integrates_error_of_curve_response():
    data = simulate_curve_response(20, n_points=12)
    actual = fk.compare("y ~ x", data, LeaveOneOut(), k=3).errors["y ~ x"].mean()
    assert_close(actual, fk.fregre_knn("y ~ x", data, k=3).cv_error)


def test_compare_accepts_precomputed_distances():
    data = {"y": DATA["y"], "x": DATA["x"].array, "D": fk.distances("x", DATA)}
    errors = fk.compare(["y ~ x", "y ~ precomputed(D)"], data).errors
    assert_close(errors["y ~ precomputed(D)"], errors["y ~ x"])


def test_compare_is_invariant_to_row_order_and_thread_count():
    models = ["y ~ x", "y ~ pls(x, 2)"]
    errors = fk.compare(models, DATA, 3, repeats=2, n_jobs=1).errors
    assert errors.shape == (6, 3)
    assert not np.allclose(errors[:3].mean(), errors[3:].mean())
    assert errors.equals(fk.compare(models, DATA, 3, repeats=2, n_jobs=3).errors)
    assert_close(fk.compare(models, DATA.iloc[::-1], 3, repeats=2).errors, errors)


def test_compare_uses_rows_complete_for_all_models():
    data = DATA.assign(z=DATA["z"].mask(DATA.index < 4))
    with pytest.warns(fk.FdaknnWarning, match="missing"):
        comparison = fk.compare(["y ~ x", "y ~ x + z"], data, 3, repeats=1)
    assert_close(
        comparison.errors, fk.compare(["y ~ x", "y ~ x + z"], DATA.iloc[4:], 3, repeats=1).errors
    )


def test_compare_applies_groups_of_one_fit_to_all_models():
    comparison = fk.compare(
        {"fit": fk.fregre_knn("y ~ x", DATA, groups="g"), "text": "y ~ x"}, DATA
    )
    assert comparison.errors["fit"].equals(comparison.errors["text"])
