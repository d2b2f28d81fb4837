"""k-NN fits of class, curve and multivariate responses, checked against brute force."""

import brute_force
import numpy as np
import pytest
from knn_cases import fit_model, make_sample, parametrize_options
from numeric_helpers import EUCLIDEAN_TERM, assert_close, ignore_far_curve_warnings

import fdaknn as fk

pytestmark = ignore_far_curve_warnings


@parametrize_options
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3.0, 2: 0.5}], ids=str)
def test_classification_matches_brute_force(options, class_weight):
    x, y, new_x = make_sample("continuous", 40)
    labels = np.digitize(y, [-0.5, 0.1])
    indicators, class_counts = np.eye(3)[labels], np.bincount(labels)
    class_weights = {"None": np.ones(3), "balanced": 1 / class_counts}.get(
        str(class_weight), [3, 1, 0.5]
    )
    class_weights = np.array(class_weights) * 40 / (class_counts @ class_weights)

    def compute_probabilities(matrix):
        weighted_proportions = np.clip(matrix @ indicators, 0, 1) * class_weights
        return weighted_proportions / weighted_proportions.sum(axis=1, keepdims=True)

    held_out = compute_probabilities(brute_force.compute_held_out_hat_matrix(x, **options))
    predicted_classes = brute_force.predict_classes(
        held_out,
        brute_force.compute_euclidean_distances(x, x) + np.diag(np.full(40, np.inf)),
        labels,
    )
    losses = {
        "brier": ((held_out - indicators) ** 2).sum(axis=1),
        "misclassification": predicted_classes != labels,
        "log": -np.log(np.maximum(held_out[range(40), labels], 1e-4)),
    }
    for loss, row_losses in losses.items():
        fit = fit_model(
            options,
            {"x": x, "y": labels},
            is_classification=True,
            loss=loss,
            class_weight=class_weight,
        )
        assert_close(fit.cv_error, np.mean(row_losses * class_weights[labels]))
    if "ridge" in options:  # A local linear fit is calibrated, so check its inner learner.
        assert_close(fit.learner.inner.held_out.values, held_out)
        return
    assert_close(fit.prob_group, held_out)
    assert fit.group_est.tolist() == predicted_classes.tolist()
    assert fit.max_prob == np.mean(predicted_classes == labels)
    new_probabilities = compute_probabilities(brute_force.compute_hat_matrix(x, new_x, **options))
    assert_close(fit.predict({"x": new_x}, type="prob"), new_probabilities)
    new_distances = brute_force.compute_euclidean_distances(new_x, x)
    expected_classes = brute_force.predict_classes(new_probabilities, new_distances, labels)
    assert (fit.predict({"x": new_x}) == expected_classes).all()


@parametrize_options
def test_curve_and_multivariate_responses_match_brute_force(options):
    x, y, new_x = make_sample("duplicates", 28)
    values, grid = np.column_stack([y, 100 * y**2, x[:, 1]]), np.array([0, 1, 5.0])
    held_out = brute_force.compute_held_out_hat_matrix(x, **options) @ values
    new_estimates = brute_force.compute_hat_matrix(x, new_x, **options) @ values
    mean_squares = np.mean((values - held_out) ** 2, axis=0)
    curve_fit = fit_model(options, {"x": x, "y": fk.fdata(values, grid)})
    assert_close(curve_fit.cv_error, np.trapezoid(mean_squares, grid))
    multivariate_fit = fit_model(
        options, {"x": x, **dict(zip("abc", values.T, strict=True))}, f"a+b+c ~ {EUCLIDEAN_TERM}"
    )
    assert_close(multivariate_fit.cv_error, np.mean(mean_squares / values.var(axis=0)))
    for fit in (curve_fit, multivariate_fit):
        assert_close(fit.loo_values, held_out)
        assert_close(fit.predict({"x": new_x}), new_estimates)
        assert_close(fit.fitted_values, brute_force.compute_hat_matrix(x, x, **options) @ values)
