"""The R-compatible additive models and point selection, on simulated data with known effects."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fdaknn as fk
from fdaknn import npfda, usc

rng = np.random.default_rng(0)
GRID = np.linspace(0, 1, 21)
A, B, AGE, Z = rng.uniform(-2, 2, (4, 130))
TRUTH = A**2 + 2 * np.sin(2 * B) + Z
FRAME = pd.DataFrame({"y": TRUTH + rng.normal(0, 0.1, 130), "z": Z, "age": AGE})
FRAME["kind"] = pd.Categorical(np.where(np.abs(A) < 1, "in", np.where(A < 0, "low", "high")))
# The effect of curve b depends only on its slope; its vertical offset is noise.
CURVES = {"a": np.outer(A, np.sin(3 * GRID)), "b": np.outer(B, GRID) + rng.normal(0, 9, (130, 1))}
DATA, NEW = (
    usc.ldata(FRAME[rows], **{name: usc.fdata(x[rows], GRID) for name, x in CURVES.items()})
    for rows in (slice(100), slice(100, None))
)


@pytest.mark.parametrize("metric", [usc.semimetric_deriv, usc.semimetric_basis])
def test_gkam_recovers_effects_with_per_term_metrics(metric):
    par_metric = {"b": {"metric": metric, "nderiv": 1}}
    fit = usc.fregre_gkam("y ~ a + b + z", data=DATA, par_metric=par_metric, control={"maxit": 9})
    fit = pickle.loads(pickle.dumps(fit))
    assert np.mean((fit.predict(NEW, type="response") - TRUTH[100:]) ** 2) < 0.02
    assert np.std(fit["result"]["b"]["fitted.values"] - 2 * np.sin(2 * B[:100])) < 0.1
    assert_allclose(fit.effects.sum(axis=1) + fit.fit.intercept, fit.fitted_values)


def test_gkam_adds_offset_to_linear_predictor():
    predicted = usc.fregre_gkam("y ~ a", data=DATA, offset=Z[:100]).predict(
        {**NEW, "offset": Z[100:]}
    )
    assert_allclose(predicted - Z[100:], usc.fregre_gkam("I(y - z) ~ a", data=DATA).predict(NEW))


def test_gsam_smooths_scalars_and_curves_and_is_linear_without_s():
    data, new = (
        {**ldata, "u": A[rows] ** 2 + np.cos(2 * AGE[rows])}
        for ldata, rows in ((DATA, slice(100)), (NEW, slice(100, None)))
    )
    for basis in (
        None,
        {"a": usc.create_pc_basis(DATA["a"], 1)},
        usc.create_bspline_basis(nbasis=6),
    ):
        fit = usc.fregre_gsam("u ~ s(a) + s(age, k=5)", data=data, basis_x=basis)
        assert np.mean((fit.predict(new) - new["u"]) ** 2) < 0.01
    basis = usc.create_pc_basis(DATA["a"], 1)
    linear_fit = usc.fregre_gsam("y ~ z + a", data=DATA, basis_x=basis)
    assert_allclose(linear_fit.predict(NEW), usc.fregre_lm("y ~ z + a", DATA, basis).predict(NEW))


@pytest.mark.parametrize(
    ("classify", "formula"), [(usc.classif_gkam, "kind ~ a"), (usc.classif_gsam, "kind ~ s(a)")]
)
def test_additive_classifiers_predict_held_out_classes(classify, formula):
    fit = classify(formula, DATA, weights="inverse")
    prediction = fit.predict(NEW, type="probs")
    assert fit.max_prob > 0.9 and np.mean(prediction["group.pred"] == FRAME.kind[100:]) > 0.9
    assert_array_equal(
        fit.levels[prediction["prob.group"].argmax(axis=1)], prediction["group.pred"]
    )


def test_par_metric_requires_curve_names_as_keys():
    with pytest.raises(fk.InputError, match="the data has no 'metric'"):
        usc.fregre_gkam("y ~ a", data=DATA, par_metric={"metric": "semimetric.deriv"})


def test_mpdp_recovers_two_impact_points():
    x = usc.rproc2fdata(150, GRID, sigma="brownian", rng=0)
    y = 3 * x.data_matrix[:, 5, 0] + np.sin(2 * x.data_matrix[:, 16, 0]) + rng.normal(0, 0.05, 150)
    result = npfda.mpdp(y[:120], x[:120], x[120:], 2)
    assert sorted(result.positions) == [6, 17] and sorted(result.points) == list(GRID[[5, 16]])
    assert np.mean((result["Predicted.values"] - y[120:]) ** 2) < 0.1
