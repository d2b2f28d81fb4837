"""`anova` on the Tecator spectra, with simulated responses whose true effects are known."""

import numpy as np
import pytest
from tecator_signal import SIGNAL, SPECTRA

import fdaknn as fk


def simulate_study(seed):
    """Return the predictors, a response that depends on `x`, and a signal that only `w` carries.

    The curve `w` is `x` plus half of another spectrum, and the factor `f` is independent noise.
    """
    rng = np.random.default_rng(seed)
    x_indices, extra_indices = (
        rng.permutation(len(SPECTRA))[:80],
        rng.permutation(len(SPECTRA))[:80],
    )
    data = {
        "x": SPECTRA[x_indices],
        "w": SPECTRA[x_indices] + SPECTRA[extra_indices] / 2,
        "f": rng.choice(list("abc"), 80),
    }
    return data, SIGNAL[x_indices] + rng.normal(0, 0.5, 80), SIGNAL[extra_indices]


def compute_p_value(data, y, added_term="w", function=fk.fregre_knn):
    """Return the p-value for adding `added_term` to the model `y ~ x`."""
    reduced_fit = function("y ~ x", data | {"y": y}, k=5)
    return fk.anova(reduced_fit, reduced_fit.update(f". ~ . + {added_term}")).p_value.iloc[1]


@pytest.mark.slow
def test_anova_size_and_power_for_added_curve():
    studies = list(map(simulate_study, range(20)))
    assert np.mean([compute_p_value(data, y) < 0.05 for data, y, _ in studies]) <= 0.1
    assert (
        np.mean(
            [
                compute_p_value(data, y + extra_signal / 2) < 0.05
                for data, y, extra_signal in studies[:10]
            ]
        )
        >= 0.8
    )


def test_anova_supports_factors_classes_and_curve_responses():
    data, y, extra_signal = simulate_study(0)
    assert compute_p_value(data, y + (data["f"] == "b"), "f") < 0.01 < compute_p_value(data, y, "f")
    assert compute_p_value(data, y + 2 * extra_signal > 0, function=fk.classif_knn) < 0.01
    curve_responses = np.outer(y, [1, 2, 1, 0]) + np.random.default_rng(0).normal(size=(80, 4))
    assert (
        compute_p_value(data, curve_responses + np.outer(extra_signal, [0, 0, 1, 2]))
        < 0.01
        < compute_p_value(data, curve_responses)
    )


def test_single_fit_is_tested_against_intercept_only_model():
    rng = np.random.default_rng(0)
    samples = [
        {"x": rng.normal(size=(60, 8)).cumsum(1), "y": rng.normal(size=60)} for _ in range(100)
    ]
    p_values = np.array(
        [fk.anova(fk.fregre_knn("y ~ x", data, k=5)).p_value.iloc[1] for data in samples]
    )
    assert np.mean(p_values < 0.05) <= 0.08 and np.mean(p_values < 0.5) > 0.25
    x = rng.normal(size=(200, 1)) * np.ones(8)
    table = fk.anova(
        fk.fregre_knn("y ~ x", {"x": x, "y": np.cos(x[:, 0]) + rng.normal(0, 0.5, 200)})
    )
    assert list(table.index) == ["y ~ 1", "y ~ x"] and table.p_value.iloc[1] < 1e-4


def test_each_model_is_tested_against_previous_model():
    data, y, extra_signal = simulate_study(1)
    data |= {"y": y + extra_signal + 3 * (data["f"] == "a"), "age": np.arange(80.0)}
    fits = [
        fk.fregre_knn(f"y ~ x{added_terms}", data, k=5)
        for added_terms in ("", "+ f", "+ f + w", "+ f + w + age")
    ]
    table = fk.anova(*fits)
    assert list(table.adds) == ["", "f[T.b], f[T.c]", "w", "age"]
    assert list(table.p_value < 0.01) == [False, True, True, False]


@pytest.mark.parametrize(
    ("reduced_terms", "full_terms"), [("x + w", "x"), ("x", "deriv(x)"), ("x", "w + f")]
)
def test_non_nested_models_are_rejected(reduced_terms, full_terms):
    data, y, _ = simulate_study(0)
    with pytest.raises(fk.InputError, match="must have all the variables of"):
        fk.anova(
            *(
                fk.fregre_knn(f"y ~ {terms}", data | {"y": y}, k=5)
                for terms in (reduced_terms, full_terms)
            )
        )


def test_offset_is_part_of_both_models():
    p_values = []
    for seed in range(8):
        data, signal, _ = simulate_study(seed)
        rng = np.random.default_rng(seed)
        z, u = rng.normal(size=(2, 80))
        days = np.exp(2 + z / 2 + rng.normal(size=80) / 4)
        data |= {"z": z, "u": u, "days": days, "s": signal}
        data["n"] = rng.poisson(days * np.exp(signal / 4 + u / 4))
        small = fk.fregre_glm("n ~ s + u + offset(log(days))", data, family="poisson")
        fits = small.update(". ~ . - u"), small, small.update(". ~ . + z")
        p_values.append(fk.anova(*fits).p_value.iloc[1:])
    rejection_counts = np.sum(np.less(p_values, 0.05), axis=0)
    assert rejection_counts[0] == 8 and rejection_counts[1] <= 1
    with pytest.raises(fk.InputError, match="different offsets"):
        fk.anova(small.update("n ~ s"), small)


@pytest.mark.parametrize(
    ("function", "terms"),
    [(fk.fregre_glm, "f + visit.time"), (fk.fregre_knn, "euclid(visit.time) + f")],
)
def test_model_of_covariates_is_nested_in_model_with_curves(function, terms):
    data, y, other = simulate_study(0)
    data |= {"y": y, "visit.time": other}
    full = fk.fregre_knn("y ~ x + f + visit.time", data)
    table = fk.anova(function(f"y ~ {terms}", data), full)
    assert table.adds.iloc[1] == "x" and table.p_value.iloc[1] < 0.001


@pytest.mark.parametrize("family", ["gamma", "multinomial"])
def test_square_of_a_steep_linear_term_is_not_significant(family):
    p_values = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        a = rng.normal(size=120)
        data = {"a": a, "z": a**2 + rng.normal(size=120) / 3}
        if family == "gamma":
            data["y"] = rng.gamma(10, np.exp(2 * a) / 10)
            small = fk.fregre_glm("y ~ a", data, family=family)
        else:
            utilities = np.outer(a, [0, 3, 5]) - [0, 0, 2] + rng.gumbel(size=(120, 3))
            small = fk.classif_glm("y ~ a", data | {"y": utilities.argmax(axis=1)})
        p_values.append(fk.anova(small, small.update(". ~ . + z")).p_value.iloc[1])
    assert np.sum(np.less(p_values, 0.05)) <= 1
