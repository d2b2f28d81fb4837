"""Plots of a fit draw its values, with readable labels and legends."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from skfda import FDataGrid
from small_dataset import GRID, LOO_WEIGHTS, G, K, X, Y, make_frame

import fdaknn as fk

INVALID_MATHTEXT = r"_$\nonsense{$"


@pytest.mark.parametrize(
    ("fit_model", "formula"),
    [
        (fk.fregre_knn, "cbind(y, a) ~ pca(x) + b"),
        (fk.fregre_knn, "x ~ euclid(y, a)"),
        (fk.fregre_np, "y ~ euclid(a)"),
        (fk.classif_np, "g ~ x"),
    ],
)
def test_default_plot_has_four_labeled_axes(fit_model, formula):
    axes = fit_model(formula, make_frame()).plot().axes[:4]
    assert all(ax.get_title() and ax.get_xlabel() and ax.get_ylabel() for ax in axes)


def test_plot_draws_on_supplied_axes_and_returns_figure():
    curves = FDataGrid(X, GRID, argument_names=["Hour"], coordinate_names=["Load"])
    fit = fk.fregre_knn("y ~ x", make_frame(x=curves), k=K)
    figure, (left, middle, right) = plt.subplots(1, 3)
    assert fit.plot(["observed", "residuals"], ax=[left, middle]) is figure
    assert fit.plot("curves", ax=right) is figure
    predicted = LOO_WEIGHTS @ Y
    assert_allclose(left.collections[0].get_offsets().T, [predicted, Y])
    assert_allclose(middle.collections[0].get_offsets().T, [predicted, Y - predicted])
    assert (right.get_xlabel(), right.get_ylabel()) == ("Hour", "Load")
    assert plt.get_fignums() == [figure.number]


def test_cv_plot_matches_cv_table():
    fit = fk.fregre_knn("y ~ x", make_frame())
    assert_allclose(fit.plot("cv").axes[0].lines[0].get_xydata(), fit.cv[["k", "error"]])


def test_labels_are_not_parsed_as_mathtext():
    curves = FDataGrid(X, GRID, argument_names=[INVALID_MATHTEXT])
    data = make_frame(x=curves, g=np.where(G == "u", INVALID_MATHTEXT, G))
    data = data.rename(columns={"y": INVALID_MATHTEXT})
    fk.fregre_knn(f"Q('{INVALID_MATHTEXT}') ~ x", data).plot().draw_without_rendering()
    figure = fk.classif_knn("g ~ x", data).plot(["confusion", "curves"])
    figure.draw_without_rendering()
    assert len(figure.axes[1].get_legend().get_texts()) == 3


def test_legend_with_long_labels_does_not_overlap_data():
    names = [f"a rather long name for class {code}" for code in range(5)]
    labels = pd.Categorical.from_codes(np.arange(len(X)) % 4, names)
    figure = fk.classif_knn("g ~ pca(x)", make_frame(g=labels)).plot()
    figure.draw_without_rendering()
    for ax in (figure.axes[0], figure.axes[3]):
        data_top = ax.transData.transform(ax.dataLim.max)[1]
        assert ax.get_legend().get_window_extent().y0 >= data_top
    assert [text.get_text() for text in figure.axes[3].get_legend().get_texts()] == names[:4]


def test_large_samples_are_subsampled_or_binned():
    data = fk.datasets.simulate_regression(5000, n_points=8)
    _, observed_ax, _, curves_ax = fk.fregre_knn("y ~ x", data, k=K).plot().axes[:4]
    assert observed_ax.collections[0].get_array().sum() == 5000
    assert len(curves_ax.collections[0].get_segments()) == 300
    assert "300 of 5,000" in curves_ax.get_title()


def test_interval_plot_reports_coverage_for_prediction_intervals_only():
    fit, test = fk.fregre_knn("y ~ x", make_frame()[:30]), make_frame()[30:]
    intervals = fit.predict(test, interval="prediction", level=0.5)
    covered_count = test.y.between(intervals.lwr, intervals.upr).sum()
    assert (
        fit.plot_intervals(test, level=0.5)
        .axes[0]
        .get_title()
        .endswith(f"hold {covered_count} of 10")
    )
    legend = fit.plot_intervals(test, "confidence", rng=0).axes[0].get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["Predicted", "Observed"]


def test_classifier_interval_plot_skips_unused_last_level():
    fit = fk.classif_knn("g ~ x", make_frame(g=pd.Categorical(G, list("uvwz"))))
    labels = [ax.get_ylabel() for ax in fit.plot_intervals(rng=0).axes]
    assert labels == [f"Probability of {name}" for name in "uvw"]
